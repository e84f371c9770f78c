"""What the hooks write down: a database of sessions and served bullets, and a log of errors."""

import sqlite3
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ace_agent.base.files import make_private

_KEPT_SECONDS = 90 * 86_400
_SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS sessions (
    host TEXT, id TEXT, playbook TEXT, transcript TEXT, spooled INTEGER DEFAULT 0, pid INTEGER,
    seen_at REAL, is_open INTEGER DEFAULT 1, PRIMARY KEY (host, id)
);
CREATE TABLE IF NOT EXISTS served (
    host TEXT, session TEXT, playbook TEXT, bullet TEXT, revision INTEGER,
    PRIMARY KEY (host, session, playbook, bullet),
    FOREIGN KEY (host, session) REFERENCES sessions ON DELETE CASCADE
);
CREATE TABLE IF NOT EXISTS fired (host TEXT, event TEXT, at REAL, PRIMARY KEY (host, event));
PRAGMA user_version = 1;
COMMIT;
"""
_SESSION_COLUMNS = "host, id, playbook, transcript, spooled, pid, seen_at"
_MAX_LOG_BYTES = 1_000_000


class HookSession(NamedTuple):
    host: str
    id: str
    playbook: str
    transcript: str | None
    spooled: int  # how many bytes of the transcript were handed over
    pid: int | None  # the host's process id
    seen_at: float


class ServedBullet(NamedTuple):
    playbook: str
    bullet: str
    revision: int


class Journal:
    """Remembers between events each session, what it was served, and when each event fired."""

    def __init__(self, home: Path) -> None:
        path = make_private(home / "hooks") / "journal.db"
        try:
            self._db = _open(path)
        except sqlite3.DatabaseError as error:
            if not error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise
            path.unlink()  # the store knows what was learned, so starting again costs little
            self._db = _open(path)

    def close(self) -> None:
        self._db.close()

    def note_event(
        self, host: str, event: str, session: str, playbook: str, transcript: str | None
    ) -> HookSession:
        """Records the event. A session keeps its first playbook, even if its folder changes."""
        now = time.time()
        with self._db:
            self._db.execute("REPLACE INTO fired VALUES (?, ?, ?)", (host, event, now))
            self._db.execute(
                "INSERT INTO sessions (host, id, playbook, transcript, seen_at)"
                " VALUES (?, ?, ?, ?, ?) ON CONFLICT (host, id) DO UPDATE SET"
                " spooled = spooled * (coalesce(excluded.transcript, transcript) IS transcript),"
                " transcript = coalesce(excluded.transcript, transcript),"
                " seen_at = excluded.seen_at, is_open = 1",
                (host, session, playbook, transcript, now),
            )
            query = f"SELECT {_SESSION_COLUMNS} FROM sessions WHERE host = ? AND id = ?"
            return HookSession(*self._db.execute(query, (host, session)).fetchone())

    def note_start(self, session: HookSession, pid: int | None, *, has_context: bool) -> None:
        with self._db:
            self._db.execute(
                "UPDATE sessions SET pid = ? WHERE host = ? AND id = ?", (pid, *session[:2])
            )
            if not has_context:
                self._db.execute("DELETE FROM served WHERE host = ? AND session = ?", session[:2])
            old = "DELETE FROM sessions WHERE NOT is_open AND seen_at < ?"
            self._db.execute(old, (time.time() - _KEPT_SECONDS,))

    def note_spooled(self, session: HookSession, spooled: int, *, is_open: bool) -> None:
        with self._db:
            self._db.execute(
                "UPDATE sessions SET spooled = ?, is_open = ? WHERE host = ? AND id = ?",
                (spooled, is_open, *session[:2]),
            )

    def note_served(self, session: HookSession, served: Iterable[ServedBullet]) -> None:
        rows = [(*session[:2], *bullet) for bullet in served]
        with self._db:
            self._db.executemany("REPLACE INTO served VALUES (?, ?, ?, ?, ?)", rows)

    def served(self, session: HookSession) -> list[ServedBullet]:
        """Returns the bullets that were served since the session's last compaction."""
        query = "SELECT playbook, bullet, revision FROM served WHERE host = ? AND session = ?"
        return [ServedBullet(*row) for row in self._db.execute(query, session[:2])]

    def open_sessions(self) -> list[HookSession]:
        query = f"SELECT {_SESSION_COLUMNS} FROM sessions WHERE is_open ORDER BY seen_at"
        return [HookSession(*row) for row in self._db.execute(query)]

    def playbook_of(self, host: str, session: str) -> str | None:
        query = "SELECT playbook FROM sessions WHERE host = ? AND id = ?"
        return next((name for (name,) in self._db.execute(query, (host, session))), None)

    def playbooks(self) -> list[str]:
        return [name for (name,) in self._db.execute("SELECT DISTINCT playbook FROM sessions")]

    def last_fired(self, host: str) -> dict[str, float]:
        """Returns the Unix time at which each event last fired."""
        return dict(self._db.execute("SELECT event, at FROM fired WHERE host = ?", (host,)))


def _open(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=3)
    db.execute("PRAGMA synchronous = OFF")  # a wait for the disk would be most of a hook's time
    db.execute("PRAGMA foreign_keys = ON")
    if not db.execute("PRAGMA user_version").fetchone()[0]:
        db.executescript(_SCHEMA)
    return db


def log_file(home: Path) -> Path:
    return make_private(home / "logs") / "hooks.log"


def log_error(home: Path, message: str) -> None:
    """Adds one line to the log. A full log is set aside first."""
    path = log_file(home)
    if path.is_file() and path.stat().st_size > _MAX_LOG_BYTES:
        path.replace(path.with_suffix(".old"))
    line = " ".join([time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), *message[:2000].split()])
    with path.open("a", encoding="utf-8", errors="replace") as log:
        log.write(line + "\n")


def last_error(home: Path) -> str | None:
    path = home / "logs" / "hooks.log"
    lines = path.read_text(encoding="utf-8", errors="replace").split("\n") if path.is_file() else []
    return next(filter(None, reversed(lines)), None)
