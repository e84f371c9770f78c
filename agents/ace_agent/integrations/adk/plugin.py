"""`AcePlugin`."""

import asyncio
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextvars import Context
from functools import partial
from typing import Any, Literal

from google.adk.agents import InvocationContext
from google.adk.apps import App
from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest

from ace_agent.base.redact import name_part
from ace_agent.integrations.adk.host import Host, only_calls_models
from ace_agent.integrations.adk.injection import for_host, inject
from ace_agent.integrations.adk.observer import Observer
from ace_agent.integrations.adk.run import Run
from ace_agent.integrations.adk.service import Service
from ace_agent.learning.feedback import (
    FeedbackReceipt,
    give_feedback,
    make_feedback,
    require_learning,
)
from ace_agent.schemas.experience import Feedback
from ace_agent.settings import Settings, load_settings, valid_playbook_name

_CLOSING_SECONDS = 2.5  # of the 5 that ADK gives a plugin to close


class AcePlugin(Observer):
    """Serves a playbook to an ADK agent, records its runs, and learns from them afterwards.

    Args:
        playbook: Its name. By default `ACE_PLAYBOOK`.
        per_agent: Keep a playbook for each agent of the tree, named `PLAYBOOK/agent:NAME`.
        per_user: Keep a playbook for each user, named `PLAYBOOK/user:ID`.
        replay: Whether ACE may run the agent again, tools included, to check a lesson. By
            default it does so only if the agent has no tools, callbacks or code of its own.
        review: Hold new lessons for approval. By default `ACE_REVIEW`.
        learn: `inline`, `background` or `off`. By default `ACE_LEARN`, or else `background`.
        judge: Gets a finished run's events, and may return feedback on it: a dict with any of
            `correct_answer`, `score` and `comment`. It runs in a thread, before the run returns.

    The settings are read at the first run. If they are wrong, the agent runs without ACE.
    """

    def __init__(
        self,
        playbook: str | None = None,
        *,
        per_agent: bool = False,
        per_user: bool = False,
        replay: bool | None = None,
        review: bool | None = None,
        learn: Literal["inline", "background", "off"] | None = None,
        judge: Callable[[Sequence[Event]], Mapping[str, Any] | None] | None = None,
    ) -> None:
        self.playbook = None if playbook is None else valid_playbook_name(playbook)
        self.per_agent, self.per_user, self.replay = per_agent, per_user, replay
        # An app may have several, such as one for everybody and one per user.
        parts = ["ace", self.playbook, "per_agent" * per_agent, "per_user" * per_user]
        super().__init__(":".join(filter(None, parts)))
        self._flags: dict[str, Any] = {"review": review, "learn": learn}
        self._judge = judge
        self._started: Service | None = None
        self._starting = threading.Lock()

    def __reduce__(self) -> tuple[Callable[[], "AcePlugin"], tuple[()]]:
        """A copy, or a pickle for deployment, has the same options and starts afresh."""
        scope: dict[str, Any] = {
            "per_agent": self.per_agent,
            "per_user": self.per_user,
            "replay": self.replay,
        }
        return partial(type(self), self.playbook, judge=self._judge, **self._flags, **scope), ()

    async def feedback(
        self,
        invocation_id: str,
        *,
        correct_answer: str | None = None,
        score: float | None = None,
        comment: str | None = None,
    ) -> FeedbackReceipt:
        """Say how a run went. `score` is from 0 to 1. An unknown id is a `LookupError`."""
        judgement, service = make_feedback(correct_answer, score, comment), await self._service()
        await self._let_runs_end(str(invocation_id))
        receipt = await asyncio.to_thread(
            give_feedback, service.learners.database, service.settings, invocation_id, judgement
        )
        if service.settings.learn == "inline":
            await service.worker.learn_now(receipt.invocation_id)
        else:
            service.background.wake()
        return receipt

    async def drain(self) -> int:
        """Learn from everything that is recorded, now. Returns how many experiences failed."""
        service = await self._service()
        require_learning(service.settings)
        await self._let_runs_end()
        return await service.worker.drain()

    async def close(self) -> None:
        """Gives learning a moment to finish. What is left stays queued, for the next process."""
        await self._let_runs_end()
        if self._started:
            await asyncio.to_thread(self._started.background.stop, _CLOSING_SECONDS)

    async def _begin(self, run: Run, context: InvocationContext) -> None:
        service = await self._service()
        root = getattr(context.agent, "root_agent", None)
        may_rerun = only_calls_models(root) if self.replay is None else self.replay
        run.can_rerun = bool(root) and may_rerun and not self.per_agent
        if run.can_rerun:
            # Tools never run without the app's own guards.
            plugins = context.plugin_manager.plugins if self.replay else []
            others = [plugin for plugin in plugins if not isinstance(plugin, Observer)]
            app = App(name="ace_replay", root_agent=root, plugins=others)
            host = Host(app, service.prompts, may_rerun=True, app_name=context.app_name)
            service.hosts.add(context.app_name, host)

    async def _serve(self, run: Run, agent: str, request: LlmRequest) -> None:
        service = await self._service()
        playbook = self._playbook_of(service.settings, agent, run.user_id)
        if playbook not in run.selections:
            run.agents[playbook] = agent
            # In an empty context: ADK's holds the session, which would outlive a cancelled run.
            selecting = service.select(playbook, run.task)
            run.selections[playbook] = asyncio.create_task(selecting, context=Context())
        inject(request, await asyncio.shield(run.selections[playbook]), service.prompts)

    async def _end(self, run: Run) -> None:
        service = await self._service()
        settings = service.settings
        if settings.learn == "off" or run.is_paused:
            return
        served = run.served or {self._playbook_of(settings, run.root_agent, run.user_id): []}
        mine, known = [], {"needs_review": settings.review, "feedback": await self._judged(run)}
        for playbook, bullets in served.items():
            agent = run.agents.get(playbook) if self.per_agent else None
            experience = await asyncio.to_thread(run.experience, bullets, run.all_served, agent)
            experience = experience.model_copy(update=known)
            mine.append(await service.record(playbook, experience))
        if settings.learn == "background":
            service.background.wake()
        for work in filter(None, mine):
            await service.worker.learn(work)

    async def _judged(self, run: Run) -> Feedback | None:
        with self._contained():
            if self._judge and (verdict := await asyncio.to_thread(self._judge, run.events)):
                return make_feedback(**verdict).model_copy(update={"source": "judge"})
        return None

    def _playbook_of(self, settings: Settings, agent: str, user_id: str) -> str:
        name = settings.playbook
        name += f"/agent:{name_part(agent)}" if self.per_agent else ""
        name += f"/user:{name_part(user_id)}" if self.per_user else ""
        return valid_playbook_name(name)

    async def _service(self) -> Service:
        return self._started or await asyncio.to_thread(self._start)

    def _start(self) -> Service:
        with self._starting:
            if self._started is None:
                settings = for_host(load_settings(playbook=self.playbook, **self._flags))
                # Agent Engine promises no CPU between requests.
                has_spare_time = not os.environ.get("GOOGLE_CLOUD_AGENT_ENGINE_ID")
                if settings.origin("learn") == "default" and has_spare_time:
                    settings = settings.model_copy(update={"learn": "background"})
                self._started = Service(settings)
            return self._started
