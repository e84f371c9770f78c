"""How alike texts are, for those that no index holds. Everything here blocks."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from ace_agent.base.keywords import terms
from ace_agent.base.text import clip
from ace_agent.errors import ModelError
from ace_agent.models.embeddings import Embedder
from ace_agent.playbook.rules import MAX_SOURCE_CHARS

RELATED = 0.4  # on either scale, texts that are less alike are about different things
_CLOSE = 0.65  # by meaning, questions that are so alike are mostly answered by one method


def by_words(text: str, other: str) -> float:
    """The share of their terms that they have in common, from 0 to 1."""
    ours, theirs = term_set(clip(text, MAX_SOURCE_CHARS)), term_set(clip(other, MAX_SOURCE_CHARS))
    return 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)


def likeness(embedder: Embedder | None, text: str, others: Sequence[str]) -> list[float]:
    """By meaning if the embedder can read them all, or else by words. Each may cost a request."""
    return by_meaning(embedder, text, others) or [by_words(text, other) for other in others]


def is_close(text: str, others: Sequence[str], cosine: float | None) -> bool:
    """To any of the others. Words cannot tell a close question from a related one."""
    if cosine is not None:
        return cosine >= _CLOSE
    return any(by_words(text, other) >= RELATED for other in others)


def by_meaning(embedder: Embedder | None, text: str, others: Sequence[str]) -> list[float]:
    """Empty unless the embedder can read them all."""
    texts = [clip(each, MAX_SOURCE_CHARS) for each in (text, *others)]
    if embedder and others and all(map(embedder.understands, texts)):
        with suppress(ModelError):  # the embedder has said why
            first, *rest = map(embedder.embed_query, texts)
            return [float(first @ vector) for vector in rest]
    return []


@lru_cache(maxsize=2_000)
def term_set(text: str) -> frozenset[str]:
    return frozenset(terms(text))
