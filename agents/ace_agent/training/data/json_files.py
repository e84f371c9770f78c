"""JSON and JSON Lines: an object for each case."""

from collections.abc import Iterator
from typing import Any

from ace_agent.training.data import eval_sets
from ace_agent.training.data.columns import Columns
from ace_agent.training.data.decoding import line_at
from ace_agent.training.data.json_values import Record, parse
from ace_agent.training.data.tables import DataError, Row, Table, bounded


def read(text: str, columns: Columns, *, one_a_line: bool) -> Table:
    records = bounded(_records(text, one_a_line))
    if records and (turns := eval_sets.turns(records)) is not None:
        records = bounded(turns)
    elif len(records) == 1 and not columns.likeness(records[0]):
        records = bounded(_unwrapped(records[0]))
    if not records:
        raise DataError("line 1", "the file has no cases")
    # One set of columns for the file, so that a missing key is not made up for by another.
    names = dict(enumerate(dict.fromkeys(name for record in records for name in record)))
    numbers = {name: number for number, name in names.items()}
    rows = [Row(r.place, {numbers[name]: value for name, value in r.items()}) for r in records]
    return Table(records[0].place, names, rows)


def _records(text: str, one_a_line: bool) -> Iterator[Record]:
    for start, value in parse(text, one_a_line=one_a_line):
        for number, item in enumerate(value if isinstance(value, list) else [value], 1):
            if not isinstance(item, Record):
                what = f"item {number} of the list" if isinstance(value, list) else "this"
                raise DataError(line_at(text, start), f'{what} is not like {{"question": …}}')
            yield item


def _unwrapped(record: Record) -> list[Record]:
    """The list in a file such as {"version": 1, "data": [...]}."""
    keys = [key for key, value in record.items() if _has_records(value)]
    if len(keys) > 1:
        among = " or ".join(map(repr, keys))
        raise DataError(record.place, f"the cases could be {among}; give each a file of its own")
    return eval_sets.children(record, keys[0]) if keys else [record]


def _has_records(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, Record) for item in value)
