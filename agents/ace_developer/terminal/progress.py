"""Following a run on the screen."""

import logging
from typing import Any

from google.adk.agents import InvocationContext
from google.adk.agents.callback_context import CallbackContext
from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.plugins import BasePlugin
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext

from ace_agent.base.text import one_line
from ace_developer import history
from ace_developer.run_log import RunLog
from ace_developer.skills.library import SkillLibrary
from ace_developer.skills.use import forced_name
from ace_developer.terminal.screen import Screen


class Progress(BasePlugin):
    """It comes after AcePlugin, so a model call that it sees has its bullets already."""

    def __init__(self, screen: Screen, skills: SkillLibrary) -> None:
        super().__init__("progress")
        self._screen, self._skills = screen, skills

    async def before_model_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> None:
        message, events = history.request(callback_context.session)
        may_choose = self._skills.skills and forced_name(message) not in self._skills.skills
        is_first = not any(history.calls(events))
        self._screen.status("Choosing a skill" if may_choose and is_first else "Thinking")

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> None:
        self._screen.status(f"Running {one_line(history.describe(tool.name, tool_args), 60)}")

    async def on_event_callback(
        self, *, invocation_context: InvocationContext, event: Event
    ) -> None:
        _, events = history.request(invocation_context.session)
        calls = {call.id: call for earlier in events for call in earlier.get_function_calls()}
        for reply in event.get_function_responses():
            if reply.id in calls and reply.id not in event.actions.requested_tool_confirmations:
                action = history.describe(reply.name or "", calls[reply.id].args or {})
                problem = history.problem_of(reply.response)
                ending = f": {one_line(problem, 160)}" if problem else ""
                self._screen.note(f"  {one_line(action, 120)}{ending}", "red" if problem else "dim")


class LogHandler(logging.Handler):
    """Libraries' messages go to the log file. ACE's own warnings are shown too."""

    def __init__(self, log: RunLog, screen: Screen) -> None:
        super().__init__(logging.WARNING)
        self._log, self._screen = log, screen

    def emit(self, record: logging.LogRecord) -> None:
        self._log.write(f"{record.levelname} {record.name}: {self.format(record)}")
        if record.name.startswith("ace_") and not self._log.echo:
            self._screen.note(record.getMessage(), "yellow")
