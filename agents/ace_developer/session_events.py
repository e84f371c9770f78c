"""Reading a session's events: the request, its calls, and how its commands ended."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from google.adk.events import Event
from google.adk.sessions import Session
from google.genai import types

STEP_LIMIT = "step_limit_reached"  # marks the answer that ends a run at a limit
_TEST_RUN = re.compile(
    r"""(?x) (?:(?:uv|poetry|pipenv|pdm|hatch)\ run\ |npx\ |bundle\ exec\ |env\ |-\S+\ )*
    (?: (?:python[\d.]*\ (?:-\S+\ )*)? (?:pytest|unittest|tox|nox|test_\w+\.py|\w+_test\.py)
      | jest | vitest | mocha | rspec | ctest | node\ --test
      | (?:npm|pnpm|yarn|bun|deno|go|cargo|make|dotnet|mvn|gradlew?|mix)\ (?:run\ )?test\S*
    )(?:\ |$)"""
)
_COMMANDS_TOLD = 12
_SUBJECTS = (
    "command",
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
    if isinstance(command := arguments.get("command"), list):
        return f"{name} {shlex.join(map(str, command))}"
    return " ".join([name, *(str(arguments[key]) for key in _SUBJECTS if key in arguments)])


def feedback_from_commands(events: Sequence[Event]) -> dict[str, Any] | None:
    """Only the last test run gives a score: `grep` and `diff` exit 1 when all is well."""
    lines, score = [], None
    for call in calls_in(events):
        if call.result and isinstance(code := call.result.get("exit_code"), int):
            line = f"{describe_call(call.name, call.arguments)[:200]}: exit code {code}"
            # The Curator reads this and not the steps, and a lesson needs the error's own words.
            ending = str(call.result.get("output", "")).strip().rpartition("\n")[2]
            lines.append(f"{line}, {ending[:200]}" if code and ending else line)
            if _is_test(call.arguments.get("command") or [""]):
                score = float(code == 0)
    return {"score": score, "comment": "\n".join(lines[-_COMMANDS_TOLD:])} if lines else None


def _is_test(command: list[str]) -> bool:
    words = (str(word) for word in command if not re.match(r"\w+=", str(word)))
    return bool(_TEST_RUN.match(" ".join(PurePath(word).name for word in words)))
