"""Calls the Chat Completions API, and evens out the differences between its many servers."""

import json
import re
import uuid
from typing import Any

from google.adk.integrations.openai import OpenAILlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from openai import APIError, APIStatusError, AsyncOpenAI
from openai.types.chat import ChatCompletion

from ace_agent.errors import ModelError
from ace_agent.models import endings, faults
from ace_agent.models.capabilities import ModelProfile
from ace_agent.models.choice import ModelChoice
from ace_agent.models.clients.chat_chunks import joined, text_in
from ace_agent.models.clients.ollama import OllamaContextGuard
from ace_agent.models.requests import generate, is_conversation, prompt_text, through
from ace_agent.models.streaming import Draft, current_draft
from ace_agent.models.text_tool_calls import read_tagged_calls, require_call, write_tagged_calls
from ace_agent.settings import Settings

Json = dict[str, Any]
PDF_URL = "data:application/pdf;"
_CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
_REASONING_FIELDS = ("reasoning_content", "reasoning_details")  # DeepSeek's, and OpenRouter's
# Those fields are kept between turns in a thought's signature, after this prefix.
_SIGNATURE_PREFIX = b"chat-completions "
_INLINE_THOUGHT = re.compile(r"\A\s*<think>.*?</think>\s*", re.DOTALL)


class ChatCompletions:
    def __init__(self, client: AsyncOpenAI, choice: ModelChoice, settings: Settings) -> None:
        self._client, self._choice = client, choice
        self._model = OpenAILlm(model=choice.model)
        self._ollama = OllamaContextGuard(choice, settings) if choice.is_at_own_ollama else None
        self._stream_options: Json = {"stream_options": {"include_usage": True}}

    async def send(self, request: LlmRequest, profile: ModelProfile) -> LlmResponse:
        reasoning = _take_reasoning(request)
        message: Json = {}

        async def create(**body: Any) -> ChatCompletion:
            body = {name: value for name, value in body.items() if value is not None}
            _put_reasoning(body["messages"], reasoning, profile)
            self._adjust_request(body, request, profile)
            if self._ollama:
                await self._ollama.fit(body, profile)
                request.config.max_output_tokens = body[profile.output_field]
            reply = await self._post(body)
            _require_whole_prompt(reply, request, self._choice)
            message.update(_normalize_reply(reply, body, profile))
            return ChatCompletion.construct(**reply)

        model = through(self._model, "chat.completions", create)
        response = await generate(model, request)
        if message.get("is_malformed") and endings.is_finished(response):
            return endings.as_malformed(response)
        kept = {name: message[name] for name in _REASONING_FIELDS if message.get(name)}
        if kept and response.content and response.content.parts:
            signature = _SIGNATURE_PREFIX + json.dumps(kept).encode()
            response.content.parts.insert(0, types.Part(thought=True, thought_signature=signature))
        return response

    def _adjust_request(self, body: Json, request: LlmRequest, profile: ModelProfile) -> None:
        # ADK chooses between the two by the model's name.
        limit = body.pop("max_tokens", None) or body.pop("max_completion_tokens")
        body[profile.output_field] = limit
        extra: Json = {}
        if not profile.thinking and self._ollama:
            extra["reasoning_effort"] = "none"
        elif not profile.thinking:
            extra["chat_template_kwargs"] = {"enable_thinking": False}
        if self._choice.is_at("openrouter.ai"):  # it drops the middle of a long prompt otherwise
            extra["plugins"] = [{"id": "context-compression", "enabled": False}]
        if profile.cache_marks and is_conversation(request):
            extra |= _CACHE_MARK
        elif profile.cache_marks:
            _mark_for_caching(body["messages"], request)
        if profile.tool_calls == "tagged":
            write_tagged_calls(body["messages"])
            calling = (
                request.config.tool_config and request.config.tool_config.function_calling_config
            )
            if (
                calling
                and body.get("tool_choice") == "required"
                and profile.reply_format == "schema"
            ):
                require_call(body, calling.allowed_function_names)
        _send_pdfs_as_files(body["messages"])
        body["extra_body"] = extra

    async def _post(self, body: Json) -> Json:
        try:
            draft = None if "response_format" in body else current_draft()  # JSON is not shown
            reply = await (self._read_stream(body, draft) if draft else self._read_whole(body))
        except APIError as error:
            # Groq reports a reply that it could not read as a fault of the request.
            found = faults.body_of(error)
            if found.get("code") not in ("json_validate_failed", "tool_use_failed"):
                if type(error) is APIError:  # in the middle of a stream, so it has no status
                    raise faults.ServerError(found) from error
                raise
            text = str(found.get("failed_generation") or "")
            ending = "length" if text.startswith("max completion tokens") else "stop"
            message = {"content": text, "is_malformed": found["code"] == "tool_use_failed"}
            return {"choices": [{"message": message, "finish_reason": ending}]}
        first = (reply.get("choices") or [{}])[0]
        if failure := reply.get("error") or first.get("error"):  # OpenRouter's
            raise faults.ServerError(failure)
        if first.get("finish_reason") == "error":
            raise faults.ServerError({"message": first.get("native_finish_reason") or "no reason"})
        return reply

    async def _read_whole(self, body: Json) -> Json:
        raw = await self._client.chat.completions.with_raw_response.create(**body)
        return self._as_json(raw.http_response.content)

    async def _read_stream(self, body: Json, draft: Draft) -> Json:
        options = self._stream_options
        try:
            chunks = await self._client.chat.completions.create(**body, **options, stream=True)
        except APIStatusError as error:
            if not (options and "stream_options" in faults.body_text(error)):
                raise
            self._stream_options = {}  # Mistral refuses them, and gives its counts unasked
            return await self._read_stream(body, draft)
        async with chunks:
            if chunks.response.headers.get("content-type", "").startswith("application/json"):
                return self._as_json(await chunks.response.aread())  # it does not stream
            return await joined(chunks, draft)

    def _as_json(self, content: bytes) -> Json:
        try:
            return dict(json.loads(content))
        except (ValueError, TypeError):
            problem = "did not answer in JSON. Check ACE_BASE_URL, which usually ends in /v1"
            raise ModelError(f"{self._choice.name} {problem}.") from None


