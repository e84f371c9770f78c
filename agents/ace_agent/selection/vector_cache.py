"""Embeddings on disk, by model and text, shared by all playbooks and processes."""

import hashlib
import threading
from collections.abc import Collection, Iterable
from contextlib import closing
from pathlib import Path

import numpy as np

from ace_agent.models.embeddings import Embedder, Vector
from ace_agent.selection.index import open_shared

FILE_NAME = "vectors.db"
_DIGEST_BYTES = 12
_SCHEMA = "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)"


class VectorCache:
    def __init__(self, folder: Path, embedder: Embedder) -> None:
        self._embedder, self._model = embedder, _digest(embedder.identity)
        self._db = open_shared(folder / FILE_NAME, _SCHEMA)
        self._lock = threading.Lock()

    def get(self, texts: Collection[str]) -> dict[str, Vector]:
        """Those that are cached."""
        found = {}
        with self._lock, self._db:
            self._db.execute("BEGIN")
            for text in texts:
                query = self._db.execute(
                    "SELECT vector FROM vectors WHERE key = ?", self._key(text)
                )
                if row := query.fetchone():
                    found[text] = np.frombuffer(row[0], np.float16).astype(np.float32)
        return found

    def fill(self, texts: Collection[str]) -> dict[str, Vector]:
        """All of them, embedding those that are not cached."""
        found = self.get(texts)
        if missing := [text for text in dict.fromkeys(texts) if text not in found]:
            vectors = self._embedder.embed(missing).astype(np.float16)
            rows = [(*self._key(t), v.tobytes()) for t, v in zip(missing, vectors, strict=True)]
            with self._lock, self._db:
                self._db.execute("BEGIN IMMEDIATE")
                self._db.executemany("REPLACE INTO vectors VALUES (?, ?)", rows)
            found |= self.get(missing)
        return found

    def _key(self, text: str) -> tuple[bytes]:
        return (_digest(text) + self._model,)


def keep_only(folder: Path, texts: Iterable[str]) -> None:
    """Erase the vectors of all other texts, whatever model made them."""
    if not (folder / FILE_NAME).exists():
        return
    wanted = set(map(_digest, texts))
    with closing(open_shared(folder / FILE_NAME, _SCHEMA)) as db:
        db.create_function("is_wanted", 1, lambda key: key[:_DIGEST_BYTES] in wanted)
        db.execute("PRAGMA secure_delete=ON")
        db.execute("DELETE FROM vectors WHERE NOT is_wanted(key)")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:_DIGEST_BYTES]
