"""What the hooks write down: a database of sessions and served bullets, and a log of errors."""

import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from ace_agent.base.files import make_private

_KEPT_SECONDS = 90 * 86_400
_REQUESTS_KEPT_SECONDS = 14 * 86_400  # of a session that never ended
_REQUESTS = 3
_COPY_SECONDS = 10
_SUB_AGENT = "\x1f"  # between a session's id and that of its sub-agent
# The statements that bring the file to each version.
_VERSIONS = (
    (
        "CREATE TABLE sessions (host TEXT, id TEXT, playbook TEXT, transcript TEXT,"
        " spooled INTEGER DEFAULT 0, pid INTEGER, seen_at REAL, is_open INTEGER DEFAULT 1,"
        " PRIMARY KEY (host, id))",
        "CREATE TABLE served (host TEXT, session TEXT, playbook TEXT, bullet TEXT,"
        " revision INTEGER, PRIMARY KEY (host, session, playbook, bullet),"
        " FOREIGN KEY (host, session) REFERENCES sessions ON DELETE CASCADE)",
        "CREATE TABLE fired (host TEXT, event TEXT, at REAL, PRIMARY KEY (host, event))",
    ),
    (
        "ALTER TABLE sessions ADD overlap INTEGER DEFAULT 0",
        "ALTER TABLE sessions ADD told TEXT",
        "ALTER TABLE sessions ADD project TEXT",
        "ALTER TABLE served ADD position INTEGER",
        "ALTER TABLE served ADD at_failure INTEGER DEFAULT 0",
        "CREATE TABLE requests (host TEXT, session TEXT, text TEXT, at REAL)",
        "CREATE TABLE copies (event INTEGER PRIMARY KEY, at REAL)",
    ),
)
_SESSION_COLUMNS = "host, id, playbook, transcript, spooled, pid, seen_at, overlap, told, project"
_MAX_LOG_BYTES = 1_000_000


class HookSession(NamedTuple):
    host: str
    id: str
    playbook: str
    transcript: str | None
    spooled: int  # how many bytes of the transcript were handed over
    pid: int | None  # the host's process id
    seen_at: float
    overlap: int  # how many of the last of those bytes go with the next part too
    told: str | None  # the generation of the task pointer that the agent was told how to publish
    project: str | None  # the own playbook of the project in which it started

    @property
    def main_id(self) -> str:
        """The id that the host knows. It differs from `id` for a sub-agent."""
        return self.id.partition(_SUB_AGENT)[0]


def sub_agent_id(session: str, agent: str) -> str:
    return f"{session}{_SUB_AGENT}{agent}"


class ServedBullet(NamedTuple):
    playbook: str
    bullet: str
    revision: int


