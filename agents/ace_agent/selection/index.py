"""A searchable copy of a playbook's active bullets, in SQLite.

It can always be rebuilt from the store. Processes on one machine share one that is a file.
"""

import json
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from ace_agent.base.index_file import ENTRY, verified
from ace_agent.base.keywords import KeywordQuery
from ace_agent.schemas.bullet import Bullet, parse_bullet
from ace_agent.selection.index_writer import AMONG, SCHEMA, State, entries_of, write_page
from ace_agent.store.copying import Mark, Page

_BUSY_SECONDS = 0.2  # a writer holds this process's readers up for as long as it waits
_SCRUB_BUSY_SECONDS = 60
_TO_SCORE = "SELECT position, helpful, harmful, neutral, touched, terms FROM entries"


class Candidate(NamedTuple):
    position: int
    helpful: int
    harmful: int
    neutral: int
    touched: float  # Unix time
    keyword_score: float


class BulletVectors(NamedTuple):
    position: int
    turn: int  # of the journal, when its texts were read
    mean: bytes  # empty if none of its texts can be embedded
    each: bytes | None  # of its texts, if it has sources


class Index:
    def __init__(self, path: Path | None = None) -> None:
        """Without a path, it is held in memory."""
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._lock = threading.Lock()

    @staticmethod
    def of(bullets: Sequence[Bullet]) -> "Index":
        index = Index()
        index.take(Mark(), Page(Mark(), list(enumerate(bullets))))
        return index

    def state(self) -> State:
        with self._lock:
            return State.read(self._db)

    def take(self, mark: Mark, page: Page) -> bool:
        """Write the page that follows this mark. False if another writer was there first."""
        entries = entries_of(page.bullets)
        try:
            with self._transaction("BEGIN IMMEDIATE") as db:
                if is_next := (state := State.read(db)).mark == mark:
                    write_page(db, state, page, entries)
                return is_next
        except sqlite3.OperationalError as error:
            if not _is_busy(error):
                raise
            return False

    def scrub(self) -> None:
        """Rewrite the file without what was erased. Searches go on meanwhile."""
        if self.path is None:
            return
        with (
            FileLock(f"{self.path}.scrub"),  # every thread and process that notices comes here
            closing(sqlite3.connect(self.path, _SCRUB_BUSY_SECONDS, isolation_level=None)) as db,
        ):
            if not (state := State.read(db)).is_stained:
                return
            erasures = state.mark.erasures
            db.execute("INSERT INTO words (words) VALUES ('optimize')")
            db.execute("VACUUM")
            deadline = time.monotonic() + _SCRUB_BUSY_SECONDS
            # SQLite does not wait for another process's checkpoint.
            while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > deadline:
                    raise TimeoutError("a reader keeps erased text in its log")
                time.sleep(0.1)
            with db:
                db.execute("BEGIN IMMEDIATE")
                state = State.read(db)
                state._replace(is_stained=state.mark.erasures != erasures).write(db)

    def check(self) -> None:
        """Read all of the file, and raise if it is damaged. Searches go on meanwhile."""
        if self.path is None:
            return
        with closing(sqlite3.connect(self.path, _SCRUB_BUSY_SECONDS, isolation_level=None)) as db:
            if (verdict := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict)
            db.execute("INSERT INTO words (words) VALUES ('integrity-check')")

    @property
    def is_replaced(self) -> bool:
        """Whether its file has been removed, and perhaps made anew, since it was opened."""
        try:
            return bool(self.path and self._inode) and self._inode != _inode(self.path)
        except FileNotFoundError:
            return True

    def close(self) -> None:
        """Let go of the file. Whoever still reads opens it again."""
        with self._lock:
            if self.path and self._connection:
                self._connection.close()
                self._connection = None

    def pinned(self, limit: int) -> list[int]:
        query = "SELECT position FROM entries WHERE pinned ORDER BY position LIMIT ?"
        return [row[0] for row in self._rows(query, limit)]

    def all_bullets(self) -> list[Bullet]:
        rows = self._rows(f"SELECT {ENTRY} FROM entries ORDER BY position")
        return [parse_bullet(verified(*row)) for row in rows]

    def bullets(self, positions: Collection[int]) -> dict[int, Bullet]:
        """In the order asked."""
        query = f"SELECT position, {ENTRY} FROM entries WHERE {AMONG}"
        found = {row[0]: row[1:] for row in self._rows(query, json.dumps(list(positions)))}
        return {p: parse_bullet(verified(*found[p])) for p in positions if p in found}

    def query(self, text: str) -> KeywordQuery:
        with self._transaction("BEGIN") as db:
            return KeywordQuery(db, text)

    def candidates(self, query: KeywordQuery, limit: int, *, by_rarest: bool = False) -> list[int]:
        """The positions of bullets that share words with the query, or only its rarest words."""
        with self._transaction("BEGIN") as db:
            query.db = db  # the file may have been closed since
            return query.candidates_by_rarest(limit) if by_rarest else query.candidates(limit)

    def scored(self, query: KeywordQuery, positions: list[int]) -> list[Candidate]:
        rows = self._rows(f"{_TO_SCORE} WHERE {AMONG}", json.dumps(positions))
        return [Candidate._make((*row[:5], query.score(row[5]))) for row in rows]

    def rewritten_since(
        self, turn: int, model: str, limit: int
    ) -> list[tuple[int, int, bytes | None]]:
        """The turn, position and mean of each bullet whose texts came, went or changed.

        The mean is empty for a bullet that is gone, and None for one that is still to be embedded.
        """
        return self._rows(
            "SELECT turn, j.position, coalesce(mean, CASE WHEN NOT EXISTS"
            " (SELECT 1 FROM entries WHERE position = j.position) THEN x'' END)"
            " FROM journal j LEFT JOIN vectors v ON v.position = j.position AND model = ?"
            " WHERE turn > ? ORDER BY turn LIMIT ?",
            *(model, turn, limit),
        )

    def keep_vectors(self, model: str, found: Collection[BulletVectors]) -> None:
        """For the next process, and for `vectors_of_texts`. Not if the texts have changed since."""
        query = "REPLACE INTO vectors SELECT position, ?, ?, ? FROM journal WHERE turn = ?"
        try:
            with self._transaction("BEGIN IMMEDIATE") as db:
                db.executemany(query, [(model, v.mean, v.each, v.turn) for v in found])
        except sqlite3.OperationalError as error:
            if not _is_busy(error):
                raise

    def drop_vectors(self) -> None:
        with self._transaction("BEGIN IMMEDIATE") as db:
            db.execute("DELETE FROM vectors")

    def vectors_of_texts(self, model: str, positions: Collection[int]) -> dict[int, bytes]:
        """`each`, of those that have it."""
        query = f"SELECT position, each FROM vectors WHERE model = ? AND each NOT NULL AND {AMONG}"
        return dict(self._rows(query, model, json.dumps(list(positions))))

    @property
    def _db(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = _connect(self.path)
            self._inode = self._inode or _inode(self.path)
        return self._connection

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self._db.execute(query, values).fetchall()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        with self._lock, self._db as db:
            db.execute(begin)
            yield db


def _connect(path: Path | None) -> sqlite3.Connection:
    connect = partial(sqlite3.connect, isolation_level=None, check_same_thread=False)
    if path is None:
        db = connect(":memory:")
        db.executescript(SCHEMA)
        return db
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        db = connect(path, _SCRUB_BUSY_SECONDS)
        try:
            db.execute("PRAGMA journal_mode=WAL")
            db.execute("PRAGMA synchronous=NORMAL")
            if not db.execute("SELECT 1 FROM sqlite_master").fetchall():
                db.executescript(SCHEMA)
            db.execute(f"PRAGMA busy_timeout={_BUSY_SECONDS * 1000:.0f}")
        except BaseException:
            db.close()
            raise
    return db


def _inode(path: Path | None) -> int | None:
    return path.stat().st_ino if path else None


def _is_busy(error: sqlite3.OperationalError) -> bool:
    return (getattr(error, "sqlite_errorname", None) or "").startswith("SQLITE_BUSY")
