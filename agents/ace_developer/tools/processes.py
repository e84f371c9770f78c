"""Commands and background processes. ADK's own run a shell, with the whole environment."""

import asyncio
import itertools
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from typing import Any

from ace_developer.tools import child_process
from ace_developer.tools.child_process import ChildProcess
from ace_developer.tools.files import Workspace

MAX_SECONDS = 1_800
MAX_BACKGROUND = 16
_SETTLING_SECONDS = 1


class ProcessTools:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._mark = workspace, uuid.uuid4().hex
        self._background: dict[int, ChildProcess] = {}
        self._ids = itertools.count(1)
        self._reaper: subprocess.Popen[bytes] | None = None
        self.tools: list[Callable[..., Any]] = [
            self.run_command,
            self.start_process,
            self.list_processes,
            self.read_process,
            self.stop_process,
        ]

    async def run_command(
        self, command: list[str], folder: str = ".", timeout_seconds: int = 120
    ) -> dict[str, Any]:
        """Run a program to its end, such as ["python", "app.py"] or ["CI=1", "npm", "test"]."""
        seconds = min(int(timeout_seconds), MAX_SECONDS)
        child = self._start(command, folder)
        try:
            code = await _exit_code(child, seconds)
        finally:
            await asyncio.to_thread(child.end)
        if code is None:
            problem = f"It was stopped after {seconds} s. A server needs start_process."
            return {"error": problem, "output": child.take_output()}
        return {"exit_code": code, "output": child.take_output()}

    async def start_process(self, command: list[str], folder: str = ".") -> dict[str, Any]:
        """Start a server or another program that keeps running."""
        if sum(c.process.poll() is None for c in self._background.values()) >= MAX_BACKGROUND:
            raise RuntimeError(f"{MAX_BACKGROUND} processes are running. Stop one first.")
        child, process_id = self._start(command, folder), next(self._ids)
        self._background[process_id] = child
        return await self.read_process(process_id, _SETTLING_SECONDS)

    def list_processes(self) -> dict[str, Any]:
        """List the processes that you started."""
        children = self._background.items()
        return {"processes": [{"command": c.command, **_state(i, c)} for i, c in children]}

    async def read_process(self, process_id: int, wait_seconds: int = 0) -> dict[str, Any]:
        """Read what a process has printed since you last looked."""
        child = self._named(process_id)
        await _exit_code(child, min(wait_seconds, MAX_SECONDS))
        return {**_state(process_id, child), "output": child.take_output()}

    async def stop_process(self, process_id: int) -> dict[str, Any]:
        """Stop a process, and everything that it started."""
        child = self._named(process_id)
        await asyncio.to_thread(child.end)
        self._background.pop(process_id, None)
        return {"stopped": process_id, "output": child.take_output()}

    def close(self) -> None:
        """Blocks until all have ended."""
        while self._background:
            self._background.popitem()[1].end()
        if self._reaper:
            self._reaper.communicate()
            self._reaper = None

    def _start(self, command: list[str], folder: str) -> ChildProcess:
        if self._reaper is None:
            self._reaper = subprocess.Popen(
                [sys.executable, "-P", child_process.__file__, self._mark],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        mark = f"{self._mark}-{uuid.uuid4().hex}"
        return ChildProcess(
            command, self._workspace.inside(folder), mark, self._workspace.output_chars
        )

    def _named(self, process_id: int) -> ChildProcess:
        if process_id not in self._background:
            raise LookupError(f"There is no process {process_id}. list_processes shows them.")
        return self._background[process_id]


def _state(process_id: int, child: ChildProcess) -> dict[str, Any]:
    code = child.process.poll()
    return {"process_id": process_id} | ({"running": True} if code is None else {"exit_code": code})


async def _exit_code(child: ChildProcess, seconds: float) -> int | None:
    """None if it is still running. Polled, so that a child belongs to no one event loop."""
    deadline = time.monotonic() + seconds
    while child.process.poll() is None and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return child.process.poll()
