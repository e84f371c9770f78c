"""Writing an edited playbook back: current bullets, change log and head, together."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from ace_agent.playbook.changes import Change, changes_between
from ace_agent.playbook.playbook import Playbook
from ace_agent.playbook.rules import Scoring, text_key
from ace_agent.schemas.bullet import Bullet, now
from ace_agent.store import tables
from ace_agent.store.head import Head


@dataclass(frozen=True)
class Commit:
    """What an edit did. One that changes nothing makes no new version."""

    version: int
    changes: Sequence[Change] = ()


def write_commit(
    connection: sa.Connection,
    head: Head,
    before: dict[str, Bullet],
    edited: Playbook,
    *,
    scoring: Scoring,
    reason: str,
    experience_id: str | None,
    stage: str | None,
) -> Commit:
    changes = changes_between(before, edited.bullets(include_inactive=True))
    if not changes:
        return Commit(head.version)
    version, stamp = head.version + 1, uuid.uuid4().hex
    key = {"playbook_id": head.id, "version": version}
    active = head.active + sum(is_active(c.after) - is_active(c.before) for c in changes)
    connection.execute(
        tables.commits.insert(),
        {
            **key,
            "stamp": stamp,
            "created_at": now(),
            "reason": reason,
            "experience_id": experience_id,
            "stage": stage,
            "active": active,
        },
    )
    connection.execute(tables.changes.insert(), [key | log_row(change) for change in changes])
    _write_bullets(connection, head, version, changes, scoring)
    connection.execute(
        tables.playbooks.update().where(tables.playbooks.c.id == head.id),
        {
            "version": version,
            "stamp": stamp,
            "next_id": edited.next_id,
            "active": active,
        },
    )
    return Commit(version, changes)


def _write_bullets(
    connection: sa.Connection, head: Head, version: int, changes: list[Change], scoring: Scoring
) -> None:
    table = tables.bullets
    ours = table.c.playbook_id == head.id
    if added := [change.after for change in changes if change.before is None]:
        last = connection.scalar(sa.select(sa.func.max(table.c.position)).where(ours)) or 0
        rows = [
            {
                "playbook_id": head.id,
                "id": b.id,
                "position": position,
                **bullet_columns(b, version, scoring),
            }
            for position, b in enumerate(added, last + 1)
        ]
        connection.execute(table.insert(), rows)
    if edited := [change.after for change in changes if change.before]:
        connection.execute(
            table.update().where(ours, table.c.id == sa.bindparam("bullet_id")),
            [{"bullet_id": b.id, **bullet_columns(b, version, scoring)} for b in edited],
        )


def bullet_columns(bullet: Bullet, version: int, scoring: Scoring) -> dict[str, Any]:
    return {
        "version": version,
        "status": bullet.status,
        "section": bullet.section,
        "text_key": text_key(bullet.content),
        "standing": scoring.standing(bullet),
        "data": bullet.model_dump(mode="json"),
    }


def log_row(change: Change) -> dict[str, Any]:
    before = change.before.model_dump(mode="json") if change.before else {}
    after = change.after.model_dump(mode="json")
    changed = [name for name in after if name not in before or before[name] != after[name]]
    if before and "sources" in changed:
        old, new = before["sources"], after["sources"]
        before["sources"], after["sources"] = _relative(old, new), _relative(new, old)
    return {
        "bullet_id": change.after.id,
        "kind": change.kind,
        "before": {name: before[name] for name in changed if name in before},
        "after": {name: after[name] for name in changed},
    }


def _relative(sources: list[Any], others: list[Any]) -> list[Any]:
    """Sources are long, so one that the other list has too is logged as its index there."""
    return [others.index(source) if source in others else source for source in sources]


def replayed(state: dict[str, Any], logged: dict[str, Any]) -> dict[str, Any]:
    """A bullet's fields with one side of a log row applied to them."""
    sources = [state["sources"][s] if isinstance(s, int) else s for s in logged.get("sources", [])]
    return state | logged | ({"sources": sources} if "sources" in logged else {})


def is_active(bullet: Bullet | None) -> int:
    return int(bullet is not None and bullet.status == "active")
