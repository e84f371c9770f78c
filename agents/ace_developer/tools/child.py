"""One child process, with bounded output and none of our keys."""

import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from ace_agent.schemas.text import storable
from ace_developer.tools.environment import environment, program
from ace_developer.tools.reaper import MARK, end_marked

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Child:
    def __init__(self, command: list[str], folder: Path, mark: str, limit: int) -> None:
        if not (command and isinstance(command, list)):
            raise ValueError('The command must be a list, such as ["ls", "-l"].')
        self.command, self._mark, self._limit = command, mark, limit
        self._unread, self._dropped = bytearray(), 0
        self._lock = threading.Lock()
        variables = environment()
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
