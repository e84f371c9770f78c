"""Turns ADK's eval sets, in their current and older forms, into a record for each turn."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic.alias_generators import to_camel

from ace_agent.training.data.records import Record, as_text
from ace_agent.training.data.tables import DataError, Unreadable

MAX_TURNS = 200
_OLDER_KEYS = {"name", "data", "initial_session", "initial_state"}


def turns_of(records: list[Record], *, one_a_line: bool) -> Iterator[Record] | None:
    """Each turn has the conversation before it. None if the records are not an eval set."""
    first = records[0]
    if _get(first, "eval_cases") is not None:
        cases = (case for record in records for case in _children(record, "eval_cases"))
        return (turn for case in cases for turn in _current(case))
    if first.keys() <= _OLDER_KEYS and "name" in first:
        return (turn for case in records for turn in _older(_children(case, "data"), case))
    if not one_a_line and first.keys() >= {"query", "expected_tool_use"}:
        return _older(records, Record())  # ADK runs such a file as one conversation
    return None


def _current(case: Record) -> Iterator[Record]:
    turns = (
        Record.at(
            turn.place,
            question=_said(turn, "user_content"),
            answer=_said(turn, "final_response"),
            expected_tool_calls=_calls(turn),
        )
        for turn in _children(case, "conversation")
    )
    state = _get(_object(case, "session_input"), "state")
    return _in_conversation(turns, state, "question", "answer")


def _older(turns: list[Record], case: Record) -> Iterator[Record]:
    renamed = (
        Record.at(turn.place, **{"expected_tool_calls": turn.get("expected_tool_use"), **turn})
        for turn in turns
    )
    state = _object(case, "initial_session").get("state") or case.get("initial_state")
    return _in_conversation(renamed, state, "query", "reference")


def _in_conversation(
    turns: Iterable[Record], state: object, question: str, answer: str
) -> Iterator[Record]:
    earlier: list[tuple[str, str]] = []
    for turn in turns:
        if len(earlier) == MAX_TURNS:
            raise DataError(turn.place, f"a conversation has over {MAX_TURNS} turns; split it")
        turn.update(earlier_turns=list(earlier), initial_state=state)
        yield turn
        earlier.append((as_text(turn.get(question)), as_text(turn.get(answer))))


def _calls(turn: Record) -> object:
    """A set that was saved from ADK's web UI lists events, and one that was written lists calls."""
    between = _object(turn, "intermediate_data")
    if not _get(between, "invocation_events"):
        return _get(between, "tool_uses") or []
    contents = (_object(event, "content") for event in _children(between, "invocation_events"))
    parts = (part for c in contents if c.get("parts") for part in _children(c, "parts"))
    calls = (_object(part, "function_call") for part in parts)
    # ADK's own requests, such as for a confirmation, are not the model's choice.
    return [call for call in calls if call and not str(call.get("name")).startswith("adk_request_")]


def _children(record: Record, name: str) -> list[Record]:
    if _get(record, "conversation_scenario"):
        raise DataError(record.place, "a simulated conversation has no fixed question; remove it")
    items = _get(record, name)
    if not (items and isinstance(items, list) and all(isinstance(i, Record) for i in items)):
        raise DataError(record.place, f"{name!r} must be a list of one or more objects")
    return items


def _object(record: Record, name: str) -> Record:
    found = _get(record, name) or Record()
    if not isinstance(found, Record):
        raise DataError(record.place, f"{name!r} must be an object")
    return found


def _said(turn: Record, name: str) -> str:
    content = _get(turn, name)
    if content is not None and not isinstance(content, Record):
        return Unreadable('not like {"parts": [{"text": …}]}')
    parts = _children(content, "parts") if content and content.get("parts") else []
    if any(_get(part, kind) for part in parts for kind in ("inline_data", "file_data")):
        return Unreadable("partly a file or an image; a case holds only text")
    return "\n".join(as_text(p["text"]) for p in parts if p.get("text") and not p.get("thought"))


def _get(record: Record, name: str) -> Any:
    """Looks a key up in snake case and in camel case, since ADK writes both."""
    return record.get(name, record.get(to_camel(name)))
