"""Where things are kept in ACE_HOME, and where the coding agents keep theirs."""

import os
from pathlib import Path

from ace_agent.base.files import digest

HOSTS = ("claude", "codex")
HOST_FOLDER_VARIABLES = {"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME"}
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


def host_folder(host: str) -> Path:
    """Returns the folder of the user's own settings for a coding agent."""
    folder = os.environ.get(HOST_FOLDER_VARIABLES[host]) or f"~/.{host}"
    return Path(os.path.expanduser(folder)).absolute()  # noqa: PTH111 (never raises)
