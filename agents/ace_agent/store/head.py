"""A playbook's own row: its latest state in a few numbers."""

import uuid
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from ace_agent.schemas.task import Task
from ace_agent.store.database import Database, insert_once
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
    erasures: int = 0
    agent_budget: int | None = None
    task: Task = field(default_factory=Task)


_HEADS = sa.select(*(column for column in playbooks.c if column.name not in ("curve", "skipped")))
_NAMED = _HEADS.where(playbooks.c.name == sa.bindparam("name"))
_NO_TASK = Task()
_LOCKED = _NAMED.with_for_update(key_share=True)


def _head(row: sa.RowMapping) -> Head:
    fields: dict[str, Any] = {**row, "task": Task(**row["task"]) if row["task"] else _NO_TASK}
    return Head(**fields)


def read_head(connection: sa.Connection, name: str) -> Head:
    row = connection.execute(_NAMED, {"name": name}).mappings().first()
    return _head(row) if row else Head(name)


def all_heads(database: Database, among: Collection[str] | None = None) -> list[Head]:
    query = _HEADS if among is None else _HEADS.where(playbooks.c.name.in_(among))
    with database.reading() as connection:
        rows = connection.execute(query.where(playbooks.c.version > 0).order_by(playbooks.c.name))
        return [_head(row) for row in rows.mappings()]


def ensure_head(connection: sa.Connection, name: str) -> Head:
    head = read_head(connection, name)
    if head.id:
        return head
    row = {"name": name, "uid": uuid.uuid4().hex, "stamp": ""}
    insert_once(connection, playbooks, row | dict.fromkeys(("version", "next_id", "active"), 0))
    return read_head(connection, name)


def lock_head(connection: sa.Connection, name: str) -> Head:
    """Commits to one playbook take turns. Experiences may still be recorded meanwhile."""
    row = connection.execute(_LOCKED, {"name": name}).mappings().first()
    if row:
        return _head(row)
    ensure_head(connection, name)
    return lock_head(connection, name)


def playbook_id(name: str | sa.BindParameter[str]) -> sa.ScalarSelect[int]:
    return sa.select(playbooks.c.id).where(playbooks.c.name == name).scalar_subquery()


def keep_agent_budget(database: Database, name: str, tokens: int) -> None:
    """So that a command or a page in another process can tell what fits."""
    tokens = min(tokens, 10**9)
    with database.reading() as connection:
        if read_head(connection, name).agent_budget == tokens:
            return
    with database.writing() as connection:
        named = playbooks.update().where(playbooks.c.name == name)
        connection.execute(named.values(agent_budget=tokens))
