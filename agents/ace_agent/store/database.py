"""Connections, transactions and schema upgrades. Everything here blocks: call it in a thread."""

import gc
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from ace_agent import telemetry
from ace_agent.base.text import one_line
from ace_agent.base.threads import Threads
from ace_agent.errors import SettingsError, StoreError
from ace_agent.settings import Settings
from ace_agent.store.postgres import Postgres
from ace_agent.store.sqlite import Sqlite

T = TypeVar("T")
_PATIENCE_SECONDS = 10
# After one time-out, so that an outage costs one long wait and not several for every turn.
_IMPATIENCE_SECONDS, _IMPATIENT_FOR = 0.25, 30
_THREADS = 32
_IDS_PER_QUERY = 500
_may_wait: ContextVar[bool] = ContextVar("ace_may_wait", default=True)
Key = TypeVar("Key", str, bytes)


class Database:
    """The database that the settings name. It is created or upgraded on first use."""

    def __init__(self, settings: Settings) -> None:
        self._backend = _backend(settings)
        self._is_ready = False
        self._threads, self._impatient_until = Threads(_THREADS, "ace-store"), 0.0
        self.write_problem: str | None = None  # if this process's last write failed

    def __str__(self) -> str:
        """Never with a password."""
        return str(self._backend)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """A consistent snapshot."""
        with self._prepared(), self._backend.reading() as connection:
            yield connection

    @contextmanager
    def glancing(self) -> Iterator[sa.Connection]:
        """`reading`, for a single query, which needs no transaction."""
        with self._prepared(), self._backend.glancing() as connection:
            yield connection

    @contextmanager
    def writing(self, *, is_long: bool = False) -> Iterator[sa.Connection]:
        """Call no model inside it. On PostgreSQL others write too, so lock what you change.

        While one that `is_long` holds SQLite's only lock, turns do not wait for it.
        """
        if not _may_wait.get() and self.is_busy:
            raise StoreError(f"{self} is busy with a large change.")
        with (
            self._prepared(is_write=True),
            _without_collecting() if is_long else nullcontext(),
            self._backend.writing(is_long=is_long) as connection,
        ):
            yield connection
        self.write_problem = None

    @property
    def is_busy(self) -> bool:
        """Whether a write would have to wait for a long one, of any process."""
        return self._backend.is_busy

    def exists(self) -> bool:
        """False if to use it would create its file."""
        return self._backend.exists()

    def has_long_write(self) -> bool:
        """Whether a commit might have to wait for one."""
        with self._prepared():
            return self._backend.has_long_write()

    @property
    def is_hanging(self) -> bool:
        """Whether `in_time` has lately run out of time."""
        return time.monotonic() < self._impatient_until

    def in_time(self, act: Callable[[], T]) -> T:
        """For a turn that must not hang with the store. After a `StoreError`, `act` may go on."""
        patience = _IMPATIENCE_SECONDS if self.is_hanging else _PATIENCE_SECONDS
        acting = self._threads.submit(without_waiting()(act))
        try:
            return acting.result(patience)
        except TimeoutError:
            acting.cancel()
            self._impatient_until = time.monotonic() + _IMPATIENT_FOR
            raise StoreError(f"{self} did not answer in time.") from None

    def check(self) -> None:
        """Raise unless the database is sound and writable."""
        with self._prepared():
            self._backend.check()

    def scrub(self) -> None:
        """Drop the copies of deleted rows that the database's files still hold."""
        with self._prepared():
            self._backend.scrub()

    def close(self) -> None:
        self._backend.engine.dispose()

    @contextmanager
    def _prepared(self, *, is_write: bool = False) -> Iterator[None]:
        try:
            if not self._is_ready:
                self._backend.prepare()
                self._is_ready = True
            yield
        except (SQLAlchemyError, sqlite3.Error, OSError) as error:
            telemetry.count_failure("store", error)
            cause = one_line(getattr(error, "orig", None) or error).rstrip(".")
            message = f"Cannot use the store at {self}: {cause}. {self._backend.ADVICE}"
            if is_write:
                self.write_problem = message
            raise StoreError(message) from error


@contextmanager
def without_waiting() -> Iterator[None]:
    """Inside, a write raises `StoreError` if the database `is_busy`."""
    token = _may_wait.set(False)
    try:
        yield
    finally:
        _may_wait.reset(token)


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Python's collector would walk a large edit's objects again and again, and free none."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def batches(keys: Collection[Key]) -> Iterator[list[Key]]:
    """As many at a time as one query may name, in an order that all writers share."""
    ordered = sorted(keys)
    return (ordered[n : n + _IDS_PER_QUERY] for n in range(0, len(ordered), _IDS_PER_QUERY))


def insert_once(connection: sa.Connection, table: sa.Table, row: Mapping[str, object]) -> bool:
    """False if a row has its key already, even one that a rival is only now committing."""
    return bool(connection.execute(_insert_once(connection.dialect.name, table), row).rowcount)


@cache
def _insert_once(dialect: str, table: sa.Table) -> sa.Executable:
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    statement: sa.Executable = insert.on_conflict_do_nothing()
    return statement.execution_options(preserve_rowcount=True)


def _backend(settings: Settings) -> Sqlite | Postgres:
    if settings.database_url is None:
        return Sqlite(str(settings.home / "ace.db"))
    try:
        url = sa.make_url(settings.database_url.get_secret_value())
    except (ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return Postgres(url)
    if url.get_backend_name() == "sqlite" and url.database and url.database != ":memory:":
        return Sqlite(url.database)
    raise SettingsError(
        "ACE_DATABASE_URL must name a file, as in sqlite:////data/ace.db, "
        "or a server, as in postgresql://user:password@host/name."
    )
