"""The store on a PostgreSQL server, for any number of machines."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from ace_agent.errors import SettingsError, StoreError
from ace_agent.store.cloud_sql import use_connector_if_named
from ace_agent.store.tables import ENGINE_OPTIONS, is_current, metadata, upgrade

_UPGRADE_LOCK = 0xACE
# So that a server that has vanished is noticed within a minute. The URL may say otherwise.
_PATIENCE = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}
# A client that freezes while it holds a playbook's row must not stop the others for ever.
_WRITE_LIMITS = sa.select(
    sa.func.set_config("lock_timeout", "180s", True),
    sa.func.set_config("idle_in_transaction_session_timeout", "120s", True),
)
_LONG_WRITE = 0xACE1  # an advisory lock that is only a sign
_HAS_LONG_WRITE = sa.text(
    f"SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = {_LONG_WRITE}"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)


class Postgres:
    ADVICE = "Check the server and ACE_DATABASE_URL."
    # A long write locks one playbook, and turns are recorded beside it.
    is_busy = False

    def __init__(self, url: sa.URL) -> None:
        if "@" in (url.host or ""):
            raise SettingsError("In ACE_DATABASE_URL, write an @ of the password as %40.")
        self._url = url
        try:
            self.engine = sa.create_engine(
                url.set(drivername="postgresql+psycopg", query=_PATIENCE | dict(url.query)),
                isolation_level="READ COMMITTED",
                pool_pre_ping=True,
                pool_size=5,
                max_overflow=10,
                **ENGINE_OPTIONS,
            )
        except ImportError:
            raise SettingsError("A PostgreSQL store needs ace-agent's `postgres` extra.") from None
        use_connector_if_named(self.engine)

    def __str__(self) -> str:
        url = self._url
        host = url.host or url.query.get("host") or url.query.get("cloud_sql", "")
        return f"postgresql://{host}{f':{url.port}' if url.port else ''}/{url.database or ''}"

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self.engine.connect() as connection:
            connection.execution_options(isolation_level="REPEATABLE READ")
            with connection.begin():
                yield connection

    def glancing(self) -> sa.Connection:
        return self.engine.connect().execution_options(isolation_level="AUTOCOMMIT")

    @contextmanager
    def writing(self, *, is_long: bool = False) -> Iterator[sa.Connection]:
        with self.engine.begin() as connection:
            connection.execute(_WRITE_LIMITS)
            if is_long:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock_shared(_LONG_WRITE)))
            yield connection

    def exists(self) -> bool:
        return True

    def has_long_write(self) -> bool:
        with self.glancing() as connection:
            return bool(connection.scalar(_HAS_LONG_WRITE))

    def prepare(self) -> None:
        with self.reading() as connection:
            if is_current(connection, str(self)):
                return
        with self.engine.connect() as connection:
            # Held by the session, so that the transaction after it sees a rival's new tables.
            connection.execute(sa.select(sa.func.pg_advisory_lock(_UPGRADE_LOCK)))
            connection.commit()
            try:
                with connection.begin():
                    if not is_current(connection, str(self)):
                        upgrade(connection)
            finally:
                connection.invalidate()  # closing it frees the lock

    def check(self) -> None:
        with self.writing() as connection:
            if connection.exec_driver_sql("SHOW transaction_read_only").scalar() == "on":
                raise StoreError(f"{self} is read-only. Name the primary server.")

    def scrub(self) -> None:
        with self.engine.connect() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.exec_driver_sql(f"VACUUM {', '.join(metadata.tables)}")
