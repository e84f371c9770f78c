"""Calls OpenAI, or any server that has its Chat Completions API or its Responses API."""

from typing import Any, cast

from google.adk.integrations.openai import OpenAIResponsesLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from openai import APIError, AsyncOpenAI, BadRequestError, DefaultAsyncHttpxClient
from openai.types.responses import Response

from ace_agent.errors import ModelError
from ace_agent.models import endings, faults
from ace_agent.models.capabilities import ModelProfile
from ace_agent.models.choice import ModelChoice
from ace_agent.models.clients.access import openai_arguments, openai_key
from ace_agent.models.clients.chat_completions import PDF_URL, ChatCompletions
from ace_agent.models.local.server import server_for
from ace_agent.models.requests import generate, is_conversation, through
from ace_agent.models.streaming import BrokenStream, Draft, current_draft
from ace_agent.settings import Settings

_CACHE_MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}


class OpenAIClient:
    def __init__(self, choice: ModelChoice, settings: Settings) -> None:
        url, key = choice.address.geturl(), openai_key(choice)
        options: dict[str, Any] = {}
        if choice.provider == "local":
            server = server_for(choice, settings)
            url, key = server.base_url, server.api_key
            # A proxy from the environment cannot reach this process's own server.
            options["http_client"] = DefaultAsyncHttpxClient(trust_env=False)
        elif not key and choice.is_at_provider:
            raise ModelError(
                f"{choice.name} needs OPENAI_API_KEY or ACE_MODEL_API_KEY, "
                "or ACE_BASE_URL for a server of your own."
            )
        self._client = AsyncOpenAI(**openai_arguments(choice, url, key), **options, timeout=None)
        self._chat = ChatCompletions(self._client, choice, settings)

    async def send(self, request: LlmRequest, profile: ModelProfile) -> LlmResponse:
        try:
            if profile.api == "responses":
                return await _send_to_responses_api(self._client, request, profile)
            return await self._chat.send(request, profile)
        except BadRequestError as error:
            if faults.body_of(error).get("code") == "content_filter":  # Azure's
                raise faults.Refusal(faults.message_of(error)) from error
            raise


async def _send_to_responses_api(
    client: AsyncOpenAI, request: LlmRequest, profile: ModelProfile
) -> LlmResponse:
    raw: Response

    async def create(**body: Any) -> Response:
        nonlocal raw
        _name_pdfs(body)
        # The default mark, at the newest message, suits a conversation.
        if profile.cache_marks and not is_conversation(request):
            _mark_for_caching(body)
        if draft := current_draft():
            raw = await _read_stream(client, body, draft)
        else:
            raw = cast(Response, await client.responses.create(**body))
        if raw.error:
            raise faults.ServerError(raw.error.model_dump())
        return raw

    # Unlike Chat Completions, this API keeps every request unless it is told not to.
    model = OpenAIResponsesLlm(
        model=request.model or "", store=False, include_response_metadata=False
    )
    response = await generate(through(model, "responses", create), request)
    said = [part for item in raw.output if item.type == "message" for part in item.content]
    if words := " ".join(part.refusal for part in said if part.type == "refusal"):
        raise faults.Refusal(words)
    if raw.incomplete_details and raw.incomplete_details.reason == "content_filter":
        response.error_code = "SAFETY"
    calls = (item.arguments for item in raw.output if item.type == "function_call")
    if endings.is_finished(response) and not all(map(endings.has_whole_arguments, calls)):
        return endings.as_malformed(response)
    return response


async def _read_stream(client: AsyncOpenAI, body: dict[str, Any], draft: Draft) -> Response:
    """The last event holds the whole reply."""
    whole, body["stream"] = None, True
    async with await client.responses.create(**body) as events:
        try:
            async for event in events:
                if event.type == "response.output_text.delta":
                    draft.add(event.delta)
                elif event.type == "error":
                    raise faults.ServerError(event.to_dict())
                elif event.type in ("response.completed", "response.incomplete", "response.failed"):
                    whole = event.response
        except APIError as error:
            if error.body is None:  # the connection failed
                raise
            raise faults.ServerError(error.body) from error
    if whole is None:
        raise BrokenStream
    return cast(Response, whole)


def _name_pdfs(body: dict[str, Any]) -> None:
    """ADK gives a nameless file a name with no ending, and the API tells a type by its ending."""
    for content in (item.get("content") for item in body["input"]):
        for part in content if isinstance(content, list) else []:
            if part.get("file_data", "").startswith(PDF_URL) and "." not in part["filename"]:
                part["filename"] += ".pdf"


def _mark_for_caching(body: dict[str, Any]) -> None:
    for message in body["input"]:
        if message["role"] == "developer":
            message["content"] = [{"type": "input_text", "text": message["content"], **_CACHE_MARK}]
        elif message["role"] == "user":
            texts = [part for part in message["content"] if part["type"] == "input_text"]
            if len(texts) > 1:
                texts[0] |= _CACHE_MARK
    body["extra_body"] = {"prompt_cache_options": {"mode": "explicit"}}
