"""A playbook's own row: its latest state in a few numbers."""

import uuid
from dataclasses import dataclass

import sqlalchemy as sa

from ace_agent.store.database import Database
from ace_agent.store.tables import playbooks


@dataclass(frozen=True)
class Head:
    """The defaults describe a playbook that was never written to."""

    name: str
    id: int = 0
    uid: str = ""
    version: int = 0
    stamp: str = ""
    next_id: int = 0
    active: int = 0


def read_head(connection: sa.Connection, name: str) -> Head:
    row = connection.execute(playbooks.select().where(playbooks.c.name == name)).mappings().first()
    return Head(**row) if row else Head(name)


def all_heads(database: Database) -> list[Head]:
    with database.reading() as connection:
        rows = connection.execute(playbooks.select().order_by(playbooks.c.name))
        return [Head(**row) for row in rows.mappings()]


def ensure_head(connection: sa.Connection, name: str) -> Head:
    head = read_head(connection, name)
    if head.id:
        return head
    connection.execute(
        playbooks.insert(),
        {
            "name": name,
            "uid": uuid.uuid4().hex,
            "version": 0,
            "stamp": "",
            "next_id": 0,
            "active": 0,
        },
    )
    return read_head(connection, name)


def playbook_id(name: str) -> sa.ScalarSelect[int]:
    return sa.select(playbooks.c.id).where(playbooks.c.name == name).scalar_subquery()
