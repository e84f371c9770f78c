"""A searchable copy of a playbook's active bullets, in a local SQLite file.

It can always be rebuilt from the store, and processes on one machine share it.
"""

import sqlite3
from pathlib import Path

from filelock import FileLock

from ace_agent.playbook.budget import bullet_tokens
from ace_agent.retrieval.terms import terms
from ace_agent.schemas.bullet import Bullet
from ace_agent.store.head import Head
from ace_agent.store.playbooks import StoredPlaybook

FORMAT = 1
_MAX_TERMS = 200
_SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS state AS SELECT 0 AS version, '' AS stamp, 0 AS tokens;
CREATE TABLE IF NOT EXISTS entries (position INTEGER PRIMARY KEY, tokens INTEGER, data TEXT);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(content, tokenize='porter unicode61');
COMMIT;
"""


class Index:
    """Not thread-safe."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._db = sqlite3.connect(path, timeout=120, isolation_level=None, check_same_thread=False)
        with FileLock(f"{path}.lock"):
            self._db.execute("PRAGMA journal_mode=WAL")
            self._db.execute("PRAGMA synchronous=NORMAL")
            self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def catch_up(self, stored: StoredPlaybook, head: Head) -> None:
        if self._db.execute("SELECT stamp FROM state").fetchone()[0] == head.stamp:
            return
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            version, stamp, tokens = self._db.execute("SELECT * FROM state").fetchone()
            with stored.updates_since(version, stamp) as updates:
                if updates.from_scratch:
                    self._db.execute("DELETE FROM entries")
                    self._db.execute("DELETE FROM words")
                    tokens = 0
                tokens += sum(self._replace(*entry) for entry in updates.bullets)
            self._db.execute(
                "UPDATE state SET version = ?, stamp = ?, tokens = ?",
                (updates.head.version, updates.head.stamp, tokens),
            )

    def total_tokens(self) -> int:
        return int(self._db.execute("SELECT tokens FROM state").fetchone()[0])

    def everything(self) -> list[Bullet]:
        rows = self._db.execute("SELECT data FROM entries ORDER BY position")
        return [Bullet.model_validate_json(data) for (data,) in rows]

    def search(self, text: str, limit: int) -> list[Bullet]:
        wanted = list(dict.fromkeys(terms(text)))[-_MAX_TERMS:]
        if not wanted:
            return []
        rows = self._db.execute(
            "SELECT data FROM words JOIN entries ON position = words.rowid"
            " WHERE words MATCH ? ORDER BY rank LIMIT ?",
            (" OR ".join(f'"{term}"' for term in wanted), limit),
        )
        return [Bullet.model_validate_json(data) for (data,) in rows]

    def _replace(self, position: int, bullet: Bullet) -> int:
        """Returns the change in total tokens."""
        old = self._db.execute("SELECT tokens FROM entries WHERE position = ?", (position,))
        growth = -sum(tokens for (tokens,) in old)
        self._db.execute("DELETE FROM entries WHERE position = ?", (position,))
        self._db.execute("DELETE FROM words WHERE rowid = ?", (position,))
        if bullet.status != "active":
            return int(growth)
        tokens = bullet_tokens(bullet)
        self._db.execute(
            "INSERT INTO entries VALUES (?, ?, ?)", (position, tokens, bullet.model_dump_json())
        )
        self._db.execute(
            "INSERT INTO words (rowid, content) VALUES (?, ?)",
            (position, " ".join(terms(f"{bullet.section} {bullet.content}"))),
        )
        return int(growth + tokens)
