"""An ADK model whose reply is either valid JSON of a known type or a one-line error."""

from collections.abc import AsyncGenerator

from google.adk.models import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from pydantic import BaseModel, Field

from ace_agent.errors import AceError, ModelError
from ace_agent.models.endpoint import Endpoint, reply_text
from ace_agent.models.parsing import BadReply, parse_reply

ASKS = 3
# ADK warns of a response that has no counts.
_NO_USAGE = types.GenerateContentResponseUsageMetadata(
    prompt_token_count=0, candidates_token_count=0
)
_ORDINARY_ENDINGS = (None, "STOP", "MAX_TOKENS", "FINISH_REASON_UNSPECIFIED")


class ReliableLlm(BaseLlm):
    endpoint: Endpoint = Field(exclude=True)
    reply_type: type[BaseModel] = Field(exclude=True)

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        # Never streamed: a reply must be whole before it can be checked.
        try:
            response = await self.ask_until_valid(llm_request)
        except AceError as error:
            response = failed_response(error)
        yield response

    async def ask_until_valid(self, request: LlmRequest) -> LlmResponse:
        """Raises `AceError` instead of returning an error."""
        attempt, problem = request, ""
        for _ in range(ASKS):
            response = await self.endpoint.call(attempt)
            try:
                reply = self._parse(response)
            except BadReply as error:
                problem = str(error)
                attempt = _with_reminder(request, problem)
                continue
            return LlmResponse(
                content=types.ModelContent(reply.model_dump_json()),
                usage_metadata=response.usage_metadata or _NO_USAGE,
                model_version=response.model_version,
            )
        raise ModelError(f"{self.model} gave no usable reply in {ASKS} tries: {problem}.")

    def _parse(self, response: LlmResponse) -> BaseModel:
        ending = response.error_code or response.finish_reason
        if ending == "MAX_TOKENS":
            raise BadReply("it was cut off at the output limit")
        if ending not in _ORDINARY_ENDINGS and not reply_text(response):
            raise BadReply(f"it was empty or blocked ({getattr(ending, 'value', ending)})")
        return parse_reply(reply_text(response), self.reply_type)


def failed_response(error: AceError) -> LlmResponse:
    return LlmResponse(
        error_code="MODEL_FAILED", error_message=str(error), usage_metadata=_NO_USAGE
    )


def _with_reminder(request: LlmRequest, problem: str) -> LlmRequest:
    *earlier, last = request.contents
    task = "".join(part.text or "" for part in last.parts or [])
    reminder = f"Your last reply was unusable: {problem}. Send one short, complete JSON object."
    again = types.UserContent(f"{task}\n\n{reminder}")
    return request.model_copy(update={"contents": [*earlier, again]})
