"""Earlier states of a host's settings file. They may hold keys, so they stay in ACE_HOME."""

import os
from pathlib import Path

from filelock import FileLock

from ace_agent.base.files import digest, make_private
from ace_agent.errors import InputError, NotFoundError
from ace_agent.integrations.coding_agents.settings_file import read_bytes, write_bytes

_NO_FILE = ".absent"


class Backups:
    def __init__(self, home: Path, path: Path) -> None:
        self._path = path
        self._folder = home / "hooks" / "backups" / digest(os.path.realpath(path), 16)

    def numbered(self) -> dict[int, Path]:
        """Oldest first, from 1."""
        files = [file for file in self._folder.glob("*") if file.stem.isdecimal()]
        return dict(sorted((int(file.stem), file) for file in files))

    def content(self, number: int) -> bytes | None:
        """None if there was no file."""
        if not (file := self.numbered().get(number)):
            raise NotFoundError(f"{self._path} has no backup {number}. --list shows them.")
        return None if file.suffix == _NO_FILE else file.read_bytes()

    def replace(self, old: bytes | None, new: bytes | None) -> Path:
        """Changes the settings file, and returns the backup of `old`."""
        with FileLock(make_private(self._folder) / "lock"):
            number = max(self.numbered(), default=0) + 1
            backup = self._folder / f"{number}{_NO_FILE if old is None else '.json'}"
            write_bytes(backup, old or b"")
            try:
                if read_bytes(self._path) != old:
                    raise InputError(f"{self._path} was changed meanwhile. Run this again.")
                write_bytes(self._path, new)
            except (InputError, OSError):
                backup.unlink()
                raise
        return backup
