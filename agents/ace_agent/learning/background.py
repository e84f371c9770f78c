"""A worker inside the process that answers."""

import asyncio
import atexit
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from typing import ParamSpec, TypeVar

from ace_agent.learning.learners import Learners
from ace_agent.learning.worker import Worker, is_exiting
from ace_agent.store.queue import Queue

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")
_STOP_SECONDS = 1
_YIELD_SECONDS = 0.04


class _PoliteThreads(ThreadPoolExecutor):
    """Python runs one thread at a time, so learning holds its next step while a turn is busy."""

    busy_until = 0.0

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        def after_the_turn() -> T:
            time.sleep(max(0, self.busy_until - time.monotonic()))  # once, so it never starves
            return fn(*args, **kwargs)

        return super().submit(after_the_turn)


class Background:
    """It has a thread and an event loop of its own: the host's may last for one run only."""

    def __init__(self, worker: Worker | None) -> None:
        """With no worker, the work is left to `ace worker`."""
        self._worker = worker
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._idle = threading.Event()
        self._threads: _PoliteThreads | None = None
        self._tell: Callable[[], object] = lambda: None
        self._cancel: Callable[[], object] = lambda: None

    @staticmethod
    def of(learners: Learners, queue: Queue, head_start: float = 0) -> "Background":
        settings = learners.settings
        is_wanted = settings.in_process_worker and settings.learn != "off"
        worker = Worker(learners, queue.without_sessions(), head_start=head_start)
        return Background(worker if is_wanted else None)

    def wake(self) -> None:
        """There may be work. Starts the worker if it is not running."""
        with self._lock, suppress(RuntimeError):  # Python is exiting
            self._idle.clear()
            if self._thread and self._thread.is_alive():
                self._tell()
            elif self._worker:
                self._start(self._worker)

    def give_way(self) -> None:
        """A turn needs the processor for a moment."""
        if self._threads:
            self._threads.busy_until = time.monotonic() + _YIELD_SECONDS

    def stop(self, grace_seconds: float = 0) -> None:
        """Blocks. What is not finished within the grace goes back to the queue."""
        if self._thread:
            self._idle.wait(grace_seconds)
        with self._lock:
            thread, self._thread = self._thread, None
            with suppress(RuntimeError):  # its loop has ended already
                self._cancel()
            atexit.unregister(self.stop)
        if thread:
            thread.join(_STOP_SECONDS)

    def _start(self, worker: Worker) -> None:
        loop, news = asyncio.new_event_loop(), asyncio.Event()
        self._threads = _PoliteThreads(thread_name_prefix="ace-worker")
        loop.set_default_executor(self._threads)
        task = loop.create_task(worker.run(news, self._idle.set), context=Context())

        def tell() -> None:
            self._idle.clear()
            news.set()

        def run() -> None:
            # Python may refuse the thread that the runner needs for closing.
            with suppress(RuntimeError), asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(asyncio.wait([task]))
            error = None if task.cancelled() else task.exception()
            if isinstance(error, BaseExceptionGroup) and not error.subgroup(is_exiting):
                logger.error("The background worker stopped.", exc_info=error)

        self._tell = lambda: loop.call_soon_threadsafe(tell)
        self._cancel = lambda: loop.call_soon_threadsafe(task.cancel)
        self._thread = threading.Thread(target=run, name="ace-worker", daemon=True)
        self._thread.start()
        atexit.register(self.stop)
