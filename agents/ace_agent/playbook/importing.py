"""Bringing a file's bullets into a playbook."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ace_agent.playbook import rules
from ace_agent.playbook.playbook import Playbook
from ace_agent.schemas.bullet import COUNTERS, Bullet

CLEARED, ROLLED_BACK, NOT_IN_FILE = "cleared", "rolled back", "not in the imported file"
OVER_SIZE = "among the weakest, beyond ACE_MAX_BULLETS"
# Such a number could be one that the playbook hands out later without knowing.
_LONG_NUMBER = re.compile(r"-\d{10,}$")


@dataclass
class Imported:
    added: int = 0
    inactive: int = 0  # of those added
    folded: int = 0  # repeats of a bullet in the file or in the playbook
    left_out: int = 0  # because the playbook has removed, retired or archived that text


def import_bullets(playbook: Playbook, bullets: Sequence[Bullet], next_id: int) -> Imported:
    """Importing the same bullets twice changes nothing the second time."""
    reserve_ids(playbook, bullets, next_id)
    before, result = Playbook(playbook.bullets(include_inactive=True)), Imported()
    for bullet in without_repeats(bullets):
        twins = before.twins(bullet.content)
        undone = [twin for twin in twins if twin.note in (CLEARED, ROLLED_BACK, NOT_IN_FILE)]
        if not twins:
            add_from_file(playbook, bullet)
            result.added += 1
            result.inactive += bullet.status != "active"
        elif bullet.status != "active":
            continue
        elif twin := before.find_bullet(bullet.content):
            _join(playbook, twin, bullet)
        elif undone:
            _join(playbook, playbook.restore_bullet(undone[-1].id), bullet)
            result.added += 1
        else:
            result.left_out += 1
    result.folded = len(bullets) - result.added - result.left_out
    return result


def reserve_ids(playbook: Playbook, bullets: Sequence[Bullet], next_id: int) -> None:
    numbers = (rules.id_number(bullet.id) for bullet in bullets)
    playbook.next_id = max(playbook.next_id, next_id, *numbers)


def add_from_file(playbook: Playbook, bullet: Bullet) -> Bullet:
    is_taken = playbook.get_bullet(bullet.id, include_inactive=True)
    if is_taken or not bullet.id or _LONG_NUMBER.search(bullet.id):
        bullet = bullet.model_copy(update={"id": playbook.new_id(bullet.section)})
    return playbook.put_bullet(bullet)


def with_safe_sources(bullet: Bullet) -> Bullet:
    """Other tools keep users' questions raw."""
    if not bullet.sources:
        return bullet
    sources = (rules.make_source(s.question, s.experience_id) for s in bullet.sources)
    return bullet.model_copy(update={"sources": rules.joined_sources(sources)})


def without_repeats(bullets: Sequence[Bullet]) -> list[Bullet]:
    """Only active bullets are one by their text: the others are history."""
    unique: dict[str | int, Bullet] = {}
    for number, bullet in enumerate(bullets):
        key = rules.text_key(bullet.content) if bullet.status == "active" else number
        first = unique.setdefault(key, bullet)
        if first is not bullet:
            has_record = bullet.helpful or bullet.harmful or bullet.neutral
            vote = bullet if has_record else bullet.model_copy(update={"helpful": 1})
            pinned = {"pinned": True} if bullet.pinned else {}
            unique[key] = first.model_copy(update=rules.combined_record(first, vote) | pinned)
    return list(unique.values())


def joined_record(ours: Bullet, theirs: Bullet) -> dict[str, Any]:
    """The larger of each counter, since the file may hold votes that are counted here already."""
    counters = {name: max(getattr(ours, name), getattr(theirs, name)) for name in COUNTERS}
    return counters | {"sources": rules.joined_sources(ours.sources, theirs.sources)}


def _join(playbook: Playbook, ours: Bullet, theirs: Bullet) -> None:
    playbook.amend_bullet(ours, pinned=ours.pinned or theirs.pinned, **joined_record(ours, theirs))
