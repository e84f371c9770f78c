"""Threads: a pool for work that a host's turn waits for, and a job that nobody waits for."""

import atexit
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import ParamSpec, TypeVar
from weakref import WeakMethod

P = ParamSpec("P")
T = TypeVar("T")
_STOP_SECONDS = 10


class Threads:
    """Unlike Python's own pool, it works in a forked child, and once the main thread has ended."""

    def __init__(self, count: int, name: str) -> None:
        self._count, self._name = count, name
        self._pid, self._pool = os.getpid(), ThreadPoolExecutor(count, name)

    def submit(self, act: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        if self._pid != os.getpid():
            self._pool, self._pid = ThreadPoolExecutor(self._count, self._name), os.getpid()
        try:
            return self._pool.submit(act, *args, **kwargs)
        except RuntimeError as refusal:
            if not is_exiting(refusal):
                raise
        done: Future[T] = Future()
        try:
            done.set_result(act(*args, **kwargs))
        except Exception as error:
            done.set_exception(error)
        return done


class Job:
    """Runs one method in a thread, on demand. The method is to end soon once `is_stopping`."""

    def __init__(self, name: str, work: Callable[[], None]) -> None:
        self._name, self._work = name, WeakMethod(work)  # so that its owner is freed at once
        self._thread: threading.Thread | None = None
        self._stopped: threading.Thread | None = None
        self._lock = threading.Lock()

    @property
    def is_running(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    @property
    def is_stopping(self) -> bool:
        """True only in the job's own thread."""
        return self._stopped is threading.current_thread()

    def start(self) -> None:
        """Nothing, if it is running."""
        with self._lock, suppress(RuntimeError):  # Python is exiting
            if not self.is_running and (work := self._work()):
                run = partial(self._run, work)
                self._thread = threading.Thread(target=run, name=self._name, daemon=True)
                # A thread that is still inside ONNX when Python exits aborts the process.
                atexit.register(self.stop)
                self._thread.start()

    def wait(self, seconds: float) -> bool:
        """Whether it has ended."""
        with self._lock:
            thread = self._thread
        if thread and thread.is_alive() and thread is not threading.current_thread():
            thread.join(max(0, seconds))
        return not self.is_running

    def stop(self) -> None:
        self._stopped = self._thread
        self.wait(_STOP_SECONDS)

    def _run(self, work: Callable[[], None]) -> None:
        try:
            work()
        finally:
            atexit.unregister(self.stop)


def is_exiting(error: BaseException) -> bool:
    """Python closes its pools when the main thread ends, while other threads may go on."""
    refusals = ("cannot schedule new futures", "can't register atexit", "can't create new thread")
    return isinstance(error, RuntimeError) and str(error).startswith(refusals)
