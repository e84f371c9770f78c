"""Telling which later command mended one that failed, and wording that as a lesson."""

import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from ace_developer.command_lines import as_line
from ace_developer.session_events import ToolCall

_LONGEST_LINE = 200
_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl|php|(?:ba|z)?sh")
_DOES_NOTHING = {"--help", "-h", "--version", "--dry-run"}
_ORDER = re.compile(r"(?i)\b(?:first|before|then|again|yet)\b")


class Run(NamedTuple):
    line: str
    passed: bool
    output: str

    @property
    def complains(self) -> bool:
        """`grep` and `test` fail in silence when all is well."""
        return not self.passed and bool(self.output)

    @property
    def words(self) -> set[str]:
        """Without folders, so that a script is the same wherever it is run from."""
        return {PurePath(word).name for word in re.split(r"[\s=;&'\"]+", self.line)} - {""}

    def names(self, other: "Run") -> bool:
        """Whether its output has a word that only the other command has."""
        said = {word.rstrip(".") for word in re.findall(r"[\w.-]+", self.output)}
        return bool(said & (other.words - self.words))

    def waits_for(self, other: "Run") -> bool:
        """Whether its error names the other command as one to come before it."""
        is_other = not self.words <= other.words
        return is_other and self.names(other) and bool(_ORDER.search(self.output))


def runs_in(calls: Iterable[ToolCall]) -> Iterator[Run]:
    for call in calls:
        if call.name == "run_command" and "exit_code" in (result := call.result or {}):
            line, folder = as_line(call.arguments["command"]), call.arguments.get("folder") or "."
            place = "" if PurePath(folder) == PurePath() else f"cd {shlex.quote(folder)} && "
            yield Run(place + line, not result["exit_code"], result["output"].strip())


def lesson_from(failed: Run, *later: Run) -> str | None:
    """From the last command that did the failed one's job, and those that prepared for it."""
    errors = "\n".join(run.output for run in (failed, *later) if not run.passed)
    failed, argument = failed._replace(output=errors), _own_argument(failed.line)
    worked = [run for run in later if run.passed and not run.words & _DOES_NOTHING]
    for number, run in reversed(list(enumerate(worked))):
        if failed.words <= run.words:
            before = [r for r in worked[:number] if failed.names(r) and not failed.words <= r.words]
        elif argument in run.line.split() and failed.names(run) and not failed.waits_for(run):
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
    given = [word for word in words if not re.match(r"\w+=|-", word)]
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
