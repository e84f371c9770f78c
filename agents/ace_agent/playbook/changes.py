"""The difference between two states of a bullet, and its text."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from ace_agent.playbook.render import bullet_line, record
from ace_agent.schemas.bullet import Bullet

ChangeKind = Literal["add", "update", "remove", "restore", "tag"]


@dataclass(frozen=True)
class Change:
    before: Bullet | None
    after: Bullet

    @property
    def kind(self) -> ChangeKind:
        before, after = self.before, self.after
        if before is None:
            return "add"
        if (before.status == "active") != (after.status == "active"):
            return "restore" if after.status == "active" else "remove"
        if (before.content, before.section) != (after.content, after.section):
            return "update"
        return "tag"


def changes_between(before: Mapping[str, Bullet], after: Iterable[Bullet]) -> list[Change]:
    return [Change(before.get(b.id), b) for b in after if b is not before.get(b.id)]


def count_edits(changes: Iterable[Change]) -> dict[str, int]:
    """What happened to the served texts. A bullet that arrives inactive is none of them."""
    kinds = Counter(c.kind for c in changes if c.before or c.after.status == "active")
    return {
        "added": kinds["add"] + kinds["restore"],
        "rewritten": kinds["update"],
        "removed": kinds["remove"],
    }


def diff_text(changes: Iterable[Change]) -> str:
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
        if before and before.pinned != after.pinned and change.kind != "remove":
            lines.append("  (gains a pin)" if after.pinned else "  (loses its pin)")
    return "\n".join(lines)


def _marked(sign: str, bullet: Bullet) -> list[str]:
    return [f"{sign} {line}" for line in bullet_line(bullet).splitlines()]
