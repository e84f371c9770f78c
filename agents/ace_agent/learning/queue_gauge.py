"""The depth and age of this process's queues, read only when an exporter collects metrics."""

from collections.abc import Iterator
from contextlib import suppress
from weakref import WeakSet

from opentelemetry.metrics import CallbackOptions, Observation

from ace_agent.errors import StoreError
from ace_agent.settings import Settings
from ace_agent.store.database import Database
from ace_agent.store.queue import Queue
from ace_agent.telemetry import METER, of_playbook

_GAUGES: "WeakSet[QueueGauge]" = WeakSet()


class QueueGauge:
    """Reports a playbook's queue, or the whole store's, for as long as it is kept."""

    def __init__(self, database: Database, playbook: str | None, settings: Settings) -> None:
        self.playbook, self.attempts = playbook or "", settings.learn_attempts
        self.queue = Queue(database, playbook, with_children=True)
        if settings.learns:
            _GAUGES.add(self)


def _one_for_each_queue() -> list[QueueGauge]:
    return list({gauge.playbook: gauge for gauge in list(_GAUGES)}.values())


def _depths(_: CallbackOptions) -> Iterator[Observation]:
    for gauge in _one_for_each_queue():
        with suppress(StoreError):
            for state, number in gauge.queue.counts(gauge.attempts).items():
                yield Observation(number, of_playbook(gauge.playbook) | {"ace.state": state})


def _ages(_: CallbackOptions) -> Iterator[Observation]:
    for gauge in _one_for_each_queue():
        with suppress(StoreError):
            yield Observation(gauge.queue.oldest_seconds(), of_playbook(gauge.playbook))


METER.create_observable_gauge("ace.queue.depth", [_depths], "{experience}", "Unlearned work.")
METER.create_observable_gauge("ace.queue.age", [_ages], "s", "Of the oldest unlearned work.")
