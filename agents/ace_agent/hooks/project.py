"""Which playbook a folder has. Nothing in the folder is run, and no setting is read from it."""

import os
import re
import unicodedata
from pathlib import Path

from ace_agent.hooks.places import digest

GLOBAL = "global"


def playbook_for(folder: Path) -> str:
    chosen = unicodedata.normalize("NFC", os.environ.get("ACE_PLAYBOOK", "").strip())
    return project_playbook(folder) if chosen in ("", ".") else chosen


def project_playbook(folder: Path) -> str:
    root = project_root(folder)
    label = re.sub(r"[^A-Za-z0-9._]+", "-", root.name)[:40].strip("-")
    return f"project:{label}-{digest(os.path.normcase(root), 8)}"


def project_root(folder: Path) -> Path:
    """The same for every folder and worktree of a repository. Outside one, the folder itself."""
    folder = folder.resolve()
    for candidate in (folder, *folder.parents):
        if os.path.exists(candidate / ".git"):  # noqa: PTH110 (never raises)
            return _main_checkout(candidate / ".git") or candidate
    return folder


def _main_checkout(link: Path) -> Path | None:
    try:
        own = (link.parent / _first_line(link).removeprefix("gitdir: ")).resolve()
        # The repository must name this worktree too, or any folder could claim its playbook.
        is_registered = (own / _first_line(own / "gitdir")).resolve() == link
    except (OSError, ValueError, RuntimeError):
        return None
    if not is_registered or own.parent.name != "worktrees":
        return None
    common = own.parent.parent
    return common.parent if common.name == ".git" else common


def _first_line(path: Path) -> str:
    if not path.is_file():  # a pipe would never end
        raise FileNotFoundError(path)
    with path.open("rb") as file:
        return os.fsdecode(file.readline(8192)).rstrip("\r\n")
