"""Where things are kept in ACE_HOME, and which playbook a folder has."""

import os
import re
import unicodedata
from pathlib import Path

from ace_agent.base.files import digest

HOSTS = ("claude", "codex")
GLOBAL = "global"
HOOKS_SWITCH = "ACE_HOOKS"  # the variable that, set to off, makes every hook do nothing


def find_home(given: str | None = None) -> Path:
    """Returns ACE_HOME. A relative path starts at the user's home, and never in a project."""
    return Path.home() / Path(given or os.environ.get("ACE_HOME") or ".ace").expanduser()


def index_link(home: Path, playbook: str) -> Path:
    """Returns the file that holds the name of the playbook's index file."""
    return home / "index" / f"{digest(playbook)}.name"


def index_path(home: Path, playbook: str) -> Path:
    """Returns the file that the playbook's link names, or raises `FileNotFoundError`."""
    return home / "index" / Path(index_link(home, playbook).read_text(encoding="utf-8")).name


def spool_folder(home: Path) -> Path:
    return home / "hooks" / "spool"


def pointer_folder(home: Path) -> Path:
    """Returns the only folder that `ace pointer` writes to, which a sandbox must allow."""
    return home / "pointers"


def unfinished_mark(home: Path, host: str) -> Path:
    """Returns a file that exists while the store may hold work from this host's sessions."""
    return home / "hooks" / f"{host}.unfinished"


def playbook_for(folder: Path) -> str:
    chosen = unicodedata.normalize("NFC", os.environ.get("ACE_PLAYBOOK", "").strip())
    return project_playbook(folder) if chosen in ("", ".") else chosen


def project_playbook(folder: Path) -> str:
    root = project_root(folder)
    label = re.sub(r"[^A-Za-z0-9._]+", "-", root.name)[:40].strip("-")
    return f"project:{label}-{digest(os.path.normcase(root), 8)}"


def project_root(folder: Path) -> Path:
    """Returns the main checkout of the folder's repository, or the folder itself outside one."""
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
