"""Learning from the store's queue."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from ace_agent.base.text import one_line
from ace_agent.errors import StoreError
from ace_agent.learning.commits import Outcome
from ace_agent.learning.learners import Learners
from ace_agent.learning.parallel import for_each
from ace_agent.schemas.bullet import now
from ace_agent.store.experiences import expire
from ace_agent.store.queue import Queue, Work
from ace_agent.store.spool import Spool
from ace_agent.sub_agents.turn import Turn

logger = logging.getLogger(__name__)

Listener = Callable[[Work, Outcome], None]
_POLL_SECONDS = 1
_CHORE_SECONDS = 2
_EXPIRY_SECONDS = 3_600
_AT_ONCE = 4
_REST_SECONDS = 60  # once a quota is used up, so that a backlog is not a stream of refused calls


class Worker:
    """Any number may share a queue. `head_start` is how early this one takes what is due.

    `chores` is called in a thread every few seconds, before a look at the queue.
    """

    def __init__(
        self,
        learners: Learners,
        queue: Queue,
        *,
        head_start: float = 0,
        listener: Listener = lambda work, outcome: None,
        chores: Callable[[], None] = lambda: None,
    ) -> None:
        self._chores, self._tidied_at = chores, -float("inf")
        self._tidying = threading.Lock()
        self._learners, self._queue, self._listener = learners, queue, listener
        self._settings, self._head_start = learners.settings, head_start
        self._spool = Spool(learners.database, learners.settings.home)
        profiles = (endpoint.profile for endpoint in learners.main.resources.endpoints.values())
        usual = min(_AT_ONCE, *(profile.parallel_calls or _AT_ONCE for profile in profiles))
        self._at_once = learners.settings.worker_concurrency or usual
        self._resting_until = 0.0
        self._expired_at = -float("inf")

    async def run(self, news: asyncio.Event, on_idle: Callable[[], None] = lambda: None) -> None:
        """Until cancelled. `news` saves the wait for the next look at the queue."""
        running: set[asyncio.Task[Outcome]] = set()
        problem = None
        async with asyncio.TaskGroup() as group:
            while True:
                news.clear()
                try:
                    due_by, work = time.time() + self._head_start, None
                    if len(running) < self._at_once and not self._is_resting:
                        work = await self._claim(due_by=due_by)
                    problem = None
                except (StoreError, OSError) as error:
                    if not problem:
                        logger.warning("Learning waits for the store. %s", error)
                    problem = error
                if work:
                    running.add(task := group.create_task(self.learn(work)))
                    task.add_done_callback(running.discard)
                    task.add_done_callback(lambda _: news.set())
                    continue
                if not (running or news.is_set()):
                    on_idle()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS):
                        await news.wait()

    async def drain(self, on_wait: Callable[[list[float]], None] = lambda held: None) -> int:
        """Try everything once, due or not, and return how many failed.

        What others hold at the start is waited for: they finish it, or their lease ends. A quota
        that is used up ends it early.
        """
        started, has_waited, self._resting_until = now(), False, 0
        unlearned: list[tuple[str, str]] = []

        async def take_turns() -> None:
            while not self._is_resting and (work := await self._claim(skip=unlearned)):
                unlearned.append(work.key)
                if not (await self.learn(work)).failure:
                    unlearned.remove(work.key)

        while True:
            held = await asyncio.to_thread(self._queue.seconds_held, before=started)
            await for_each(range(self._at_once), lambda _: take_turns(), self._at_once)
            # Before and after: a lease may end, or a rival may take one, while we look.
            held = await asyncio.to_thread(self._queue.seconds_held, before=started) or held
            if not held or self._is_resting:
                return len(set(unlearned))
            if not has_waited:
                on_wait(held)
            has_waited = True
            await asyncio.sleep(min(_POLL_SECONDS / 4, max(min(held), 0)))

    async def learn_now(self, invocation_id: str) -> None:
        """What is waiting of one run, for a process that has no time between requests."""
        claim, lease = self._queue.claim, self._settings.lease_seconds
        tried: list[tuple[str, str]] = []
        while work := await asyncio.to_thread(claim, lease, run=invocation_id, skip=tried):
            tried.append(work.key)
            await self.learn(work)

    async def learn(self, work: Work) -> Outcome:
        """Never raises: one bad experience must not stop the rest."""
        learner = self._learners.of(work.playbook)
        turn = Turn(experience=work.experience, attempts=work.attempts)
        renewing = asyncio.create_task(self._keep_lease(work))
        try:
            outcome = await learner.learn(work)
            if outcome.changes:
                with suppress(StoreError):  # a reader catches up by itself, only slower
                    await asyncio.to_thread(learner.resources.retriever.refresh, embed=True)
        except Exception as error:
            if is_exiting(error):
                learner.abandon(turn)
                raise asyncio.CancelledError from None
            logger.exception("Learning from %s crashed.", work.experience.id)
            turn.failure = f"{type(error).__name__}: {one_line(error)}"
            outcome = await learner.give_up(turn)
        finally:
            renewing.cancel()
        if outcome.quota:
            self._resting_until = time.monotonic() + _REST_SECONDS
        self._listener(work, outcome)
        return outcome

    @property
    def has_met_a_quota(self) -> bool:
        """Since it last began to drain."""
        return self._resting_until > 0

    @property
    def _is_resting(self) -> bool:
        return time.monotonic() < self._resting_until

    async def _claim(
        self, *, due_by: float | None = None, skip: list[tuple[str, str]] | None = None
    ) -> Work | None:
        def claim() -> Work | None:
            with self._tidying:
                self._tidy()
            return self._queue.claim(
                self._settings.lease_seconds,
                skip=list(skip or []),
                due_by=due_by,
                max_attempts=self._settings.learn_attempts,
            )

        claiming = asyncio.ensure_future(asyncio.to_thread(claim))
        try:
            return await asyncio.shield(claiming)
        except asyncio.CancelledError:
            with suppress(StoreError, OSError):
                if work := await claiming:
                    self._learners.of(work.playbook).abandon(
                        Turn(experience=work.experience, attempts=work.attempts)
                    )
            raise

    def _tidy(self) -> None:
        self._spool.flush()
        if time.monotonic() - self._tidied_at > _CHORE_SECONDS:
            self._chores()
            self._tidied_at = time.monotonic()
        days = self._settings.retention_days
        if days and time.monotonic() - self._expired_at > _EXPIRY_SECONDS:
            oldest = datetime.now(UTC) - timedelta(days=days)
            expire(self._learners.database, oldest.isoformat(timespec="microseconds"))
            self._expired_at = time.monotonic()

    async def _keep_lease(self, work: Work) -> None:
        lease = self._settings.lease_seconds
        while True:
            await asyncio.sleep(max(lease / 3, 0.1))
            with suppress(StoreError):
                await asyncio.to_thread(self._queue.renew, work, lease)


def is_exiting(error: BaseException) -> bool:
    """Python closes its thread pools before it runs any `atexit` function."""
    return isinstance(error, RuntimeError) and "cannot schedule new futures" in str(error)
