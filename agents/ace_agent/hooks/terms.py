"""Splitting text into search terms."""

import re
import unicodedata
from functools import lru_cache

# Scripts written without spaces: Thai, kana, Han. Korean glues its particles to words.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
# Indic vowel signs are not \w, yet they are part of a word.
_RUNS = re.compile(f"([{UNSPACED}]+)|((?:[^\\W_{UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+)")
_CAMEL_HUMP = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_ACCENT = re.compile("[\u0300-\u036f]")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|ly)$")
_EMPTY_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a about am an and any are as at be been but by can could did do does for from had has "
        "have how i if in into is it its me my of on or our please s should so t than that the "
        "their them then there these they this to us was we were what when which who will with "
        "would you your",
    )
)


def terms(text: str) -> list[str]:
    """Word stems, in order. Unspaced text gives each pair of characters, and each Han one."""
    found: list[str] = []
    for unspaced, word in _RUNS.findall(unicodedata.normalize("NFKC", text)):
        if word:
            found += _word_terms(word[:200])
        else:
            found += [c for c in unspaced if len(unspaced) == 1 or "\u3400" <= c <= "\u9fff"]
            found += [unspaced[i : i + 2] for i in range(len(unspaced) - 1)]
    return found


@lru_cache(maxsize=20_000)
def _word_terms(word: str) -> tuple[str, ...]:
    humps = _CAMEL_HUMP.findall(word) if word.isascii() and word.isalpha() else []
    words = (part.casefold() for part in [word, *(humps if len(humps) > 1 else [])])
    return tuple(_stem(part) for part in words if part not in _EMPTY_WORDS)


def _stem(word: str) -> str:
    """Rough English: charge, charges, charged and charging all give "charg"."""
    if not word.isascii():
        return _ACCENT.sub("", unicodedata.normalize("NFD", word)) or word
    if len(word) < 4 or not word.isalpha():
        return word
    if word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    word = _ENDING.sub("", word)
    if len(word) > 3 and (word[-1] == "e" or word[-1] == word[-2]):
        word = word[:-1]
    return word[:-1] + "i" if len(word) > 3 and word[-1] == "y" else word
