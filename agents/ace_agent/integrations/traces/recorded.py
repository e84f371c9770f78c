"""Finding a logged run among those that `Ace.record` or a middleware kept under an id of ours."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import islice

from ace_agent.base.files import digest
from ace_agent.integrations.traces.found import LoggedRun
from ace_agent.learning.trace import Trace

_SECONDS_APART = 24 * 3600  # a log may be in local time, and not say so
_TELLING_CHARS = 40  # of an answer that is unlikely to be given to a longer question too
_BATCH = 500
Unseen = Callable[[list[str]], set[str]]  # those of these keys that the playbook lacks
_SCHEMA = """
CREATE TABLE recorded (invocation, time, task, answer, was_claimed, keys);
CREATE INDEX recorded_by_answer ON recorded (answer, time) WHERE keys IS NULL;
CREATE INDEX recorded_by_invocation ON recorded (invocation);
CREATE INDEX recorded_by_time ON recorded (time);
"""


class RecordedRuns:
    """Two are the same if question, answer and day agree. Each stands for one logged run."""

    def __init__(
        self, sql: sqlite3.Connection, runs: Iterator[tuple[str, str, str, str]], unseen: Unseen
    ) -> None:
        self._sql = sql
        sql.executescript(_SCHEMA)
        while batch := list(islice(runs, _BATCH)):
            free = unseen([_claim_key(run[0]) for run in batch])
            for name, time, task, answer in batch:
                seconds = datetime.fromisoformat(time).timestamp()
                was_claimed = _claim_key(name) not in free
                row = name, seconds, task.strip(), digest(answer.strip()), was_claimed
                sql.execute("INSERT INTO recorded VALUES (?, ?, ?, ?, ?, NULL)", row)

    def set_aside(self, invocations: Iterable[str]) -> None:
        """The log names these by their ids, so no other run is one of them."""
        query = "DELETE FROM recorded WHERE invocation = ? AND keys IS NULL"
        self._sql.executemany(query, ([name] for name in invocations))

    def may_hold(self, time: float) -> bool:
        """Cheap, which reading and redacting a run is not."""
        query = "SELECT 1 FROM recorded WHERE time BETWEEN ? AND ?"
        return bool(self._sql.execute(query, _around(time)).fetchone())

    def claim(self, run: LoggedRun, keys: list[str], *, was_seen: bool) -> str | None:
        """The invocation id of the nearest in time. What an earlier command paired stays so."""
        kept = Trace(run.trace.task, run.trace.answer).experience([], id=run.id)
        task, answer = kept.task.strip(), kept.answer.strip()
        # The app may have put the question that it gave to `select` into a template.
        query = (
            "SELECT rowid, invocation FROM recorded WHERE answer = :answer AND keys IS NULL"
            " AND was_claimed = :was_seen AND time BETWEEN :earliest AND :latest"
            " AND (task = :task OR :is_telling AND task != '' AND instr(:task, task))"
            " ORDER BY task != :task, abs(time - :time) LIMIT 1"
        )
        earliest, latest = _around(run.time)
        values = {
            "task": task,
            "answer": digest(answer),
            "is_telling": len(answer) >= _TELLING_CHARS,
            "was_seen": was_seen,
            "earliest": earliest,
            "latest": latest,
            "time": run.time,
        }
        if not (found := self._sql.execute(query, values).fetchone()):
            return None
        claimed = json.dumps([] if was_seen else [*keys, _claim_key(found[1])]), found[0]
        self._sql.execute("UPDATE recorded SET keys = ? WHERE rowid = ?", claimed)
        return str(found[1])

    def claimed_keys(self) -> Iterator[list[str]]:
        """To mark as seen, in batches that split no pair."""
        rows = self._sql.execute("SELECT keys FROM recorded WHERE keys != '[]'")
        while batch := rows.fetchmany(_BATCH):
            yield [key for (keys,) in batch for key in json.loads(keys)]


def _claim_key(invocation: str) -> str:
    return digest(f"recorded/{invocation}", 24)


def _around(time: float) -> tuple[float, float]:
    """A log with no times may be of any day."""
    return (time - _SECONDS_APART, time + _SECONDS_APART) if time else (0, float("inf"))
