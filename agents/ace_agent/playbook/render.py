"""Bullets and changes as plain text."""

from collections.abc import Iterable

from ace_agent.playbook.changes import Change
from ace_agent.schemas.bullet import Bullet


def bullet_line(bullet: Bullet) -> str:
    """A bullet as models read it. It has no counters, so tags leave a cached prompt intact."""
    # Later lines are indented, so that no content can pose as another bullet.
    return f"[{bullet.id}] " + "\n  ".join(bullet.content.splitlines())


def record(bullet: Bullet) -> str:
    parts = [bullet.evidence, f"{bullet.helpful} helpful", f"{bullet.harmful} harmful"]
    if bullet.pinned:
        parts.append("pinned")
    if bullet.status != "active":
        parts.append(f"{bullet.status}: {bullet.note}" if bullet.note else bullet.status)
    return ", ".join(parts)


def diff(changes: Iterable[Change]) -> str:
    lines: list[str] = []
    for change in changes:
        before, after = change.before, change.after
        if before and change.kind in ("update", "remove"):
            lines += _marked("-", before)
        if change.kind in ("add", "update", "restore") and after.status == "active":
            lines += _marked("+", after)
            if before and before.section != after.section:
                lines.append(f"  (moved to {after.section})")
        elif change.kind == "remove":
            lines.append(f"  ({after.note or after.status})")
        else:
            lines += [*_marked(" ", after), f"  (now {record(after)})"]
    return "\n".join(lines)


def _marked(sign: str, bullet: Bullet) -> list[str]:
    return [f"{sign} {line}" for line in bullet_line(bullet).splitlines()]