class Serving(NamedTuple):
    key: ServedBullet
    position: int | None  # in the playbook's index
    at_failure: bool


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
        self,
        host: str,
        event: str,
        session: str,
        playbook: str,
        project: str | None,
        transcript: str | None,
    ) -> HookSession:
        """Records the event. A session keeps its first playbook, even if its folder changes."""
        now = time.time()
        with self._db:
            self._db.execute("REPLACE INTO fired VALUES (?, ?, ?)", (host, event, now))
            self._db.execute(
                "INSERT INTO sessions (host, id, playbook, project, transcript, seen_at)"
                " VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (host, id) DO UPDATE SET"
                " spooled = spooled * (coalesce(excluded.transcript, transcript) IS transcript),"
                " overlap = overlap * (coalesce(excluded.transcript, transcript) IS transcript),"
                " transcript = coalesce(excluded.transcript, transcript),"
                " seen_at = excluded.seen_at, is_open = 1",
                (host, session, playbook, project, transcript, now),
            )
            query = f"SELECT {_SESSION_COLUMNS} FROM sessions WHERE host = ? AND id = ?"
            return HookSession(*self._db.execute(query, (host, session)).fetchone())

    def is_second_copy(self, event: bytes) -> bool:
        """Of two hooks that get the same event, only the second is told so."""
        key, now = zlib.crc32(event), time.time()
        with self._db:
            self._db.execute("DELETE FROM copies WHERE at < ?", (now - _COPY_SECONDS,))
            if self._db.execute("DELETE FROM copies WHERE event = ?", (key,)).rowcount:
                return True
            self._db.execute("INSERT INTO copies VALUES (?, ?)", (key, now))
        return False

    def note_start(self, session: HookSession, pid: int | None, *, has_context: bool) -> None:
        now = time.time()
        with self._db:
            self._update(session, pid=pid, told=None)
            if not has_context:
                self._db.execute("DELETE FROM served WHERE host = ? AND session = ?", session[:2])
            old = "DELETE FROM sessions WHERE NOT is_open AND seen_at < ?"
            self._db.execute(old, (now - _KEPT_SECONDS,))
            self._db.execute("DELETE FROM requests WHERE at < ?", (now - _REQUESTS_KEPT_SECONDS,))

    def note_spooled(
        self, session: HookSession, spooled: int, overlap: int, *, is_open: bool
    ) -> None:
        with self._db:
            self._update(session, spooled=spooled, overlap=overlap, is_open=is_open)

    def note_told(self, session: HookSession, generation: str) -> None:
        with self._db:
            self._update(session, told=generation)

    def note_served(
        self, session: HookSession, new: Iterable[Serving], withdrawn: Iterable[ServedBullet]
    ) -> None:
        with self._db:
            self._db.executemany(
                "DELETE FROM served WHERE (host, session, playbook, bullet) = (?, ?, ?, ?)",
                [(*session[:2], *bullet[:2]) for bullet in withdrawn],
            )
            self._db.executemany(
                "REPLACE INTO served VALUES (?, ?, ?, ?, ?, ?, ?)",
                [(*session[:2], *key, *rest) for key, *rest in new],
            )

    def served(self, session: HookSession) -> list[Serving]:
        """Returns the bullets that were served since the session's last compaction."""
        query = (
            "SELECT playbook, bullet, revision, position, at_failure FROM served"
            " WHERE host = ? AND session = ?"
        )
        rows = self._db.execute(query, session[:2])
        return [Serving(ServedBullet(*row[:3]), *row[3:]) for row in rows]

    def note_request(self, session: HookSession, text: str) -> None:
        with self._db:
            row = (*session[:2], text, time.time())
            self._db.execute("INSERT INTO requests VALUES (?, ?, ?, ?)", row)
            self._db.execute(
                "DELETE FROM requests WHERE rowid IN (SELECT rowid FROM requests"
                " WHERE host = ? AND session = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                (*session[:2], _REQUESTS),
            )

    def requests(self, session: HookSession) -> list[str]:
        """Returns the person's last few messages, oldest first."""
        query = (
            "SELECT text FROM requests WHERE host = ? AND session = ? AND text != '' ORDER BY rowid"
        )
        return [text for (text,) in self._db.execute(query, session[:2])]

    def forget_requests(self, session: HookSession) -> None:
        with self._db:
            self._db.execute("DELETE FROM requests WHERE host = ? AND session = ?", session[:2])

    def open_sessions(self) -> list[HookSession]:
        query = f"SELECT {_SESSION_COLUMNS} FROM sessions WHERE is_open ORDER BY seen_at"
        return [HookSession(*row) for row in self._db.execute(query)]

    def playbook_of(self, host: str, session: str) -> str | None:
        query = "SELECT playbook FROM sessions WHERE host = ? AND id = ?"
        return next((name for (name,) in self._db.execute(query, (host, session))), None)

    def playbooks(self) -> list[str]:
        return [name for (name,) in self._db.execute("SELECT DISTINCT playbook FROM sessions")]

    def _update(self, session: HookSession, **values: object) -> None:
        columns = ", ".join(f"{name} = ?" for name in values)
        query = f"UPDATE sessions SET {columns} WHERE host = ? AND id = ?"
        self._db.execute(query, (*values.values(), *session[:2]))


def last_fired(home: Path, host: str) -> dict[str, float]:
    """Returns the Unix time at which each event last fired. It writes nothing."""
    if not (path := home / "hooks" / "journal.db").is_file():
        return {}
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=3)) as db:
        return dict(db.execute("SELECT event, at FROM fired WHERE host = ?", (host,)))


def _open(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=3)
    db.execute("PRAGMA synchronous = OFF")  # a wait for the disk would be most of a hook's time
    db.execute("PRAGMA foreign_keys = ON")
    db.execute("PRAGMA secure_delete = ON")  # requests are not redacted
    if _version(db) < len(_VERSIONS):
        with db:
            db.execute("BEGIN IMMEDIATE")
            for statements in _VERSIONS[_version(db) :]:  # again, since a rival may have been first
                for statement in statements:
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {len(_VERSIONS)}")
    return db


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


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


def logging_errors(home: Path, where: str, act: Callable[[], str | None]) -> str:
    """Runs `act` and logs any error, so that the other parts of an event still run."""
    try:
        return act() or ""
    except Exception as error:
        log_error(home, f"{where}: {type(error).__name__}: {error}")
        return ""


def last_error(home: Path) -> str | None:
    path = home / "logs" / "hooks.log"
    lines = path.read_text(encoding="utf-8", errors="replace").split("\n") if path.is_file() else []
    return next(filter(None, reversed(lines)), None)
