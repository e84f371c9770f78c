"""Exit codes and test results, as feedback on a run."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from google.adk.events import Event

from ace_developer import history

_TEST_RUN = re.compile(
    r"""(?x) (?:(?:uv|poetry|pipenv|pdm|hatch)\ run\ |npx\ |bundle\ exec\ |-\S+\ )*
    (?: (?:python[\d.]*\ (?:-\S+\ )*)? (?:pytest|unittest|tox|nox|test_\w+\.py|\w+_test\.py)
      | jest | vitest | mocha | rspec | ctest | node\ --test
      | (?:npm|pnpm|yarn|bun|deno|go|cargo|make|dotnet|mvn|gradlew?|mix)\ (?:run\ )?test\S*
    )(?:\ |$)"""
)
_COMMANDS_TOLD = 12


def feedback_from_commands(events: Sequence[Event]) -> dict[str, Any] | None:
    """Only the last test run gives a score: `grep` and `diff` exit 1 when all is well."""
    lines, score = [], None
    for call in history.calls(events):
        if call.result and isinstance(code := call.result.get("exit_code"), int):
            lines.append(f"{history.describe(call.name, call.arguments)[:200]}: exit code {code}")
            if _is_test(call.arguments.get("command") or [""]):
                score = float(code == 0)
    return {"score": score, "comment": "\n".join(lines[-_COMMANDS_TOLD:])} if lines else None


def _is_test(command: list[str]) -> bool:
    return bool(_TEST_RUN.match(" ".join(PurePath(str(word)).name for word in command)))
