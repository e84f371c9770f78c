"""ADK eval sets, a case for each turn. The flat list of query and reference is ordinary JSON."""

from collections.abc import Iterator
from typing import Any

from pydantic.alias_generators import to_camel

from ace_agent.training.data.json_values import Record, as_text
from ace_agent.training.data.tables import DataError, Unreadable


def turns(records: list[Record]) -> Iterator[Record] | None:
    """None if the records are no eval set."""
    first = records[0]
    if _get(first, "eval_cases") is not None:
        cases = (case for record in records for case in children(record, "eval_cases"))
        return (_turn(turn) for case in cases for turn in children(case, "conversation"))
    if first.keys() <= {"name", "data", "initial_session", "initial_state"} and "name" in first:
        return (turn for case in records for turn in children(case, "data"))
    return None


def children(record: Record, name: str) -> list[Record]:
    if _get(record, "conversation_scenario"):
        raise DataError(record.place, "a simulated conversation has no fixed question; remove it")
    items = _get(record, name)
    if not (items and isinstance(items, list) and all(isinstance(i, Record) for i in items)):
        raise DataError(record.place, f"{name!r} must be a list of one or more objects")
    return items


def _turn(turn: Record) -> Record:
    case = Record(question=_said(turn, "user_content"), answer=_said(turn, "final_response"))
    case.place = turn.place
    return case


def _said(turn: Record, name: str) -> str:
    content = _get(turn, name)
    if content is not None and not isinstance(content, Record):
        return Unreadable('not like {"parts": [{"text": …}]}')
    parts = children(content, "parts") if content and content.get("parts") else []
    if any(_get(part, kind) for part in parts for kind in ("inline_data", "file_data")):
        return Unreadable("partly a file or an image; a case holds only text")
    return "\n".join(as_text(p["text"]) for p in parts if p.get("text") and not p.get("thought"))


def _get(record: Record, name: str) -> Any:
    """ADK writes both spellings of a key."""
    return record.get(name, record.get(to_camel(name)))
