"""What a person may do to a playbook. Each action is one commit, and blocks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ace_agent.errors import InputError
from ace_agent.playbook.changes import Change
from ace_agent.playbook.formats import PlaybookFile
from ace_agent.playbook.importing import (
    CLEARED,
    ROLLED_BACK,
    Imported,
    import_bullets,
    with_safe_sources,
)
from ace_agent.playbook.replacing import replace_bullets
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.task import Task
from ace_agent.store.commit import Commit
from ace_agent.store.playbooks import Draft, StoredPlaybook

_CONTENT = set(Bullet.model_fields) - {"id", "revision", "updated_at"}


class StaleEdit(InputError):
    """The bullet has changed since the person read it."""


class StaleRollback(StaleEdit):
    """It would undo a change that the person has not seen."""


def add(stored: StoredPlaybook, content: str, section: str, *, pinned: bool) -> Commit:
    with stored.editing("add", texts=[content]) as draft:
        bullet = draft.playbook.add_bullet(section, content, evidence="feedback")
        draft.playbook.amend_bullet(bullet, pinned=pinned or bullet.pinned)
    return draft.commit


def edit(
    stored: StoredPlaybook,
    bullet_id: str,
    content: str | None,
    section: str | None,
    *,
    revision: int | None = None,
) -> Commit:
    """`revision` is the one that the person read."""
    with stored.editing("edit", ids=[bullet_id], texts=[content or ""]) as draft:
        current = draft.playbook.get_bullet(bullet_id, include_inactive=True)
        if current and revision not in (None, current.revision):
            raise StaleEdit(f"{bullet_id} has changed since you read it. Read it again, then edit.")
        bullet = draft.playbook.require_bullet(bullet_id)
        content = bullet.content if content is None else content
        evidence = bullet.evidence if content == bullet.content else "feedback"
        draft.playbook.update_bullet(bullet_id, content, section=section, evidence=evidence)
    return draft.commit


def remove(stored: StoredPlaybook, ids: Sequence[str]) -> Commit:
    with stored.editing("remove", ids=ids) as draft:
        for bullet_id in dict.fromkeys(ids):
            removed = draft.playbook.remove_bullet(bullet_id, note="removed by a person")
            draft.playbook.amend_bullet(removed, barred=True)
    return draft.commit


def restore(stored: StoredPlaybook, ids: Sequence[str]) -> Commit:
    texts = [bullet.content for bullet in stored.get(ids, include_inactive=True)]
    with stored.editing("restore", ids=ids, texts=texts) as draft:
        for bullet_id in dict.fromkeys(ids):
            draft.playbook.restore_bullet(bullet_id)
    return draft.commit


def pin(stored: StoredPlaybook, ids: Sequence[str], *, pinned: bool) -> Commit:
    with stored.editing("pin" if pinned else "unpin", ids=ids) as draft:
        for bullet_id in ids:
            draft.playbook.amend_bullet(draft.playbook.require_bullet(bullet_id), pinned=pinned)
    return draft.commit


def clear(stored: StoredPlaybook, key: str | None = None) -> Commit:
    with stored.editing("clear", all_active=True, key=key) as draft:
        for bullet in draft.playbook.bullets():
            draft.playbook.remove_bullet(bullet.id, status="archived", note=CLEARED)
    return draft.commit


def rollback(stored: StoredPlaybook, version: int, *, seen: int | None = None) -> Commit:
    """Make the playbook what it was at `version`, by a new commit.

    `seen` is the latest version that the person knows of. Votes since then do not count as news,
    or a busy playbook could never be rolled back.
    """
    with stored.editing(f"rollback to {version}", changed_since=version) as draft:
        if seen is not None and (stored.history.latest_edit() or 0) > max(seen, version):
            raise StaleRollback(f"The playbook has changed since version {seen}. Read it again.")
        for change in draft.since:
            draft.playbook.amend_bullet(change.after, **_undone(change))
    return draft.commit


def import_file(
    stored: StoredPlaybook, file: PlaybookFile, *, dry_run: bool = False
) -> tuple[Imported, Commit]:
    bullets = [with_safe_sources(bullet) for bullet in file.bullets]
    with _importing(stored, file, all_active=False, dry_run=dry_run) as draft:
        imported = import_bullets(draft.playbook, bullets, file.next_id)
    return imported, draft.commit


def replace_with_file(stored: StoredPlaybook, file: PlaybookFile, *, dry_run: bool) -> Commit:
    if not any(bullet.status == "active" for bullet in file.bullets):
        raise InputError("The file has no active bullet. To empty the playbook, use `clear`.")
    bullets = [with_safe_sources(bullet) for bullet in file.bullets]
    with _importing(stored, file, all_active=True, dry_run=dry_run) as draft:
        replace_bullets(draft.playbook, bullets, file.next_id)
    return draft.commit


@contextmanager
def _importing(
    stored: StoredPlaybook, file: PlaybookFile, *, all_active: bool, dry_run: bool
) -> Iterator[Draft]:
    ids, texts = [b.id for b in file.bullets], [b.content for b in file.bullets]
    with stored.editing(
        "import", ids=ids, texts=texts, all_active=all_active, dry_run=dry_run
    ) as draft:
        yield draft
    # A task has no versions, so one that is replaced could not be rolled back.
    if file.task and not dry_run and stored.head().task == Task():
        stored.save_task(file.task)


def _undone(change: Change) -> dict[str, object]:
    if change.before:
        then, now = vars(change.before), vars(change.after)
        return {name: then[name] for name in _CONTENT if then[name] != now[name]}
    # A bullet that was retired since was not retired then, and may be learned again.
    return {"status": "archived", "note": ROLLED_BACK, "barred": False}
