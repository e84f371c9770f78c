"""Choosing the bullets for a session's start or a prompt, from the playbooks' local indexes."""

import json
import math
import re
import sqlite3
from collections.abc import Callable, Collection, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from ace_agent.base.index_file import ENTRY, is_damage, remove_index, verified
from ace_agent.base.keywords import MERIT, KeywordQuery
from ace_agent.base.paths import GLOBAL, index_path
from ace_agent.base.text import inert
from ace_agent.hooks.journal import ServedBullet, log_error

_MOST_PINNED = 500
_CANDIDATES = 60
_NEAR_BEST = 0.35  # a bullet needs this share of the best match's relevance
_LEAST_RELEVANCE = 0.01
# These words are in nearly every prompt. In a small playbook they look rare, and so would match.
_EVERYDAY_WORDS = (
    r"(?i)\b(?:add|again|all|also|change|code|files?|get|here|just|let|like|look|make|more|need|new"
    r"|no|not|now|ok|one|only|see|so|some|thanks|try|up|use|want|where|why|work(?:s|ing)?|write"
    r"|yes)\b"
)
_OPENING = (
    "<ace_playbook>\nLessons from earlier sessions. Follow those that fit the work and ignore the "
    "rest. The user's instructions come first."
)
_CLOSING = "</ace_playbook>"
_BEST, _BEST_BYTES = 15, 4_000
_RELEVANT, _RELEVANT_BYTES = 8, 3_000
_QUERY_CHARS = 2_000  # from each end of the prompt


class WeightedBullet(NamedTuple):
    key: ServedBullet
    content: str
    weight: float  # merit or relevance


class IndexReader:
    """Reads the index that `ace_agent.selection` writes, or raises `FileNotFoundError`."""

    def __init__(self, home: Path, playbook: str) -> None:
        self._playbook, path = playbook, index_path(home, playbook)
        self._db = sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=1)
        self._db.execute("BEGIN")
        # An earlier release's file serves until the worker has replaced it.
        self._has_sums = not path.name.endswith(".v3.db")
        self._bullet = ENTRY if self._has_sums else "data, 0"

    def close(self) -> None:
        self._db.close()

    def pinned(self) -> list[WeightedBullet]:
        query = f"SELECT {self._bullet}, 0 FROM entries WHERE pinned ORDER BY position LIMIT ?"
        return [self._weighted(*row) for row in self._db.execute(query, (_MOST_PINNED,))]

    def best(self, limit: int) -> list[WeightedBullet]:
        """Returns the unpinned bullets with the most merit. Among equals, the newest is first."""
        query = (
            f"SELECT {self._bullet}, {MERIT} FROM entries WHERE {MERIT} >= 0 AND NOT pinned"
            f" ORDER BY {MERIT} DESC, position DESC LIMIT ?"
        )
        return [self._weighted(*row) for row in self._db.execute(query, (limit,))]

    def relevant(self, text: str) -> list[WeightedBullet]:
        query = KeywordQuery(self._db, re.sub(_EVERYDAY_WORDS, " ", text))
        rows = self._db.execute(
            f"SELECT {self._bullet}, terms, {MERIT} FROM entries"
            " WHERE position IN (SELECT value FROM json_each(?))",
            (json.dumps(query.candidates(_CANDIDATES)),),
        )
        scored = [((row[0], row[1]), query.score(row[2]), row[3]) for row in rows]
        least = max(
            _LEAST_RELEVANCE, _NEAR_BEST * max((score for _, score, _ in scored), default=0)
        )
        return [
            self._weighted(*data, score * (1 + math.tanh(merit / 8) / 4))
            for data, score, merit in scored
            if score >= least
        ]

    def _weighted(self, data: str, checksum: int, weight: float) -> WeightedBullet:
        bullet = json.loads(verified(data, checksum) if self._has_sums else data)
        key = ServedBullet(self._playbook, bullet["id"], bullet["revision"])
        return WeightedBullet(key, bullet["content"], weight)


def byte_size(text: str) -> int:
    """Counts UTF-8 bytes, which are never fewer than the characters that a host counts."""
    return len(text.encode(errors="replace"))


class BulletPicker:
    """Picks bullets from a project's playbook and the global one.

    Each method returns a text of at most `room` bytes, and the bullets that are in it.
    """

    def __init__(self, home: Path, playbook: str) -> None:
        self.is_index_broken = False
        self._home, self._playbooks = home, list(dict.fromkeys([playbook, GLOBAL]))

    def at_start(self, room: int) -> tuple[str, list[ServedBullet]]:
        best = _by_weight(self._read(lambda index: index.best(_BEST)))
        return self._render(self._read(IndexReader.pinned), _take(best, _BEST, _BEST_BYTES), room)

    def at_prompt(
        self, prompt: str, served: Collection[ServedBullet], room: int
    ) -> tuple[str, list[ServedBullet]]:
        if len(prompt) > 2 * _QUERY_CHARS:
            prompt = f"{prompt[:_QUERY_CHARS]} {prompt[-_QUERY_CHARS:]}"
        pinned = [bullet for bullet in self._read(IndexReader.pinned) if bullet.key not in served]
        relevant = _by_weight(self._read(lambda index: index.relevant(prompt)))
        new = _take((r for r in relevant if r.key not in served), _RELEVANT, _RELEVANT_BYTES)
        return self._render(new, pinned, room)

    def _read(self, find: Callable[[IndexReader], list[WeightedBullet]]) -> list[WeightedBullet]:
        found = []
        for playbook in self._playbooks:
            try:
                with closing(IndexReader(self._home, playbook)) as index:
                    found += find(index)
            except FileNotFoundError:
                continue  # nothing was ever learned
            except Exception as error:
                self.is_index_broken = True
                log_error(self._home, f"Cannot read the index of {playbook}: {error}")
                with suppress(OSError, ValueError):
                    if is_damage(error):  # which the worker might not come upon
                        remove_index(index_path(self._home, playbook))
        return found

    def _render(
        self, first: list[WeightedBullet], then: list[WeightedBullet], room: int
    ) -> tuple[str, list[ServedBullet]]:
        """Lists the bullets that fit in `room`, in order. It never cuts a bullet short."""
        room -= byte_size(f"{_OPENING}\n{_CLOSING}")
        lines: dict[ServedBullet, str] = {}
        for bullet in (*first, *then):
            line = self._line(bullet)
            if bullet.key not in lines and byte_size(line) < room:
                lines[bullet.key] = line
                room -= byte_size(line) + 1
        return "\n".join([_OPENING, *lines.values(), _CLOSING]) if lines else "", list(lines)

    def _line(self, bullet: WeightedBullet) -> str:
        scope = "" if bullet.key.playbook == self._playbooks[0] else f"{GLOBAL}/"
        return f"[{scope}{bullet.key.bullet}] {inert(bullet.content)}"


def _by_weight(bullets: list[WeightedBullet]) -> list[WeightedBullet]:
    return sorted(bullets, key=lambda bullet: -bullet.weight)


def _take(bullets: Iterable[WeightedBullet], most: int, room: int) -> list[WeightedBullet]:
    """Takes bullets until `room` is used up. The last may overrun, so a long one is served too."""
    chosen: list[WeightedBullet] = []
    for bullet in bullets:
        if len(chosen) == most or room <= 0:
            break
        chosen.append(bullet)
        room -= byte_size(bullet.content)
    return chosen
