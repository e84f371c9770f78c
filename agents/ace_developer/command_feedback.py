"""What a request's commands say of the work: their exit codes, and what mended a failure."""

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import PurePath
from typing import Any, NamedTuple

from google.adk.events import Event

from ace_agent.base.mended_commands import MENDED, UNMENDED
from ace_agent.base.text import one_line
from ace_developer.command_lines import as_line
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
_LONGEST_LINE = 200
_VARIABLE = re.compile(r"\w+=")
_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl|php|(?:ba|z)?sh")
_DOES_NOTHING = {"--help", "-h", "--version", "--dry-run"}
_CHANGES = (*EDITS, "delete_file", "delete_folder", "create_folder")


class _Run(NamedTuple):
    line: str
    has_failed: bool
    output: str

    @property
    def words(self) -> set[str]:
        """Without folders, so that a script is the same wherever it is run from."""
        return {PurePath(word).name for word in re.split(r"[\s=;&'\"]+", self.line)} - {""}


def feedback_from_commands(events: Sequence[Event]) -> dict[str, Any] | None:
    """Only the last test run gives a score: `grep` and `diff` exit 1 when all is well."""
    calls, lines, score = list(calls_in(events)), [], None
    for call in calls:
        if call.result and isinstance(code := call.result.get("exit_code"), int):
            asked = one_line(describe_call(call.name, call.arguments), _LONGEST_LINE)
            # The Curator reads this and not the steps, and a lesson needs the error's own words.
            ending = str(call.result.get("output", "")).strip().rpartition("\n")[2]
            why = f", {ending[:_LONGEST_LINE]}" if code and ending else ""
            lines.append(f"{asked}: exit code {code}{why}")
            if _is_test(call.arguments.get("command") or [""]):
                score = float(code == 0)
    told = [*lines[-_COMMANDS_TOLD:], *_conclusion(calls)]
    return {"score": score, "comment": "\n".join(told)} if lines else None


def _is_test(command: list[str]) -> bool:
    words = (str(word) for word in command if not _VARIABLE.match(str(word)))
    return bool(_TEST_RUN.match(" ".join(PurePath(word).name for word in words)))


def _conclusion(calls: list[ToolCall]) -> list[str]:
    """Nothing after a change to the files, since that may be what mended the command."""
    failures = [n for n, call in enumerate(calls) if any(map(_complains, _runs([call])))]
    for number in failures:
        since = takewhile(lambda call: call.name not in _CHANGES, calls[number:])
        if lesson := _lesson(*_runs(list(since))):
            return [MENDED + lesson]
    is_unmended = failures and all(run.has_failed for run in _runs(calls[failures[0] :]))
    return [UNMENDED] if is_unmended else []


def _complains(run: _Run) -> bool:
    return run.has_failed and bool(run.output)


def _runs(calls: list[ToolCall]) -> Iterator[_Run]:
    for call in calls:
        if call.name == "run_command" and "exit_code" in (result := call.result or {}):
            line, folder = as_line(call.arguments["command"]), call.arguments.get("folder") or "."
            place = "" if PurePath(folder) == PurePath() else f"cd {shlex.quote(folder)} && "
            yield _Run(place + line, bool(result["exit_code"]), result["output"].strip())


def _lesson(failed: _Run, *later: _Run) -> str | None:
    """From the last command that did the failed one's job, and those that prepared for it."""
    errors = "\n".join(run.output for run in (failed, *later) if run.has_failed)
    named = {word.rstrip(".") for word in re.findall(r"[\w.-]+", errors)} - failed.words
    worked = [run for run in later if not (run.has_failed or run.words & _DOES_NOTHING)]
    argument = _own_argument(failed.line)
    for number, run in reversed(list(enumerate(worked))):
        if failed.words <= run.words:
            before = [r for r in worked[:number] if r.words & named and not failed.words <= r.words]
        elif argument and argument in run.line.split() and run.words & named:
            before = []  # the error named another program for the same job
        else:
            continue
        lines = dict.fromkeys(_general(each.line, argument) for each in (*before, run))
        asked, mended = _general(failed.line, argument), " && ".join(lines)
        if mended != asked and len(mended) <= _LONGEST_LINE and "\n" not in asked + mended:
            return f"When asked to run `{asked}`, run `{mended}` instead."
    return None


def _own_argument(line: str) -> str | None:
    """The word that the next task would change: the last, if it is no script or subcommand."""
    words = line.rpartition("&&")[2].split()
    given = [word for word in words if not (_VARIABLE.match(word) or word.startswith("-"))]
    if len(given) < 2 or re.search("['\"]", given[-1]):
        return None
    program, last = given[0], given[-1]
    takes_it = not _INTERPRETER.fullmatch(PurePath(program).name) and re.search(
        "[./]", program + last
    )
    return last if len(given) > 2 or takes_it else None


def _general(line: str, argument: str | None) -> str:
    """Shown an example, a small model copies its argument into the next task."""
    if argument is None:
        return line
    return re.sub(rf"(.*\s){re.escape(argument)}(?!\S)", r"\1<name>", line, count=1)
