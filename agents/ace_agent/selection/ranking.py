"""One order from keywords, meaning and track record."""

import math
import time
from typing import NamedTuple

from ace_agent.playbook.rules import Scoring
from ace_agent.selection.index import Candidate
from ace_agent.selection.vectors import Nearness

_KEYWORD_SHARE = 0.3
_KEYWORDS_ALONE = 0.6  # for a match that embeddings cannot see, such as an error code
_BY_MEANING_ALONE = 0.1  # the least nearness that counts with no word in common
_HALF_LIFE_DAYS = 90


class Match(NamedTuple):
    position: int
    relevance: float  # about 0 to 1
    cosine: float | None  # None if it was matched by keywords alone


def rank(candidates: list[Candidate], nearness: Nearness | None, scoring: Scoring) -> list[Match]:
    """The relevant candidates, best first."""
    now, weighed = time.time(), []
    for candidate in candidates:
        cosine = nearness.cosine(candidate.position) if nearness else None
        near = nearness.of(cosine) if nearness and cosine is not None else None
        if relevance := _relevance(candidate.keyword_score, near):
            weight = _weight(candidate, scoring, now)
            weighed.append((relevance * weight, Match(candidate.position, relevance, cosine)))
    return [match for _, match in sorted(weighed, reverse=True)]


def _relevance(keywords: float, near: float | None) -> float:
    if near is None:
        return keywords
    if not keywords and near < _BY_MEANING_ALONE:
        return 0
    return max(near + _KEYWORD_SHARE * keywords, _KEYWORDS_ALONE * keywords)


def _weight(candidate: Candidate, scoring: Scoring, now: float) -> float:
    """Enough to order similar matches, and never enough to put a poor match first."""
    record = math.tanh(scoring.total(candidate.helpful, candidate.harmful, candidate.neutral) / 8)
    idle_days = max(0, now - candidate.touched) // 86_400  # whole days, so that runs repeat
    freshness: float = 0.5 ** (idle_days / _HALF_LIFE_DAYS)
    return (1 + record * (0.1 if record > 0 else 0.4)) * (0.8 + 0.2 * freshness)
