"""The vectors of bullets' texts: from the store, or else from the model, and then stored."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress

import numpy as np

from ace_agent.errors import ModelError, StoreError
from ace_agent.models.embeddings import Embedder, Vector
from ace_agent.store.database import Database, without_waiting
from ace_agent.store.vectors import StoredVectors

_POLL_SECONDS = 0.05


class VectorSource:
    """Its methods block. Without the store they go on, and share nothing."""

    def __init__(self, embedder: Embedder, database: Database, erasures: Callable[[], int]) -> None:
        """`erasures` gives the number that the playbook has had."""
        self.embedder, self._erasures = embedder, erasures
        self._stored = StoredVectors(database, embedder.identity)

    def known(self, texts: Collection[str]) -> dict[str, Vector]:
        with suppress(StoreError):
            return {text: unpacked(data) for text, data in self._stored.get(texts).items()}
        return {}

    def all_of(self, texts: Collection[str], erasures: int) -> dict[str, Vector]:
        """Raises `ModelError`. The texts were read when the playbook had had so many erasures."""
        found = self.known(texts)
        while missing := [text for text in dict.fromkeys(texts) if text not in found]:
            with without_waiting():
                with suppress(StoreError):
                    missing = self._stored.claim(missing)
                if missing:
                    found |= self._compute(missing, erasures)
                    continue
            time.sleep(_POLL_SECONDS)
            found |= self.known([text for text in texts if text not in found])
        return found

    def drop_outdated(self) -> None:
        """Another model has taken this one's name. Raises `ModelError`."""
        with suppress(StoreError):
            self._stored.drop_other_sizes(len(packed(self.embedder.embed(["Size?"])[0])))

    def _compute(self, texts: list[str], erasures: int) -> dict[str, Vector]:
        try:
            vectors = self.embedder.embed(texts)
        except ModelError:
            with suppress(StoreError):
                self._stored.drop(texts)  # so that nobody waits for them
            raise
        computed = {text: packed(vector) for text, vector in zip(texts, vectors, strict=True)}
        with suppress(StoreError):
            if self._erasures() == erasures:
                self._stored.fill(computed)
            else:  # one of them may have been erased before it was claimed
                self._stored.drop(texts)
        return {text: unpacked(data) for text, data in computed.items()}


def packed(vectors: Vector) -> bytes:
    return vectors.astype("<f2").tobytes()


def unpacked(data: bytes) -> Vector:
    return np.frombuffer(data, "<f2").astype(np.float32)
