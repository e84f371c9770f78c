"""JSON that remembers its lines and the spelling of its numbers."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ace_agent.training.data.decoding import line_at
from ace_agent.training.data.tables import DataError

MAX_OBJECTS = 2_000_000
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\n]')
_START = re.compile(r"\S")


class Record(dict[str, Any]):
    place: str


class _Number(float):
    def __init__(self, spelling: str):
        self.spelling = spelling


def parse(text: str, *, one_a_line: bool) -> Iterator[tuple[int, Any]]:
    """Each top-level value, after its position."""
    places = _object_places(text)

    def record(pairs: list[tuple[str, Any]]) -> Record:
        made = Record(pairs)
        made.place = next(places)
        if len(made) < len(pairs):
            raise DataError(made.place, "an object has the same key twice; remove one")
        return made

    decoder = json.JSONDecoder(
        object_pairs_hook=record,
        parse_float=_Number,
        # pandas writes a missing value as NaN.
        parse_constant=lambda name: None if name == "NaN" else name,
    )
    end = 0
    while found := _START.search(text, end):
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A line that was cut short is noticed only on the next one.
            place = line_at(text, start if one_a_line else error.pos)
            raise DataError(place, f"not valid JSON: {error.msg.removesuffix(' at')}") from None
        except (RecursionError, ValueError):
            raise DataError(line_at(text, start), "a value is too deep or too long") from None
        yield start, value


def as_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, _Number):
        return value.spelling
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        items = list(map(as_text, value))
        if len(items) == 1 or all(item and "," not in item for item in items):
            return ", ".join(items)
    return json.dumps(value, ensure_ascii=False)


def _object_places(text: str) -> Iterator[str]:
    """Where each object opens, in the order that they close, which is the decoder's."""
    line, count, opened = 1, 0, []
    for token in _TOKEN.finditer(text):
        if token[0] == "\n":
            line += 1
        elif token[0] == "{":
            opened.append(line)
        elif token[0] == "}":
            if (count := count + 1) > MAX_OBJECTS:
                raise DataError("", f"over {MAX_OBJECTS:,} JSON objects; split the file")
            yield f"line {opened.pop()}"
