"""Handing over to the worker: finding ended sessions, spooling transcripts, and starting it."""

import json
import os
import sys
import time
from pathlib import Path
from typing import BinaryIO

from ace_agent.base.files import make_private, write_atomically
from ace_agent.base.paths import spool_folder
from ace_agent.hooks.journal import HookSession, ServedBullet, log_file

_BLOCK_BYTES = 1 << 20
_SHELLS = ("sh", "dash", "bash", "zsh", "fish")
_IDLE_SECONDS = 86_400  # after this long, another process may have a session's process id


def transcript_size(session: HookSession) -> int:
    """Returns the transcript's size in bytes, or 0 if it is missing or not a regular file."""
    path = Path(session.transcript or "")
    return path.stat().st_size if path.is_file() else 0


def spool(home: Path, session: HookSession, served: list[ServedBullet]) -> int:
    """Copies the transcript's new part to the spool, and returns the end of its last whole line."""
    size = transcript_size(session)
    start = session.spooled if session.spooled <= size else 0  # a shorter file is a new one
    if start == size:
        return session.spooled
    name = f"{session.host}-{time.time_ns()}-{os.urandom(4).hex()}"
    copy = make_private(spool_folder(home)) / f"{name}.jsonl"
    with Path(session.transcript or "").open("rb") as source, copy.open("wb") as target:
        source.seek(start)
        whole = _copy(source, target)
    job = {"host": session.host, "session": session.id, "playbook": session.playbook}
    # The job is written last, so that a worker never takes a copy that was cut short.
    write_atomically(copy.with_suffix(".json"), json.dumps({**job, "served": served}))
    return start + whole


def spooled_jobs(home: Path, host: str = "") -> list[Path]:
    """Lists the jobs, oldest first. Each has its part of a transcript beside it, as `.jsonl`."""
    return sorted(spool_folder(home).glob(f"{host}*.json"))


def _copy(source: BinaryIO, target: BinaryIO) -> int:
    """Copies the rest of the source, and returns how many of those bytes are in whole lines."""
    copied = whole = 0
    while block := source.read(_BLOCK_BYTES):
        target.write(block)
        if (last := block.rfind(b"\n")) >= 0:
            whole = copied + last + 1
        copied += len(block)
    return whole


def host_pid(host: str) -> int | None:
    """Returns the process id of the coding agent that ran this hook, or None if it is unknown."""
    pid = os.getppid()
    if sys.platform == "darwin":
        return pid  # on macOS, a shell replaces itself with a lone command
    try:
        name, parent = _name_and_parent(pid)
        if name in _SHELLS:
            pid, (name, _) = parent, _name_and_parent(parent)
    except (OSError, ValueError):
        return None
    return pid if name.startswith((host, "node")) else None


def may_have_died(session: HookSession) -> bool:
    """Guesses whether the host is gone. A wrong yes only means that learning starts sooner."""
    if session.pid is None or time.time() - session.seen_at > _IDLE_SECONDS:
        return True
    try:
        os.kill(session.pid, 0)  # not reached on Windows, where no process id is recorded
    except OSError:
        return True
    return False


def detach_worker(home: Path, host: str) -> None:
    """Starts the worker in a process that outlives the hook and the host."""
    import subprocess

    # -P and the working directory keep the project's files from being imported.
    command = [sys.executable, "-P", "-m", "ace_agent.integrations.coding_agents.worker", host]
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    with log_file(home).open("ab") as log:
        subprocess.Popen(
            command,
            cwd=home,
            env={**os.environ, "ACE_HOME": str(home), "HF_HUB_OFFLINE": "1"},
            # A host waits for as long as anyone holds its pipes.
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            start_new_session=True,
            creationflags=flags,
        )


def _name_and_parent(pid: int) -> tuple[str, int]:
    before, _, after = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(") ")
    return before.partition("(")[2], int(after.split()[1])
