"""What a rule reports."""

from typing import NamedTuple


class Finding(NamedTuple):
    """A stretch of text to replace. `kind` is the word in its placeholder."""

    kind: str
    start: int
    end: int
    name_chars: int = 0  # how far before `start` the name of a secret begins
