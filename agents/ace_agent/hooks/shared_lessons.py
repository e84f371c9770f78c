"""The lessons that a repository keeps in git. They are offered to the person, and never served."""

import hashlib
from pathlib import Path

from ace_agent.base.files import digest, read_small, write_atomically
from ace_agent.base.projects import Project

FILE_NAMES = (".ace/playbook.md", "LESSONS.md")  # the first is the one that a sync creates
_MAX_BYTES = 5_000_000  # that a hook compares


def shared_file(project: Project) -> Path | None:
    """A LESSONS.md counts only if a sync has written it, since the name is a common one."""
    own, other = (project.top / name for name in FILE_NAMES)
    if read_small(own, 1) is not None:
        return own
    return other if b"<!-- ace:" in (read_small(other, _MAX_BYTES) or b"") else None


def offer(home: Path, project: Project, *, once: bool) -> str:
    """What to tell the person if the file has changed since their last sync. It quotes none."""
    if not (file := shared_file(project)) or _is_noted(home, project, file, "synced"):
        return ""
    if once:
        if _is_noted(home, project, file, "offered"):
            return ""
        _note(home, project, file, "offered")
    return (
        f"This repository's {file.relative_to(project.top).as_posix()} has changes that are not "
        "in your playbook. `ace playbook sync --dry-run` shows them, and `ace playbook sync` "
        "accepts them."
    )


def note_synced(home: Path, project: Project, file: Path) -> None:
    if (shared := shared_file(project)) and shared.resolve() == file.resolve():
        _note(home, project, shared, "synced")


def _is_noted(home: Path, project: Project, file: Path, state: str) -> bool:
    return read_small(_record(home, project, state), 100) == _fingerprint(file)


def _note(home: Path, project: Project, file: Path, state: str) -> None:
    write_atomically(_record(home, project, state), _fingerprint(file))


def _record(home: Path, project: Project, state: str) -> Path:
    return home / "projects" / digest(f"{state} {project.playbook}")


def _fingerprint(file: Path) -> bytes:
    return hashlib.sha256(read_small(file, _MAX_BYTES) or b"").hexdigest().encode()
