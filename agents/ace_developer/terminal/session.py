"""Running one session at the terminal: its progress, its confirmations and its answers."""

import asyncio
import logging
import uuid
from contextlib import aclosing
from typing import Any

from google.adk.agents import InvocationContext
from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.run_config import RunConfig, StreamingMode  # type: ignore[attr-defined]
from google.adk.apps import App
from google.adk.events import Event
from google.adk.flows.llm_flows.functions import REQUEST_CONFIRMATION_FUNCTION_CALL_NAME
from google.adk.models.llm_request import LlmRequest
from google.adk.plugins import BasePlugin
from google.adk.runners import InMemoryRunner
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from google.genai import types

from ace_agent.base.text import one_line
from ace_agent.models.endings import WAITING, reply_text
from ace_agent.models.streaming import STARTS_REPLY
from ace_developer.run_log import RunLog
from ace_developer.session_events import (
    STEP_LIMIT,
    calls_in,
    describe_call,
    latest_request,
    problem_of,
    results_in,
    text_of,
)
from ace_developer.skills import SkillLibrary, slash_name
from ace_developer.terminal.approvals import Approvals
from ace_developer.terminal.screen import Screen, escaped


class TerminalSession:
    """The event loop runs for one step at a time, so Ctrl-C cancels only that step."""

    def __init__(
        self, app: App, screen: Screen, approvals: Approvals, loop: asyncio.Runner
    ) -> None:
        self.runner = InMemoryRunner(app=app)
        self.runner.auto_create_session = True
        self._screen, self._loop, self._is_answered = screen, loop, True
        self._approvals = approvals
        # A draft may be cut off or tried again, so it is shown only where it can be rubbed out.
        mode = StreamingMode.SSE if screen.can_redraw else StreamingMode.NONE
        self._config = RunConfig(streaming_mode=mode)
        self.restart()

    def restart(self) -> None:
        self.session_id = uuid.uuid4().hex
        self.invocation_id: str | None = None  # of the last answer
        self.asks: str | None = None  # the command that the last answer wants confirmed

    def say(self, message: str) -> bool:
        """False if it got no proper answer."""
        parts, self._is_answered = [types.Part(text=message)], True
        try:
            while asked := self._loop.run(self._run(parts)):
                parts = self._approvals.ask(asked)
        finally:
            self._approvals.forget()
            self._screen.status(None)
        return self._is_answered

    async def _run(self, parts: list[types.Part]) -> list[types.FunctionCall]:
        """Returns the confirmations that the run waits for."""
        self._screen.status("Checking the playbook")
        asked: list[types.FunctionCall] = []
        running = self.runner.run_async(
            user_id="user",
            session_id=self.session_id,
            new_message=types.UserContent(parts),
            run_config=self._config,
        )
        async with aclosing(running) as events:
            async for event in events:
                metadata = event.custom_metadata or {}
                if waiting := metadata.get(WAITING):
                    self._screen.waiting(waiting)
                    continue
                if event.partial:
                    self._screen.add_to_draft(reply_text(event), is_start=STARTS_REPLY in metadata)
                    continue
                calls, text = event.get_function_calls(), text_of(event)
                asked += [c for c in calls if c.name == REQUEST_CONFIRMATION_FUNCTION_CALL_NAME]
                if event.error_code or text:
                    self._screen.status("Working")  # the whole reply takes its draft's place
                if event.error_code:
                    self._screen.note(f"Error: {event.error_message or event.error_code}", "red")
                elif text and calls:
                    self._screen.note(text)
                elif text:
                    self._screen.answer(text)
                    self.invocation_id, self.asks = event.invocation_id, metadata.get("asks")
                    self._screen.status("Learning")
                if event.error_code or STEP_LIMIT in metadata:
                    self._is_answered = False
        return asked


class ProgressPlugin(BasePlugin):
    """It comes after AcePlugin, so a model call that it sees has its bullets already."""

    def __init__(self, screen: Screen, skills: SkillLibrary) -> None:
        super().__init__("progress")
        self._screen, self._skills = screen, skills

    async def before_model_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> None:
        message, events = latest_request(callback_context.session)
        may_choose = self._skills.skills and slash_name(message) not in self._skills.skills
        is_first = not any(calls_in(events))
        self._screen.status("Choosing a skill" if may_choose and is_first else "Thinking")

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> None:
        self._screen.status(f"Running {one_line(describe_call(tool.name, tool_args), 60)}")

    async def on_event_callback(
        self, *, invocation_context: InvocationContext, event: Event
    ) -> None:
        if event.partial:
            return
        _, events = latest_request(invocation_context.session)
        calls = {call.id: call for earlier in events for call in earlier.get_function_calls()}
        for reply in results_in(event):
            if reply.id in calls:
                action = describe_call(reply.name or "", calls[reply.id].args or {})
                problem = problem_of(reply.response)
                ending = f": {one_line(problem, 160)}" if problem else ""
                line = escaped(f"  {one_line(action, 120)}{ending}")
                self._screen.note(line, "red" if problem else "dim")


class LogHandler(logging.Handler):
    """Libraries' messages go to the log file. ACE's own warnings are shown too."""

    def __init__(self, log: RunLog, screen: Screen) -> None:
        super().__init__(logging.WARNING)
        self._log, self._screen = log, screen

    def emit(self, record: logging.LogRecord) -> None:
        self._log.write(f"{record.levelname} {record.name}: {self.format(record)}")
        if record.name.startswith("ace_") and not self._log.echo:
            self._screen.note(record.getMessage(), "yellow")
