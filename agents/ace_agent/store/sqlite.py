"""The store as one file, for the processes of one machine."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock

from ace_agent.base.files import can_write
from ace_agent.base.text import one_line
from ace_agent.errors import StoreError
from ace_agent.store.tables import ENGINE_OPTIONS, is_current, upgrade

_BUSY_SECONDS = 60
_CACHE_KB = 4_000  # for each connection
_LONGEST_WRITE_SECONDS = 120  # after which its sign is taken for that of a killed process


class Sqlite:
    ADVICE = "Check the file and its folder, or set ACE_HOME or ACE_DATABASE_URL."

    def __init__(self, path: str) -> None:
        self._path = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (never raises)
        self.engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(self._path)),
            # With no isolation level the driver starts no transaction, and we choose the kind.
            connect_args={"timeout": _BUSY_SECONDS, "isolation_level": None},
            max_overflow=-1,
            **ENGINE_OPTIONS,
        )
        sa.event.listen(self.engine, "connect", _configure_connection)
        sa.event.listen(self.engine, "do_connect", self._choose_mode)
        self.is_read_only = False
        # SQLite's waiting writers poll, and can starve. Those of one process queue here.
        self._write_lock = threading.RLock()
        self._long_write = Path(f"{self._path}.busy")

    def __str__(self) -> str:
        return str(self._path)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    def glancing(self) -> sa.Connection:
        return self.engine.connect()

    @contextmanager
    def writing(self, *, is_long: bool = False) -> Iterator[sa.Connection]:
        with (
            self._announcing_long_write() if is_long else nullcontext(),
            self._write_lock,
            self.engine.begin() as connection,
        ):
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            with _large_cache(connection) if is_long else nullcontext():
                yield connection

    @contextmanager
    def _announcing_long_write(self) -> Iterator[None]:
        self._long_write.touch()
        try:
            time.sleep(0.05)  # a turn that has just looked writes first
            yield
        finally:
            self._long_write.unlink(missing_ok=True)

    @property
    def is_busy(self) -> bool:
        try:
            return time.time() < self._long_write.stat().st_mtime + _LONGEST_WRITE_SECONDS
        except OSError:
            return False

    def exists(self) -> bool:
        return os.path.exists(self._path)  # noqa: PTH110 (never raises)

    def has_long_write(self) -> bool:
        return self.is_busy

    def prepare(self) -> None:
        self.is_read_only = self.exists() and not can_write(self._path.parent)
        if self.is_read_only:
            with self.reading() as connection:
                if not is_current(connection, str(self)):
                    raise StoreError(
                        f"{self} needs an upgrade. Run `ace doctor` outside the sandbox."
                    )
            return
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Switching to WAL ignores the busy timeout, so first starts take turns.
        with FileLock(f"{self._path}.lock", timeout=10 * _BUSY_SECONDS):
            with closing(sqlite3.connect(self._path, timeout=_BUSY_SECONDS)) as raw:
                raw.execute("PRAGMA journal_mode=WAL")
            with self.reading() as connection:
                if is_current(connection, str(self)):
                    return
            with self.writing() as connection:
                upgrade(connection)

    def check(self) -> None:
        with self.writing() as connection:
            verdict = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar()
        if verdict != "ok":
            raise StoreError(f"{self} is damaged ({one_line(verdict)}). Restore a backup.")

    def scrub(self) -> None:
        with self._announcing_long_write(), self._write_lock, self.engine.connect() as connection:
            connection.exec_driver_sql("VACUUM")
            if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                raise StoreError(f"A reader keeps erased text in {self}-wal. Run this again.")

    def _choose_mode(self, _dialect: Any, _record: Any, arguments: list[Any], options: Any) -> None:
        if self.is_read_only:
            # With no log beside it, nobody is writing, and SQLite could not make one to read by.
            mode = "mode=ro" if Path(f"{self._path}-wal").exists() else "immutable=1"
            arguments[0], options["uri"] = f"{self._path.as_uri()}?{mode}", True


def _configure_connection(connection: sqlite3.Connection, _record: Any) -> None:
    connection.execute("PRAGMA foreign_keys=ON")
    connection.execute("PRAGMA synchronous=FULL")
    connection.execute(f"PRAGMA cache_size=-{_CACHE_KB}")


@contextmanager
def _large_cache(connection: sa.Connection) -> Iterator[None]:
    """So that a large change need not spill to disk. A server would fill it and keep it."""
    driver = connection.connection.cursor()
    driver.execute(f"PRAGMA cache_size=-{16 * _CACHE_KB}")
    try:
        yield
    finally:
        driver.execute(f"PRAGMA cache_size=-{_CACHE_KB}")
