"""Choosing bullets. Everything here blocks: call it in a thread."""

import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ace_agent.errors import StoreError, one_line
from ace_agent.playbook.budget import fit
from ace_agent.retrieval.index import FORMAT, Index
from ace_agent.schemas.bullet import Bullet
from ace_agent.settings import Settings
from ace_agent.store.playbooks import StoredPlaybook

T = TypeVar("T")


class Retriever:
    def __init__(self, stored: StoredPlaybook, settings: Settings) -> None:
        self._stored = stored
        self._folder = settings.home / "index"
        self._index: Index | None = None
        self._lock = threading.Lock()

    def select(self, question: str, tokens: int) -> list[Bullet]:
        """The whole playbook in creation order if it fits, or else the most relevant bullets."""

        def choose(index: Index) -> list[Bullet]:
            if index.total_tokens() <= tokens:
                return index.everything()
            return fit(index.search(question, 50), tokens)

        return self._using_index(choose)

    def search(self, text: str, limit: int) -> list[Bullet]:
        """Matching bullets, best first."""
        return self._using_index(lambda index: index.search(text, limit))

    def _using_index(self, read: Callable[[Index], list[T]]) -> list[T]:
        head = self._stored.head()
        if not head.active:
            return []
        path = self._folder / f"{head.uid}.v{FORMAT}.db"

        def attempt() -> list[T]:
            if self._index is None or self._index.path != path:
                self._close()
                self._index = Index(path)
            self._index.catch_up(self._stored, head)
            return read(self._index)

        with self._lock:
            try:
                try:
                    return attempt()
                except sqlite3.DatabaseError as error:
                    if not error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                        raise
                    self._discard(path)
                    return attempt()
            except (sqlite3.Error, OSError) as error:
                raise StoreError(f"Cannot use the index {path}: {one_line(error)}.") from error

    def _close(self) -> None:
        if self._index:
            self._index.close()
        self._index = None

    def _discard(self, path: Path) -> None:
        self._close()
        for suffix in ("", "-wal", "-shm"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
