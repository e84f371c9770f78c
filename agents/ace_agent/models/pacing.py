"""Decides when a call to a model may start, and when a failed one is tried again."""

import asyncio
import math
import random
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from ace_agent.errors import QuotaError
from ace_agent.models import faults
from ace_agent.models.capabilities import ModelProfile
from ace_agent.models.choice import ModelChoice
from ace_agent.models.quotas import LONGEST_WAIT, RateLimit, rate_limit, stated_wait, used_up
from ace_agent.models.waiting import Cause, Wait, duration
from ace_agent.settings import Settings

MINUTE = 61.0  # a provider counts a call a moment after it is sent
_PACE_MINUTES = 5  # after which a limit is tried again, since plans change
_CROWDED_SECONDS = 5
_REFUSAL_SECONDS = 0.3
_MOST_BACKOFF_SECONDS = 30
_MOST_LOST_RACES = 20
_work_began: ContextVar[float | None] = ContextVar("ace_work_began", default=None)


@contextmanager
def one_piece_of_work() -> Iterator[None]:
    """Puts the calls inside before those of later work, so that a scarce quota finishes some."""
    token = _work_began.set(_work_began.get() or time.monotonic())
    try:
        yield
    finally:
        _work_began.reset(token)


def is_within_work() -> bool:
    return _work_began.get() is not None


@dataclass(eq=False)
class PacedCall:
    is_answer: bool
    began: float = field(default_factory=lambda: _work_began.get() or time.monotonic())
    started: float = 0
    stopped_by: QuotaError | None = None


