"""Making any text fit to store, to print, or to put into a message."""

import re

# JSON can carry NUL and half a surrogate pair; PostgreSQL and UTF-8 cannot.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# Only what would take effect is escaped, so that API clients read most text unchanged.
_ACTIVE = re.compile(
    r"""[\\`*~]
      | (?<![^\W_])_ | _(?![^\W_])   # not inside a word
      | <(?=[A-Za-z/!?])             # a tag
      | (?<=\])[(:]                  # a link, an image or a definition
      | &(?=\#?\w+;)                 # an entity
      | ^[\#>+-]""",
    re.VERBOSE,
)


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


def one_line(error: object, limit: int = 300) -> str:
    """Someone else's error message, flattened and cut to fit inside one of ours."""
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= limit else text[: limit - 1] + "…"


def plain(text: str) -> str:
    """The text on one line, with no Markdown in effect."""
    return _ACTIVE.sub(r"\\\g<0>", " ".join(text.split()))


def fenced(text: str, language: str) -> str:
    longest = max(map(len, re.findall(r"`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def inert(text: str) -> str:
    """Indented and escaped, so that it can neither pose as a line of ours nor end our wrapper."""
    text = "\n  ".join(text.strip().splitlines())
    return re.sub(r"(?i)<(?=\s*(?:/\s*)?(?:ace_|system-reminder))", "&lt;", text)


def estimate_tokens(text: str) -> int:
    """Four ASCII characters or one other character to a token: no tokenizer fits every model."""
    ascii_count = len(text.encode("ascii", "ignore"))
    return -(-ascii_count // 4) + len(text) - ascii_count
