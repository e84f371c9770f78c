"""Text that any database or terminal can hold."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

# JSON can carry NUL and half a surrogate pair; PostgreSQL and UTF-8 cannot.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def storable(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)


def printable(text: str) -> str:
    """With no character that a terminal would act on."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text.replace("\r\n", "\n"))


def clip(text: str, limit: int) -> str:
    """At most `limit` characters, from both ends: questions and errors tend to come last."""
    if len(text) <= limit:
        return text
    gap = " […] "
    tail = (limit - len(gap)) // 2
    return text[: limit - len(gap) - tail] + gap + text[len(text) - tail :]


def says(text: str, phrase: str) -> bool:
    """Whether the text holds the phrase as whole words, case, spacing and emphasis aside."""
    text, phrase = (" ".join(re.sub("[*`]", "", t).casefold().split()) for t in (text, phrase))
    body = re.escape(phrase.rstrip(".!。") or phrase)
    # ASCII, because Chinese and Japanese have no spaces. 4 is not in 4.5, 1,004 or -4.
    return bool(re.search(rf"(?<![\w-])(?<!\d[.,]){body}(?![\w-]|[.,]\d)", text, re.ASCII))


def _as_text(value: Any) -> Any:
    if isinstance(value, int | float):
        return str(value)
    return storable(value) if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_as_text)]
