"""Making any text fit to store, to print, or to put into a message."""

import json
import re

# Every hook imports this module, so its patterns are left for `re` to compile on first use.
# JSON can carry NUL and half a surrogate pair; PostgreSQL and UTF-8 cannot.
_UNSTORABLE = "[\x00\ud800-\udfff]"
_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f]"
# Only what would take effect is escaped, so that API clients read most text unchanged.
_ACTIVE = r"""(?x)
        [\\`*~]
      | (?<![^\W_])_ | _(?![^\W_])   # not inside a word
      | <(?=[A-Za-z/!?])             # a tag
      | (?<=\])[(:]                  # a link, an image or a definition
      | &(?=\#?\w+;)                 # an entity
      | ^[\#>+-]"""
_ESCAPES = {"n": "\n", "t": "\t", "r": "", '"': '"', "\\": "\\"}


def half_a_pair(text: str) -> str | None:
    """Says so, after a subject, if the text holds a lone surrogate."""
    if text.isascii() or not (found := re.search("[\ud800-\udfff]", text)):
        return None
    code = f"\\u{ord(found[0]):04x}"
    return f"holds a lone surrogate ({code}), as text does that was cut inside an emoji"


def storable(text: str) -> str:
    if text.isascii() and "\0" not in text:  # the usual case, in a tenth of the time
        return text
    return re.sub(_UNSTORABLE, "\ufffd", text)


def printable(text: str) -> str:
    """Escapes each character that a terminal would act on."""
    return re.sub(_CONTROL, lambda match: f"\\x{ord(match[0]):02x}", text.replace("\r\n", "\n"))


def clip(text: str, limit: int) -> str:
    """Cuts the middle out of a text over `limit`, since questions and errors tend to come last."""
    if len(text) <= limit:
        return text
    gap = " […] "
    tail = (limit - len(gap)) // 2
    return text[: limit - len(gap) - tail] + gap + text[len(text) - tail :]


def one_line(error: object, limit: int = 300) -> str:
    """Flattens and cuts someone else's error message, so that it fits inside one of ours."""
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= limit else text[: limit - 1] + "…"


def plain(text: str) -> str:
    """Puts the text on one line, and escapes any Markdown in it."""
    return re.sub(_ACTIVE, r"\\\g<0>", " ".join(text.split()))


def unescaped_json(value: object) -> str:
    """Writes a value for people to read. Redaction would miss a key after an escaped newline."""
    try:
        dumped = json.dumps(value, ensure_ascii=False, default=_unserialisable)
    except (TypeError, ValueError, RecursionError):
        return str(value)
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[0]), dumped)


def _unserialisable(value: object) -> str:
    return f"[{len(value):,} bytes]" if isinstance(value, bytes) else str(value)


def fenced(text: str, language: str) -> str:
    longest = max(map(len, re.findall(r"`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def inert(text: str) -> str:
    """Indents and escapes a text, so that it cannot pose as a line of ours or close our tag."""
    text = "\n  ".join(text.strip().splitlines())
    return re.sub(r"(?i)<(?=\s*(?:/\s*)?(?:ace_|system-reminder))", "&lt;", text)


def estimate_tokens(text: str) -> int:
    """Counts a token for four ASCII characters or one other, as no tokenizer fits every model."""
    ascii_count = len(text.encode("ascii", "ignore"))
    return -(-ascii_count // 4) + len(text) - ascii_count
