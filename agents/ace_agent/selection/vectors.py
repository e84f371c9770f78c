"""Search by meaning. It follows the index, and never holds a question up for long."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ace_agent.base.threads import Job, Threads
from ace_agent.errors import ModelError
from ace_agent.models.embeddings import Vector
from ace_agent.selection.index import BulletVectors, Index
from ace_agent.selection.matrix import Matrix, quantized
from ace_agent.selection.vector_source import VectorSource, packed, unpacked

_INLINE = 100  # bullets; more than these are embedded in the background
_BATCH = 16
_KNOWN_BATCH = 500
_JOURNAL_PAGE = 5_000
_LOADING_SECONDS = 0.5  # that a process's first search waits for vectors that exist already
_FEW_SECONDS = 10
_UNRELATED = 0.15  # the cosine of unrelated texts, at least
_QUERY_THREADS = Threads(64, "ace-embed")

Fetch = Callable[[list[str]], dict[str, Vector]]


@dataclass(frozen=True)
class Nearness:
    """How near each bullet is to one question."""

    nearest: dict[int, float]  # cosines, by position
    background: float
    matrix: Matrix
    query: Vector

    def cosine(self, position: int) -> float | None:
        """None for a bullet that has no vector."""
        if position in self.nearest:
            return self.nearest[position]
        return self.matrix.cosine(position, self.query)

    def of(self, cosine: float) -> float:
        """From 0 to 1."""
        return max(0.0, (cosine - self.background) / (1 - self.background))


class Vectors:
    """Memory holds the mean of each bullet's texts. The index holds it too, and each text's own."""

    def __init__(self, index: Index, source: VectorSource) -> None:
        self._index, self._source, self._embedder = index, source, source.embedder
        self._matrix = Matrix()
        self._epoch, self._turn = 0, 0  # the last row read of the index's journal of its changes
        self._pending: dict[int, int] = {}  # position: turn, oldest first
        self._lock = threading.Lock()  # of the four above
        self._catching_up = threading.Lock()
        self._filler = Job("ace-vectors", self._fill_behind)
        self._loaded = threading.Event()
        self._failure: Exception | None = None  # of the filler, for the next search to raise
        self._latest_query: tuple[str, Future[Vector | None] | None] = "", None

    def embed_meanwhile(self, text: str, *, is_lesson: bool = False) -> Future[Vector | None]:
        """Gives None if only keywords can serve this question."""
        begun_for, begun = self._latest_query
        if begun is None or begun_for != text or _has_failed(begun):
            begun = _QUERY_THREADS.submit(self._embed_query, text, is_lesson)
            self._latest_query = text, begun
        return begun

    def search_meanwhile(
        self, text: str, limit: int, *, is_lesson: bool = False
    ) -> Future[Nearness | None]:
        if failure := self._failure:
            self._failure = None
            raise failure
        # Queued first, so that a full pool cannot deadlock.
        query = self.embed_meanwhile(text, is_lesson=is_lesson)
        self._follow_index_briefly()  # here, before the search by keywords takes the index's lock
        return _QUERY_THREADS.submit(lambda: self._nearness(query.result(), limit))

    def can_find_all(self, text: str) -> bool:
        """Whether no bullet waits for its vector, and the model can read the text."""
        return not (self._pending or self._filler.is_running) and self._embedder.understands(text)

    def catch_up(self) -> None:
        """Embed a few new bullets now, or many in the background."""
        with self._catching_up:
            self._follow_index_briefly()
            if self._filler.is_running:
                return
            if len(self._pending) <= _INLINE:
                with suppress(ModelError):  # the embedder has said why; the next search tries again
                    self.fill()
            else:
                self.load_meanwhile()

    def fill(self, progress: Callable[[int], None] = lambda remaining: None) -> None:
        """Embed every bullet that has no vector yet, newest first."""
        while not (self._filler.is_stopping or self._follow_index()):
            pass
        if len(self._pending) > _BATCH:
            self._load_known()
        self._loaded.set()
        while self._pending and not self._filler.is_stopping:
            with self._lock:
                batch = dict(islice(reversed(self._pending.items()), _BATCH))
            erasures = self._index.state().mark.erasures
            self._load(batch, lambda texts: self._source.all_of(texts, erasures))  # noqa: B023
            progress(len(self._pending))
            self._follow_index()

    def load_meanwhile(self) -> None:
        self._filler.start()

    def wait_until_loaded(self, seconds: float) -> None:
        """For the vectors that exist already, and for the rest too if they are few."""
        if self._filler.is_running and self._loaded.wait(seconds) and len(self._pending) <= _INLINE:
            self._filler.wait(seconds)

    def stop(self) -> None:
        self._filler.stop()

    def _nearness(self, query: Vector | None, limit: int) -> Nearness | None:
        if query is None:
            return None
        is_first = not self._loaded.is_set()
        if self._pending:
            self.catch_up()
        if is_first:
            self.wait_until_loaded(_LOADING_SECONDS)
            self._loaded.set()
        if self._pending and self._index.state().bullets <= _INLINE:
            self._filler.wait(_FEW_SECONDS)  # it does only what this search would have done
        matrix = self._matrix
        if matrix.dimensions not in (None, len(query)):
            with suppress(ModelError):
                self._start_over()
            return None
        if not (found := matrix.nearest(query, limit)):
            return None
        # A mean blurs sources that differ, so the closest of them gets half the say.
        cosines, model = found.cosines, self._embedder.identity
        for position, each in self._index.vectors_of_texts(model, cosines).items():
            closest = np.vecdot(unpacked(each).reshape(-1, len(query)), query).max()
            cosines[position] = (cosines[position] + float(closest)) / 2
        # Models differ in their scale, and a playbook's bullets share a subject.
        return Nearness(cosines, min(max(found.typical, _UNRELATED), 0.8), matrix, query)

    def _start_over(self) -> None:
        """The model's vectors are of another size than those kept, so it is another model."""
        self._source.drop_outdated()
        self._index.drop_vectors()
        with self._lock:
            self._turn, self._matrix, self._pending = 0, Matrix(), {}

    def _embed_query(self, text: str, is_lesson: bool) -> Vector | None:
        if not self._embedder.understands(text):
            return None
        try:
            # Questions are never stored, but a bullet's own text is there already.
            query = self._source.known([text]).get(text) if is_lesson else None
            return self._embedder.embed_query(text) if query is None else query
        except ModelError:
            return None

    def _fill_behind(self) -> None:
        try:
            self.fill()
        except ModelError:
            pass  # the embedder has said why, and the next search tries again
        except Exception as error:
            self._failure = error
        finally:
            self._loaded.set()

    def _follow_index_briefly(self) -> None:
        if not (self._filler.is_running or self._follow_index()):
            self.load_meanwhile()

    def _follow_index(self) -> bool:
        """Read a page of the journal. True if that was the last."""
        with self._lock:
            if (epoch := self._index.state().epoch) != self._epoch:
                self._epoch, self._matrix, self._pending = epoch, Matrix(), {}
            rows = self._index.rewritten_since(self._turn, self._embedder.identity, _JOURNAL_PAGE)
            for turn, position, mean in rows:
                self._turn = turn
                self._pending.pop(position, None)
                if mean is None:
                    self._pending[position] = turn
            if rows:
                self._matrix.put({position: mean or b"" for _, position, mean in rows})
            return len(rows) < _JOURNAL_PAGE

    def _load_known(self) -> None:
        """What other processes have embedded."""
        with self._lock:
            positions = list(self._pending)
        for end in range(len(positions), 0, -_KNOWN_BATCH):
            if self._filler.is_stopping:
                return
            with self._lock:
                wanted = positions[max(0, end - _KNOWN_BATCH) : end]
                batch = {p: self._pending[p] for p in wanted if p in self._pending}
            self._load(batch, self._source.known)

    def _load(self, batch: dict[int, int], fetch: Fetch) -> None:
        """A bullet stays pending if `fetch` lacks one of its texts."""
        bullets = self._index.bullets(batch)
        texts = {p: list(filter(self._embedder.understands, b.texts)) for p, b in bullets.items()}
        vectors = fetch([text for group in texts.values() for text in group])
        if len({self._matrix.dimensions, *map(len, vectors.values())} - {None}) > 1:
            self._start_over()
            raise ModelError("The embedding model has changed its size.")
        made = []
        for position, turn in batch.items():
            if all(text in vectors for text in texts.get(position, ())):
                each = np.array([vectors[text] for text in texts.get(position, ())], np.float32)
                mean = quantized(each.sum(axis=0)) if len(each) else b""
                made.append(
                    BulletVectors(position, turn, mean, packed(each) if each[1:].size else None)
                )
        self._index.keep_vectors(self._embedder.identity, made)
        with self._lock:
            due = {v.position: v.mean for v in made if self._pending.get(v.position) == v.turn}
            for position in due:
                del self._pending[position]
            self._matrix.put(due)


def _has_failed(query: Future[Vector | None]) -> bool:
    return query.done() and (query.exception() is not None or query.result() is None)
