"""Reading a playbook's local index, which `ace_agent.selection` writes."""

import json
import math
import re
import sqlite3
from pathlib import Path
from typing import NamedTuple

from ace_agent.base.keywords import MERIT
from ace_agent.base.paths import index_link
from ace_agent.hooks.journal import Served

_MOST_PINNED = 500
_CANDIDATES = 60
_NEAR_BEST = 0.35  # of the best match's relevance
_LEAST = 0.01
# Words of nearly every prompt. In a small playbook they look rare, and so would match.
_EVERYDAY = re.compile(
    r"(?i)\b(?:add|again|all|also|change|code|files?|get|here|just|let|like|look|make|more|need|new"
    r"|no|not|now|ok|one|only|see|so|some|thanks|try|up|use|want|where|why|work(?:s|ing)?|write"
    r"|yes)\b"
)


class Lesson(NamedTuple):
    key: Served
    content: str
    weight: float  # merit or relevance


class Shelf:
    """Raises `FileNotFoundError` for a playbook that has no index."""

    def __init__(self, home: Path, playbook: str) -> None:
        self._playbook = playbook
        path = home / "index" / index_link(home, playbook).read_text(encoding="utf-8")
        self._db = sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=1)
        self._db.execute("BEGIN")

    def close(self) -> None:
        self._db.close()

    def pinned(self) -> list[Lesson]:
        query = "SELECT data, 0 FROM entries WHERE pinned ORDER BY position LIMIT ?"
        return [self._lesson(*row) for row in self._db.execute(query, (_MOST_PINNED,))]

    def best(self, limit: int) -> list[Lesson]:
        """Of equals, the newest."""
        query = (
            f"SELECT data, {MERIT} FROM entries WHERE {MERIT} >= 0 AND NOT pinned"
            f" ORDER BY {MERIT} DESC, position DESC LIMIT ?"
        )
        return [self._lesson(*row) for row in self._db.execute(query, (limit,))]

    def relevant(self, text: str) -> list[Lesson]:
        from ace_agent.base.keywords import KeywordQuery

        query = KeywordQuery(self._db, _EVERYDAY.sub(" ", text))
        rows = self._db.execute(
            f"SELECT data, terms, {MERIT} FROM entries"
            " WHERE position IN (SELECT value FROM json_each(?))",
            (json.dumps(query.candidates(_CANDIDATES)),),
        )
        scored = [(data, query.score(terms), merit) for data, terms, merit in rows]
        least = max(_LEAST, _NEAR_BEST * max((score for _, score, _ in scored), default=0))
        return [
            self._lesson(data, score * (1 + math.tanh(merit / 8) / 4))
            for data, score, merit in scored
            if score >= least
        ]

    def _lesson(self, data: str, weight: float) -> Lesson:
        bullet = json.loads(data)
        key = Served(self._playbook, bullet["id"], bullet["revision"])
        return Lesson(key, bullet["content"], weight)