class Pacer:
    """Queues the calls to one model within its limits, with answers to people first.

    Callers may be on any thread and event loop.
    """

    def __init__(self) -> None:
        self.successes = 0
        self._lock = threading.Lock()
        self._waiting: list[PacedCall] = []
        self._recent: list[PacedCall] = []  # of the last minute, and not refused
        self._running: set[PacedCall] = set()
        self._limit, self._held_until, self._is_promised = RateLimit(), 0.0, False
        self._per_minute, self._paced_until = 0, 0.0
        self._at_once, self._crowded_until = math.inf, 0.0
        self._answers_until = 0.0

    def per_minute(self, profile: ModelProfile) -> int | None:
        """Returns the lower of the limit that is set and one that the provider lately named."""
        named = self._per_minute if time.monotonic() < self._paced_until else None
        return min(filter(None, (named, profile.requests_per_minute)), default=None)

    @asynccontextmanager
    async def turn(
        self, profile: ModelProfile, wait: Wait, *, is_answer: bool
    ) -> AsyncIterator[PacedCall]:
        """Waits until a call may start, and counts it as running inside the block."""
        call = PacedCall(is_answer)
        with self._lock:
            self._waiting.append(call)
            self._waiting.sort(key=lambda each: (not each.is_answer, each.began))
        try:
            while obstacle := self._try_start(call, profile):
                wait.because(*obstacle)
                await asyncio.sleep(0.02)
        except BaseException:
            with self._lock:
                self._waiting.remove(call)
            raise
        try:
            yield call
        finally:
            with self._lock:
                self._running.remove(call)

    def count_success(self) -> None:
        with self._lock:
            self.successes += 1
            self._at_once += 0.25 / self._at_once

    def has_accepted_other_than(self, refused: PacedCall) -> bool:
        """Tells whether an earlier call has run for longer than a refusal would have taken."""
        with self._lock:
            since = min(refused.started, time.monotonic() - _REFUSAL_SECONDS)
            return any(call.started < since for call in self._running)

    def slow_down(self, call: PacedCall, limit: RateLimit) -> None:
        """Applies a rate limit to all calls. Call it within the turn that was refused."""
        with self._lock:
            now = time.monotonic()
            self._recent = [each for each in self._recent if each is not call]
            if limit.wait and now + limit.wait > self._held_until:
                self._limit, self._held_until, self._is_promised = limit, now + limit.wait, True
            if limit.per_minute:
                self._per_minute = limit.per_minute
                self._paced_until = now + _PACE_MINUTES * MINUTE
            # One refusal says nothing of the other calls. Several, among many, say "too many".
            if now > self._crowded_until:
                self._at_once = math.inf
            elif len(self._running) > 1:
                self._at_once = min(self._at_once, len(self._running) - 1)
            self._crowded_until = max(now, self._held_until) + _CROWDED_SECONDS

    def stop_waiting(self, error: QuotaError) -> None:
        """Makes every call in the queue fail with this error."""
        with self._lock:
            for call in self._waiting:
                call.stopped_by = error

    def _try_start(self, call: PacedCall, profile: ModelProfile) -> tuple[Cause, str] | None:
        """Starts the call, or returns why it must wait."""
        with self._lock:
            if call.stopped_by:
                raise QuotaError(str(call.stopped_by), call.stopped_by.retry_seconds)
            now, ahead = time.monotonic(), self._waiting.index(call)
            if call.is_answer:
                self._answers_until = now + _PACE_MINUTES * MINUTE
            if now < self._held_until:
                left = duration(self._held_until - now)
                return "quota", f"it is over {self._limit.name}, and asks to wait {left} more"
            pace = self.per_minute(profile)
            if pace and (seconds := self._until_paced(call, ahead, pace, now)):
                when = f"the next is due in {duration(seconds)}"
                return "quota", f"it takes {pace:,} requests a minute, and {when}"
            crowd = self._at_once if now < self._crowded_until else math.inf
            if len(self._running) + ahead + 1 > min(profile.parallel_calls or math.inf, crowd):
                return "queue", "other calls to it come first"
            call.started, self._is_promised = now, False
            self._waiting.remove(call)
            while self._recent and self._recent[0].started < now - MINUTE:
                del self._recent[0]
            self._recent.append(call)
            self._running.add(call)
            return None

    def _until_paced(self, call: PacedCall, ahead: int, pace: int, now: float) -> float:
        if self._is_promised and not ahead:  # the provider said that there would be room now
            return 0
        if not call.is_answer and now < self._answers_until:
            pace = max(1, pace * 4 // 5)  # people are asking, so a share is kept for them
        recent = [each.started for each in self._recent if each.started > now - MINUTE]
        if len(recent) + ahead < pace:
            return 0
        return (recent[0] if recent else now) + MINUTE - now


class Retries:
    """Counts the failures of one request, and decides whether to try it again."""

    def __init__(self, choice: ModelChoice, settings: Settings, pacer: Pacer) -> None:
        self._choice, self._settings, self._pacer = choice, settings, pacer
        self._failures = self._lost_races = 0
        self._successes = pacer.successes

    def pause_after(self, error: Exception, call: PacedCall) -> float:
        """Returns the seconds until the next try, or raises. Call it within the failed turn."""
        if quota := used_up(error, self._choice):
            self._pacer.stop_waiting(quota)
            raise quota from error
        limit, asked = rate_limit(error), stated_wait(error) or 0
        is_first = not (self._failures or self._lost_races)
        # A request that is refused again may be too large for a quota of tokens that others fit.
        is_shared = bool(limit and (is_first or limit.per_minute or not asked))
        if limit and is_shared:
            self._pacer.slow_down(call, limit)
        if limit and self._has_lost_a_race(call):
            self._lost_races += 1
        else:
            self._failures += 1
        is_hopeless = self._failures > self._settings.retries or asked > LONGEST_WAIT
        if is_hopeless or not (limit or faults.is_transient(error)):
            raise error
        factor = 2.0 ** max(0, self._failures - 1) + random.random()
        backoff = min(self._settings.retry_wait_seconds * factor, _MOST_BACKOFF_SECONDS)
        if is_shared and asked and (is_first or asked >= backoff):
            return 0  # the pacer holds every call for as long as was asked
        return max(asked, backoff)

    def _has_lost_a_race(self, call: PacedCall) -> bool:
        """Tells whether other calls are getting through, so that this is no outage."""
        before, self._successes = self._successes, self._pacer.successes
        is_moving = self._successes > before or self._pacer.has_accepted_other_than(call)
        return is_moving and self._settings.retries > 0 and self._lost_races < _MOST_LOST_RACES
