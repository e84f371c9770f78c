"""Where the hooks keep things in ACE_HOME."""

import hashlib
import os
from pathlib import Path

HOSTS = ("claude", "codex")


def find_home(given: str | None = None) -> Path:
    """A relative path is never taken from the working directory, which is someone's project."""
    return Path.home() / Path(given or os.environ.get("ACE_HOME") or ".ace").expanduser()


def digest(text: str, length: int = 32) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:length]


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


def make_private(folder: Path) -> Path:
    """The folder, created so that only its owner can read what is in it."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def write_atomically(path: Path, text: str, *, durably: bool = False) -> None:
    partial = make_private(path.parent) / f"{path.name}.{os.urandom(4).hex()}.partial"
    with partial.open("w", encoding="utf-8") as file:
        file.write(text)
        if durably:
            file.flush()
            os.fsync(file.fileno())
    partial.replace(path)
