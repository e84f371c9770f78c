"""Reading a coding agent's transcript."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ace_agent.base.text import storable
from ace_agent.errors import InputError
from ace_agent.integrations.coding_agents import claude_transcript, codex_transcript
from ace_agent.integrations.coding_agents.transcript_entries import TranscriptEntry, read_rows

SUFFIXES = (".jsonl", ".jsonl.zst")
_IDENTIFIERS = {"claude": claude_transcript.identify, "codex": codex_transcript.identify}
_READERS = {"claude": claude_transcript.entries, "codex": codex_transcript.entries}
_OPENING_ROWS = 1_000  # in which the host, the session and the folder are looked for


class Transcript:
    """A transcript file, with its host, session and folder. A part of one needs its host given."""

    def __init__(self, path: Path, host: str | None = None) -> None:
        if path.exists() and not path.is_file():  # it is read more than once
            raise InputError(f"{path} is not a regular file.")
        self.path = path
        self.session_id: str | None = None
        self.cwd: str | None = None
        for row in islice(read_rows(path), _OPENING_ROWS):
            for name, identify in _IDENTIFIERS.items():
                if host in (None, name) and (found := identify(row)):
                    host = name
                    self.session_id = self.session_id or found[0] or None
                    self.cwd = self.cwd or storable(found[1]) or None
            if self.cwd:
                break
        if host is None or host not in _READERS:
            fault = "not a transcript of Claude Code or Codex" if path.stat().st_size else "empty"
            raise InputError(f"{path} is {fault}.")
        self.host = host

    def entries(self) -> Iterator[TranscriptEntry]:
        return _READERS[self.host](self.path, self.session_id or self.path.name.split(".")[0])
