"""Reading a session's events. A request lasts through confirmations, until the next question."""

import shlex
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from google.adk.events import Event
from google.adk.sessions import Session

STEP_LIMIT = "step_limit_reached"  # marks the answer that ends a run at the limit


class Call(NamedTuple):
    name: str
    arguments: dict[str, Any]
    result: dict[str, Any] | None


def request(session: Session, *, whole: bool = False) -> tuple[str, list[Event]]:
    """The latest question, and the events since. The `whole` request goes on past `continue`."""
    events = session.events
    for number in reversed(range(len(events))):
        if events[number].author == "user" and (text := text_of(events[number])):
            last = next((e for e in reversed(events[:number]) if e.content), None)
            was_cut = last and STEP_LIMIT in (last.custom_metadata or {})
            if not (whole and was_cut and text.lower().startswith("continue")):
                return text, events[number + 1 :]
    return "", events


def problem_of(result: dict[str, Any] | None) -> str | None:
    result = result or {}
    code = result.get("exit_code")
    return result.get("error") or result.get("not_run") or (f"exit code {code}" if code else None)


def text_of(event: Event) -> str:
    parts = (event.content.parts if event.content else None) or []
    return "".join(part.text or "" for part in parts if not part.thought).strip()


def calls(events: Iterable[Event]) -> Iterator[Call]:
    """The model's own, each with its last result: the first may only ask for confirmation."""
    events = list(events)
    results = {r.id: r.response for event in events for r in event.get_function_responses()}
    for event in events:
        for call in event.get_function_calls():
            if call.name and not call.name.startswith("adk_"):
                yield Call(call.name, call.args or {}, results.get(call.id))


def describe(name: str, arguments: dict[str, Any]) -> str:
    """A call in a few words: its command, its path, or whatever it is about."""
    if isinstance(command := arguments.get("command"), list):
        return f"{name} {shlex.join(map(str, command))}"
    subjects = ("command", "method", "url", "name", "path", "query", "process_id", "next_step")
    return " ".join([name, *(str(arguments[key]) for key in subjects if key in arguments)])
