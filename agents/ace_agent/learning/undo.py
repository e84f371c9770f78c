"""Taking back one change, and leaving all that came after it. Everything here blocks."""

from dataclasses import dataclass

from ace_agent.base.text import one_line
from ace_agent.errors import InputError
from ace_agent.playbook.changes import Change
from ace_agent.playbook.delta import OUTDATED
from ace_agent.playbook.importing import ROLLED_BACK
from ace_agent.playbook.playbook import Playbook
from ace_agent.playbook.rules import joined_sources
from ace_agent.schemas.bullet import COUNTERS, Bullet
from ace_agent.store.commit import Commit
from ace_agent.store.history import UNDO_PREFIX, LogEntry
from ace_agent.store.playbooks import StoredPlaybook

_STATE = ("content", "section", "status", "pinned")
_PLAIN_FIELDS = (*_STATE, "evidence", "trial", "barred", "note", "created_at")
_TEACHING = ("curation", "approval", "add")


@dataclass(frozen=True)
class Undone:
    commit: Commit
    left: list[str]  # bullets that have changed since, and so stay as they are


def changes_of(stored: StoredPlaybook, version: int) -> list[Change]:
    """Newest first. An experience's tags and its delta are two commits, but one change."""
    versions = stored.history.made_together(version)
    found = (c for v in reversed(versions) for c in stored.history.between(v - 1, v))
    return [c for c in found if not c.before or _state(c.before) != _state(c.after)]


def is_undone(stored: StoredPlaybook, version: int) -> bool:
    """Whether it was taken back, and has not been put back since."""
    if not stored.history.has_key(_key(stored, version)):
        return False
    made = {change.after.id: change.after for change in reversed(changes_of(stored, version))}
    now = stored.get(made, include_inactive=True)
    return len(now) < len(made) or any(_state(b) != _state(made[b.id]) for b in now)


def version_that_undid(stored: StoredPlaybook, experience_id: str) -> int | None:
    """The undo that took back what an experience taught, if it still stands."""
    if not stored.history.was_ever_undone(experience_id):  # the usual case, in one query
        return None
    taught = stored.history.of_experience(experience_id)
    if not (taught and is_undone(stored, taught[0].version)):
        return None
    undone = stored.history.of_experience(_key(stored, taught[0].version))
    return max((entry.version for entry in undone), default=None)


def undo(stored: StoredPlaybook, version: int, bullet_id: str | None = None) -> Undone:
    """Votes stay. Raises `InputError` if there is no such version, or it only counted votes."""
    if not (changes := changes_of(stored, version)):
        raise InputError(f"Version {version} only counted votes, so there is nothing to undo.")
    chosen = [change for change in changes if bullet_id in (None, change.after.id)]
    if not chosen:
        raise InputError(f"Version {version} did not change {one_line(bullet_id or '', 60)}.")
    # The key says that the whole version is undone.
    key, changes = _key(stored, version) if chosen == changes else None, chosen
    ids = {change.after.id for change in changes}
    texts = [change.before.content for change in changes if change.before]
    shared, left = _taught_again(stored, changes, version), []
    # The lesson that stays must not get back the bullet that it contradicts.
    shared |= {change.after.id for change in changes if shared and change.after.note == OUTDATED}
    with stored.editing(f"undo {version}", ids=ids, texts=texts, key=key) as draft:
        for change in changes:
            if change.after.id in shared or not _take_back(draft.playbook, change):
                left.append(change.after.id)
    return Undone(draft.commit, list(dict.fromkeys(left)))


def _take_back(playbook: Playbook, change: Change) -> bool:
    """False if that would overwrite a later change, or repeat a later bullet."""
    before, after = change.before, change.after
    bullet = playbook.get_bullet(after.id, include_inactive=True)
    if bullet is None or _state(bullet) != _state(after):
        return False
    if before is None:
        if bullet.status == "active":
            playbook.remove_bullet(bullet.id, status="archived", note=ROLLED_BACK)
        return True
    twin = playbook.find_bullet(before.content)
    if before.status == "active" and twin and twin.id != bullet.id:
        return False
    fields = {name: getattr(before, name) for name in _PLAIN_FIELDS}
    for name in COUNTERS:
        fields[name] = max(0, getattr(bullet, name) - getattr(after, name) + getattr(before, name))
    later = tuple(source for source in bullet.sources if source not in after.sources)
    playbook.amend_bullet(bullet, **fields, sources=joined_sources(before.sources, later))
    return True


def _taught_again(stored: StoredPlaybook, changes: list[Change], version: int) -> set[str]:
    """Teaching what is there already counts as a vote, and that later lesson must stay."""

    def teaches(entry: LogEntry) -> bool:
        case = stored.experiences.get(entry.experience_id or "")
        return entry.reason in _TEACHING or bool(case and case.is_correction and case.was_right)

    written = {c.after.id: c.after for c in changes if c.kind in ("add", "update")}
    voted = (b.id for b in stored.get(written) if b.helpful > written[b.id].helpful)
    last = max(stored.history.made_together(version))
    return {
        bullet_id
        for bullet_id in voted
        for entry in stored.history.of_bullet(bullet_id)
        if entry.version > last and entry.kind == "tag" and teaches(entry)
    }


def _state(bullet: Bullet) -> list[object]:
    return [getattr(bullet, name) for name in _STATE]


def _key(stored: StoredPlaybook, version: int) -> str:
    return f"{UNDO_PREFIX}{stored.history.made_together(version)[0]}"
