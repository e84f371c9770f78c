"""The variables and programs that a child process gets."""

import os
import re
import shutil
import sys
from pathlib import Path

from ace_agent.playbook.redact import redact

_SECRET_NAME = re.compile(
    r"(?i)^ACE_|(?:KEYS?|TOKEN|SECRET|CREDENTIALS?|_PAT|_PWD|AUTH|_HEADERS)(?:_|$)|PASS(?!ENGER)"
)
_NO_SECRET = re.compile(r"SSH_AUTH_SOCK|(?:SSH|GIT|SUDO)_ASKPASS")
_PROGRAMS = "Scripts" if sys.platform == "win32" else "bin"


def environment() -> dict[str, str]:
    """Ours, less what is a secret by its name or by its value."""
    kept = {name: value for name, value in os.environ.items() if not _is_secret(name, value)}
    kept.pop("GIT_CONFIG_COUNT", None)  # git refuses to start without the KEY variables it counts
    folders, ours = kept.get("PATH", os.defpath).split(os.pathsep), Path(sys.prefix)
    if (ours.parent / "agents" / "ace_developer").is_dir():  # `uv run` in ACE's own checkout
        folders = [folder for folder in folders if Path(folder) != ours / _PROGRAMS]
        kept.pop("VIRTUAL_ENV", None)
    return kept | {"PATH": os.pathsep.join(folders)}


def program(name: str, folder: Path, variables: dict[str, str]) -> str:
    if Path(name).name != name:
        return str(folder / name)
    names = [name, "python3", sys.executable] if name in ("python", "python3") else [name]
    found = next(filter(None, (shutil.which(n, path=variables["PATH"]) for n in names)), None)
    if found is None:
        hint = " There is no shell: give each argument by itself." if " " in name else ""
        raise FileNotFoundError(f"There is no program named {name}.{hint}")
    return found


def _is_secret(name: str, value: str) -> bool:
    is_named = _SECRET_NAME.search(name) and not _NO_SECRET.fullmatch(name)
    return bool(is_named or re.search(r"\[(key|secret)\]", redact(value)))
