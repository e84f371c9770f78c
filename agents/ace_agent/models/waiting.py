"""Tells whoever waits for a model what the wait is for."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal, TypeVar

logger = logging.getLogger(__name__)

T = TypeVar("T")
Cause = Literal["start", "queue", "reply", "retry", "quota"]

QUIET_SECONDS = 4.0
REPEAT_SECONDS = 30.0


@dataclass(frozen=True)
class Notice:
    model: str
    cause: Cause
    text: str

    @property
    def is_trouble(self) -> bool:
        """Whether a failure or a limit causes the wait, and not just a slow model."""
        return self.cause in ("retry", "quota")


Listener = Callable[[Notice], None]


def without_repeats(show: Callable[[str], None]) -> Listener:
    """Returns a listener that drops the repeated notices of calls that run side by side."""
    said: dict[tuple[str, Cause], float] = {}

    def listen(notice: Notice) -> None:
        key, now = (notice.model, notice.cause), time.monotonic()
        if now - said.get(key, -math.inf) >= 0.9 * REPEAT_SECONDS:
            said[key] = now
            show(notice.text)

    return listen


_warn = without_repeats(lambda text: logger.warning("%s", text))
_listener: ContextVar[Listener | None] = ContextVar("ace_waiting", default=None)
# False where the events of a turn reach nobody before it has ended.
is_watched: ContextVar[bool] = ContextVar("ace_is_watched", default=True)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Sends the notices of the calls inside to the listener. Without one, trouble is logged."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


async def with_notices(
    work: Awaitable[T], news: asyncio.Queue[Notice | T | None] | None = None
) -> AsyncGenerator[Notice | T, None]:
    """Runs the work. Yields its notices and what it puts in `news`, and then its result."""
    if not is_watched.get():
        yield await work
        return
    news = news or asyncio.Queue()
    with listening(news.put_nowait):
        task = asyncio.ensure_future(work)
    task.add_done_callback(lambda _: news.put_nowait(None))
    try:
        while item := await news.get():
            yield item
        yield task.result()
    finally:
        if task.cancel():
            await asyncio.wait([task])


class Wait:
    """Times a wait. After a few seconds it sends a notice of each new cause, and repeats it."""

    def __init__(self, model: str) -> None:
        self._model, self._started = model, time.monotonic()
        self._cause: Cause = "start"
        self._reason = "it is being reached"
        self._told: tuple[Cause | None, float] = None, 0

    def because(self, cause: Cause, reason: str) -> None:
        self._cause, self._reason = cause, reason

    def __enter__(self) -> "Wait":
        self._timer = asyncio.get_running_loop().call_later(QUIET_SECONDS, self._tick)
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()

    def _tick(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(QUIET_SECONDS / 4, self._tick)
        seconds = time.monotonic() - self._started
        if self._told[0] == self._cause and seconds - self._told[1] < REPEAT_SECONDS:
            return
        self._told = self._cause, seconds
        text = f"Waiting for {self._model} ({duration(seconds)} so far): {self._reason}."
        notice = Notice(self._model, self._cause, text)
        if listener := _listener.get():
            listener(notice)
        elif notice.is_trouble:
            _warn(notice)


def duration(seconds: float) -> str:
    if seconds < 150:
        return f"{max(1, round(seconds))} s"
    return f"{round(seconds / 60)} minutes" if seconds < 9_000 else f"{round(seconds / 3600)} hours"
