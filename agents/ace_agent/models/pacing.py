"""When each call to one model may start: within its limits, and answers first."""

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from ace_agent.errors import QuotaError
from ace_agent.models.capabilities import ModelProfile
from ace_agent.models.waiting import Cause, Wait, duration

MINUTE = 61.0  # a provider counts a call a moment after it is sent
_PACE_MINUTES = 5  # after which a limit is tried again, since plans change
_CROWDED_SECONDS = 5
_REFUSAL_SECONDS = 0.3
_began: ContextVar[float | None] = ContextVar("ace_work_began", default=None)


@contextmanager
def one_piece_of_work() -> Iterator[None]:
    """Its calls go before those of later work, so that a scarce quota finishes some of it."""
    token = _began.set(_began.get() or time.monotonic())
    try:
        yield
    finally:
        _began.reset(token)


def is_within_work() -> bool:
    return _began.get() is not None


@dataclass(eq=False)
class Call:
    is_answer: bool
    began: float = field(default_factory=lambda: _began.get() or time.monotonic())
    started: float = 0
    stopped_by: QuotaError | None = None


@dataclass(frozen=True)
class RateLimit:
    """A refusal that a wait mends, with as much as the provider said."""

    name: str = "its rate limit"
    wait: float | None = None
    per_minute: int | None = None


class Pacer:
    """Callers may be on any thread and event loop."""

    def __init__(self) -> None:
        self.answered = 0  # calls that went through
        self._lock = threading.Lock()
        self._waiting: list[Call] = []
        self._recent: list[Call] = []  # of the last minute, and not refused
        self._running: set[Call] = set()
        self._limit, self._held_until, self._is_promised = RateLimit(), 0.0, False
        self._per_minute, self._paced_until = 0, 0.0
        self._at_once, self._crowded_until = math.inf, 0.0
        self._answers_until = 0.0

    def per_minute(self, profile: ModelProfile) -> int | None:
        """The limit that is set, or that the provider has lately named."""
        named = self._per_minute if time.monotonic() < self._paced_until else None
        return min(filter(None, (named, profile.requests_per_minute)), default=None)

    @asynccontextmanager
    async def turn(
        self, profile: ModelProfile, wait: Wait, *, is_answer: bool
    ) -> AsyncIterator[Call]:
        call = Call(is_answer)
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

    def count_answer(self) -> None:
        with self._lock:
            self.answered += 1
            self._at_once += 0.25 / self._at_once

    def has_accepted_other_than(self, refused: Call) -> bool:
        """A refusal comes at once, so a call that is still under way was let in."""
        with self._lock:
            since = min(refused.started, time.monotonic() - _REFUSAL_SECONDS)
            return any(call.started < since for call in self._running)

    def slow_down(self, call: Call, limit: RateLimit) -> None:
        """Call it within the turn that was refused."""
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
        with self._lock:
            for call in self._waiting:
                call.stopped_by = error

    def _try_start(self, call: Call, profile: ModelProfile) -> tuple[Cause, str] | None:
        """What stands in its way, if anything."""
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

    def _until_paced(self, call: Call, ahead: int, pace: int, now: float) -> float:
        if self._is_promised and not ahead:  # the provider said that there would be room now
            return 0
        if not call.is_answer and now < self._answers_until:
            pace = max(1, pace * 4 // 5)  # people are asking, so a share is kept for them
        recent = [each.started for each in self._recent if each.started > now - MINUTE]
        if len(recent) + ahead < pace:
            return 0
        return (recent[0] if recent else now) + MINUTE - now
