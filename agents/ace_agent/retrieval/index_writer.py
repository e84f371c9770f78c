"""Bringing the index's tables up to date, inside one transaction."""

import sqlite3
from collections import Counter
from datetime import datetime

from ace_agent.hooks.terms import terms
from ace_agent.playbook.budget import bullet_tokens
from ace_agent.schemas.bullet import Bullet
from ace_agent.store.head import Head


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
