"""Bullets as text. Every prompt shows a bullet as `bullet_line` writes it."""

from collections.abc import Collection

from ace_agent.base.text import plain
from ace_agent.schemas.bullet import Bullet


def bullet_line(bullet: Bullet) -> str:
    """A bullet as models read it. It has no counters, so tags leave a cached prompt intact."""
    # Later lines are indented, so that no content can pose as another bullet.
    return f"[{bullet.id}] " + "\n  ".join(bullet.content.splitlines())


def record(bullet: Bullet, contested: Collection[str] = ()) -> str:
    parts = [bullet.evidence, f"{bullet.helpful} helpful", f"{bullet.harmful} harmful"]
    if bullet.pinned:
        parts.append("pinned")
    if bullet.id in contested:
        parts.append("contested")
    if bullet.status != "active":
        parts.append(f"{bullet.status}: {bullet.note}" if bullet.note else bullet.status)
    return ", ".join(parts)


def bullet_item(bullet: Bullet) -> str:
    return f"- `{bullet.id}` {plain(bullet.content)}"
