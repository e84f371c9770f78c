"""Every format is read into a table. This module finds its header and the role of each column."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, TypeVar

from ace_agent.base.text import one_line

MAX_FILE_BYTES = 100_000_000
MAX_ROWS = 500_000
MAX_CHARS = 200_000
T = TypeVar("T")
USUAL = {
    "question": {"question", "input", "query", "prompt", "text"},
    "answer": {"answer", "target", "label", "category", "expected", "groundtruth"}
    | {"reference", "expectedanswer", "expectedoutput"},
    "context": {"context"},
}
SEARCHED_ROWS = 20


class DataError(Exception):
    """Says what is wrong with a file, and where. An empty place means the whole file."""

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
    """Collects the rows, and stops as soon as there are too many."""
    kept = list(islice(rows, MAX_ROWS + 1))
    if len(kept) > MAX_ROWS:
        raise DataError("", f"over {MAX_ROWS:,} rows; split the file")
    return kept


@dataclass(frozen=True)
class Columns:
    """Holds the column names that the user gave. None means a usual name, and "" no column."""

    question: str | None
    answer: str | None
    context: str | None

    def likeness(self, names: Iterable[str]) -> int:
        """Scores a row as a header: a point for a question's name, and one for an answer's."""
        keys = set(map(_key, names))
        # Usual names count too, so that a mistyped flag is reported against the right row.
        known = {
            role: USUAL[role] | ({_key(given)} if given else set())
            for role, given in vars(self).items()
        }
        return bool(keys & (known["question"] | known["context"])) + bool(keys & known["answer"])

    def locate(self, table: Table, need_answers: bool) -> dict[str, int]:
        """Returns the column number of each role that the table has."""
        found: dict[str, int] = {}
        # Flags first: a column that one of them takes is no candidate for another role.
        for role, given in sorted(vars(self).items(), key=lambda item: item[1] is None):
            free = {n: name for n, name in table.names.items() if n not in found.values()}
            keys = USUAL[role] if given is None else {_key(given)}
            exact = [n for n, name in free.items() if name == given]
            matches = exact or [n for n, name in free.items() if _key(name) in keys]
            if len(matches) > 1:
                names = [free[n] for n in matches]
                fix = "choose" if len(set(names)) > 1 else "rename one, or choose"
                problem = f"the {role} could be {' or '.join(map(repr, names))}"
                raise DataError(table.place, f"{problem}; {fix} with --{role}-column")
            if matches:
                found[role] = matches[0]
            elif given:
                raise _missing(table, role, f"column {given!r} for the {role}", free.values())
        if "question" not in found and "context" in found:
            found["question"] = found.pop("context")
        for role in ("question", "answer") if need_answers else ("question",):
            if role not in found:
                raise _missing(table, role, f"{role} column", table.names.values())
        return found


def optional_columns(table: Table, names: Iterable[str]) -> dict[str, int]:
    """Returns the number of each that the table has, however its name is cased or spaced."""
    wanted = {_key(name): name for name in names}
    found: dict[str, int] = {}
    for number, spelled in table.names.items():
        if (name := wanted.get(_key(spelled))) and found.setdefault(name, number) != number:
            raise DataError(table.place, f"two columns are named like {name!r}; rename one")
    return found


def _key(name: str) -> str:
    return re.sub(r"[\s_\ufeff-]", "", name[:200].casefold())


def _missing(table: Table, role: str, what: str, names: Iterable[str]) -> DataError:
    among = one_line(str(list(names)), 200)
    return DataError(table.place, f"no {what} among {among}; name one with --{role}-column")


class Fit(NamedTuple):
    """Says how well a row would do as the header. The best sorts last."""

    likeness: int
    width: int


def find_header(rows: list[Row], columns: Columns) -> tuple[Fit, int]:
    """Returns the likeliest header's fit and position. The rows must have no empty cells."""
    fits = []
    widest = 0
    for row in rows[:SEARCHED_ROWS]:
        likeness = columns.likeness(map(str, row.cells.values()))
        # Below rows that look like data, one known name is chance: "query" can be a label.
        fits.append(Fit(0 if likeness == 1 and widest > 1 else likeness, len(row.cells)))
        widest = max(widest, len(row.cells))
    best = max(fits, default=Fit(0, 0))
    # With no known name, the first row of several cells is the one to report.
    enough = Fit(best.likeness, 1 if best.likeness else 2)
    return best, next((n for n, fit in enumerate(fits) if fit >= enough), 0)


def table_below(rows: list[Row], position: int) -> Table:
    """Makes a table whose header is the row at `position`."""
    header = rows[position]
    titles = (row for row in rows[:position] if len(row.cells) >= min(2, len(header.cells)))
    return Table(
        header.place,
        {number: str(name) for number, name in header.cells.items()},
        # Files that were joined end to end repeat their header.
        [row for row in rows[position + 1 :] if row.cells != header.cells],
        next((row.place for row in titles), ""),
    )
