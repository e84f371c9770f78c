"""Finding the header of a grid, below any title rows."""

from typing import NamedTuple

from ace_agent.training.data.columns import Columns
from ace_agent.training.data.tables import Row, Table

SEARCHED_ROWS = 20


class Fit(NamedTuple):
    """Sorts the likeliest header last."""

    likeness: int
    width: int


def find_header(rows: list[Row], columns: Columns) -> tuple[Fit, int]:
    """The likeliest header and its position, given rows with no empty cells."""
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
    header = rows[position]
    titles = (row for row in rows[:position] if len(row.cells) >= min(2, len(header.cells)))
    return Table(
        header.place,
        {number: str(name) for number, name in header.cells.items()},
        # Files that were joined end to end repeat their header.
        [row for row in rows[position + 1 :] if row.cells != header.cells],
        next((row.place for row in titles), ""),
    )
