"""What the hooks tell the agent about its task pointer."""

from pathlib import Path


def at_start(home: Path, session_id: str, source: str, room: int) -> str:
    return ""


def at_prompt(home: Path, session_id: str) -> str:
    return ""


def check(home: Path, session_id: str) -> None:
    pass


def fence(home: Path, session_id: str) -> None:
    pass
