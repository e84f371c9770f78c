"""Copying the new part of a transcript to where a worker finds it."""

import json
import os
import time
from pathlib import Path
from typing import BinaryIO

from ace_agent.base.files import make_private, write_atomically
from ace_agent.base.paths import spool_folder
from ace_agent.hooks.journal import Served, Session

_BLOCK_BYTES = 1 << 20


def transcript_size(session: Session) -> int:
    """0 if it has none yet, or has something other than a file."""
    path = Path(session.transcript or "")
    return path.stat().st_size if path.is_file() else 0


def spool(home: Path, session: Session, served: list[Served]) -> int:
    """Returns how much of the transcript is now spooled: up to its last whole line."""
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
    # Last, so that a worker never takes a copy that was cut short.
    write_atomically(copy.with_suffix(".json"), json.dumps({**job, "served": served}))
    return start + whole


def jobs(home: Path, host: str = "") -> list[Path]:
    """Oldest first. Each has its part of a transcript beside it, as `.jsonl`."""
    return sorted(spool_folder(home).glob(f"{host}*.json"))


def _copy(source: BinaryIO, target: BinaryIO) -> int:
    copied = whole = 0
    while block := source.read(_BLOCK_BYTES):
        target.write(block)
        if (last := block.rfind(b"\n")) >= 0:
            whole = copied + last + 1
        copied += len(block)
    return whole
