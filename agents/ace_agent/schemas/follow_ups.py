"""Recognising an English question that leans on an earlier one."""

import re
from collections.abc import Sequence

from ace_agent.base.keywords import terms

_GOES_ON = re.compile(
    r"(?i)^\W*(?:ok(?:ay)?\W+)?(?:(?:and|but|or|(?:what|how) about|same for)\b"
    r"|(?:in|for|at|on|to|from|with)(?: the)?(?: \w+){1,2}\?)"
)
_POINTS_BACK = re.compile(r"(?i)\b(?:it|its|that|they|them|their|those|he|she|his|her)\b")
_ASKS_THE_TIME = re.compile(r"(?i)\b(?:time|day|date|month|year) is it\b")
_FOLLOW_UP_TERMS = 4
_READ_CHARS = 600


def subject_of(question: str, earlier: Sequence[str]) -> str:
    """The earlier question that one such as "And in France?" leans on, if it does."""
    if not _leans(question):
        return ""
    return next((asked for asked in reversed(earlier) if not _leans(asked)), "")


def _leans(question: str) -> bool:
    size = len(terms(question[:_READ_CHARS]))
    if _GOES_ON.match(question):
        return size <= _FOLLOW_UP_TERMS
    return size <= 2 and bool(_POINTS_BACK.search(question)) and not _ASKS_THE_TIME.search(question)
