"""Search by meaning. It follows the index, and never holds a question up for long."""

import atexit
import logging
import math
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from ace_agent.base.threads import Threads
from ace_agent.errors import ModelError
from ace_agent.models.embeddings import Embedder, Vector
from ace_agent.selection.index import Index
from ace_agent.selection.vector_cache import VectorCache

logger = logging.getLogger(__name__)

_INLINE = 100  # bullets; more than these are embedded in the background
_BATCH = 16
_CACHED_BATCH = 500
_LOADING_SECONDS = 3
_UNRELATED = 0.15  # the cosine of unrelated texts, at least
_QUERY_THREADS = Threads(64, "ace-embed")
_BLOCK = 1024  # rows: growth copies nothing, and a product needs little scratch memory


@dataclass(frozen=True)
class Nearness:
    """How near each bullet is to one question."""

    cosines: Vector
    nearest: list[int]
    background: float

    def cosine(self, position: int) -> float | None:
        """None for a bullet that has no vector."""
        cosine = self.cosines.item(position) if position < len(self.cosines) else math.nan
        return None if math.isnan(cosine) else cosine

    def of(self, position: int) -> float | None:
        """From 0 to 1, or None for a bullet that has no vector."""
        if (cosine := self.cosine(position)) is None:
            return None
        return max(0.0, (cosine - self.background) / (1 - self.background))


class Vectors:
    """Memory and the index hold the mean of each bullet's texts; the cache holds each alone."""

    def __init__(self, index: Index, embedder: Embedder, cache_folder: Path) -> None:
        self._index, self._embedder = index, embedder
        self._cache = VectorCache(cache_folder, embedder)
        self._matrix = Matrix()
        self._turn = 0  # the last row read of the index's journal, which numbers its changes
        self._pending: dict[int, int] = {}  # position: turn, oldest first
        self._lock = threading.Lock()  # of the three above
        self._catching_up = threading.Lock()
        self._filler: threading.Thread | None = None
        self._stop = threading.Event()
        self._latest_query: tuple[str, Future[Vector | None] | None] = "", None

    def embed_meanwhile(self, text: str) -> Future[Vector | None]:
        """Gives None if only keywords can serve this question."""
        begun_for, begun = self._latest_query
        if begun is None or begun_for != text or _has_failed(begun):
            begun = _QUERY_THREADS.submit(self._embed_query, text)
            self._latest_query = text, begun
        return begun

    def search_meanwhile(self, text: str, limit: int) -> Future[Nearness | None]:
        query = self.embed_meanwhile(text)  # queued first, so a full pool cannot deadlock
        self._follow_index()  # here, before the search by keywords takes the index's lock
        return _QUERY_THREADS.submit(lambda: self._nearness(query.result(), limit))

    def can_find_all(self, text: str) -> bool:
        """Whether no bullet waits for its vector, and the model can read the text."""
        return not self._pending and self._embedder.understands(text)

    def _nearness(self, query: Vector | None, limit: int) -> Nearness | None:
        if query is None:
            return None
        if self._pending:
            self.catch_up()
        cosines = self._matrix.cosines(query)
        known = np.flatnonzero(~np.isnan(cosines))
        if not len(known):
            return None
        last, quartile = min(limit, len(known)) - 1, len(known) * 3 // 4
        order = known[np.argpartition(-cosines[known], [last, quartile])]
        nearest = order[:limit].tolist()
        # Models differ in their scale, and a playbook's bullets share a subject.
        background = cosines.item(order[quartile]) if len(known) >= 8 else 0
        self._weigh_closest_source(cosines, nearest, query)
        return Nearness(cosines, nearest, min(max(background, _UNRELATED), 0.8))

    def fill(self, progress: Callable[[int], None] = lambda remaining: None) -> None:
        """Embed every bullet that has no vector yet, newest first."""
        self._follow_index()
        while not self._stop.is_set():
            with self._lock:
                batch = dict(islice(reversed(self._pending.items()), _BATCH))
            if not batch:
                return
            self._load(batch, self._cache.fill)
            progress(len(self._pending))

    def stop(self) -> None:
        self._stop.set()
        if self._filler:
            self._filler.join(10)

    def catch_up(self) -> None:
        with self._catching_up:
            self._follow_index()
            if self._filler and self._filler.is_alive():
                return
            if len(self._pending) <= _INLINE:
                self._fill_or_give_up()
                return
            loaded = threading.Event()
            self._filler = threading.Thread(target=self._fill_behind, args=[loaded], daemon=True)
            # A thread that is still inside ONNX when Python exits aborts the process.
            atexit.register(self.stop)
            self._filler.start()
            if loaded.wait(_LOADING_SECONDS) and len(self._pending) <= _INLINE:
                self._filler.join(_LOADING_SECONDS)

    def _embed_query(self, text: str) -> Vector | None:
        if not self._embedder.understands(text):
            return None
        try:
            # Questions stay off the disk, but a bullet's own text is there already.
            query = self._cache.get([text]).get(text)
            return self._embedder.embed_query(text) if query is None else query
        except ModelError:
            return None

    def _fill_behind(self, loaded: threading.Event) -> None:
        try:
            with self._lock:
                pending = list(self._pending.items())
            for start in range(0, len(pending), _CACHED_BATCH):
                if not self._stop.is_set():
                    self._load(dict(pending[start : start + _CACHED_BATCH]), self._cache.get)
            loaded.set()
            self._fill_or_give_up()
        except sqlite3.Error as error:
            logger.warning("Cannot index embeddings: %s", error)
        finally:
            atexit.unregister(self.stop)

    def _fill_or_give_up(self) -> None:
        try:
            self.fill()
        except ModelError:
            return  # the embedder has said why, and the next question tries again

    def _follow_index(self) -> None:
        with self._lock:
            for turn, position in self._index.rewritten_since(self._turn):
                self._turn = turn
                self._pending.pop(position, None)
                self._pending[position] = self._turn
                self._matrix.drop(position)

    def _load(self, batch: dict[int, int], fetch: Callable[[list[str]], dict[str, Vector]]) -> None:
        """Take the means that the index has, and make the others from their texts' vectors."""
        model = self._embedder.identity
        means = {p: mean for p, turn, mean in self._index.means(model, batch) if batch[p] == turn}
        if made := self._make_means([p for p in batch if p not in means], fetch):
            self._index.keep_means(model, [(p, batch[p], mean) for p, mean in made.items()])
        with self._lock:
            due = {p: m for p, m in (means | made).items() if self._pending.get(p) == batch[p]}
            for position in due:
                del self._pending[position]
            self._matrix.put({position: mean for position, mean in due.items() if mean})

    def _make_means(
        self, positions: list[int], fetch: Callable[[list[str]], dict[str, Vector]]
    ) -> dict[int, bytes]:
        """Empty for a bullet that is gone or cannot be embedded. Absent if `fetch` lacks a text."""
        if not positions:
            return {}
        texts: dict[int, list[str]] = {position: [] for position in positions}
        for position, bullet in self._index.bullets(positions).items():
            texts[position] = list(filter(self._embedder.understands, bullet.texts))
        vectors = fetch([text for group in texts.values() for text in group])
        return {
            position: _quantized(np.sum([vectors[t] for t in group], axis=0)) if group else b""
            for position, group in texts.items()
            if all(text in vectors for text in group)
        }

    def _weigh_closest_source(self, cosines: Vector, nearest: list[int], query: Vector) -> None:
        """A mean blurs sources that differ, so the closest of them gets half the say."""
        if not (bullets := self._index.bullets(nearest, only_with_sources=True)):
            return
        vectors = self._cache.get({text for bullet in bullets.values() for text in bullet.texts})
        for position, bullet in bullets.items():
            each = [vectors[text] @ query for text in bullet.texts if text in vectors]
            cosines[position] = (cosines[position] + max(each, default=cosines[position])) / 2


