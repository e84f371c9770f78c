"""Syncing a playbook with a Markdown file. Everything here blocks."""

from dataclasses import dataclass
from pathlib import Path

from ace_agent.base.files import write_atomically
from ace_agent.errors import InputError
from ace_agent.playbook.formats.files import naming_file, read_text
from ace_agent.playbook.formats.synced import SyncedFile, shared_part
from ace_agent.playbook.merging import Conflict, Merge
from ace_agent.schemas.bullet import now
from ace_agent.schemas.replies import DeltaOperation
from ace_agent.store.commit import Commit
from ace_agent.store.held import HeldLesson
from ace_agent.store.playbooks import StoredPlaybook
from ace_agent.store.synced import SyncRecord


@dataclass(frozen=True)
class Synced:
    commit: Commit
    file: dict[str, int]  # how many of its bullets were added, changed and removed
    conflicts: list[str]  # their ids in review
    private: int


def sync(stored: StoredPlaybook, path: Path, *, dry_run: bool) -> Synced:
    """The file is written before the commit, so a crash between them is mended by the next sync."""
    with naming_file(path):
        target = path.resolve()
        record = SyncRecord(stored, str(target))
        base, (text, ending) = record.base(), _read(target)
        file = SyncedFile(text, {key: agreed.text for key, agreed in base.items()})
        # A missing or empty file is more likely an accident than a wish to remove everything.
        base = (base or record.borrowed_base(file.bullets)) if text.strip() else {}
        with stored.editing(
            "sync",
            ids=[agreed.bullet_id for agreed in base.values()],
            texts=[bullet.content for bullet in file.bullets.values()],
            all_active=True,
            dry_run=dry_run,
        ) as draft:
            merge = Merge(draft.playbook, file.bullets, base, record.waiting(draft), record.key)
            record.save(draft, merge.base, [_for_review(c, record.key) for c in merge.conflicts])
            merged = file.with_bullets(merge.file)
            if merged != text and not dry_run:
                if _read(target) != (text, ending):
                    raise InputError(f"{path} changed during the sync. Run it again.")
                merged = merged.replace("\n", ending)
                write_atomically(target, merged, durably=True, private_folder=False, keep_mode=True)
    ids = [conflict.id for conflict in merge.conflicts]
    return Synced(draft.commit, _file_changes(file, merge), ids, merge.private)


def _read(path: Path) -> tuple[str, str]:
    if path.exists() and not path.is_file():
        raise OSError("it is not a file")
    return read_text(path) if path.exists() else ("", "\n")


def _for_review(conflict: Conflict, key: str) -> HeldLesson:
    """Approving it takes the file's side."""
    ours, theirs = conflict.ours, conflict.theirs
    if theirs is None:
        operation = DeltaOperation(type="REMOVE", bullet_id=ours.id)
    else:
        operation = DeltaOperation(type="UPDATE", bullet_id=ours.id, content=theirs.content)
    return HeldLesson(
        id=conflict.id,
        experience_id=key,
        created_at=now(),
        operations=[operation],
        evidence="self-judged",
        seen={ours.id: ours.revision},
        reason="conflict",
    )


def _file_changes(file: SyncedFile, merge: Merge) -> dict[str, int]:
    old, new = file.bullets, merge.file
    return {
        "added": len(new.keys() - old.keys()),
        "changed": sum(shared_part(old[k]) != shared_part(new[k]) for k in old.keys() & new.keys()),
        "removed": len(old.keys() - new.keys()),
    }
