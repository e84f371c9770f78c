"""A temporary database, in which logs of any size are joined and put in order.

SQLite deletes its file as soon as it is open, so no unredacted text outlives the command.
"""

import json
import sqlite3
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from ace_agent.base.files import digest
from ace_agent.base.text import storable
from ace_agent.integrations.traces.found import LoggedRun, Score, SessionEvent, Span
from ace_agent.integrations.traces.recorded import RecordedRuns, Unseen
from ace_agent.integrations.traces.scores import SESSION_TARGET
from ace_agent.learning.trace import Trace
from ace_agent.schemas.text import EARLIER_TURNS

MAX_TRACE_CHARS = 20_000_000  # of one trace, or of one session of a database
_MOST_HOPS = 1_000  # from a turn's first model call to its last
_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA temp_store = FILE;
CREATE TABLE parts (whole, digest, time, file, line, data, UNIQUE (whole, digest));
CREATE TABLE runs (id PRIMARY KEY, session, time, file, size, data);
CREATE INDEX runs_by_session ON runs (session, time);
CREATE TABLE aliases (name PRIMARY KEY, run) WITHOUT ROWID;
CREATE TABLE scores (id PRIMARY KEY, run, time, file, data);
CREATE INDEX scores_by_run ON scores (run);
CREATE TABLE work (rank, time, data);
"""


class Whole(NamedTuple):
    """The parts of one trace or session, with the place where the first was read."""

    key: str
    file: int
    line: int


class Scratch:
    """Files are known by their numbers."""

    def __init__(self) -> None:
        self._sql = sqlite3.connect("")
        self._sql.executescript(_SCHEMA)

    def close(self) -> None:
        self._sql.close()

    def add_part(self, part: Span | SessionEvent, file: int, line: int) -> None:
        whole, data = json.dumps(getattr(part, "trace", None) or vars(part)["session"]), _json(part)
        row = whole, digest(data), part.time, file, line, data
        self._sql.execute("INSERT OR IGNORE INTO parts VALUES (?, ?, ?, ?, ?, ?)", row)

    def wholes(self) -> Iterator[Whole]:
        query = "SELECT whole, file, line, min(rowid) FROM parts GROUP BY whole"
        return (Whole(*row[:3]) for row in self._sql.execute(query))

    def parts(self, whole: Whole) -> list[dict[str, Any]]:
        """Each model call repeats the messages before it, so a text is held and counted once."""
        query = "SELECT data FROM parts WHERE whole = ? ORDER BY time, rowid"
        texts: dict[str, str] = {}
        parts, size = [], 0
        for (data,) in self._sql.execute(query, [whole.key]):
            parts.append(part := json.loads(data))
            size += len(data)
            for message in (*part.get("input", ()), *part.get("output", ())):
                size -= len(text := message["content"]) * (text in texts)
                message["content"] = texts.setdefault(text, text)
            if size > MAX_TRACE_CHARS:
                raise ValueError(f"its trace or session has over {MAX_TRACE_CHARS:,} characters")
        return parts

    def add_run(self, run: LoggedRun, file: int) -> None:
        """Of two with the same id, the fuller one stays."""
        data = json.dumps(vars(run) | {"trace": vars(run.trace), "aliases": []})
        self._sql.execute(
            "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE"
            " SET size = excluded.size, data = excluded.data WHERE excluded.size > size",
            (run.id, run.session_id and storable(run.session_id), run.time, file, len(data), data),
        )
        names = {*run.aliases, *run.continues, run.trace_id or run.id} - {run.id}
        pairs = ((storable(name), run.id) for name in names)
        self._sql.executemany("INSERT OR REPLACE INTO aliases VALUES (?, ?)", pairs)

    def add_score(self, score: Score, file: int) -> None:
        """Of two with the same id, the later one stays."""
        data = _json(score)
        key = digest(f"{score.targets[-1:]} {score.name} {score.id or data}")
        self._sql.execute(
            "INSERT INTO scores VALUES (?, NULL, ?, ?, ?) ON CONFLICT DO UPDATE"
            " SET time = excluded.time, data = excluded.data WHERE excluded.time >= time",
            (key, score.time, file, data),
        )

    def join(self) -> None:
        """Drop the runs that others continue, and find each score's run."""
        self._sql.execute("DELETE FROM runs WHERE id IN (SELECT name FROM aliases)")
        for number, data in self._sql.execute("SELECT rowid, data FROM scores ORDER BY rowid"):
            targets = [storable(target) for target in json.loads(data)["targets"]]
            run = next(filter(None, map(self._run_named, targets)), targets[-1])
            self._sql.execute("UPDATE scores SET run = ? WHERE rowid = ?", (run, number))

    def runs(self) -> Iterator[tuple[str, LoggedRun | None, list[Score], int]]:
        """Each run's id, with its scores and its file. Of some runs, only scores were read."""
        query = "SELECT data FROM scores WHERE run = ? ORDER BY time, rowid"
        for name, file, data in self._sql.execute("SELECT id, file, data FROM runs ORDER BY rowid"):
            scores = [Score(**json.loads(score)) for (score,) in self._sql.execute(query, [name])]
            yield name, _run(data), scores, file
        query = "SELECT run, file, data FROM scores WHERE run NOT IN (SELECT id FROM runs)"
        orphans = self._sql.execute(f"{query} ORDER BY run, time")
        for name, group in groupby(orphans, lambda row: row[0]):
            rows = list(group)
            yield name, None, [Score(**json.loads(row[2])) for row in rows], rows[0][1]

    def run(self, run_id: str) -> LoggedRun:
        return _run(self._first("SELECT data FROM runs WHERE id = ?", run_id))

    def history(self, run: LoggedRun) -> list[tuple[str, str]]:
        """The turns of its conversation before it, oldest first."""
        query = "SELECT data FROM runs WHERE session = ? AND time < ? ORDER BY time DESC LIMIT ?"
        found = self._sql.execute(
            query, (storable(run.session_id or ""), run.time, EARLIER_TURNS + 1)
        )
        earlier = [other for (data,) in found if (other := _run(data)).user_id == run.user_id]
        return [(other.trace.task, other.trace.answer) for other in reversed(earlier)]

    def recorded(self, runs: Iterator[tuple[str, str, str, str]], unseen: Unseen) -> RecordedRuns:
        return RecordedRuns(self._sql, runs, unseen)

    def add_work(self, rank: int, time: float, work: dict[str, Any]) -> None:
        self._sql.execute("INSERT INTO work VALUES (?, ?, ?)", (rank, time, json.dumps(work)))

    def work(self, limit: int | None) -> Iterator[dict[str, Any]]:
        """By rank. A limit keeps the newest, which then come in the order that they happened."""
        chosen = "SELECT rowid AS n, * FROM work ORDER BY rank, time DESC, rowid DESC LIMIT ?"
        query = f"SELECT data FROM ({chosen}) ORDER BY rank, time, n"
        rows = self._sql.execute(query, [-1 if limit is None else limit])
        return (json.loads(data) for (data,) in rows)

    def _run_named(self, name: str) -> str | None:
        if name.startswith(SESSION_TARGET):
            query = "SELECT id FROM runs WHERE session = ? ORDER BY time DESC LIMIT 1"
            return self._first(query, name.removeprefix(SESSION_TARGET)) or None
        for _ in range(_MOST_HOPS):
            if not (run := self._first("SELECT run FROM aliases WHERE name = ?", name)):
                break
            name = run
        return self._first("SELECT id FROM runs WHERE id = ?", name) or None

    def _first(self, query: str, value: str) -> str:
        row = self._sql.execute(query, [value]).fetchone()
        return str(row[0]) if row else ""


def _json(found: object) -> str:
    return json.dumps(vars(found))


def _run(data: str) -> LoggedRun:
    fields = json.loads(data)
    return LoggedRun(**fields | {"trace": Trace(**fields["trace"])})
