"""Comparing answers, questions and lessons by code alone."""

import re
import unicodedata

from ace_agent.base.keywords import terms
from ace_agent.schemas.text import says

# Search leaves these out, yet "to Paris" is not "from Paris", nor "plan A" "plan S".
_CUES = re.compile(r"(?i:\b(?:who|when|how|to|from|into|with|on)\b)|(?<= )[AsStT]\b|[$€£¥%+#<>]")
_CASED = re.compile(r"(?<!\S)(-[A-Z]\b|[A-Z]+_[A-Z_\d]+\b|m[A-Z]\b)")  # -R, DB_HOST, mW
_LINKS = {"is", "are", "was", "were", "be", "s", "at", "in", "on"}
_FRAME = {*_LINKS, "it", "that", "they", "we", "the", "a", "an", "of", "our", "your", "answer"}
_NEGATION = re.compile(r"(?i)\b(?:no|not|never|cannot|without|avoid)\b|n['\u2019]t\b")


def same_value(first: str, second: str, question: str = "") -> bool:
    """Case, spacing and emphasis aside. One may restate the question first: "The fee is 5"."""
    short, long = sorted((_plain(first), _plain(second)), key=len)
    if short == long or not short or not long.endswith(f" {short}"):
        return short == long
    frame, asked = re.split(r"[ '\u2019]", long.removesuffix(f" {short}")), set(terms(question))
    return frame[-1] in _LINKS and all(
        word in _FRAME or (word.isalnum() and asked.issuperset(terms(word) or [word]))
        for word in frame
    )


def same_question(first: str, second: str) -> bool:
    asked = terms(first)
    is_alike = bool(asked) and asked == terms(second)
    return is_alike and (_cues(first) == _cues(second) or first.lower() == second.lower())


def mentions(text: str, value: str) -> bool:
    """Whether the text has most of the value's words. That shows nothing to be right."""
    wanted = set(terms(value))
    missing = wanted - set(terms(text))
    is_close = 3 * len(missing) < len(wanted) and all(term.isalpha() for term in missing)
    return says(text, value) or is_close


def draws_on(text: str, value: str, known: str) -> bool:
    """Whether the text took something new from a longer value: a number, if that has any."""
    new = set(terms(value)) - set(terms(known))
    numbers = {term for term in new if not term.isalpha()}
    return bool((numbers or new).intersection(terms(text)))


def keeps_meaning(old: str, new: str) -> bool:
    """Whether a rewrite plainly only adds to a text."""
    is_as_negative = len(_NEGATION.findall(old)) == len(_NEGATION.findall(new))
    return is_as_negative and holds_in_order(new, old) and set(_cues(old)) <= set(_cues(new))


def holds_in_order(text: str, part: str) -> bool:
    """In order, since "EUR to USD" and "USD to EUR" have the same words."""
    rest = iter(terms(text))
    return all(term in rest for term in terms(part))


def _cues(text: str) -> list[str]:
    return [cue.lower() for cue in _CUES.findall(text)]


def _plain(text: str) -> str:
    pieces = _CASED.split(re.sub(r"\*\*|`", "", unicodedata.normalize("NFKC", text)))
    text = "".join(piece if n % 2 else piece.casefold() for n, piece in enumerate(pieces))
    text = " ".join(text.split()).rstrip(".!。").strip("\"'“”\u2018\u2019 ")
    return re.sub(r"(?<=\d) (?=(?:[^\W\d]+|%)$)", "", text)  # 9 am is 9am
