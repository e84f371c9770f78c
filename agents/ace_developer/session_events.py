"""Reading a session's events: the request, its calls, and how its commands ended."""

import shlex
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from google.adk.events import Event
from google.adk.sessions import Session
from google.genai import types

COMMANDS = ("run_command", "start_process")
STEP_LIMIT = "step_limit_reached"  # marks the answer that ends a run at a limit
_SUBJECTS = (
    "method",
    "url",
    "name",
    "pattern",
    "path",
    "query",
    "process_id",
    "next_step",
)


class ToolCall(NamedTuple):
    id: str | None
    name: str
    arguments: dict[str, Any]
    result: dict[str, Any] | None


def latest_request(session: Session, *, whole: bool = False) -> tuple[str, list[Event]]:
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


def calls_in(events: Iterable[Event]) -> Iterator[ToolCall]:
    """The model's own, each with its last result: the first may only ask for confirmation."""
    events = list(events)
    results = {r.id: r.response for event in events for r in event.get_function_responses()}
    for event in events:
        for call in event.get_function_calls():
            if call.name and not call.name.startswith("adk_"):
                yield ToolCall(call.id, call.name, call.args or {}, results.get(call.id))


def results_in(event: Event) -> list[types.FunctionResponse]:
    """Without ADK's requests for confirmation, which it words as errors, and their replies."""
    asked = event.actions.requested_tool_confirmations
    replies = event.get_function_responses()
    return [r for r in replies if r.id not in asked and not (r.name or "").startswith("adk_")]


def describe_call(name: str, arguments: dict[str, Any]) -> str:
    """A call in a few words: its command, its path, or whatever it is about."""
    if name in COMMANDS:
        command = arguments.get("command", "")
        return f"{name} {shlex.join(map(str, command)) if isinstance(command, list) else command}"
    return " ".join([name, *(str(arguments[key]) for key in _SUBJECTS if key in arguments)])
