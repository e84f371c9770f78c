"""A thread pool for work that a host's turn waits for."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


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


def is_exiting(error: BaseException) -> bool:
    """Python closes its pools when the main thread ends, while other threads may go on."""
    refusals = ("cannot schedule new futures", "can't register atexit", "can't create new thread")
    return isinstance(error, RuntimeError) and str(error).startswith(refusals)
