"""Making a playbook match a file, so that what was tried in one place is served in another."""

from collections.abc import Sequence
from typing import Any

from ace_agent.playbook import importing, rules
from ace_agent.playbook.playbook import Playbook
from ace_agent.schemas.bullet import STRENGTH, Bullet, now

_RECORD = set(Bullet.model_fields) - {"id", "revision", "created_at", "updated_at"}


def replace_bullets(playbook: Playbook, bullets: Sequence[Bullet], next_id: int) -> None:
    """Afterwards the active texts are the file's. The playbook must hold all its active bullets."""
    importing.reserve_ids(playbook, bullets, next_id)
    wanted = importing.without_repeats(bullets)
    active = [bullet for bullet in wanted if bullet.status == "active"]
    texts = {rules.text_key(bullet.content) for bullet in active}
    leaving = {b.id: b for b in playbook.bullets() if rules.text_key(b.content) not in texts}
    # Texts are paired before ids, since two playbooks give the same ids to different lessons.
    for theirs in active:
        if twins := playbook.twins(theirs.content):
            ours = playbook.find_bullet(theirs.content) or playbook.restore_bullet(twins[-1].id)
            playbook.amend_bullet(ours, **_agreed(ours, theirs))
    for theirs in active:
        if playbook.find_bullet(theirs.content):
            continue
        if replaced := leaving.pop(theirs.id, None):
            # Votes belong to a text, so the old ones stay behind in the history.
            record = {name: getattr(theirs, name) for name in _RECORD}
            playbook.amend_bullet(replaced, **record, created_at=now())
        else:
            importing.add_from_file(playbook, theirs)
    set_aside = {rules.text_key(b.content): b for b in wanted if b.status != "active"}
    for ours in leaving.values():
        if gone := set_aside.get(rules.text_key(ours.content)):
            playbook.amend_bullet(ours, status=gone.status, note=gone.note, barred=gone.barred)
        else:
            playbook.remove_bullet(ours.id, status="archived", note=importing.NOT_IN_FILE)
    for gone in set_aside.values():
        if not playbook.twins(gone.content):
            importing.add_from_file(playbook, gone)


def _agreed(ours: Bullet, theirs: Bullet) -> dict[str, Any]:
    """The file's wording, section and pin, with what either side knows of the text."""
    is_backed = STRENGTH[theirs.evidence] >= STRENGTH[ours.evidence]
    return importing.joined_record(ours, theirs) | {
        "content": theirs.content,
        "section": theirs.section,
        "pinned": _pin(ours, theirs),
        "evidence": theirs.evidence if is_backed else ours.evidence,
        "trial": (is_backed and theirs.trial) or ours.trial,
    }


def _pin(ours: Bullet, theirs: Bullet) -> bool:
    """A format that cannot hold a pin does not take one away."""
    return theirs.pinned if "pinned" in theirs.model_fields_set else ours.pinned
