"""Bringing a file's bullets into a playbook."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ace_agent.playbook import rules
from ace_agent.playbook.playbook import Playbook
from ace_agent.schemas.bullet import COUNTERS, Bullet

# A longer number could be one that the playbook hands out later without knowing.
_KEEPABLE_ID = re.compile(r"(?!.*-\d{10,}$)\w[\w.-]{0,79}")


@dataclass
class Imported:
    added: int = 0
    folded: int = 0  # repeats of a bullet in the file or in the playbook
    inactive: int = 0  # of those added


def import_bullets(playbook: Playbook, bullets: Sequence[Bullet], next_id: int) -> Imported:
    """Importing the same bullets twice changes nothing the second time."""
    numbers = (rules.id_number(bullet.id) for bullet in bullets)
    playbook.next_id = max(playbook.next_id, next_id, *numbers)
    known = {_identity(bullet): bullet for bullet in playbook.bullets(include_inactive=True)}
    result = Imported()
    for bullet in _without_repeats(bullets):
        if twin := known.get(_identity(bullet)):
            _join(playbook, twin, bullet)
            continue
        is_taken = playbook.get_bullet(bullet.id, include_inactive=True)
        if is_taken or not _KEEPABLE_ID.fullmatch(bullet.id):
            bullet = bullet.model_copy(update={"id": playbook.new_id(bullet.section)})
        playbook.put_bullet(bullet)
        result.added += 1
        result.inactive += bullet.status != "active"
    result.folded = len(bullets) - result.added
    return result


def with_safe_sources(bullet: Bullet) -> Bullet:
    """Other tools keep users' questions raw."""
    if not bullet.sources:
        return bullet
    sources = (rules.make_source(s.question, s.experience_id) for s in bullet.sources)
    return bullet.model_copy(update={"sources": rules.joined_sources(sources)})


def _identity(bullet: Bullet) -> tuple[str, str]:
    """Only active bullets are one by their text: the others are history."""
    return rules.text_key(bullet.content), "" if bullet.status == "active" else bullet.created_at


def _without_repeats(bullets: Sequence[Bullet]) -> list[Bullet]:
    unique: dict[tuple[str, str], Bullet] = {}
    for bullet in bullets:
        first = unique.setdefault(key := _identity(bullet), bullet)
        if first is not bullet:
            has_record = bullet.helpful or bullet.harmful or bullet.neutral
            vote = bullet if has_record else bullet.model_copy(update={"helpful": 1})
            pinned = {"pinned": first.pinned or bullet.pinned}
            unique[key] = first.model_copy(update=rules.combined_record(first, vote) | pinned)
    return list(unique.values())


def _join(playbook: Playbook, ours: Bullet, theirs: Bullet) -> None:
    playbook.amend_bullet(
        ours,
        sources=rules.joined_sources(ours.sources, theirs.sources),
        pinned=ours.pinned or theirs.pinned,
        **{name: max(getattr(ours, name), getattr(theirs, name)) for name in COUNTERS},
    )
