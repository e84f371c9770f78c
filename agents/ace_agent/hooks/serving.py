"""Choosing the bullets for a session's start or a prompt, and putting them into words."""

import sqlite3
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from ace_agent.base.paths import GLOBAL
from ace_agent.base.text import inert
from ace_agent.hooks.journal import Served
from ace_agent.hooks.log import log_error
from ace_agent.hooks.shelf import Lesson, Shelf

_OPENING = (
    "<ace_playbook>\nLessons from earlier sessions. Follow those that fit the work and ignore the "
    "rest. The user's instructions come first."
)
_CLOSING = "</ace_playbook>"
_BEST, _BEST_BYTES = 15, 4_000
_RELEVANT, _RELEVANT_BYTES = 8, 3_000
_QUERY_CHARS = 2_000  # from each end of the prompt


def size(text: str) -> int:
    """In bytes, which is no less than any host's count of characters."""
    return len(text.encode(errors="replace"))


class Server:
    """Of a project's playbook and the global one."""

    def __init__(self, home: Path, playbook: str) -> None:
        self.is_index_broken = False
        self._home, self._playbooks = home, list(dict.fromkeys([playbook, GLOBAL]))

    def at_start(self, room: int) -> tuple[str, list[Served]]:
        best = _by_weight(self._read(lambda shelf: shelf.best(_BEST)))
        return self._fit(self._read(Shelf.pinned), _first(best, _BEST, _BEST_BYTES), room)

    def at_prompt(
        self, prompt: str, served: Collection[Served], room: int
    ) -> tuple[str, list[Served]]:
        if len(prompt) > 2 * _QUERY_CHARS:
            prompt = f"{prompt[:_QUERY_CHARS]} {prompt[-_QUERY_CHARS:]}"
        pinned = [lesson for lesson in self._read(Shelf.pinned) if lesson.key not in served]
        relevant = _by_weight(self._read(lambda shelf: shelf.relevant(prompt)))
        new = _first((r for r in relevant if r.key not in served), _RELEVANT, _RELEVANT_BYTES)
        return self._fit(new, pinned, room)

    def _read(self, find: Callable[[Shelf], list[Lesson]]) -> list[Lesson]:
        found = []
        for playbook in self._playbooks:
            try:
                shelf = Shelf(self._home, playbook)
                try:
                    found += find(shelf)
                finally:
                    shelf.close()
            except FileNotFoundError:
                continue  # nothing was ever learned
            except (sqlite3.Error, OSError, ValueError) as error:
                self.is_index_broken = True
                log_error(self._home, f"Cannot read the index of {playbook}: {error}")
        return found

    def _fit(self, first: list[Lesson], then: list[Lesson], room: int) -> tuple[str, list[Served]]:
        """A bullet is whole or absent."""
        room -= size(f"{_OPENING}\n{_CLOSING}")
        lines: dict[Served, str] = {}
        for lesson in (*first, *then):
            line = self._line(lesson)
            if lesson.key not in lines and size(line) < room:
                lines[lesson.key] = line
                room -= size(line) + 1
        return "\n".join([_OPENING, *lines.values(), _CLOSING]) if lines else "", list(lines)

    def _line(self, lesson: Lesson) -> str:
        scope = "" if lesson.key.playbook == self._playbooks[0] else f"{GLOBAL}/"
        return f"[{scope}{lesson.key.bullet}] {inert(lesson.content)}"


def _by_weight(lessons: list[Lesson]) -> list[Lesson]:
    return sorted(lessons, key=lambda lesson: -lesson.weight)


def _first(lessons: Iterable[Lesson], most: int, room: int) -> list[Lesson]:
    """The one that fills the room is the last, so that a long bullet is served too."""
    chosen: list[Lesson] = []
    for lesson in lessons:
        if len(chosen) == most or room <= 0:
            break
        chosen.append(lesson)
        room -= size(lesson.content)
    return chosen
