"""Reading a coding agent's transcript."""

from collections.abc import Iterator
from pathlib import Path

from ace_agent.hosts.entries import Entry

SUFFIXES = (".jsonl", ".jsonl.zst")


class Transcript:
    def __init__(self, path: Path, host: str | None = None) -> None:
        self.path, self.host = path, host or "claude"
        self.session_id: str | None = None
        self.cwd: str | None = None

    def entries(self) -> Iterator[Entry]:
        yield from ()
