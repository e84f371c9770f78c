"""OpenTelemetry metrics. They go wherever ADK's own go, and hold no one's text or id."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from opentelemetry import metrics


class QueueState(NamedTuple):
    playbook: str  # empty for the whole store
    counts: Mapping[str, int]
    oldest_seconds: float


_METER = metrics.get_meter("ace_agent")
_LESSONS = _METER.create_counter("ace.lessons", "{lesson}", "What learning did, by outcome.")
_TOKENS = _METER.create_counter("ace.tokens", "{token}", "Tokens of ACE's own model calls.")
_FAILURES = _METER.create_counter("ace.failures", "{failure}", "Failures, by stage and type.")
_SELECTION = _METER.create_histogram(
    "ace.selection.duration",
    "s",
    "The time to choose a question's bullets.",
    explicit_bucket_boundaries_advisory=[0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5],
)


def count_lessons(playbook: str, outcome: str, number: int = 1) -> None:
    if number:
        _LESSONS.add(number, _of(playbook) | {"ace.outcome": outcome})


def count_tokens(playbook: str, role: str, model: str, sent: int, received: int) -> None:
    call = _of(playbook) | {"ace.role": role, "gen_ai.request.model": model}
    _TOKENS.add(sent, call | {"gen_ai.token.type": "input"})
    _TOKENS.add(received, call | {"gen_ai.token.type": "output"})


def count_failure(stage: str, error: BaseException) -> None:
    _FAILURES.add(1, {"ace.stage": stage, "error.type": type(error).__name__})


@contextmanager
def timing_selection(playbook: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    _SELECTION.record(time.perf_counter() - started, _of(playbook))


def flush() -> None:
    """ADK's provider exports once a minute, and not when the process ends."""
    if force_flush := getattr(metrics.get_meter_provider(), "force_flush", None):
        force_flush()


def watch_queues(read: Callable[[], list[QueueState]]) -> None:
    """`read` is called only when an exporter collects."""
    depth, age = partial(_depths, read), partial(_ages, read)
    _METER.create_observable_gauge("ace.queue.depth", [depth], "{experience}", "Unlearned work.")
    _METER.create_observable_gauge("ace.queue.age", [age], "s", "Of the oldest unlearned work.")


def _depths(read: Callable[[], list[QueueState]], _: object) -> list[metrics.Observation]:
    return [
        metrics.Observation(number, _of(queue.playbook) | {"ace.state": state})
        for queue in read()
        for state, number in queue.counts.items()
    ]


def _ages(read: Callable[[], list[QueueState]], _: object) -> list[metrics.Observation]:
    return [metrics.Observation(queue.oldest_seconds, _of(queue.playbook)) for queue in read()]


def _of(playbook: str) -> dict[str, str]:
    """A user's playbook counts under its parent, since its name holds their id."""
    return {"ace.playbook": playbook.partition("/user:")[0]} if playbook else {}
