"""Running the user's agent ourselves: to train it, to measure it, or to check a lesson."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass

from google.adk.agents import LlmAgent, LoopAgent, ParallelAgent, SequentialAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.apps import App
from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types

from ace_agent.base.text import one_line
from ace_agent.errors import ModelError, QuotaError
from ace_agent.integrations.adk.injection import append_instruction
from ace_agent.integrations.adk.observer import Observer
from ace_agent.integrations.adk.run import AgentRun
from ace_agent.learning.check import RerunFailed
from ace_agent.models import quotas
from ace_agent.models.choice import ModelChoice
from ace_agent.models.endings import failure_in
from ace_agent.models.usage import Usage
from ace_agent.prompts import Prompts
from ace_agent.redaction import redact
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience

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
        not any(map(fields.get, acting))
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

    async def attempt(
        self, task: str, bullets: list[Bullet], history: Sequence[tuple[str, str]] = ()
    ) -> AgentRun:
        """A tool's exception is a result to learn from. Any other is a `ModelError`."""
        trial = _FixedBullets(bullets, self.prompts, self.usage or Usage())
        runner = self._runner(trial)
        sessions = runner.session_service
        session = await sessions.create_session(app_name=runner.app_name, user_id=_USER)
        for asked, answered in history:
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
                raise ModelError(f"The agent {self.name} failed: {problem}") from error
        if trial.run is None or trial.run.is_paused:
            raise ModelError(f"The agent {self.name} stopped to wait for a person.")
        # `AceLlm` reports a failure where other models raise it.
        if trial.run.events and (failure := failure_in(trial.run.events[-1])):
            raise failure
        return trial.run

    @property
    def name(self) -> str:
        return self.app.root_agent.name if self.app.root_agent else self.app.name

    def can_rerun(self, case: Experience) -> bool:
        return self.may_rerun and case.can_rerun and case.agent == self.name

    async def rerun(self, case: Experience, bullets: list[Bullet]) -> str:
        return (await self.attempt(case.task, bullets, case.history)).answer

    async def close(self) -> None:
        """Closes the agent's toolsets and plugins, so never for one that is serving."""
        await self._runner().close()

    def _runner(self, *ours: Observer) -> InMemoryRunner:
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

    async def rerun(self, case: Experience, bullets: list[Bullet]) -> str:
        runner, loop, timeout = self._runners[case.app, case.agent]
        # The agent's clients belong to the loop that it runs on, while that one lasts.
        loop = loop if loop.is_running() else asyncio.get_running_loop()
        running = asyncio.run_coroutine_threadsafe(runner.rerun(case, bullets), loop)
        try:
            return await asyncio.wait_for(asyncio.wrap_future(running), timeout)
        except QuotaError:
            raise  # the lesson can be checked later
        except (ModelError, TimeoutError) as error:
            raise RerunFailed(one_line(error)) from error


class _FixedBullets(Observer):
    def __init__(self, bullets: list[Bullet], prompts: Prompts, usage: Usage) -> None:
        super().__init__("ace_trial")
        self.run: AgentRun | None = None
        self._bullets, self._prompts, self._usage = bullets, prompts, usage

    async def before_model_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> None:
        self._usage.count_call()  # past the cap, this ends the run
        await super().before_model_callback(
            callback_context=callback_context, llm_request=llm_request
        )

    async def after_model_callback(
        self, *, callback_context: CallbackContext, llm_response: LlmResponse
    ) -> None:
        if llm_response.usage_metadata and not llm_response.partial:
            self._usage.tokens += llm_response.usage_metadata.total_token_count or 0

    async def _serve(self, run: AgentRun, context: CallbackContext, request: LlmRequest) -> None:
        if self._bullets:
            append_instruction(request, self._prompts.task("plugin", bullets=self._bullets))

    async def _end(self, run: AgentRun) -> None:
        self.run = run
