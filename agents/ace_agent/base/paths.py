"""Where things are kept in ACE_HOME, and which playbook a folder has."""

import os
import re
import unicodedata
from pathlib import Path

from ace_agent.base.files import digest

HOSTS = ("claude", "codex")
GLOBAL = "global"


def find_home(given: str | None = None) -> Path:
    """A relative path is never taken from the working directory, which is someone's project."""
    return Path.home() / Path(given or os.environ.get("ACE_HOME") or ".ace").expanduser()


def index_link(home: Path, playbook: str) -> Path:
    """A file that holds the name of the playbook's index file."""
    return home / "index" / f"{digest(playbook)}.name"


def spool_folder(home: Path) -> Path:
    return home / "hooks" / "spool"


def pointer_folder(home: Path) -> Path:
    """All that `ace pointer` writes to, and so all that a sandbox must allow."""
    return home / "pointers"


def unfinished_mark(home: Path, host: str) -> Path:
    """It exists while the store may hold work of this host's sessions."""
    return home / "hooks" / f"{host}.unfinished"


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
