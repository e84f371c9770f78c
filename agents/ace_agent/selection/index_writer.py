"""The index's tables, and writing a page of the store's changes into them."""

import json
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from ace_agent.base.index_file import checksum, verified
from ace_agent.base.keywords import MERIT, terms
from ace_agent.schemas.bullet import Bullet
from ace_agent.selection.budget import bullet_tokens
from ace_agent.store.copying import Mark, Page

FORMAT = 4
AMONG = "position IN (SELECT value FROM json_each(?))"
_BETWEEN_PAUSES = 4  # bullets


class State(NamedTuple):
    """The index's one row about itself."""

    mark: Mark = Mark()
    bullets: int = 0
    tokens: int = 0
    length: int = 0  # in terms
    epoch: int = 0  # how often it has been emptied
    is_stained: bool = False  # the file's free space may hold erased text

    @staticmethod
    def read(db: sqlite3.Connection) -> "State":
        mark, *rest = json.loads(verified(*db.execute("SELECT data, sum FROM state").fetchone()))
        return State(Mark(*mark), *rest)

    def write(self, db: sqlite3.Connection) -> None:
        row = self.bullets, self.length, (data := json.dumps(self)), checksum(data)
        db.execute("UPDATE state SET bullets = ?, length = ?, data = ?, sum = ?", row)


_EMPTY = json.dumps(State())
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE state AS
    SELECT 0 AS bullets, 0 AS length, '{_EMPTY}' AS data, {checksum(_EMPTY)} AS sum;
CREATE TABLE entries (
    position INTEGER PRIMARY KEY, helpful INTEGER, harmful INTEGER, neutral INTEGER, touched REAL,
    pinned INTEGER, tokens INTEGER, wording INTEGER, terms TEXT, data TEXT, sum INTEGER
);
CREATE INDEX pinned ON entries (position) WHERE pinned;
CREATE INDEX merit ON entries ({MERIT}, position);
CREATE VIRTUAL TABLE words USING fts5(terms, content='', tokenize=ascii);
CREATE TABLE terms (term TEXT PRIMARY KEY, bullets INTEGER) WITHOUT ROWID;
CREATE TABLE journal (turn INTEGER PRIMARY KEY AUTOINCREMENT, position UNIQUE);
CREATE TABLE vectors (position INTEGER PRIMARY KEY, model TEXT, mean BLOB, each BLOB);
COMMIT;
"""


class Entry(NamedTuple):
    """A row of `entries`."""

    position: int
    helpful: int
    harmful: int
    neutral: int
    touched: float
    pinned: bool
    tokens: int
    wording: int  # a checksum of its texts
    terms: str
    data: str
    sum: int


def entries_of(bullets: Sequence[tuple[int, Bullet]]) -> dict[int, Entry | None]:
    """None for a bullet that is to go. This is most of the work, so it is done under no lock."""
    entries: dict[int, Entry | None] = {}
    for number, (position, bullet) in enumerate(bullets, 1):
        entries[position] = _entry(position, bullet) if bullet.status == "active" else None
        if number % _BETWEEN_PAUSES == 0 and threading.current_thread().daemon:
            time.sleep(0)  # in the background, or a turn waits 5 ms for Python's lock at each step
    return entries


def write_page(
    db: sqlite3.Connection, state: State, page: Page, entries: dict[int, Entry | None]
) -> None:
    """Inside a transaction. It keeps the totals, which FTS5 could only get by scanning."""
    is_stained = state.is_stained or (bool(state.mark.stamp) and _erases(page, state.mark))
    if page.from_scratch and state.mark.stamp:
        for table in ("entries", "terms", "journal", "vectors"):
            db.execute(f"DELETE FROM {table}")
        db.execute("INSERT INTO words (words) VALUES ('delete-all')")
        state = State(epoch=state.epoch + 1)
    entries = dict.fromkeys(page.erased) | entries
    query = f"SELECT position, tokens, wording, terms FROM entries WHERE {AMONG}"
    old = db.execute(query, (json.dumps(list(entries)),)).fetchall()
    new = [entry for entry in entries.values() if entry]
    same = {p for p, _, wording, _ in old if (entry := entries[p]) and entry.wording == wording}
    gone = [(p, words) for p, _, _, words in old if p not in same]
    come = [(entry.position, entry.terms) for entry in new if entry.position not in same]
    removed = [(row[0],) for row in old if entries[row[0]] is None]
    db.executemany("DELETE FROM entries WHERE position = ?", removed)
    db.executemany(f"REPLACE INTO entries VALUES ({', '.join('?' * len(Entry._fields))})", new)
    if gone or come:
        _reword(db, gone, come)
    State(
        page.mark,
        state.bullets + len(new) - len(old),
        state.tokens + sum(entry.tokens for entry in new) - sum(row[1] for row in old),
        state.length + _length(come) - _length(gone),
        state.epoch,
        is_stained,
    ).write(db)


def _erases(page: Page, mark: Mark) -> bool:
    return page.mark.erasures != mark.erasures


def _entry(position: int, bullet: Bullet) -> Entry:
    texts, data = "\n".join([bullet.section, *bullet.texts]), bullet.model_dump_json()
    record = bullet.helpful, bullet.harmful, bullet.neutral
    touched = datetime.fromisoformat(bullet.updated_at).timestamp()
    found = bullet_tokens(bullet), checksum(texts), " ".join(terms(texts))
    return Entry(position, *record, touched, bullet.pinned, *found, data, checksum(data) + position)


def _reword(
    db: sqlite3.Connection, gone: list[tuple[int, str]], come: list[tuple[int, str]]
) -> None:
    # In the order of positions, since FTS5 writes a segment whenever they go backwards.
    db.executemany("INSERT INTO words (words, rowid, terms) VALUES ('delete', ?, ?)", sorted(gone))
    db.executemany("INSERT INTO words (rowid, terms) VALUES (?, ?)", sorted(come))
    db.executemany("DELETE FROM vectors WHERE position = ?", [row[:1] for row in gone])
    positions = sorted({row[:1] for row in (*gone, *come)})
    db.executemany("REPLACE INTO journal (position) VALUES (?)", positions)
    holders = _holders(come)
    holders.subtract(_holders(gone))
    changed = {term: change for term, change in holders.items() if change}
    db.execute(
        "INSERT INTO terms SELECT key, value FROM json_each(?) WHERE true"
        " ON CONFLICT (term) DO UPDATE SET bullets = bullets + excluded.bullets",
        (json.dumps(changed, ensure_ascii=False, sort_keys=True),),
    )
    fewer = [(term,) for term, change in changed.items() if change < 0]
    db.executemany("DELETE FROM terms WHERE term = ? AND bullets = 0", fewer)


def _holders(rows: Iterable[tuple[int, str]]) -> Counter[str]:
    return Counter([term for _, words in rows for term in set(words.split())])


def _length(rows: Iterable[tuple[int, str]]) -> int:
    return sum(words.count(" ") + 1 for _, words in rows if words)
