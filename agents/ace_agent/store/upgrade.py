"""Bringing a database's tables up to date."""

import threading
from pathlib import Path

import sqlalchemy as sa

from ace_agent.errors import StoreError
from ace_agent.store.tables import SCHEMA_REVISION, VERSION_TABLE

_ONE_AT_A_TIME = threading.Lock()


def is_current(connection: sa.Connection, name: str) -> bool:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return False
    query = sa.select(sa.column("version_num", sa.Text)).select_from(sa.table(VERSION_TABLE))
    revision = connection.scalar(query)
    if revision and revision > SCHEMA_REVISION:
        raise StoreError(f"{name} was written by a newer ACE. Upgrade ace-agent.")
    return revision == SCHEMA_REVISION


def upgrade(connection: sa.Connection) -> None:
    # Imported here because nearly every start finds the schema current.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    folder = Path(__file__).with_name("migrations")
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    # Alembic keeps the running migration in module globals.
    with _ONE_AT_A_TIME:
        command.upgrade(config, "head")
