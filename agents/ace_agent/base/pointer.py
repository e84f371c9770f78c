"""One session's task pointer on disk: its goal and next step."""

import os
import sys
import time
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from ace_agent.base.files import digest, locked, make_private, write_atomically
from ace_agent.base.paths import pointer_folder
from ace_agent.base.pointer_format import (
    MAX_RECORD_BYTES,
    NO_GENERATION,
    DamagedError,
    PointerError,
    PointerVersion,
    Record,
    StaleError,
    Task,
    check_task,
    compact,
    parse_record,
)

_NO_RECORD = Record(NO_GENERATION, 0, "CLEAN", None)
_KEPT_SECONDS = 90 * 86_400


class Pointer:
    """A session's pointer. Methods return its record, or raise `PointerError` or `OSError`."""

    def __init__(self, home: Path, session_id: str) -> None:
        is_plain = session_id.isascii() and session_id.replace("-", "").isalnum()
        is_typable = is_plain and len(session_id) <= 64 and not session_id.startswith("-")
        # Any shell takes this name as it is, and it finds the same record as the id.
        self.name = session_id if is_typable else digest(session_id)
        self._folder = pointer_folder(home)
        self._file = self._folder / f"{digest(self.name)}.json"

    def read(self) -> Record:
        # Windows cannot replace a file that a reader has open.
        with self._lock() if sys.platform == "win32" and self._file.exists() else nullcontext():
            return self._read()

    def mark_dirty(self) -> Record:
        """Notes a new prompt. The revision rises, so that an earlier write is seen as stale."""
        with self._lock():
            record = self._read()
            if record is _NO_RECORD:
                record = _new_generation()
            return self._write(record._replace(revision=record.revision + 1, state="DIRTY"))

    def publish(self, expected: PointerVersion, task: Task) -> Record:
        check_task(task)
        with self._lock():
            self._expect(expected)
            return self._write(Record(expected.generation, expected.revision + 1, "CLEAN", task))

    def clear(self, expected: PointerVersion | None = None) -> Record:
        """Empties the pointer. With no expected version, it replaces a damaged record too."""
        with self._lock():
            if expected:
                self._expect(expected)
            return self._write(_new_generation())

    def _lock(self) -> AbstractContextManager[None]:
        return locked(make_private(self._folder) / "lock")

    def _expect(self, expected: PointerVersion) -> None:
        now = self._read().version
        if now != expected:
            code = "STALE_REVISION" if now.generation == expected.generation else "STALE_GENERATION"
            raise StaleError(
                f"{code}: the pointer is at generation {now.generation}, revision {now.revision}."
                " Nothing was changed."
            )

    def _read(self) -> Record:
        try:
            if self._file.stat().st_size > MAX_RECORD_BYTES or not self._file.is_file():
                raise PointerError("Not a file of at most 10 KB.")
            return parse_record(self._file.read_bytes())
        except FileNotFoundError:
            return _NO_RECORD
        except PointerError as error:
            raise DamagedError(f"The task pointer in {self._file} is damaged. {error}") from None

    def _write(self, record: Record) -> Record:
        if not self._file.exists():
            self._remove_old_files()
        write_atomically(self._file, compact(record._asdict()))
        if self._read() != record:
            raise DamagedError(f"The task pointer in {self._file} did not read back as written.")
        return record

    def _remove_old_files(self) -> None:
        oldest = time.time() - _KEPT_SECONDS
        for entry in os.scandir(self._folder):
            with suppress(OSError):
                if entry.name.endswith((".json", ".partial")) and entry.stat().st_mtime < oldest:
                    Path(entry).unlink()


def _new_generation() -> Record:
    return _NO_RECORD._replace(generation=os.urandom(6).hex())
