"""Telling that an index file is damaged, and removing it. Hooks and searches both do."""

import sqlite3
import zlib
from pathlib import Path

# These say that the machine is in trouble, and nothing about the file.
_NOT_DAMAGE = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL", "SQLITE_CANTOPEN", "SQLITE_NOMEM")
# The SQL for an entry and its checksum, which covers its place too: else it could not be erased.
ENTRY = "data, sum - position"


def checksum(text: str) -> int:
    return zlib.crc32(text.encode())


def verified(text: object, expected: object) -> str:
    """SQLite does not notice a changed letter, and it would be served as a lesson."""
    if not isinstance(text, str) or checksum(text) != expected:
        raise sqlite3.DatabaseError("a row fails its checksum")
    return text


def is_damage(error: Exception) -> bool:
    """A bad byte can give a value of any type, so it shows as nearly any error."""
    if isinstance(error, sqlite3.Error):
        return not (getattr(error, "sqlite_errorname", None) or "").startswith(_NOT_DAMAGE)
    return isinstance(
        error, ArithmeticError | AttributeError | LookupError | TypeError | ValueError
    )


def remove_index(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
