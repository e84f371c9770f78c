"""The values that a JSON file is read into, and any value as the text of a case."""

import json
from typing import Any


class Record(dict[str, Any]):
    """A JSON object that knows on which line it opens."""

    place: str = ""

    @staticmethod
    def at(place: str, /, **values: Any) -> "Record":
        record = Record(values)
        record.place = place
        return record


class SpelledNumber(float):
    """A JSON number that keeps its spelling, so that 2.50 does not become 2.5."""

    def __init__(self, spelling: str):
        self.spelling = spelling


def as_text(value: object) -> str:
    """Turns the value of a cell into the text of a question or an answer."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    if isinstance(value, SpelledNumber):
        return value.spelling
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        items = list(map(as_text, value))
        if len(items) == 1 or all(item and "," not in item for item in items):
            return ", ".join(items)
    return json.dumps(value, ensure_ascii=False)
