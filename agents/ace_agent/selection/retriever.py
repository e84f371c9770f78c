"""Choosing bullets. Everything here blocks: call it in a thread."""

import logging
import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from pathlib import Path
from typing import TypeVar

from ace_agent import telemetry
from ace_agent.base.files import write_atomically
from ace_agent.base.paths import index_link
from ace_agent.base.text import clip, one_line
from ace_agent.errors import ModelError, StoreError
from ace_agent.models.embeddings import Embedder
from ace_agent.models.profile import token_budget
from ace_agent.playbook.rules import MAX_SOURCE_CHARS, make_source
from ace_agent.schemas.bullet import Bullet, Source
from ace_agent.schemas.experience import Experience
from ace_agent.selection import vector_cache
from ace_agent.selection.boilerplate import LONG, REMEMBERED, Boilerplate
from ace_agent.selection.budget import MOST_PINNED, fit, serves_few
from ace_agent.selection.index import FORMAT, Index, texts_in
from ace_agent.selection.likeness import by_meaning, is_close, likeness
from ace_agent.selection.ranking import Match, rank
from ace_agent.selection.vectors import Vectors
from ace_agent.settings import Settings
from ace_agent.store.head import Head
from ace_agent.store.past_version import PastVersion
from ace_agent.store.playbooks import StoredPlaybook

logger = logging.getLogger(__name__)

T = TypeVar("T")

_MOST_RELEVANT = 150
_CANDIDATES = 40  # at least, from each of keywords and vectors
_NEAR_BEST = 0.35  # of the best match's relevance
_WEAK, _MOST_WEAK = 0.1, 10
# A small model gets so many at most, each of this relevance and near the best match's.
FEW, _APPLIES, NEAR_THE_BEST = 3, 0.05, 0.7


