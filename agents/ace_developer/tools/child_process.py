"""One child process: its variables, its bounded output, and its end."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import psutil

from ace_agent.base.text import storable
from ace_agent.redaction import redact

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_SECRET_NAME = re.compile(
    r"(?i)^ACE_|(?:KEYS?|TOKEN|SECRET|CREDENTIALS?|_PAT|_PWD|AUTH|_HEADERS)(?:_|$)|PASS(?!ENGER)"
)
_NO_SECRET = re.compile(r"SSH_AUTH_SOCK|(?:SSH|GIT|SUDO)_ASKPASS")
_ASSIGNMENT = re.compile(r"(?s)(?:export )?([A-Za-z_]\w*)=(.*)")
_PROGRAMS = "Scripts" if sys.platform == "win32" else "bin"
# Children inherit it, so it also finds one that has left its parent and its process group.
MARK = "ACE_DEVELOPER_PROCESS"
_GRACE_SECONDS = 2


class ChildProcess:
    def __init__(self, command: list[str], folder: Path, mark: str, limit: int) -> None:
        if not command:
            raise ValueError("The command is empty.")
        if not isinstance(command, list):
            raise ValueError('The command must be a list, such as ["ls", "-l"].')
        self.command, self._mark, self._limit = command, mark, limit
        self._unread, self._dropped = bytearray(), 0
        self._lock = threading.Lock()
        assigned, command = split_variables(command)
        variables = environment() | assigned
        self.process = subprocess.Popen(
            [program(command[0], folder, variables), *command[1:]],
            cwd=folder,
            env=variables | {MARK: mark, "PYTHONUNBUFFERED": "1"},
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
        is_anothers_id = self.process.returncode is not None and psutil.pid_exists(self.process.pid)
        if sys.platform != "win32" and not is_anothers_id:
            with suppress(OSError):  # one that has dropped its environment is still in the group
                os.killpg(self.process.pid, signal.SIGKILL)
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


def split_variables(command: list[str]) -> tuple[dict[str, str], list[str]]:
    """Takes each `NAME=value` off the start of a command, as a shell does."""
    found = list(takewhile(bool, (_ASSIGNMENT.fullmatch(str(word)) for word in command[:-1])))
    return {each[1]: each[2] for each in found if each}, command[len(found) :]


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


def end_marked(mark: str) -> None:
    """Those whose mark starts with this one, and their descendants."""
    found = _marked(mark)
    for process in found:
        with suppress(psutil.Error):
            process.terminate()
    deadline = time.monotonic() + _GRACE_SECONDS
    while any(map(_is_alive, found)) and time.monotonic() < deadline:
        time.sleep(0.02)
    for process in (found | _marked(mark)) if found else ():
        with suppress(psutil.Error):
            process.kill()


def _marked(mark: str) -> set[psutil.Process]:
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(MARK, "").startswith(mark):
                found |= {process, *process.children(recursive=True)}
    return found


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


if __name__ == "__main__":
    sys.stdin.read()
    end_marked(sys.argv[1])
