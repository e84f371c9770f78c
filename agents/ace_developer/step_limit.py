"""Ending a run that goes on too long, with what it has done."""

from google.adk.agents.callback_context import CallbackContext
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from ace_agent.errors import one_line
from ace_agent.playbook.markdown import plain
from ace_developer import history


class StepLimit:
    """A step is one reply of the model. ADK's own limit raises, and restarts at a confirmation."""

    def __init__(self, most: int) -> None:
        self._most = most

    def __call__(
        self, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> LlmResponse | None:
        _, events = history.request(callback_context.session)
        if sum(any(history.calls([event])) for event in events) < self._most:
            return None
        lines = [f"I stopped at the limit of {self._most} steps. Done so far:", ""]
        for call in history.calls(events):
            problem = " (failed)" if history.problem_of(call.result) else ""
            lines.append(
                f"- {plain(one_line(history.describe(call.name, call.arguments)))}{problem}"
            )
        lines += ["", "Say `continue` to go on."]
        return LlmResponse(
            content=types.ModelContent("\n".join(lines)), custom_metadata={history.STEP_LIMIT: True}
        )
