"""Running the user's agent ourselves: to train it, to measure it, or to check a lesson."""

import asyncio
import re
from copy import deepcopy
from dataclasses import dataclass

from google.adk.agents import LlmAgent, LoopAgent, ParallelAgent, SequentialAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.apps import App
from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.plugins import BasePlugin
from google.adk.runners import InMemoryRunner
from google.genai import types

from ace_agent.base.text import one_line, storable
from ace_agent.errors import CallCapError, ModelError, NoUsableReply, OutageError, QuotaError
from ace_agent.integrations.adk.callback import users_own
from ace_agent.integrations.adk.injection import append_instruction
from ace_agent.integrations.adk.meter import Meter, is_ours
from ace_agent.integrations.adk.observer import Observer
from ace_agent.integrations.adk.run import AgentRun
from ace_agent.learning.replay import VARIED, Rerun, RerunFailed
from ace_agent.models import quotas
from ace_agent.models.choice import ModelChoice
from ace_agent.models.endings import failure_in
from ace_agent.models.usage import Usage
from ace_agent.prompts import Prompts
from ace_agent.redaction import redact
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience, Start
from ace_agent.schemas.tool_calls import calls_as_text

_PLAIN_KINDS = (LlmAgent, SequentialAgent, ParallelAgent, LoopAgent)
_PLACEHOLDER = re.compile(r"\{\s*[\w:.]+\??\s*\}")
_USER = "ace"


def only_calls_models(agent: object) -> bool:
    """No tool, callback or code of the user's, and nothing read from session state."""
    if type(agent) not in _PLAIN_KINDS:
        return False
    fields = vars(agent)
    acting = ["tools", "code_executor", *(name for name in fields if name.endswith("_callback"))]
    instructions = [fields.get(name, "") for name in ("instruction", "global_instruction")]
    return (
        not any(users_own(fields.get(name)) for name in acting)
        and all(isinstance(text, str) and not _PLACEHOLDER.search(text) for text in instructions)
        and all(map(only_calls_models, fields["sub_agents"]))
    )


@dataclass
class AgentRunner:
    """Each run gets a session of its own, in memory."""

    app: App  # without an AcePlugin
    prompts: Prompts
    may_rerun: bool
    usage: Usage | None = None
    app_name: str | None = None  # ADK warns unless it is the folder that the agent came from
    answers_with_calls: bool = False  # for a metric that judges its tool calls

    async def attempt(self, task: str, bullets: list[Bullet], start: Start) -> Experience:
        """Whole, to be scored and replayed. The store redacts it."""
        run, _ = await self._run(task, bullets, start, vary=False)
        traced = await asyncio.to_thread(run.experience, bullets)
        whole = {"task": task, "answer": self._answer(run), "can_rerun": self.may_rerun}
        nobody = dict.fromkeys(("invocation_id", "session_id", "user_id"))
        return traced.model_copy(update=whole | nobody)

    async def _run(
        self, task: str, bullets: list[Bullet], start: Start, *, vary: bool
    ) -> tuple[AgentRun, Meter]:
        """The run, and what it used.

        A tool's exception or a garbled reply is a result. Any other failure is a `ModelError`.
        """
        trial = _FixedBullets(bullets, self.prompts, vary=vary)
        meter = Meter(self.usage or Usage(), is_last=not self.app.plugins)
        runner = self._runner(trial, meter)
        sessions = runner.session_service
        session = await sessions.create_session(
            app_name=runner.app_name, user_id=_USER, state=deepcopy(start.state)
        )
        for asked, answered in start.turns:
            for event in (
                Event(author="user", content=types.UserContent(asked)),
                Event(author=self.name, content=types.ModelContent(answered or "…")),
            ):
                await sessions.append_event(session, event)
        try:
            message = types.UserContent(task)
            async for _ in runner.run_async(
                user_id=_USER, session_id=session.id, new_message=message
            ):
                pass
        except Exception as error:
            if not (trial.run and any(s.detail == str(error) for s in trial.run.side_steps)):
                if quota := quotas.used_up(error, ModelChoice(f"The model of {self.name}")):
                    raise quota from error
                problem = one_line(redact(f"{type(error).__name__}: {error}"))
                kind = CallCapError if self.usage and self.usage.is_capped else ModelError
                raise kind(f"The agent {self.name} failed: {problem}") from error
        if trial.run is None or trial.run.is_paused:
            raise ModelError(f"The agent {self.name} stopped to wait for a person.")
        # `AceLlm` reports a failure where other models raise it.
        failure = failure_in(trial.run.events[-1]) if trial.run.events else None
        if failure and not isinstance(failure, NoUsableReply):
            raise failure
        return trial.run, meter

    def _answer(self, run: AgentRun) -> str:
        return storable(calls_as_text(run.calls()) if self.answers_with_calls else run.answer)

    @property
    def name(self) -> str:
        return self.app.root_agent.name if self.app.root_agent else self.app.name

    def can_rerun(self, case: Experience) -> bool:
        return self.may_rerun and case.can_rerun and case.agent == self.name

    async def rerun(self, case: Experience, bullets: list[Bullet], *, vary: bool) -> Rerun:
        run, meter = await self._run(case.task, bullets, case.replay_start, vary=vary)
        return Rerun(
            self._answer(run),
            calls=run.calls(have_failed=False),
            failed_calls=run.calls(have_failed=True),
            model_calls=meter.calls,
            used=meter.own.by_model,
        )

    async def close(self) -> None:
        """Closes the agent's toolsets and plugins, so never for one that is serving."""
        await self._runner().close()

    def _runner(self, *ours: BasePlugin) -> InMemoryRunner:
        plugins = [*ours, *self.app.plugins]
        app = self.app.model_copy(update={"plugins": plugins})
        return InMemoryRunner(app=app, app_name=self.app_name)