def _normalize_reply(reply: Json, body: Json, profile: ModelProfile) -> Json:
    """Brings the reply into OpenAI's own form, and returns its message."""
    if not reply.get("choices"):
        return {}
    choice = reply["choices"][0]
    message = choice["message"] = choice.get("message") or {}
    if message.get("refusal"):
        raise faults.Refusal(message["refusal"])
    text = text_in(message.get("content"))
    if not text and "response_format" in body and choice.get("finish_reason") == "stop":
        text = message.pop("reasoning_content", None) or ""  # where LM Studio may leave the JSON
    if choice.get("finish_reason") == "model_length":  # Mistral's
        choice["finish_reason"] = "length"
    # A thought may hold a draft of a tool call, so it goes before the calls are read.
    message["content"] = _INLINE_THOUGHT.sub("", text)
    tools = [tool["function"]["name"] for tool in body.get("tools", []) if "function" in tool]
    # Any other model that writes a call without its tags is showing it to the user.
    untagged = tools if profile.size == "small" or "response_format" in body else []
    if profile.tool_calls == "tagged" and tools and not read_tagged_calls(message, untagged):
        message["is_malformed"] = True
    for call in message.get("tool_calls") or []:
        call["id"] = call.get("id") or uuid.uuid4().hex[:9]  # the length that Mistral demands
        if isinstance(call["function"].get("arguments"), dict):
            call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
        if not endings.has_whole_arguments(call["function"].get("arguments")):
            message |= {"is_malformed": True, "tool_calls": None}
    return message


def _require_whole_prompt(reply: Json, request: LlmRequest, choice: ModelChoice) -> None:
    """Raises if the server cut the prompt: it then reports a round, too low, token count."""
    read = (reply.get("usage") or {}).get("prompt_tokens") or 0
    is_round = read > 1_000 and (read + 8) % 1_024 <= 16
    if is_round and read < len(prompt_text(request).split()):
        raise ModelError(
            f"The server of {choice.name} cut the prompt to {read:,} tokens, so the reply is not "
            f"used. Give the model a larger context, or set ACE_CAPABILITIES=context_tokens={read}."
        )


def _take_reasoning(request: LlmRequest) -> list[Json]:
    """Removes the thoughts from the request, and returns each model message's reasoning fields.

    ADK would otherwise send a thought as part of the answer.
    """
    found = []
    for number, content in enumerate(request.contents):
        thoughts = [part.thought_signature or b"" for part in content.parts or [] if part.thought]
        parts = [part for part in content.parts or [] if not part.thought]
        request.contents[number] = types.Content(role=content.role, parts=parts)
        if content.role == "model" and any(part.text or part.function_call for part in parts):
            ours = [
                json.loads(t.removeprefix(_SIGNATURE_PREFIX))
                for t in thoughts
                if t.startswith(_SIGNATURE_PREFIX)
            ]
            found.append(ours[0] if ours else {})
    return found


def _put_reasoning(messages: list[Json], reasoning: list[Json], profile: ModelProfile) -> None:
    if profile.send_reasoning == "never":
        return
    # DeepSeek wants the field on every message, even one that it did not write.
    is_needed = profile.send_reasoning == "always" or any(
        "reasoning_content" in fields for fields in reasoning
    )
    own = (message for message in messages if message["role"] == "assistant")
    for message, fields in zip(own, reasoning, strict=False):
        message |= ({"reasoning_content": ""} if is_needed else {}) | fields


def _send_pdfs_as_files(messages: list[Json]) -> None:
    """ADK sends every file as an image."""
    for parts in (m["content"] for m in messages if isinstance(m.get("content"), list)):
        for number, part in enumerate(parts):
            if (url := part.get("image_url", {}).get("url", "")).startswith(PDF_URL):
                file = {"filename": "attachment.pdf", "file_data": url}
                parts[number] = {"type": "file", "file": file}


def _mark_for_caching(messages: list[Json], request: LlmRequest) -> None:
    texts = [part.text for content in request.contents for part in content.parts or []]
    for message in messages:
        if message["role"] == "system":
            message["content"] = [{"type": "text", "text": message["content"], **_CACHE_MARK}]
        elif len(texts) > 1 and all(texts):
            message["content"] = [{"type": "text", "text": text} for text in texts]
            message["content"][0] |= _CACHE_MARK
