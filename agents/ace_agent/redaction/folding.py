"""Rewriting the many spaces, dashes and digits of Unicode as those of ASCII."""

import html
import re
import unicodedata
from functools import lru_cache

PADDING = "\0"
_INVISIBLE = "\u00ad\u180e\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u202d\u2060\ufeff"
_LIKE_A_DASH = "\u2043\u2212\u02d7\u2796\u30fc\uff70"
_ESCAPE = re.compile(r"&(?:[a-z]{3,6}|#\d{2,5}|#x[\da-fA-F]{2,4});|\\u[\da-fA-F]{4}|\\[nrt]")


def fold(text: str) -> str:
    """The result is as long as the text, so a position in one is the same in the other."""
    text = _ESCAPE.sub(_unescaped, text)
    if text.isascii():
        return text
    return text.translate({ord(character): _folded(character) for character in set(text)})


def _unescaped(match: re.Match[str]) -> str:
    escape = match[0]
    if len(escape) == 2:
        return " \n"
    meant = chr(int(escape[2:], 16)) if escape[0] == "\\" else html.unescape(escape)
    return meant.ljust(len(escape), PADDING)


@lru_cache(maxsize=4096)
def _folded(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Zs" or character in _INVISIBLE:
        return " "
    if category == "Pd" or character in _LIKE_A_DASH:
        return "-"
    if category == "Nd":
        return str(unicodedata.decimal(character))
    is_full_width = "\uff01" <= character <= "\uff5e"
    return unicodedata.normalize("NFKC", character) if is_full_width else character