class LiveAgents:
    """The agents that a plugin has seen at work, and that are safe to run again."""

    def __init__(self) -> None:
        self._runners: dict[
            tuple[str | None, str | None], tuple[AgentRunner, asyncio.AbstractEventLoop, float]
        ] = {}

    def add(self, app: str, runner: AgentRunner, timeout_seconds: float) -> None:
        self._runners[app, runner.name] = runner, asyncio.get_running_loop(), timeout_seconds

    def can_rerun(self, case: Experience) -> bool:
        return case.can_rerun and (case.app, case.agent) in self._runners

    async def rerun(self, case: Experience, bullets: list[Bullet], *, vary: bool) -> Rerun:
        runner, loop, timeout = self._runners[case.app, case.agent]
        # The agent's clients belong to the loop that it runs on, while that one lasts.
        loop = loop if loop.is_running() else asyncio.get_running_loop()
        running = asyncio.run_coroutine_threadsafe(runner.rerun(case, bullets, vary=vary), loop)
        try:
            return await asyncio.wait_for(asyncio.wrap_future(running), timeout)
        except (OutageError, QuotaError):
            raise  # the lesson can be checked later
        except (ModelError, TimeoutError) as error:
            raise RerunFailed(one_line(error)) from error


def serve_fixed(
    request: LlmRequest,
    context: CallbackContext,
    bullets: list[Bullet],
    prompts: Prompts,
    *,
    vary: bool,
) -> None:
    if bullets:
        append_instruction(request, prompts.task("plugin", bullets=bullets))
    # Any other model varies by itself, and may refuse a temperature.
    if vary and (request.config.temperature == 0 or is_ours(context)):
        request.config.temperature = VARIED


class _FixedBullets(Observer):
    def __init__(self, bullets: list[Bullet], prompts: Prompts, *, vary: bool) -> None:
        super().__init__("ace_trial")
        self.run: AgentRun | None = None
        self._bullets, self._prompts, self._vary = bullets, prompts, vary

    async def _serve(self, run: AgentRun, context: CallbackContext, request: LlmRequest) -> None:
        serve_fixed(request, context, self._bullets, self._prompts, vary=self._vary)

    async def _end(self, run: AgentRun) -> None:
        self.run = run