class Retriever:
    def __init__(
        self, stored: StoredPlaybook, settings: Settings, folder: Path | None = None
    ) -> None:
        self.stored, self._settings = stored, settings
        self._cache_folder = settings.home / "index"
        self._folder = folder or self._cache_folder
        self._embedder = Embedder.of(settings)
        self._boilerplate = Boilerplate(lambda: stored.experiences.recent_tasks(4 * REMEMBERED))
        self._index: Index | None = None
        self._vectors: Vectors | None = None
        self._needs_search = False  # the playbook did not fit the budget last time
        self._lock = threading.Lock()
        self._is_past = isinstance(stored, PastVersion)
        # The hooks get neither a private copy nor a past one.
        self._home = None if folder or self._is_past else settings.home
        if self._home:
            stored.after_commit = self._follow_commit

    @property
    def budget(self) -> int:
        """The tokens of bullets that one question may be served."""
        return token_budget(self._settings)

    def serves_few(self, *, is_agent: bool) -> bool:
        return serves_few(self._settings, is_agent=is_agent)

    def serve(self, question: str, context: str = "", *, is_agent: bool) -> list[Bullet]:
        """What the Generator, or the user's agent, gets for a question within the budget."""
        return self.select(question, self.budget, context, few=self.serves_few(is_agent=is_agent))

    def select(
        self,
        question: str,
        tokens: int,
        context: str = "",
        head: Head | None = None,
        *,
        few: bool = False,
    ) -> list[Bullet]:
        """The whole playbook in creation order if it fits, or else pinned and relevant bullets.

        `context` is the conversation before the question. `head` saves reading it again. `few` is
        for a model so small that it follows the first bullet it sees, relevant or not.
        """
        choose = self._choose_few if few else self._choose
        try:
            with telemetry.timing_selection(self.stored.name):
                return self._using_index(lambda i: choose(i, question, tokens, context), head)
        except StoreError as error:
            if not (bullets := self.select_offline(question, tokens, context, few=few)):
                raise
            logger.warning("Serving the playbook as it last was. %s", error)
            return bullets

    def expect(self, question: str) -> bool:
        """Start embedding a question for `select`, if that will help. This alone does not block."""
        # Until its boilerplate is set aside, it is not known what a long question comes down to.
        if not (self._vectors and self._needs_search and len(question) < LONG):
            return False
        return not self._vectors.embed_meanwhile(question).done()

    def select_offline(
        self, question: str, tokens: int, context: str = "", *, few: bool = False
    ) -> list[Bullet]:
        """`select` from the index as it stands, for when the store is out of reach."""
        choose = self._choose_few if few else self._choose
        with suppress(sqlite3.Error):
            if self._index:
                return choose(self._index, question, tokens, context)
        return []

    def likeness(self, text: str, others: Sequence[str]) -> list[float]:
        return likeness(self._embedder, text, others)

    def is_close(self, question: str, others: Sequence[str]) -> bool:
        """For texts that no index holds."""
        own = self._boilerplate.strip(question)
        return is_close(own, others, max(by_meaning(self._embedder, own, others), default=None))

    def search(self, text: str, limit: int) -> list[Bullet]:
        """The best matches for some words or a question."""

        def find(index: Index) -> list[Bullet]:
            matches = self._for_question(index, text, limit)
            return list(index.bullets([match.position for match in matches]).values())

        return self._using_index(find)

    def neighbours(self, text: str, limit: int) -> list[tuple[Bullet, float]]:
        """The bullets most like a lesson, each with its relevance."""

        def find(index: Index) -> list[tuple[Bullet, float]]:
            relevance = {m.position: m.relevance for m in self._matches(index, text, limit)}
            return [(bullet, relevance[p]) for p, bullet in index.bullets(relevance).items()]

        return self._using_index(find)

    def total_tokens(self) -> int:
        return sum(self._using_index(lambda index: [index.total_tokens()]))

    def source(self, experience: Experience) -> Source:
        """What a bullet keeps of the question that it was learned from."""
        return make_source(self._boilerplate.strip(experience.whole_task), experience.id)

    def refresh(self, *, embed: bool = False) -> None:
        """Bring the index up to date now, so that the next question need not."""

        def catch_up(_: Index) -> list[None]:
            if embed and self._vectors:
                self._vectors.catch_up()
            return []

        self._using_index(catch_up)

    def purge(self) -> None:
        """Replace this machine's index now, if it dates from before an erasure."""
        if self._outdated(self.stored.head()):
            self.refresh()

    def prepare(self, questions: list[str]) -> None:
        """Before a run over these questions, so that its first is served as well as its last."""
        for question in questions[:REMEMBERED]:
            self._boilerplate.strip(question)
        self.embed_all(lambda remaining: None)

    def embed_all(self, progress: Callable[[int], None]) -> None:
        """`progress` is told how many bullets remain."""

        def fill(_: Index) -> list[None]:
            if self._vectors:
                with suppress(ModelError):  # the embedder has said why
                    self._vectors.fill(progress)
            return []

        self._using_index(fill)

    def _choose(self, index: Index, question: str, tokens: int, context: str) -> list[Bullet]:
        self._needs_search = index.total_tokens() > tokens
        if not self._needs_search:
            return list(index.bullets(index.positions()).values())
        by_context = []
        if context:
            # Searched apart, so that neither a long answer nor "yes please" drowns the other.
            # Keywords suffice: each earlier question was matched by meaning in its own turn.
            self.expect(question)
            keywords = index.query(context)
            found = index.candidates(keywords, _CANDIDATES // 2, by_rarest=True)
            by_context = _near_best(rank(index.scored(keywords, found), None, self.stored.scoring))
        by_question = _near_best(self._for_question(index, question, _worth_ranking(tokens)))
        pairs = zip_longest(by_question, by_context)
        in_turn = (p for pair in pairs for p in pair if p is not None)
        return _with_pinned(index, list(in_turn), tokens)

    def _choose_few(self, index: Index, question: str, tokens: int, context: str) -> list[Bullet]:
        for text in filter(None, (question, context)):
            matches = [m for m in self._for_question(index, text, FEW) if m.relevance >= _APPLIES]
            if matches:
                own = self._boilerplate.strip(text)
                return _with_pinned(index, _applying(index, own, matches), tokens)
        return _with_pinned(index, [], tokens)

    def _for_question(self, index: Index, question: str, limit: int) -> list[Match]:
        own = self._boilerplate.strip(question)
        matches = self._matches(index, own, limit)
        if own != question and not any(match.relevance >= _WEAK for match in matches):
            # Perhaps what it shares with the others was its subject.
            found = {match.position for match in matches}
            matches += [m for m in self._matches(index, question, limit) if m.position not in found]
        return matches[:limit]

    def _matches(self, index: Index, text: str, limit: int) -> list[Match]:
        wanted = max(limit, _CANDIDATES)
        vectors, nearness = self._vectors, None
        # The model, NumPy and SQLite all let go of Python's lock, so the two searches overlap.
        search = vectors and vectors.search_meanwhile(clip(text, MAX_SOURCE_CHARS), wanted)
        keywords = index.query(text)
        # Beside vectors, keywords need only find what those cannot see, such as an error code.
        is_brief = bool(vectors and vectors.can_find_all(text))
        found = index.candidates(keywords, wanted // 2 if is_brief else wanted, by_rarest=is_brief)
        if search and (nearness := search.result()):
            found += nearness.nearest
        elif is_brief:
            found = index.candidates(keywords, wanted)
        return rank(index.scored(keywords, found), nearness, self.stored.scoring)[:limit]

    def _using_index(self, read: Callable[[Index], list[T]], head: Head | None = None) -> list[T]:
        head = head or self.stored.head()
        if not head.version:
            return []
        past = f".at{head.version}" if self._is_past else ""
        path = self._folder / f"{head.uid}.{head.erasures}{past}.v{FORMAT}.db"

        def attempt() -> list[T]:
            earlier, index = self._index, self._open(path)
            index.catch_up(self.stored, head)
            if index is not earlier:
                self._publish(path)
                self._drop_erased(head)
            return read(index) if head.active else []

        try:
            try:
                return attempt()
            except sqlite3.DatabaseError as error:
                if not error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                    raise
                self._discard(path, self._cache_folder / vector_cache.FILE_NAME)
                return attempt()
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"Cannot use the index {path}: {one_line(error)}.") from error

    def _follow_commit(self) -> None:
        try:
            self.refresh()
        except StoreError as error:
            logger.warning("The change is stored, but hooks cannot serve it yet. %s", error)

    def _publish(self, path: Path) -> None:
        """Hooks cannot ask the store which file a playbook's index is."""
        if self._home:
            write_atomically(index_link(self._home, self.stored.name), path.name)

    def _outdated(self, head: Head) -> list[Path]:
        files = {path: path.name.split(".")[1] for path in self._folder.glob(f"{head.uid}.*")}
        return [path for path, n in files.items() if not n.isdigit() or int(n) < head.erasures]

    def _drop_erased(self, head: Head) -> None:
        """An index from before an erasure holds erased text, and the cache holds its vectors."""
        outdated = self._outdated(head)
        if outdated:
            indexes = set(self._cache_folder.glob(f"*.v{FORMAT}.db")) - set(outdated)
            vector_cache.keep_only(self._cache_folder, chain.from_iterable(map(texts_in, indexes)))
        for path in outdated:
            path.unlink(missing_ok=True)

    def _open(self, path: Path) -> Index:
        with self._lock:
            if self._index is None or self._index.path != path or not path.exists():
                if self._vectors:
                    self._vectors.stop()
                index = Index(path)
                if self._embedder:
                    self._vectors = Vectors(index, self._embedder, self._cache_folder)
                self._index = index
            return self._index

    def _discard(self, *paths: Path) -> None:
        with self._lock:
            self._index = None
            for path in paths:
                for suffix in ("", "-wal", "-shm"):
                    Path(f"{path}{suffix}").unlink(missing_ok=True)


def _applying(index: Index, question: str, matches: list[Match]) -> list[int]:
    """A narrow bullet leaves its place empty, since the next would be further off still."""
    least = NEAR_THE_BEST * max(match.relevance for match in matches)
    near = {match.position: match for match in matches if match.relevance >= least}
    return [
        position
        for position, bullet in index.bullets(near).items()
        if not (bullet.trial and bullet.trial.is_narrow)
        or is_close(question, bullet.texts, near[position].cosine)
    ]


def _worth_ranking(tokens: int) -> int:
    """About as many bullets as could fit."""
    return min(_MOST_RELEVANT, max(_CANDIDATES, tokens // 40))


def _near_best(matches: list[Match]) -> list[int]:
    best = max((match.relevance for match in matches), default=0)
    matches = matches[:_MOST_WEAK] if best < _WEAK else matches
    return [match.position for match in matches if match.relevance >= _NEAR_BEST * best]


def _with_pinned(index: Index, positions: list[int], tokens: int) -> list[Bullet]:
    return fit(index.bullets([*index.pinned(MOST_PINNED), *positions]).values(), tokens)
