"""Claude, through Anthropic's Messages API."""

from typing import Any

from anthropic import APIStatusError, AsyncAnthropic, omit, transform_schema
from anthropic.types import Message
from google.adk.models.anthropic_llm import AnthropicLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse

from ace_agent.errors import ModelError
from ace_agent.models.capabilities import ModelProfile
from ace_agent.models.choice import ModelChoice
from ace_agent.models.clients.access import custom_headers, is_providers_own
from ace_agent.models.faults import Refusal, ServerError
from ace_agent.models.requests import as_json_schema, generate, is_conversation, through
from ace_agent.models.streaming import BrokenStream, Draft, current_draft
from ace_agent.settings import Settings

_MARK = {"cache_control": {"type": "ephemeral"}}


class ClaudeClient:
    def __init__(self, choice: ModelChoice, settings: Settings) -> None:
        client = AsyncAnthropic(
            base_url=choice.base_url, api_key=choice.api_key, max_retries=0, timeout=None
        )
        if not (client.api_key or client.auth_token):
            raise ModelError(
                f"{choice.name} needs ANTHROPIC_API_KEY or ACE_MODEL_API_KEY, in the environment "
                f"or in {settings.home / '.env'}."
            )
        self._headers: dict[str, Any] = {}
        if not is_providers_own(choice, "anthropic"):
            own = {name.lower(): value for name, value in client.auth_headers.items()}
            self._headers = {n: own.get(n.lower(), omit) for n in custom_headers("ANTHROPIC")}
        self._client, self._model = client, AnthropicLlm(model=choice.model)

    async def send(self, request: LlmRequest, profile: ModelProfile) -> LlmResponse:
        # ADK would send it as a forced tool, which current models refuse.
        schema, request.config.response_schema = request.config.response_schema, None

        async def create(**body: Any) -> Message:
            if schema:
                wanted = {"type": "json_schema", "schema": transform_schema(as_json_schema(schema))}
                body["output_config"] = {**body.get("output_config", {}), "format": wanted}
            if profile.cache_marks and not request.cache_config:  # or else ADK has marked it
                _mark_for_caching(body, is_conversation(request))
            body["extra_headers"] = self._headers
            if draft := current_draft():
                message = await self._read_stream(body, draft)
            else:
                message = await self._client.messages.create(**body)
            _check(message)
            return message

        return await generate(through(self._model, "messages", create), request)

    async def _read_stream(self, body: dict[str, Any], draft: Draft) -> Message:
        whole = None
        async with self._client.messages.stream(**body) as events:
            try:
                async for event in events:
                    if event.type == "text":
                        draft.add(event.text)
                    elif event.type == "message_stop":
                        whole = event.message
            except APIStatusError as error:  # such as an overload, which here has HTTP 200
                raise ServerError(error.body) from error
        if whole is None:
            raise BrokenStream
        return whole


def _mark_for_caching(body: dict[str, Any], is_growing: bool) -> None:
    """Writing to the cache costs extra, so a part that no request repeats gets no mark."""
    if isinstance(body["system"], str):
        body["system"] = [{"type": "text", "text": body["system"], **_MARK}]
    blocks = body["messages"][-1]["content"]
    if is_growing or sum(block["type"] == "text" for block in blocks) > 1:
        blocks[-1 if is_growing else 0] |= _MARK


def _check(message: Message) -> None:
    if str(message.stop_reason) == "schema_enforcement_failed":  # to be sent again
        raise ServerError({"message": "its reply did not match the schema"})
    if message.stop_reason == "refusal":
        text = "".join(block.text for block in message.content if block.type == "text").strip()
        explanation = getattr(getattr(message, "stop_details", None), "explanation", None)
        # JSON is the start of an answer that a filter stopped.
        if words := " ".join(filter(None, ["" if text.startswith("{") else text, explanation])):
            raise Refusal(words)
