"""Connections, transactions and schema upgrades. Everything here blocks: call it in a thread."""

import json
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from ace_agent.errors import SettingsError, StoreError, one_line
from ace_agent.settings import Settings
from ace_agent.store.tables import SCHEMA_REVISION, VERSION_TABLE

_BUSY_SECONDS = 60


class Database:
    """The database that the settings name. It is created or upgraded on first use."""

    def __init__(self, settings: Settings) -> None:
        self.path = _sqlite_path(settings)
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(self.path)),
            # With no isolation level the driver starts no transaction, and we choose the kind.
            connect_args={"timeout": _BUSY_SECONDS, "isolation_level": None},
            json_serializer=partial(json.dumps, ensure_ascii=False, separators=(",", ":")),
            max_overflow=-1,
        )
        sa.event.listen(self._engine, "connect", _configure_connection)
        self._is_ready = False
        # SQLite's waiting writers poll, and can starve. Those of one process queue here.
        self._write_lock = threading.RLock()

    def __str__(self) -> str:
        return str(self.path)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """A consistent snapshot."""
        with self._reporting_errors():
            self._prepare()
            with self._transaction("BEGIN") as connection:
                yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """The only writer's transaction. Call no model inside it."""
        with self._reporting_errors(), self._write_lock:
            self._prepare()
            with self._transaction("BEGIN IMMEDIATE") as connection:
                yield connection

    def check(self) -> None:
        """Raise unless the file is sound and writable."""
        with self.writing() as connection:
            verdict = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar()
        if verdict != "ok":
            raise StoreError(f"{self.path} is damaged ({one_line(verdict)}). Restore a backup.")

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sa.Connection]:
        with self._engine.begin() as connection:
            connection.exec_driver_sql(begin)
            yield connection

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error, OSError) as error:
            cause = one_line(getattr(error, "orig", None) or error)
            raise StoreError(
                f"Cannot use the store at {self.path}: {cause}. "
                "Check the file and its folder, or set ACE_HOME or ACE_DATABASE_URL."
            ) from error

    def _prepare(self) -> None:
        if self._is_ready:
            return
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Switching to WAL ignores the busy timeout, so first starts take turns.
        with FileLock(f"{self.path}.lock", timeout=10 * _BUSY_SECONDS):
            with closing(sqlite3.connect(self.path, timeout=_BUSY_SECONDS)) as raw:
                raw.execute("PRAGMA journal_mode=WAL")
            with self._transaction("BEGIN") as connection:
                revision = _revision(connection)
            if revision and revision > SCHEMA_REVISION:
                raise StoreError(f"{self.path} was written by a newer ACE. Upgrade ace-agent.")
            if revision != SCHEMA_REVISION:
                with self._transaction("BEGIN IMMEDIATE") as connection:
                    _upgrade(connection)
        self._is_ready = True


def _sqlite_path(settings: Settings) -> Path:
    if settings.database_url is None:
        return settings.home / "ace.db"
    try:
        url = sa.make_url(settings.database_url.get_secret_value())
    except (ArgumentError, ValueError):
        url = None
    if not url or url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise SettingsError("ACE_DATABASE_URL must name a file, as in sqlite:////data/ace.db.")
    return Path(os.path.expanduser(str(url.database))).absolute()  # noqa: PTH111 (never raises)


def _configure_connection(connection: sqlite3.Connection, _record: Any) -> None:
    connection.execute("PRAGMA foreign_keys=ON")
    connection.execute("PRAGMA synchronous=FULL")
    connection.execute("PRAGMA cache_size=-32000")  # KiB: a large import need not spill to disk


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    query = sa.select(sa.column("version_num", sa.Text)).select_from(sa.table(VERSION_TABLE))
    return connection.scalar(query)


def _upgrade(connection: sa.Connection) -> None:
    # Imported here because nearly every start finds the schema current.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    folder = Path(__file__).with_name("migrations")
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    command.upgrade(config, "head")
