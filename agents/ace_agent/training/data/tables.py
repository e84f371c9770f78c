"""What every format is read into, and how much of it there may be."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import NamedTuple, TypeVar

MAX_FILE_BYTES = 100_000_000
MAX_ROWS = 500_000
MAX_CHARS = 200_000

T = TypeVar("T")


class DataError(Exception):
    """What is wrong with a file, and where. An empty place means the whole file."""

    def __init__(self, place: str, problem: str):
        super().__init__(f", {place}: {problem}" if place else f": {problem}")


class Unreadable(str):
    """A cell with no usable value. It is an error only in a column that is read."""


class Row(NamedTuple):
    place: str
    cells: Mapping[int, object]  # by column number; an empty cell may be left out


class Table(NamedTuple):
    place: str  # of the header
    names: Mapping[int, str]
    rows: list[Row]
    doubtful: str = ""  # the place of a row that was skipped as a title, but looks like data


def bounded(rows: Iterable[T]) -> list[T]:
    kept = list(islice(rows, MAX_ROWS + 1))
    if len(kept) > MAX_ROWS:
        raise DataError("", f"over {MAX_ROWS:,} rows; split the file")
    return kept
