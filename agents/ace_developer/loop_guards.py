"""Keeping a run's steps in order, truthfully reported, and within their limit."""

from typing import Any

from google.adk.agents import InvocationContext
from google.adk.agents.callback_context import CallbackContext
from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins import BasePlugin
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from google.genai import types

from ace_agent.base.text import one_line, plain
from ace_developer.permissions import ALWAYS_ASK, COMMANDS
from ace_developer.session_events import (
    STEP_LIMIT,
    calls_in,
    describe_call,
    latest_request,
    problem_of,
    results_in,
)

_WAITING = (*COMMANDS, *ALWAYS_ASK, "http_request", "read_process", "stop_process")
_STOPPED = "The user stopped this call. It may have run, in part or in full."


def refuse_overtaking_call(
    tool: BaseTool, args: dict[str, Any], tool_context: ToolContext
) -> dict[str, str] | None:
    """A call would overtake an earlier one that waits, for a process or for the user."""
    for event in reversed(latest_request(tool_context.session)[1]):
        calls = event.get_function_calls()
        ids = [call.id for call in calls]
        if tool_context.function_call_id in ids:
            earlier = calls[: ids.index(tool_context.function_call_id)]
            if waiting := [call.name for call in earlier if call.name in _WAITING]:
                return {"not_run": f"It came after {waiting[0]} in one reply. Send it again."}
            break
    return None


class InterruptionPlugin(BasePlugin):
    """Gives a result to each call that has none, before the user's next message is stored.

    ADK does so for a cancelled call, but not once it has asked for confirmation, nor after a crash.
    It would then tell the model that the call never ran, or drop it and keep the thinking before.
    """

    def __init__(self) -> None:
        super().__init__("interruptions")

    async def on_user_message_callback(
        self, *, invocation_context: InvocationContext, user_message: types.Content
    ) -> None:
        if any(part.function_response for part in user_message.parts or []):
            return  # a confirmation
        session = invocation_context.session
        _, events = latest_request(session)
        answered = {result.id for event in events for result in results_in(event)}
        for event in events:
            results = [
                types.FunctionResponse(id=call.id, name=call.name, response={"error": _STOPPED})
                for call in calls_in([event])
                if call.id not in answered
            ]
            if results:
                content = types.UserContent([types.Part(function_response=r) for r in results])
                stopped = Event(
                    invocation_id=event.invocation_id, author=event.author, content=content
                )
                await invocation_context.session_service.append_event(session, stopped)


class StepLimit:
    """A step is one reply of the model. ADK's own limit raises, and restarts at a confirmation."""

    def __init__(self, most: int) -> None:
        self._most = most

    def __call__(
        self, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> LlmResponse | None:
        _, events = latest_request(callback_context.session)
        if sum(any(calls_in([event])) for event in events) < self._most:
            return None
        lines = [f"I stopped at the limit of {self._most} steps. Done so far:", ""]
        for call in calls_in(events):
            problem = " (failed)" if problem_of(call.result) else ""
            lines.append(f"- {plain(one_line(describe_call(call.name, call.arguments)))}{problem}")
        lines += ["", "Say `continue` to go on."]
        return LlmResponse(
            content=types.ModelContent("\n".join(lines)), custom_metadata={STEP_LIMIT: True}
        )
