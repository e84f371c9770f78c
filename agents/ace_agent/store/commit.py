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

_BATCH = 1_000  # rows in memory at a time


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
    active = head.active + growth_of(changes)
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
    for start in range(0, len(changes), _BATCH):
        batch = changes[start : start + _BATCH]
        connection.execute(tables.changes.insert(), [key | _encoded_log_row(c) for c in batch])
        _write_bullets(connection, head, version, batch, scoring)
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
    update = table.update().where(ours, table.c.id == sa.bindparam("bullet_id"))
    edited = [(c.after, c.before.content != c.after.content) for c in changes if c.before]
    # Apart, so that a large rollback neither hashes nor indexes texts that have stayed.
    for is_reworded, columns in ((True, bullet_columns), (False, _columns_but_text)):
        alike = (bullet for bullet, has_new_text in edited if has_new_text == is_reworded)
        if rows := [{"bullet_id": b.id, **columns(b, version, scoring)} for b in alike]:
            connection.execute(update, rows)


def bullet_columns(bullet: Bullet, version: int, scoring: Scoring) -> dict[str, Any]:
    return _columns_but_text(bullet, version, scoring) | {"text_key": text_key(bullet.content)}


def _columns_but_text(bullet: Bullet, version: int, scoring: Scoring) -> dict[str, Any]:
    return {
        "version": version,
        "status": bullet.status,
        "section": bullet.section,
        "standing": scoring.standing(bullet),
        "data": tables.Encoded(bullet.model_dump_json()),
    }


def log_row(change: Change) -> dict[str, Any]:
    changed = _changed_fields(change)
    before = change.before.model_dump(mode="json", include=changed) if change.before else {}
    after = change.after.model_dump(mode="json", include=changed)
    if "sources" in before:
        earlier, later = before["sources"], after["sources"]
        before["sources"], after["sources"] = _relative(earlier, later), _relative(later, earlier)
    return {"bullet_id": change.after.id, "kind": change.kind, "before": before, "after": after}


def _encoded_log_row(change: Change) -> dict[str, Any]:
    """`log_row`, in half the time where the sources have stayed."""
    if "sources" in ((changed := _changed_fields(change)) or ()):
        return log_row(change)
    before = change.before.model_dump_json(include=changed) if change.before else "{}"
    after = change.after.model_dump_json(include=changed)
    sides = {"before": tables.Encoded(before), "after": tables.Encoded(after)}
    return {"bullet_id": change.after.id, "kind": change.kind, **sides}


def _changed_fields(change: Change) -> set[str] | None:
    """None for a new bullet."""
    if change.before is None:
        return None
    old, new = vars(change.before), vars(change.after)
    return {name for name, value in new.items() if old[name] != value}


def _relative(sources: list[Any], others: list[Any]) -> list[Any]:
    """Sources are long, so one that the other list has too is logged as its index there."""
    return [others.index(source) if source in others else source for source in sources]


def replayed(state: dict[str, Any], logged: dict[str, Any]) -> dict[str, Any]:
    """A bullet's fields with one side of a log row applied to them."""
    if "sources" not in logged:
        return state | logged
    sources = [state["sources"][s] if isinstance(s, int) else s for s in logged["sources"]]
    return state | logged | {"sources": sources}


def growth_of(changes: Sequence[Change]) -> int:
    return sum(is_active(change.after) - is_active(change.before) for change in changes)


def is_active(bullet: Bullet | None) -> int:
    return int(bullet is not None and bullet.status == "active")
