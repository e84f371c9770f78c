"""Embeddings by model and text, so that all who share a store compute each one once."""

import hashlib
import time
from collections.abc import Collection, Iterable, Mapping

import sqlalchemy as sa

from ace_agent.store.database import Database, batches, insert_once
from ace_agent.store.tables import vectors

_CLAIM_SECONDS = 5  # after which another process takes the claimant for dead
_OF_MODEL = vectors.c.model == sa.bindparam("of")
_AMONG = vectors.c.text.in_(sa.bindparam("keys", expanding=True))
_READ = sa.select(vectors.c.text, vectors.c.vector).where(_OF_MODEL, _AMONG)
_UNFILLED = _OF_MODEL, vectors.c.text == sa.bindparam("key"), vectors.c.vector.is_(None)
_FILL = vectors.update().where(*_UNFILLED)
_TAKE_OVER = _FILL.where(vectors.c.claimed_at < sa.bindparam("stale"))


class StoredVectors:
    def __init__(self, database: Database, model: str) -> None:
        self._database, self._model = database, key_of(model)

    def get(self, texts: Collection[str]) -> dict[str, bytes]:
        """Those that have been computed."""
        by_key = {key_of(text): text for text in texts}
        found: dict[str, bytes] = {}
        with self._database.reading() as connection:
            for keys in batches(by_key):
                rows = connection.execute(_READ, {"of": self._model, "keys": keys})
                found |= {by_key[key]: vector for key, vector in rows if vector}
        return found

    def claim(self, texts: Collection[str]) -> list[str]:
        """Those that the caller is to compute. Others have the rest, or are at work on them."""
        now, claimed = time.time(), []
        with self._database.writing() as connection:
            for key, text in sorted((key_of(text), text) for text in texts):
                row = {"text": key, "model": self._model, "claimed_at": now}
                lapsed = {"of": self._model, "key": key, "stale": now - _CLAIM_SECONDS}
                if (
                    insert_once(connection, vectors, row)
                    or connection.execute(_TAKE_OVER, lapsed | {"claimed_at": now}).rowcount
                ):
                    claimed.append(text)
        return claimed

    def fill(self, computed: Mapping[str, bytes]) -> None:
        """Only claims are filled, so a text that was erased meanwhile does not come back."""
        keyed = sorted((key_of(text), vector) for text, vector in computed.items())
        rows = [{"of": self._model, "key": key, "vector": vector} for key, vector in keyed]
        with self._database.writing() as connection:
            connection.execute(_FILL, rows)

    def drop(self, texts: Collection[str]) -> None:
        with self._database.writing() as connection:
            for keys in batches(set(map(key_of, texts))):
                ours = vectors.delete().where(_OF_MODEL, _AMONG)
                connection.execute(ours, {"of": self._model, "keys": keys})

    def drop_other_sizes(self, size: int) -> None:
        others = vectors.delete().where(_OF_MODEL, sa.func.length(vectors.c.vector) != size)
        with self._database.writing() as connection:
            connection.execute(others, {"of": self._model})


def erase_vectors(connection: sa.Connection, texts: Iterable[str]) -> None:
    """Whatever model made them."""
    for keys in batches(set(map(key_of, texts))):
        connection.execute(vectors.delete().where(_AMONG), {"keys": keys})


def key_of(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()[:16]
