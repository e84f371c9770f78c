"""Choosing bullets. Everything here blocks: call it in a thread."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple, TypeVar

from ace_agent import telemetry
from ace_agent.base.text import clip
from ace_agent.errors import ModelError, StoreError
from ace_agent.models.embeddings import Embedder
from ace_agent.models.profile import token_budget
from ace_agent.playbook.rules import MAX_SOURCE_CHARS, make_source
from ace_agent.schemas.bullet import Bullet, Source
from ace_agent.schemas.experience import Experience
from ace_agent.selection.boilerplate import LONG, REMEMBERED, Boilerplate
from ace_agent.selection.budget import MOST_PINNED, fit, serves_few
from ace_agent.selection.excerpt import excerpt_for
from ace_agent.selection.index import Index
from ace_agent.selection.index_keeper import IndexKeeper, Searchable
from ace_agent.selection.likeness import by_meaning, is_close, likeness
from ace_agent.selection.ranking import Match, rank
from ace_agent.selection.vector_source import VectorSource
from ace_agent.settings import Settings
from ace_agent.store.database import Database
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


class PrivateCopy(NamedTuple):
    """Where a fork keeps its index, and the store whose vectors it shares."""

    folder: Path
    original: Database


class Retriever:
    def __init__(
        self, stored: StoredPlaybook, settings: Settings, copy: PrivateCopy | None = None
    ) -> None:
        self.stored, self._settings = stored, settings
        self._embedder = Embedder.of(settings)
        self._boilerplate = Boilerplate(lambda: stored.experiences.recent_tasks(4 * REMEMBERED))
        self._waits_after_commit = True  # a command ends too soon for work in the background
        self._needs_search = False  # the playbook did not fit the budget last time
        folder, database = copy or (settings.home / "index", stored.database)
        source = None
        if self._embedder:
            source = VectorSource(self._embedder, database, lambda: stored.head().erasures)
        # The hooks get neither a private copy nor a past one.
        home = None if copy or isinstance(stored, PastVersion) else settings.home
        self._keeper = IndexKeeper(stored, source, folder, home)
        if home:
            stored.after_commit = self._follow_commit

    @property
    def budget(self) -> int:
        """The tokens of bullets that one question may be served."""
        return token_budget(self._settings)

    @property
    def is_catching_up(self) -> bool:
        """Whether learning would have to wait for the index."""
        return self._keeper.is_catching_up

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

        def choose(within: Searchable) -> list[Bullet]:
            return (self._choose_few if few else self._choose)(within, question, tokens, context)

        try:
            with telemetry.timing_selection(self.stored.name):
                head = head or self.stored.head()
                if (bullets := self._if_ready(choose, head)) is not None:
                    return bullets
                earlier = self.select_offline(question, tokens, context, few=few)
                return choose(excerpt_for(self.stored, head, f"{question}\n{context}", earlier))
        except StoreError as error:
            if not (bullets := self.select_offline(question, tokens, context, few=few)):
                raise
            logger.warning("Serving the playbook as it last was. %s", error)
            return bullets

    def expect(self, question: str) -> bool:
        """Start embedding a question for `select`, if that will help. This alone does not block."""
        # Until its boilerplate is set aside, it is not known what a long question comes down to.
        vectors = self._keeper.latest and self._keeper.latest.vectors
        if not (vectors and self._needs_search and len(question) < LONG):
            return False
        return not vectors.embed_meanwhile(question).done()

    def select_offline(
        self, question: str, tokens: int, context: str = "", *, few: bool = False
    ) -> list[Bullet]:
        """`select` from the index as it stands, for when the store is out of reach."""
        choose = self._choose_few if few else self._choose
        with suppress(Exception):  # a damaged index can be rebuilt only from the store
            if latest := self._keeper.latest:
                return choose(latest, question, tokens, context)
        return []

    def likeness(self, text: str, others: Sequence[str]) -> list[float]:
        return likeness(self._embedder, text, others)

    def is_close(self, question: str, others: Sequence[str]) -> bool:
        """For texts that no index holds."""
        own = self._boilerplate.strip(question)
        return is_close(own, others, max(by_meaning(self._embedder, own, others), default=None))

    def search(self, text: str, limit: int) -> list[Bullet]:
        """The best matches for some words or a question."""

        def find(within: Searchable) -> list[Bullet]:
            matches = self._for_question(within, text, limit)
            return list(within.index.bullets([match.position for match in matches]).values())

        return self._using_index(find) or []

    def neighbours(self, text: str, limit: int) -> list[tuple[Bullet, float]]:
        """The bullets most like a lesson, each with its relevance."""

        def find(within: Searchable) -> list[tuple[Bullet, float]]:
            matches = self._matches(within, text, limit, is_lesson=True)
            relevance = {match.position: match.relevance for match in matches}
            return [(bullet, relevance[p]) for p, bullet in within.index.bullets(relevance).items()]

        return self._using_index(find) or []

    def total_tokens(self) -> int:
        return self._using_index(lambda within: within.index.state().tokens) or 0

    def source(self, experience: Experience) -> Source:
        """What a bullet keeps of the question that it was learned from."""
        return make_source(self._boilerplate.strip(experience.whole_task), experience.id)

    def refresh(self, *, embed: bool = False) -> None:
        """Bring the index up to date now, so that the next question need not."""

        def catch_up(within: Searchable) -> None:
            if embed and within.vectors:
                within.vectors.catch_up()

        self._using_index(catch_up)

    def warm_up(self, seconds: float = 0) -> None:
        """Get ready for the first question in the background, and wait so long for that."""
        self._waits_after_commit = False
        if self.stored.database.exists():
            self._keeper.prepare(seconds)

    def purge(self) -> None:
        """Take what was erased out of this machine's index now."""
        self._keeper.purge(self.stored.head())

    def close(self) -> None:
        """Stop its threads, and let go of its files. It can still be used."""
        self._keeper.close()

    def release(self) -> None:
        """`close`, and free the memory of its index too."""
        self._keeper.release()

    def prepare(self, questions: list[str]) -> None:
        """Before a run over these questions, so that its first is served as well as its last."""
        for question in questions[:REMEMBERED]:
            self._boilerplate.strip(question)
        self.embed_all(lambda remaining: None)

    def embed_all(self, progress: Callable[[int], None]) -> None:
        """`progress` is told how many bullets remain."""

        def fill(within: Searchable) -> None:
            if within.vectors:
                with suppress(ModelError):  # the embedder has said why
                    within.vectors.fill(progress)

        self._using_index(fill)

    def _choose(self, within: Searchable, question: str, tokens: int, context: str) -> list[Bullet]:
        index = within.index
        self._needs_search = within.is_excerpt or index.state().tokens > tokens
        if not self._needs_search:
            return index.all_bullets()
        by_context = []
        if context:
            # Searched apart, so that neither a long answer nor "yes please" drowns the other.
            # Keywords suffice: each earlier question was matched by meaning in its own turn.
            self.expect(question)
            keywords = index.query(context)
            found = index.candidates(keywords, _CANDIDATES // 2, by_rarest=True)
            by_context = _near_best(rank(index.scored(keywords, found), None, self.stored.scoring))
        by_question = _near_best(self._for_question(within, question, _worth_ranking(tokens)))
        pairs = zip_longest(by_question, by_context)
        in_turn = (p for pair in pairs for p in pair if p is not None)
        return _with_pinned(index, list(in_turn), tokens)

    def _choose_few(
        self, within: Searchable, question: str, tokens: int, context: str
    ) -> list[Bullet]:
        index = within.index
        for text in filter(None, (question, context)):
            matches = [m for m in self._for_question(within, text, FEW) if m.relevance >= _APPLIES]
            if matches:
                own = self._boilerplate.strip(text)
                return _with_pinned(index, _applying(index, own, matches), tokens)
        return _with_pinned(index, [], tokens)

    def _for_question(self, within: Searchable, question: str, limit: int) -> list[Match]:
        own = self._boilerplate.strip(question)
        matches = self._matches(within, own, limit)
        if own != question and not any(match.relevance >= _WEAK for match in matches):
            # Perhaps what it shares with the others was its subject.
            found = {match.position for match in matches}
            matches += [
                m for m in self._matches(within, question, limit) if m.position not in found
            ]
        return matches[:limit]

    def _matches(
        self, within: Searchable, text: str, limit: int, *, is_lesson: bool = False
    ) -> list[Match]:
        wanted = max(limit, _CANDIDATES)
        index, vectors, nearness = within.index, within.vectors, None
        # The model, NumPy and SQLite all let go of Python's lock, so the two searches overlap.
        embedded = clip(text, MAX_SOURCE_CHARS)
        search = vectors and vectors.search_meanwhile(embedded, wanted, is_lesson=is_lesson)
        keywords = index.query(text)
        # Beside vectors, keywords need only find what those cannot see, such as an error code.
        is_brief = bool(vectors and vectors.can_find_all(text))
        found = index.candidates(keywords, wanted // 2 if is_brief else wanted, by_rarest=is_brief)
        if search and (nearness := search.result()):
            found += nearness.nearest
        elif is_brief:
            found = index.candidates(keywords, wanted)
        return rank(index.scored(keywords, found), nearness, self.stored.scoring)[:limit]

    def _using_index(self, use: Callable[[Searchable], T]) -> T | None:
        """It waits for the index. None for a playbook that was never written to."""
        head = self.stored.head()
        return self._keeper.read(use, head) if head.version else None

    def _if_ready(
        self, choose: Callable[[Searchable], list[Bullet]], head: Head
    ) -> list[Bullet] | None:
        if not head.version:
            return []
        try:
            return self._keeper.read_if_ready(choose, head)
        except StoreError as error:  # such as a full disk
            logger.warning("Searching the store itself. %s", error)
            return None

    def _follow_commit(self) -> None:
        """Hooks read the index, and cannot bring it up to date."""
        try:
            if self._waits_after_commit:
                self.refresh()
            else:
                self._keeper.read_if_ready(lambda _: None, self.stored.head())
        except StoreError as error:
            logger.warning("The change is stored, but hooks cannot serve it yet. %s", error)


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
