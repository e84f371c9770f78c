"""The Generator's model as an ordinary ADK model, for an agent with tools."""

from collections.abc import AsyncGenerator

from google.adk.models import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from pydantic import Field

from ace_agent.errors import AceError
from ace_agent.models.choice import choose_model
from ace_agent.models.endpoint import Endpoint
from ace_agent.models.reliable import failed_response
from ace_agent.models.spelled_tools import spelled, unspelled
from ace_agent.models.usage import Usage
from ace_agent.settings import Settings


class PlainLlm(BaseLlm):
    """With ACE's time-outs and retries. A failure is a response with a one-line error."""

    endpoint: Endpoint = Field(exclude=True)

    @staticmethod
    def of(settings: Settings) -> "PlainLlm":
        choice = choose_model(settings, "generator")
        return PlainLlm(model=choice.name, endpoint=Endpoint(choice, settings, Usage()))

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        try:
            if self.endpoint.choice.is_embedded and llm_request.config.tools:
                response = unspelled(await self.endpoint.call(spelled(llm_request)))
            else:
                response = await self.endpoint.call(llm_request)
        except AceError as error:
            response = failed_response(error)
        yield response
