"""OpenTelemetry metrics. They go wherever ADK's own go, and hold no one's text or id."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import metrics

METER = metrics.get_meter("ace_agent")
_LESSONS = METER.create_counter("ace.lessons", "{lesson}", "What learning did, by outcome.")
_TOKENS = METER.create_counter("ace.tokens", "{token}", "Tokens of ACE's own model calls.")
_FAILURES = METER.create_counter("ace.failures", "{failure}", "Failures, by stage and type.")
_SKIPPED = METER.create_counter("ace.queue.skipped", "{experience}", "Runs over the backlog.")
_SELECTION = METER.create_histogram(
    "ace.selection.duration",
    "s",
    "The time to choose a question's bullets.",
    explicit_bucket_boundaries_advisory=[0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5],
)


def count_lessons(playbook: str, outcome: str, number: int = 1) -> None:
    if number:
        _LESSONS.add(number, of_playbook(playbook) | {"ace.outcome": outcome})


def count_tokens(playbook: str, role: str, model: str, sent: int, received: int) -> None:
    call = of_playbook(playbook) | {"ace.role": role, "gen_ai.request.model": model}
    _TOKENS.add(sent, call | {"gen_ai.token.type": "input"})
    _TOKENS.add(received, call | {"gen_ai.token.type": "output"})


def count_skipped(playbook: str, number: int) -> None:
    _SKIPPED.add(number, of_playbook(playbook))


def count_failure(stage: str, error: BaseException) -> None:
    _FAILURES.add(1, {"ace.stage": stage, "error.type": type(error).__name__})


@contextmanager
def timing_selection(playbook: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    _SELECTION.record(time.perf_counter() - started, of_playbook(playbook))


def flush() -> None:
    """ADK's provider exports once a minute, and not when the process ends."""
    if force_flush := getattr(metrics.get_meter_provider(), "force_flush", None):
        force_flush()


def of_playbook(playbook: str) -> dict[str, str]:
    """A user's playbook counts under its parent, since its name holds their id."""
    return {"ace.playbook": playbook.partition("/user:")[0]} if playbook else {}
