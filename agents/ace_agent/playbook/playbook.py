"""A playbook in memory."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, Self

from ace_agent.errors import RuleError
from ace_agent.playbook import rules
from ace_agent.playbook.delta import DeltaResult, apply_delta
from ace_agent.playbook.render import bullet_line
from ace_agent.schemas.bullet import STRENGTH, Bullet, Evidence, PlaybookDocument, Status, Tag, now
from ace_agent.schemas.replies import DeltaBatch

TAGS = ("helpful", "harmful", "neutral")


class Playbook:
    """Bullets in creation order, and the ways in which they may change.

    A change that breaks a rule raises `ValueError` and leaves the playbook as it was.
    """

    def __init__(self, bullets: Iterable[Bullet] = (), *, next_id: int = 0, version: int = 0):
        self.version = version
        self.next_id = next_id
        self._bullets: dict[str, Bullet] = {}
        self._ids_by_text: dict[str, list[str]] = {}
        for bullet in bullets:
            self._put(bullet)

    def bullets(self, *, include_inactive: bool = False) -> list[Bullet]:
        """The bullets, oldest first."""
        return [b for b in self._bullets.values() if include_inactive or b.status == "active"]

    def get_bullet(self, bullet_id: str, *, include_inactive: bool = False) -> Bullet | None:
        bullet = self._bullets.get(bullet_id)
        return bullet if bullet and (include_inactive or bullet.status == "active") else None

    def add_bullet(
        self, section: str, content: str, *, evidence: Evidence = "self-judged"
    ) -> Bullet:
        """Add a bullet. A repeat of an existing text counts as a vote for that bullet instead."""
        section, content = rules.valid_section(section), rules.valid_content(content)
        if twin := self._with_text(content, "active"):
            strongest = max(twin.evidence, evidence, key=STRENGTH.__getitem__)
            return self._replace(twin, helpful=twin.helpful + 1, evidence=strongest)
        if evidence == "self-judged" and (retired := self._with_text(content, "retired")):
            raise RuleError(f"the same text was retired as {retired.id}")
        bullet_id = rules.make_id(section, self.next_id + 1)
        return self._put(Bullet(id=bullet_id, section=section, content=content, evidence=evidence))

    def update_bullet(
        self,
        bullet_id: str,
        content: str,
        *,
        section: str | None = None,
        evidence: Evidence | None = None,
    ) -> Bullet:
        """Rewrite a bullet, keeping its id and its counters."""
        bullet, content = self._active(bullet_id), rules.valid_content(content)
        section = rules.valid_section(section or bullet.section)
        if (content, section) == (bullet.content, bullet.section):
            return self._replace(bullet, evidence=evidence or bullet.evidence)
        twin = self._with_text(content, "active")
        if twin and twin.id != bullet_id:
            raise RuleError(f"{twin.id} already says that")
        return self._replace(
            bullet,
            content=content,
            section=section,
            evidence=evidence or bullet.evidence,
            revision=bullet.revision + 1,
        )

    def remove_bullet(
        self, bullet_id: str, *, status: Status = "removed", note: str = ""
    ) -> Bullet:
        """Stop serving a bullet. It is kept, and its id is never used again."""
        bullet = self._active(bullet_id)
        return self._replace(bullet, status=status, note=note, revision=bullet.revision + 1)

    def update_bullet_tag(self, bullet_id: str, tag: Tag, increment: int = 1) -> Bullet:
        """Count a verdict on a bullet."""
        if tag not in TAGS:
            raise RuleError(f"{tag!r} is not one of {', '.join(TAGS)}")
        bullet = self._active(bullet_id)
        return self._replace(bullet, **{tag: max(0, getattr(bullet, tag) + increment)})

    def apply_delta(
        self,
        delta: DeltaBatch,
        *,
        evidence: Evidence = "self-judged",
        seen: Mapping[str, int] | None = None,
    ) -> DeltaResult:
        """Apply each valid operation, and report the others.

        `seen` holds the revisions that the delta's author read. If the delta rewrites or removes
        a bullet at any other revision, the result names it as stale and nothing is applied.
        """
        return apply_delta(self, delta, evidence, seen)

    def to_dict(self) -> dict[str, Any]:
        return PlaybookDocument(
            version=self.version,
            next_id=self.next_id,
            bullets={b.id: b for b in self.bullets()},
            sections={name: [b.id for b in group] for name, group in self._sections().items()},
            inactive={b.id: b for b in self._bullets.values() if b.status != "active"},
        ).model_dump(mode="json")

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        document = PlaybookDocument.model_validate(data)
        bullets = [*document.bullets.values(), *document.inactive.values()]
        return cls(bullets, next_id=document.next_id, version=document.version)

    def dumps(self) -> str:
        return json.dumps(self.to_dict(), ensure_ascii=False, indent=2)

    @classmethod
    def loads(cls, text: str) -> Self:
        return cls.from_dict(json.loads(text))

    def as_prompt(self) -> str:
        """Every active bullet under its section's heading."""
        return "\n\n".join(
            "\n".join([f"## {name}", *map(bullet_line, group)])
            for name, group in self._sections().items()
        )

    def stats(self) -> dict[str, Any]:
        active = self.bullets()
        return {
            "bullets": len(active),
            "sections": len(self._sections()),
            "tags": {tag: sum(getattr(b, tag) for b in active) for tag in TAGS},
        }

    def _sections(self) -> dict[str, list[Bullet]]:
        sections: dict[str, list[Bullet]] = {}
        for bullet in self.bullets():
            sections.setdefault(bullet.section, []).append(bullet)
        return sections

    def _active(self, bullet_id: str) -> Bullet:
        bullet = self._bullets.get(bullet_id)
        if bullet is None:
            raise RuleError(f"unknown bullet id {bullet_id[:60]}")
        if bullet.status != "active":
            raise RuleError(f"{bullet_id} is already {bullet.status}")
        return bullet

    def _with_text(self, content: str, status: Status) -> Bullet | None:
        twins = (self._bullets[i] for i in self._ids_by_text.get(rules.text_key(content), ()))
        return next((twin for twin in twins if twin.status == status), None)

    def _replace(self, bullet: Bullet, **changes: Any) -> Bullet:
        if all(getattr(bullet, name) == value for name, value in changes.items()):
            return bullet
        return self._put(bullet.model_copy(update={**changes, "updated_at": now()}))

    def _put(self, bullet: Bullet) -> Bullet:
        old = self._bullets.get(bullet.id)
        if old is None or old.content != bullet.content:
            if old:
                self._ids_by_text[rules.text_key(old.content)].remove(bullet.id)
            self._ids_by_text.setdefault(rules.text_key(bullet.content), []).append(bullet.id)
        self._bullets[bullet.id] = bullet
        self.next_id = max(self.next_id, rules.id_number(bullet.id))
        return bullet
