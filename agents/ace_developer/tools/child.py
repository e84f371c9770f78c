"""One child process, with bounded output and none of our keys."""

import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

from ace_agent.playbook.redact import redact
from ace_agent.schemas.text import storable
from ace_developer.tools.reaper import MARK, end_marked

_SECRET_NAME = re.compile(r"(?i)^ACE_|key|token|secret|passw|credential|_pat$|_headers$")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Child:
    def __init__(self, command: list[str], folder: Path, mark: str, limit: int) -> None:
        if not command:
            raise ValueError("The command is empty.")
        self.command, self._mark, self._limit = command, mark, limit
        self._unread, self._dropped = bytearray(), 0
        self._lock = threading.Lock()
        self.process = subprocess.Popen(
            [_program(command[0], folder), *command[1:]],
            cwd=folder,
            env=_environment() | {MARK: mark, "PYTHONUNBUFFERED": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,  # so that Ctrl-C reaches only us
        )
        self._reader = threading.Thread(target=self._collect, daemon=True)
        self._reader.start()

    def take_output(self) -> str:
        """What is new since the last call. Of too much, the start and the end."""
        if self.process.poll() is not None:
            self._reader.join(0.5)
        with self._lock:
            data, dropped, self._unread, self._dropped = self._unread, self._dropped, bytearray(), 0
        if dropped:
            data[self._limit // 3 : self._limit // 3] = b"\n[%d bytes left out]\n" % dropped
        return storable(_COLOUR.sub("", data.decode(errors="replace")))

    def end(self) -> None:
        """Blocks until it has gone, with everything that it started."""
        end_marked(self._mark)
        self.process.kill()
        self.process.wait()

    def _collect(self) -> None:
        assert self.process.stdout
        with self.process.stdout as output:
            while chunk := output.read(65_536):
                with self._lock:
                    self._unread += chunk
                    excess, start = max(0, len(self._unread) - self._limit), self._limit // 3
                    del self._unread[start : start + excess]
                    self._dropped += excess


def _program(name: str, folder: Path) -> str:
    if Path(name).name != name:
        return str(folder / name)
    found = shutil.which(name) or (sys.executable if name in ("python", "python3") else None)
    if found is None:
        hint = " There is no shell: give each argument by itself." if " " in name else ""
        raise FileNotFoundError(f"There is no program named {name}.{hint}")
    return found


def _environment() -> dict[str, str]:
    """By name, and by value for a key or a password under an innocent name."""
    return {
        name: value
        for name, value in os.environ.items()
        if not _SECRET_NAME.search(name) and not re.search(r"\[(key|secret)\]", redact(value))
    }
