"""The difference between two states of a bullet."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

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
