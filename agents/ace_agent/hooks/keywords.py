"""BM25 over the index, at a cost that does not grow with it."""

import json
import math
import sqlite3

from ace_agent.hooks.terms import terms

_MAX_TERMS = 300
# FTS5 scores every bullet that holds any term, so it is given only the rarest terms.
_MAX_POSTINGS = 1_200
_MAX_RANKED = 10_000
_COMMON_CANDIDATES = 40
_K1, _B = 1.2, 0.75


class KeywordQuery:
    def __init__(self, db: sqlite3.Connection, text: str) -> None:
        self._db = db
        wanted = list(dict.fromkeys(terms(text)))
        self._holders: dict[str, int] = dict(
            db.execute(
                "SELECT term, bullets FROM terms WHERE term IN (SELECT value FROM json_each(?))"
                " ORDER BY bullets LIMIT ?",
                (json.dumps(wanted), _MAX_TERMS),
            )
        )
        size, length = db.execute("SELECT bullets, length FROM state").fetchone()
        self._mean_length = length / size if length else 1
        self._rarity = {
            term: math.log(1 + (size - holders + 0.5) / (holders + 0.5))
            for term, holders in self._holders.items()
        }
        # Words that no bullet has count too: a match on one word in ten is a weak one.
        unknown = len(wanted) - len(self._holders)
        self._best_possible = sum(self._rarity.values()) + unknown * math.log(1 + size) / 4

    def candidates(self, limit: int) -> list[int]:
        """The positions of bullets worth scoring."""
        rare, common, postings = [], [], 0
        for term, holders in self._holders.items():
            postings += holders
            if postings <= _MAX_POSTINGS:
                rare.append(f'"{term}"')
            else:
                common.append(f'"{term}"')
        found = self._match(" OR ".join(rare), "rank", limit) if rare else []
        # With little else to go on, common words are worth ranking by, up to a point.
        is_sparse = len(found) < _COMMON_CANDIDATES
        wanted = limit if is_sparse else _COMMON_CANDIDATES
        can_rank = is_sparse and common and self._holders[common[0][1:-1]] <= _MAX_RANKED
        for count in range(min(len(common), 4), 0, -1):
            order = "rank" if can_rank else "rowid DESC"
            found += (together := self._match(" AND ".join(common[:count]), order, wanted))
            if len(together) == wanted:
                break
        return found

    def score(self, bullet_terms: str) -> float:
        """From 0 to 1. A bullet that has each word of the query once scores about a half."""
        words = bullet_terms.split()
        damping = _K1 * (1 - _B + _B * len(words) / self._mean_length)
        total = 0.0
        for term in sorted(self._rarity.keys() & words):
            count = words.count(term)
            total += self._rarity[term] * count / (count + damping)
        return total / self._best_possible if total else 0.0

    def _match(self, query: str, order: str, limit: int) -> list[int]:
        sql = f"SELECT rowid FROM words WHERE words MATCH ? ORDER BY {order} LIMIT ?"
        return [position for (position,) in self._db.execute(sql, (query, limit))]
