"""The lessons that a repository keeps in git. They are offered to the person, and never served."""

import hashlib
from pathlib import Path

from ace_agent.base.files import read_small, write_atomically
from ace_agent.base.projects import Project, note_file

FILE_NAMES = (".ace/playbook.md", "LESSONS.md")  # the first is the one that a sync creates
_MAX_BYTES = 5_000_000  # that a hook compares


def shared_file(project: Project) -> Path | None:
    """A LESSONS.md counts only if a sync has written it, since the name is a common one."""
    own, other = (project.top / name for name in FILE_NAMES)
    if read_small(own, 1) is not None:
        return own
    return other if b"<!-- ace:" in (read_small(other, _MAX_BYTES) or b"") else None


def offer(home: Path, project: Project, *, once: bool) -> str:
    """What to tell the person of a version that they have not synced. It quotes none of it."""
    if not (file := shared_file(project)) or _mark(home, project, file, "synced").exists():
        return ""
    if once:
        if (offered := _mark(home, project, file, "offered")).exists():
            return ""
        write_atomically(offered, "")
    return (
        f"This repository's {file.relative_to(project.top).as_posix()} has changes that are not "
        "in your playbook. Read what `ace playbook sync --dry-run` would add or remove, and accept "
        "that with `ace playbook sync`."
    )


def note_synced(home: Path, project: Project, file: Path) -> None:
    if (shared := shared_file(project)) and shared.resolve() == file.resolve():
        write_atomically(_mark(home, project, shared, "synced"), "")


def _mark(home: Path, project: Project, file: Path, state: str) -> Path:
    """One for each version, so that an older branch's file is not offered as news."""
    content = (read_small(file, _MAX_BYTES) or b"").replace(b"\r\n", b"\n")
    return note_file(home, f"{state} {project.playbook} {hashlib.sha256(content).hexdigest()}")
