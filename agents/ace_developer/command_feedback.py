"""What a request's commands say of the work: their exit codes, and what mended a failure."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from google.adk.events import Event

from ace_agent.base.mended_commands import MENDED, UNMENDED
from ace_agent.base.text import one_line
from ace_developer.command_mends import lesson_from, runs_in
from ace_developer.session_events import ToolCall, calls_in, describe_call
from ace_developer.tools.files import EDITS

_TEST_RUN = re.compile(
    r"""(?x) (?:(?:uv|poetry|pipenv|pdm|hatch)\ run\ |npx\ |bundle\ exec\ |env\ |-\S+\ )*
    (?: (?:python[\d.]*\ (?:-\S+\ )*)? (?:pytest|unittest|tox|nox|test_\w+\.py|\w+_test\.py)
      | jest | vitest | mocha | rspec | ctest | node\ --test
      | (?:npm|pnpm|yarn|bun|deno|go|cargo|make|dotnet|mvn|gradlew?|mix)\ (?:run\ )?test\S*
    )(?:\ |$)"""
)
_COMMANDS_TOLD = 12
_TOLD_CHARS = 200
_CHANGES = (*EDITS, "delete_file", "delete_folder", "create_folder")


def feedback_from_commands(events: Sequence[Event]) -> dict[str, Any] | None:
    """Only the last test run gives a score: `grep` and `diff` exit 1 when all is well."""
    calls, lines, score = list(calls_in(events)), [], None
    for call in calls:
        if call.result and isinstance(code := call.result.get("exit_code"), int):
            asked = one_line(describe_call(call.name, call.arguments), _TOLD_CHARS)
            # The Curator reads this and not the steps, and a lesson needs the error's own words.
            ending = str(call.result.get("output", "")).strip().rpartition("\n")[2]
            why = f", {ending[:_TOLD_CHARS]}" if code and ending else ""
            lines.append(f"{asked}: exit code {code}{why}")
            if any(_TEST_RUN.match(" ".join(run.words)) for run in runs_in([call])):
                score = float(code == 0)
    told = [*lines[-_COMMANDS_TOLD:], *_conclusion(calls)]
    return {"score": score, "comment": "\n".join(told)} if lines else None


def _conclusion(calls: list[ToolCall]) -> list[str]:
    """Nothing after a change to the files counts, since that may be what mended the command."""
    failures = [n for n, call in enumerate(calls) if any(r.complains for r in runs_in([call]))]
    for number in failures:
        since = takewhile(lambda call: call.name not in _CHANGES, calls[number:])
        if lesson := lesson_from(*runs_in(since)):
            return [MENDED + lesson]
    runs = list(runs_in(calls))
    passes_now = {run.line: run.passed for run in runs}
    was_mended = any(run.complains and passes_now[run.line] for run in runs)
    return [UNMENDED] if failures and not was_mended else []
