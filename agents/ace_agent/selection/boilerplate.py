"""Finding what sets a long question apart from the others."""

import re
import threading
from collections.abc import Callable, Iterable
from itertools import groupby

from ace_agent.base.keywords import UNSPACED
from ace_agent.base.text import clip

LONG = 400  # characters
_COMPARED_CHARS = 30_000
_RUN = 6  # words in a row that count as a shared passage
_TEMPLATE = 2  # other questions that must share it; one may simply be similar
REMEMBERED = 12
_WORD = re.compile(f"\\W*(?:[{UNSPACED}]|[^\\W{UNSPACED}]+|$)")


class Boilerplate:
    """Passages that recent long questions share, wherever in them they stand."""

    def __init__(self, earlier_questions: Callable[[], Iterable[str]]) -> None:
        self._earlier_questions = earlier_questions
        self._recent: dict[int, set[int]] = {}
        self._lock = threading.Lock()

    def strip(self, question: str) -> str:
        if len(question) < LONG:
            return question
        words = _words(question)
        runs = _runs(words)
        with self._lock:
            if not self._recent:
                for earlier in self._earlier_questions():
                    if len(earlier) >= LONG:
                        self._remember(_runs(_words(earlier)))
            others = self._remember(runs)
        # A question that was only lengthened or shortened is the same one again, not a template.
        ours = set(runs)
        others = [other for other in others if not (other <= ours or ours <= other)]
        is_shared = [False] * len(words)
        for start, run in enumerate(runs):
            if sum(run in other for other in others) >= _TEMPLATE:
                is_shared[start : start + _RUN] = [True] * _RUN
        passages = groupby(zip(is_shared, words, strict=True), key=lambda pair: pair[0])
        own = ["".join(word for _, word in group) for shared, group in passages if not shared]
        text = " ".join(passage.strip() for passage in own)
        return text if re.search(r"\w", text) else "".join(words)

    def _remember(self, runs: list[int]) -> list[set[int]]:
        """Returns the other questions."""
        key = hash(tuple(runs))
        self._recent.pop(key, None)
        others = list(self._recent.values())
        self._recent[key] = set(runs)
        if len(self._recent) > REMEMBERED:
            del self._recent[next(iter(self._recent))]
        return others


def _words(text: str) -> list[str]:
    """Each with the punctuation before it, so that joining them gives the text."""
    return [word for word in _WORD.findall(clip(text, _COMPARED_CHARS)) if word]


def _runs(words: list[str]) -> list[int]:
    return [hash(tuple(words[start : start + _RUN])) for start in range(len(words) - _RUN + 1)]
