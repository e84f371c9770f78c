"""The ADK callbacks that serve bullets and follow a run. None of them ever raises."""

import asyncio
import logging
import time
import weakref
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from google.adk.agents import InvocationContext
from google.adk.agents.callback_context import CallbackContext
from google.adk.models.llm_request import LlmRequest
from google.adk.plugins import BasePlugin
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext

from ace_agent.errors import AceError
from ace_agent.integrations.adk.injection import instruction_of, tools_of
from ace_agent.integrations.adk.run import AgentRun, TraceStep, steps_of, tokens_in
from ace_agent.schemas.text import ERROR

logger = logging.getLogger(__name__)

_ENDING_SECONDS = 1
# The invocation whose AgentTool is running. ADK gives each tool call a task of its own.
_caller: ContextVar[str] = ContextVar("ace_caller", default="")


class Observer(BasePlugin):
    """It writes nothing to the session."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._runs: dict[str, AgentRun] = {}  # by invocation id
        self._ending: dict[str, asyncio.Future[None]] = {}
        self._last_problem = ""

    async def _begin(self, run: AgentRun, context: InvocationContext) -> None:
        """A run has started."""

    @abstractmethod
    async def _serve(self, run: AgentRun, context: CallbackContext, request: LlmRequest) -> None:
        """Put bullets into the request."""

    @abstractmethod
    async def _end(self, run: AgentRun) -> None:
        """The run has finished, failed or paused."""

    async def before_run_callback(self, *, invocation_context: InvocationContext) -> None:
        with self._contained():
            await self._run_of(invocation_context)

    async def before_model_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> None:
        with self._contained():
            context = callback_context.get_invocation_context()
            run, plugins = await self._run_of(context), context.plugin_manager.plugins
            others = (p._runs.get(run.invocation_id) for p in plugins if isinstance(p, Observer))
            run.peers = [other for other in others if other and other is not run]
            if (agent := callback_context.agent_name) not in run.instructions:
                run.instructions[agent] = instruction_of(llm_request, context.agent)
            run.tools[agent] = tools_of(llm_request)
            await self._serve(run, callback_context, llm_request)

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> None:
        _caller.set(tool_context.invocation_id if isinstance(tool, AgentTool) else "")

    async def on_tool_error_callback(
        self,
        *,
        tool: BaseTool,
        tool_args: dict[str, Any],
        tool_context: ToolContext,
        error: Exception,
    ) -> None:
        if run := self._runs.get(tool_context.invocation_id):
            label = f"{ERROR} {tool.name} raises {type(error).__name__}"
            run.side_steps.append(
                TraceStep(time.time(), tool_context.agent_name, label, str(error), is_result=True)
            )

    async def after_run_callback(self, *, invocation_context: InvocationContext) -> None:
        await self._finish(invocation_context, None)

    async def on_run_error_callback(
        self, *, invocation_context: InvocationContext, error: Exception
    ) -> None:
        await self._finish(invocation_context, error)

    async def _run_of(self, context: InvocationContext) -> AgentRun:
        invocation_id, session = context.invocation_id, context.session
        if invocation_id in self._runs:
            return self._runs[invocation_id]
        # An AgentTool runs its agent as an invocation of its own, which is part of the caller's.
        parent = self._runs.get(_caller.get())
        root = getattr(context.agent, "root_agent", context.agent)
        name = getattr(root, "name", context.app_name)
        run = parent or AgentRun(invocation_id, context.app_name, name, session.id, session.user_id)
        self._runs[invocation_id] = run
        # ADK calls nothing back when a run is cancelled.
        weakref.finalize(session, self._drop, invocation_id, weakref.ref(run))
        if parent is None:
            run.read(session.events)
            if any(event.author != "user" for event in run.events):
                run.id = f"{invocation_id}~{len(run.events)}"
            await self._begin(run, context)
        return run

    def _drop(self, invocation_id: str, run: weakref.ref[AgentRun]) -> None:
        if self._runs.get(invocation_id) is run():
            self._runs.pop(invocation_id, None)

    async def _finish(self, context: InvocationContext, error: Exception | None) -> None:
        with self._contained():
            run = await self._run_of(context)
            del self._runs[context.invocation_id]
            if run.invocation_id != context.invocation_id:
                events = (event for event in context.session.events if event.author != "user")
                run.side_steps += [step for event in events for step in steps_of(event)]
                run.side_tokens += tokens_in(context.session.events)
                return
            run.read(context.session.events)
            run.error = f"{type(error).__name__}: {error}" if error else None
            # Shielded, because a client may hang up as soon as it has read the answer.
            self._ending[run.invocation_id] = ending = asyncio.ensure_future(self._end(run))
            ending.add_done_callback(lambda _: self._ending.pop(run.invocation_id, None))
            await asyncio.shield(ending)

    async def _let_runs_end(self, only: str | None = None, session_id: str | None = None) -> None:
        """If its caller stops reading at the answer, ADK ends a run a moment later."""
        running = {i for i, run in list(self._runs.items()) if session_id in (None, run.session_id)}
        ids = {only} if only else {*running, *self._ending}
        deadline = time.monotonic() + _ENDING_SECONDS
        while time.monotonic() < deadline and ids & {*self._runs, *self._ending}:  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    @contextmanager
    def _contained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if str(error) != self._last_problem:
                is_expected = isinstance(error, AceError)
                logger.warning("The agent goes on without ACE. %s", error, exc_info=not is_expected)
            self._last_problem = str(error)
