"""The host's process, and the worker that outlives it."""

import os
import sys
import time
from pathlib import Path

from ace_agent.hooks.journal import Session
from ace_agent.hooks.log import log_file

_SHELLS = ("sh", "dash", "bash", "zsh", "fish")
_IDLE_SECONDS = 86_400  # after which its process id may be another's


def host_pid(host: str) -> int | None:
    """None where it cannot be told."""
    pid = os.getppid()
    if sys.platform == "darwin":
        return pid  # its shells hand their process over to a lone command
    try:
        name, parent = _name_and_parent(pid)
        if name in _SHELLS:
            pid, (name, _) = parent, _name_and_parent(parent)
    except (OSError, ValueError):
        return None
    return pid if name.startswith((host, "node")) else None


def may_have_died(session: Session) -> bool:
    """To take a live session for dead is harmless: it is only learned from sooner."""
    if session.pid is None or time.time() - session.seen_at > _IDLE_SECONDS:
        return True
    try:
        os.kill(session.pid, 0)  # never on Windows, where no process id is noted
    except OSError:
        return True
    return False


def detach_worker(home: Path, host: str) -> None:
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