def _has_failed(query: Future[Vector | None]) -> bool:
    return query.done() and (query.exception() is not None or query.result() is None)


def _quantized(vector: Vector) -> bytes:
    """A byte for each dimension. Only the direction is kept."""
    return bytes(np.round(vector * (127 / (np.abs(vector).max() or 1))).astype(np.int8))


class Matrix:
    def __init__(self) -> None:
        self._blocks: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def put(self, vectors: dict[int, bytes]) -> None:
        """Takes quantized vectors, by position."""
        for number, group in groupby(sorted(vectors), key=lambda position: position // _BLOCK):
            positions = list(group)
            data = b"".join(vectors[position] for position in positions)
            new = np.frombuffer(data, np.int8).reshape(len(positions), -1)
            if number not in self._blocks:
                values = np.zeros((_BLOCK, new.shape[1]), np.int8)
                self._blocks[number] = values, np.full(_BLOCK, np.nan, np.float32)
            (values, scales), rows = self._blocks[number], np.array(positions) % _BLOCK
            values[rows] = new
            scales[rows] = 1 / np.linalg.norm(new.astype(np.float32), axis=1).clip(1)

    def drop(self, position: int) -> None:
        number, row = divmod(position, _BLOCK)
        if number in self._blocks:
            self._blocks[number][1][row] = np.nan

    def cosines(self, query: Vector) -> Vector:
        """Indexed by position, with NaN where there is no vector."""
        blocks = list(self._blocks.items())
        result = np.full((max((n for n, _ in blocks), default=-1) + 1, _BLOCK), np.nan, np.float32)
        for number, (values, scales) in blocks:
            # Not `@`: BLAS starts threads that keep spinning after so small a job.
            result[number] = np.vecdot(values.astype(np.float32), query) * scales
        return result.ravel()
