"""Reads JSON, JSON Lines and ADK eval sets into a table, with a row for each case."""

import json
import re
from collections.abc import Iterator
from json import scanner
from typing import Any

from pydantic.alias_generators import to_camel

from ace_agent.training.data.tables import Columns, DataError, Row, Table, Unreadable, bounded

MAX_OBJECTS = 2_000_000
_VALUE_START = re.compile(r"\S")


class _Record(dict[str, Any]):
    """A JSON object that knows on which line it opens."""

    place: str


class _SpelledNumber(float):
    """A JSON number that keeps its spelling, so that 2.50 does not become 2.5."""

    def __init__(self, spelling: str):
        self.spelling = spelling


def read(text: str, columns: Columns, *, one_a_line: bool) -> Table:
    records = bounded(_records(text, one_a_line))
    if records and (turns := _eval_set_turns(records)) is not None:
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


def as_text(value: object) -> str:
    """Turns the value of a cell into the text of a question or an answer."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, _SpelledNumber):
        return value.spelling
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        items = list(map(as_text, value))
        if len(items) == 1 or all(item and "," not in item for item in items):
            return ", ".join(items)
    return json.dumps(value, ensure_ascii=False)


def _decoder() -> json.JSONDecoder:
    """Makes a decoder for one text. It reads each object as a `_Record`."""
    decoder: Any = json.JSONDecoder(
        object_pairs_hook=list,
        parse_float=_SpelledNumber,
        # pandas writes a missing value as NaN.
        parse_constant=lambda name: None if name == "NaN" else name,
    )
    parse_pairs, line, counted_to, objects = decoder.parse_object, 1, 0, 0

    def parse_record(position: tuple[str, int], *options: Any) -> tuple[_Record, int]:
        nonlocal line, counted_to, objects
        if (objects := objects + 1) > MAX_OBJECTS:
            raise DataError("", f"over {MAX_OBJECTS:,} JSON objects; split the file")
        text, start = position
        line, counted_to = line + text.count("\n", counted_to, start), start
        record = _Record()
        record.place = f"line {line}"
        pairs, end = parse_pairs(position, *options)
        record.update(pairs)
        if len(record) < len(pairs):
            raise DataError(record.place, "an object has the same key twice; remove one")
        return record, end

    decoder.parse_object = parse_record
    # The default scanner, in C, never calls `parse_object`.
    decoder.scan_once = scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    return decoder  # type: ignore[no-any-return]


def _records(text: str, one_a_line: bool) -> Iterator[_Record]:
    """Yields each object at the top of the text, or in a list there."""
    decoder, end = _decoder(), 0
    while found := _VALUE_START.search(text, end):
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A line that was cut short is noticed only on the next one.
            place = _line_at(text, start if one_a_line else error.pos)
            raise DataError(place, f"not valid JSON: {error.msg.removesuffix(' at')}") from None
        except (RecursionError, ValueError):
            raise DataError(_line_at(text, start), "a value is too deep or too long") from None
        for number, item in enumerate(value if isinstance(value, list) else [value], 1):
            if not isinstance(item, _Record):
                what = f"item {number} of the list" if isinstance(value, list) else "this"
                raise DataError(_line_at(text, start), f'{what} is not like {{"question": …}}')
            yield item


def _line_at(text: str, position: int) -> str:
    return "line " + str(1 + text.count("\n", 0, position))


def _unwrapped(record: _Record) -> list[_Record]:
    """Returns the list in a file such as {"version": 1, "data": [...]}."""
    keys = [key for key, value in record.items() if _has_records(value)]
    if len(keys) > 1:
        among = " or ".join(map(repr, keys))
        raise DataError(record.place, f"the cases could be {among}; give each a file of its own")
    return _children(record, keys[0]) if keys else [record]


def _has_records(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, _Record) for item in value)


def _eval_set_turns(records: list[_Record]) -> Iterator[_Record] | None:
    """Returns a case for each turn of an ADK eval set, or None if the records are not one."""
    first = records[0]
    if _get(first, "eval_cases") is not None:
        cases = (case for record in records for case in _children(record, "eval_cases"))
        return (_turn(turn) for case in cases for turn in _children(case, "conversation"))
    if first.keys() <= {"name", "data", "initial_session", "initial_state"} and "name" in first:
        return (turn for case in records for turn in _children(case, "data"))
    return None


def _children(record: _Record, name: str) -> list[_Record]:
    if _get(record, "conversation_scenario"):
        raise DataError(record.place, "a simulated conversation has no fixed question; remove it")
    items = _get(record, name)
    if not (items and isinstance(items, list) and all(isinstance(i, _Record) for i in items)):
        raise DataError(record.place, f"{name!r} must be a list of one or more objects")
    return items


def _turn(turn: _Record) -> _Record:
    case = _Record(question=_said(turn, "user_content"), answer=_said(turn, "final_response"))
    case.place = turn.place
    return case


def _said(turn: _Record, name: str) -> str:
    content = _get(turn, name)
    if content is not None and not isinstance(content, _Record):
        return Unreadable('not like {"parts": [{"text": …}]}')
    parts = _children(content, "parts") if content and content.get("parts") else []
    if any(_get(part, kind) for part in parts for kind in ("inline_data", "file_data")):
        return Unreadable("partly a file or an image; a case holds only text")
    return "\n".join(as_text(p["text"]) for p in parts if p.get("text") and not p.get("thought"))


def _get(record: _Record, name: str) -> Any:
    """Looks a key up in snake case and in camel case, since ADK writes both."""
    return record.get(name, record.get(to_camel(name)))
