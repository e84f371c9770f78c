"""A searchable copy of a playbook's active bullets, in a local SQLite file.

It can always be rebuilt from the store, and processes on one machine share it.
"""

import json
import sqlite3
import threading
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from ace_agent.base.keywords import MERIT, KeywordQuery, terms
from ace_agent.schemas.bullet import Bullet
from ace_agent.selection.budget import bullet_tokens
from ace_agent.store.head import Head
from ace_agent.store.playbooks import StoredPlaybook

FORMAT = 3
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS state AS
    SELECT 0 AS version, '' AS stamp, 0 AS bullets, 0 AS tokens, 0 AS length;
CREATE TABLE IF NOT EXISTS entries (
    position INTEGER PRIMARY KEY, helpful INTEGER, harmful INTEGER, neutral INTEGER, touched REAL,
    pinned INTEGER, tokens INTEGER, terms TEXT, data TEXT
);
CREATE INDEX IF NOT EXISTS pinned ON entries (position) WHERE pinned;
CREATE INDEX IF NOT EXISTS merit ON entries ({MERIT}, position);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(terms, content='', tokenize=ascii);
CREATE TABLE IF NOT EXISTS terms (term TEXT PRIMARY KEY, bullets INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS journal (turn INTEGER PRIMARY KEY AUTOINCREMENT, position UNIQUE);
CREATE TABLE IF NOT EXISTS means (position INTEGER PRIMARY KEY, turn, model, mean BLOB);
COMMIT;
"""
_AMONG = "position IN (SELECT value FROM json_each(?))"
_TO_SCORE = "SELECT position, helpful, harmful, neutral, touched, terms FROM entries"


class Candidate(NamedTuple):
    position: int
    helpful: int
    harmful: int
    neutral: int
    touched: float  # Unix time
    keyword_score: float


def open_shared(path: Path, schema: str) -> sqlite3.Connection:
    """A cache file that threads and processes share."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    db = sqlite3.connect(path, timeout=300, isolation_level=None, check_same_thread=False)
    with FileLock(f"{path}.lock"):
        db.execute("PRAGMA journal_mode=WAL")
        db.execute("PRAGMA synchronous=NORMAL")
        db.executescript(schema)
    return db


def texts_in(path: Path) -> Iterator[str]:
    """Those of an index file's bullets, as far as it can be read."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as db:
        for (data,) in db.execute("SELECT data FROM entries"):
            yield from Bullet.model_validate_json(data).texts


class Index:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._db = open_shared(path, _SCHEMA)
        self._lock = threading.Lock()

    def catch_up(self, stored: StoredPlaybook, head: Head) -> None:
        if self._rows("SELECT stamp FROM state")[0][0] == head.stamp:
            return
        with self._transaction("BEGIN IMMEDIATE") as db:
            version, stamp = db.execute("SELECT version, stamp FROM state").fetchone()
            with stored.updates_since(version, stamp) as updates:
                writer = IndexWriter(db)
                if updates.from_scratch:
                    writer.empty()
                for position, bullet in updates.bullets:
                    writer.replace(position, bullet)
            writer.finish(updates.head)

    def total_tokens(self) -> int:
        return int(self._rows("SELECT tokens FROM state")[0][0])

    def positions(self) -> list[int]:
        return [row[0] for row in self._rows("SELECT position FROM entries ORDER BY position")]

    def pinned(self, limit: int) -> list[int]:
        query = "SELECT position FROM entries WHERE pinned ORDER BY position LIMIT ?"
        return [row[0] for row in self._rows(query, limit)]

    def bullets(
        self, positions: Collection[int], *, only_with_sources: bool = False
    ) -> dict[int, Bullet]:
        """In the order asked."""
        query = f"SELECT position, data FROM entries WHERE {_AMONG}"
        query += " AND json_array_length(data, '$.sources')" if only_with_sources else ""
        found = dict(self._rows(query, json.dumps(list(positions))))
        return {p: _parsed(found[p]) for p in positions if p in found}

    def query(self, text: str) -> KeywordQuery:
        with self._transaction("BEGIN") as db:
            return KeywordQuery(db, text)

    def candidates(self, query: KeywordQuery, limit: int, *, by_rarest: bool = False) -> list[int]:
        """The positions of bullets that share words with the query, or only its rarest words."""
        with self._transaction("BEGIN"):
            return query.candidates_by_rarest(limit) if by_rarest else query.candidates(limit)

    def scored(self, query: KeywordQuery, positions: list[int]) -> list[Candidate]:
        rows = self._rows(f"{_TO_SCORE} WHERE {_AMONG}", json.dumps(positions))
        return [Candidate._make((*row[:5], query.score(row[5]))) for row in rows]

    def rewritten_since(self, turn: int) -> list[tuple[int, int]]:
        """The turn and position of each bullet whose texts came, went or changed."""
        return self._rows("SELECT turn, position FROM journal WHERE turn > ? ORDER BY turn", turn)

    def keep_means(self, model: str, means: Collection[tuple[int, int, bytes]]) -> None:
        """Keep each position's vector as of a turn, so that a new process need not add it up."""
        with self._transaction("BEGIN IMMEDIATE") as db:
            rows = ((position, turn, model, mean) for position, turn, mean in means)
            db.executemany("REPLACE INTO means VALUES (?, ?, ?, ?)", rows)

    def means(self, model: str, positions: Collection[int]) -> list[tuple[int, int, bytes]]:
        """What `keep_means` was given for these positions."""
        query = f"SELECT position, turn, mean FROM means WHERE model = ? AND {_AMONG}"
        return self._rows(query, model, json.dumps(list(positions)))

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        with self._lock, self._db:
            self._db.execute(begin)
            yield self._db


@lru_cache(maxsize=512)  # one selection reads most of its bullets twice
def _parsed(data: str) -> Bullet:
    return Bullet.model_validate_json(data)


class IndexWriter:
    """Keeps the totals and the count of bullets per term, which FTS5 can only get by scanning."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._holders: Counter[str] = Counter()
        self._growth = {"bullets": 0, "tokens": 0, "length": 0}

    def empty(self) -> None:
        self._db.execute("REPLACE INTO journal (position) SELECT position FROM entries")
        self._db.execute("DELETE FROM entries")
        self._db.execute("DELETE FROM terms")
        self._db.execute("INSERT INTO words (words) VALUES ('delete-all')")
        self._db.execute("UPDATE state SET bullets = 0, tokens = 0, length = 0")

    def replace(self, position: int, bullet: Bullet) -> None:
        db = self._db
        query = "SELECT tokens, terms, data FROM entries WHERE position = ?"
        old_tokens, old_terms, old_data = db.execute(query, (position,)).fetchone() or (0, "", "")
        is_active = bullet.status == "active"
        texts = _indexed_texts(bullet) if is_active else None
        tokens, words = bullet_tokens(bullet) if is_active else 0, old_terms
        if texts != (_indexed_texts(Bullet.model_validate_json(old_data)) if old_data else None):
            words = " ".join(terms("\n".join(texts or [])))
            self._reword(position, old_terms, words)
        self._growth["bullets"] += is_active - bool(old_data)
        self._growth["tokens"] += tokens - old_tokens
        if not is_active:
            db.execute("DELETE FROM entries WHERE position = ?", (position,))
            return
        record = (bullet.helpful, bullet.harmful, bullet.neutral)
        touched = datetime.fromisoformat(bullet.updated_at).timestamp()
        db.execute(
            "REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (position, *record, touched, bullet.pinned, tokens, words, bullet.model_dump_json()),
        )

    def finish(self, head: Head) -> None:
        changed = [(term, change) for term, change in self._holders.items() if change]
        self._db.executemany(
            "INSERT INTO terms VALUES (?, ?)"
            " ON CONFLICT (term) DO UPDATE SET bullets = bullets + excluded.bullets",
            changed,
        )
        self._db.executemany(
            "DELETE FROM terms WHERE term = ? AND bullets = 0",
            [(term,) for term, change in changed if change < 0],
        )
        self._db.execute(
            "UPDATE state SET version = :version, stamp = :stamp, bullets = bullets + :bullets,"
            " tokens = tokens + :tokens, length = length + :length",
            {"version": head.version, "stamp": head.stamp, **self._growth},
        )

    def _reword(self, position: int, old: str, new: str) -> None:
        if old:
            query = "INSERT INTO words (words, rowid, terms) VALUES ('delete', ?, ?)"
            self._db.execute(query, (position, old))
        if new:
            self._db.execute("INSERT INTO words (rowid, terms) VALUES (?, ?)", (position, new))
        self._db.execute("REPLACE INTO journal (position) VALUES (?)", (position,))
        self._holders.subtract(set(old.split()))
        self._holders.update(set(new.split()))
        self._growth["length"] += len(new.split()) - len(old.split())


def _indexed_texts(bullet: Bullet) -> list[str]:
    return [bullet.section, *bullet.texts]
