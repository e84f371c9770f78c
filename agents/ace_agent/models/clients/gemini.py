"""Calls Gemini, through its own API or Vertex AI."""

from contextlib import aclosing

from google.adk.models import Gemini
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse

from ace_agent.errors import ModelError
from ace_agent.models.capabilities import ModelProfile
from ace_agent.models.choice import ModelChoice, google_login, has_google_credentials
from ace_agent.models.endings import BLOCKED, finish_reason, reply_text
from ace_agent.models.faults import Refusal
from ace_agent.models.requests import generate
from ace_agent.models.streaming import BrokenStream, Draft, current_draft


class GeminiClient:
    """Gemini caches a repeated prefix by itself, with no mark."""

    def __init__(self, choice: ModelChoice) -> None:
        if not (choice.api_key or has_google_credentials()):
            raise ModelError(
                f"{choice.name} needs GOOGLE_API_KEY, or GOOGLE_GENAI_USE_ENTERPRISE=true "
                "with a Google Cloud project."
            )
        login = google_login(choice)
        self._model = Gemini(model=choice.model, base_url=choice.base_url, client_kwargs=login)

    async def send(self, request: LlmRequest, profile: ModelProfile) -> LlmResponse:
        if draft := current_draft():
            response = await self._read_stream(request, draft)
        else:
            response = await generate(self._model, request)
        if finish_reason(response) in BLOCKED and response.error_message:
            raise Refusal(response.error_message)
        return response

    async def _read_stream(self, request: LlmRequest, draft: Draft) -> LlmResponse:
        """ADK joins the pieces, and gives the whole reply last."""
        whole = LlmResponse()
        async with aclosing(self._model.generate_content_async(request, stream=True)) as responses:
            async for response in responses:
                if response.partial:
                    draft.add(reply_text(response))
                else:
                    whole = response
        if finish_reason(whole) is None:
            raise BrokenStream
        return whole
