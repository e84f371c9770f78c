"""The one loop that claims experiences from the store's queue, and learns from them."""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ace_agent.base.text import one_line
from ace_agent.base.threads import is_exiting
from ace_agent.errors import AceError, QuotaError, StoreError
from ace_agent.learning.commit import Outcome
from ace_agent.learning.lease import Lease
from ace_agent.models.choice import choose_model
from ace_agent.models.profile import profile_of
from ace_agent.schemas.bullet import now
from ace_agent.settings import ROLES, Settings
from ace_agent.store.database import Database
from ace_agent.store.queue import Queue, Work

if TYPE_CHECKING:
    from ace_agent.learning.learner import Learner

logger = logging.getLogger(__name__)

Listener = Callable[[Work, Outcome], None]
_POLL_SECONDS = 1
_AT_ONCE = 4
_QUOTA_REST_SECONDS = 60
_MOST_DOUBLINGS = 3  # of ACE_LEARN_RETRY_SECONDS, as an outage goes on


@dataclass
class Tally:
    """What a worker has done with a queue."""

    learned: int = 0
    failed: list[tuple[str, str]] = field(default_factory=list)  # keys of `Work`
    stalled_by: AceError | None = None  # an outage, or a quota that is used up
    must_wait: bool = False  # some work, for that or for a daily cap


class Worker:
    """Any number may share a queue. `tidy` is called in a thread before each look at it."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        learner_of: Callable[[str], "Learner"],
        tidy: Callable[[], None],
    ) -> None:
        self._settings, self._database, self._learner_of = settings, database, learner_of
        self._tidy, self._tidying = tidy, threading.Lock()
        profiles = (profile_of(choose_model(settings, role), settings) for role in ROLES)
        usual = min(_AT_ONCE, *(profile.parallel_calls or _AT_ONCE for profile in profiles))
        self._at_once = settings.worker_concurrency or usual

    async def run(
        self,
        queue: Queue,
        news: asyncio.Event,
        *,
        head_start: float = 0,
        listener: Listener | None = None,
        on_idle: Callable[[], None] = lambda: None,
    ) -> None:
        """Learn what falls due, `head_start` seconds early, until cancelled.

        Setting `news` saves the wait for the next look at the queue.
        """
        queue = queue.with_attempts_below(self._settings.learn_attempts).due_within(head_start)
        resting_until, stalls, had_problem = 0.0, 0, False
        while True:
            news.clear()
            try:
                if time.monotonic() >= resting_until:
                    tally = await self._work(queue, self._at_once, listener, news=news)
                    stalls = 0 if tally.learned else stalls
                    if tally.stalled_by:  # so that a backlog is not a stream of refused calls
                        resting_until = time.monotonic() + self._rest(tally.stalled_by, stalls)
                        stalls += 1
                else:
                    await asyncio.to_thread(self._tidy_alone)
                had_problem = False
            except (StoreError, OSError) as error:
                if not had_problem:
                    logger.warning("Learning waits for the store. %s", error)
                had_problem = True
            if not news.is_set():
                on_idle()
            await _wait_for(news)

    async def drain(
        self,
        queue: Queue,
        listener: Listener | None = None,
        on_wait: Callable[[list[float]], None] = lambda held: None,
    ) -> Tally:
        """Try everything once, due or not, unless the model is down or out of quota.

        What others hold at the start is waited for: they finish it, or their lease ends.
        """
        started, has_waited, tally = now(), False, Tally()
        open_work = queue.with_attempts_below(self._settings.learn_attempts)
        while True:
            held = await asyncio.to_thread(queue.seconds_held, before=started)
            await self._work(open_work, self._at_once, listener, tally=tally)
            # Before and after: a lease may end, or a rival may take one, while we look.
            held = await asyncio.to_thread(queue.seconds_held, before=started) or held
            if not held or tally.stalled_by:
                return tally
            if not has_waited:
                on_wait(held)
            has_waited = True
            await asyncio.sleep(min(_POLL_SECONDS / 4, max(min(held), 0)))

    async def learn_waiting(
        self, queue: Queue, listener: Listener | None = None, most: float = math.inf
    ) -> Tally:
        """Try what nobody holds, one at a time, even if workers gave it up."""
        return await self._work(queue, 1, listener, most=most)

    async def learn(self, work: Work) -> Outcome:
        """Learn from leased work. It never raises: one bad experience must not stop the rest."""
        lease = Lease(work, self._database, self._settings)
        try:
            learner = self._learner_of(work.playbook)
            outcome = await learner.learn(lease)
            if outcome.changes:
                with suppress(StoreError):  # a reader catches up by itself, only slower
                    await asyncio.to_thread(learner.retriever.refresh, embed=True)
        except Exception as error:
            if is_exiting(error):
                lease.abandon()
                raise asyncio.CancelledError from None
            logger.exception("Learning from %s crashed.", work.experience.id)
            return await lease.give_up(AceError(f"{type(error).__name__}: {one_line(error)}"))
        return outcome

    async def _work(
        self,
        queue: Queue,
        at_once: int,
        listener: Listener | None,
        *,
        news: asyncio.Event | None = None,
        tally: Tally | None = None,
        most: float = math.inf,
    ) -> Tally:
        """Claim and learn until nothing is left, the model stalls, or the store fails."""
        done, wake = tally or Tally(), news or asyncio.Event()
        running: set[tuple[str, str]] = set()
        problem: Exception | None = None

        async def learn(work: Work) -> None:
            try:
                outcome = await self.learn(work)
            except asyncio.CancelledError:  # perhaps alone, as when a replay's event loop ends
                done.failed.append(work.key)
                raise
            finally:
                running.remove(work.key)
                wake.set()
            done.learned += not outcome.error
            done.stalled_by = outcome.error if outcome.is_stalled else done.stalled_by
            done.must_wait |= outcome.must_wait
            if outcome.error and not queue.waits_until_due:  # or else it would be claimed again
                done.failed.append(work.key)
            if listener:
                listener(work, outcome)

        try:
            async with asyncio.TaskGroup() as group:
                while True:
                    wake.clear()
                    work, was_busy = None, bool(running)
                    if len(running) < at_once and most and not (done.stalled_by or problem):
                        try:
                            work = await self._claim(queue, [*running, *done.failed])
                        except (StoreError, OSError) as error:
                            problem = error
                    if work:
                        most -= 1
                        running.add(work.key)
                        group.create_task(learn(work))
                    elif was_busy:
                        await _wait_for(wake)
                    else:
                        break
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        if problem:
            raise problem
        return done

    def _rest(self, cause: AceError, earlier_stalls: int) -> float:
        if isinstance(cause, QuotaError):
            return _QUOTA_REST_SECONDS
        return self._settings.learn_retry_seconds * 2.0 ** min(earlier_stalls, _MOST_DOUBLINGS)

    def _tidy_alone(self) -> None:
        with self._tidying:
            self._tidy()

    async def _claim(self, queue: Queue, skip: list[tuple[str, str]]) -> Work | None:
        def claim() -> Work | None:
            self._tidy_alone()
            return queue.claim(self._settings.lease_seconds, skip=skip)

        claiming = asyncio.ensure_future(asyncio.to_thread(claim))
        try:
            return await asyncio.shield(claiming)
        except asyncio.CancelledError:
            with suppress(StoreError, OSError):
                if work := await claiming:
                    Lease(work, self._database, self._settings).abandon()
            raise


async def _wait_for(news: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_POLL_SECONDS):
            await news.wait()
