"""An ADK model whose reply is either valid JSON of a known type or a one-line error."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from google.adk.models import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from pydantic import BaseModel, Field

from ace_agent.base.text import one_line
from ace_agent.errors import AceError, ModelError
from ace_agent.models import endings, faults
from ace_agent.models.endpoint import Endpoint
from ace_agent.models.parsing import BadReply, parse_reply

ASKS = 3


class ReliableLlm(BaseLlm):
    endpoint: Endpoint = Field(exclude=True)
    reply_type: type[BaseModel] = Field(exclude=True)
    answers: bool = False  # in a chat, a person waits for its reply

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        # Never streamed: a reply must be whole before it can be checked.
        asking = self.ask_until_valid(llm_request, is_answer=self.answers)
        try:
            async with aclosing(endings.showing_waits(asking)) as responses:
                async for response in responses:
                    yield response
        except AceError as error:
            yield endings.failed_response(error)

    async def ask_until_valid(self, request: LlmRequest, *, is_answer: bool = False) -> LlmResponse:
        """Raises `AceError` instead of returning an error."""
        attempt, cuts, tries = request, 0, 0
        while tries < ASKS and cuts < 2:
            response, tries = await self.endpoint.call(attempt, is_answer=is_answer), tries + 1
            try:
                reply = self._parse(response)
            except BadReply as error:
                problem = str(error)
                attempt = _with_reminder(request, problem)
            else:
                return LlmResponse(
                    content=types.ModelContent(reply.model_dump_json()),
                    usage_metadata=response.usage_metadata or endings.NO_USAGE,
                    model_version=response.model_version,
                )
            if endings.is_cut(response):
                self.endpoint.allow_longer_replies()
                cuts += 1
        message = f"{self.model} gave no usable reply in {tries} tries: {problem}."
        text = faults.hide_keys(endings.reply_text(response), self.endpoint.choice)
        if endings.is_cut(response):
            message += f" {response.error_message}"
        elif text.strip() and "{" not in text:  # a model with no field for it refuses in prose
            message += f" It said: {one_line(text)}"
        raise ModelError(message)

    def _parse(self, response: LlmResponse) -> BaseModel:
        text = endings.reply_text(response)
        if endings.is_cut(response) or not (text or endings.is_finished(response)):
            raise BadReply(endings.why_unfinished(response))
        return parse_reply(text, self.reply_type)


def _with_reminder(request: LlmRequest, problem: str) -> LlmRequest:
    *earlier, last = request.contents
    *cached, task = (part.text or "" for part in last.parts or [])
    reminder = f"Your last reply was unusable: {problem}. Send one short, complete JSON object."
    again = types.UserContent([*cached, f"{task}\n\n{reminder}"])
    return request.model_copy(update={"contents": [*earlier, again]})
