"""Telling which later command mended one that failed, and wording that as a lesson.

A command that passes proves little: `pytest | tail`, `make clean` and `rm -f` all do. So a mend
is the same job, with nothing added but what its error asked for, a variable, a folder or a runner.
"""

import re
import shlex
from collections.abc import Iterable, Iterator
from itertools import dropwhile, pairwise
from pathlib import PurePath
from typing import NamedTuple

from ace_developer.command_lines import to_line
from ace_developer.session_events import COMMANDS, ToolCall

_LONGEST_LINE = 200
_INTERPRETER = r"python[\d.]*|node|ruby|perl|php|(?:ba|z)?sh"
# These fail because of the project. `git`, `rm` and `cat` fail because of what they were given.
_RUNS_THE_PROJECT = re.compile(
    rf"{_INTERPRETER}|\..*/.+|\w.*/.+|pytest|tox|nox|uv|poetry|npm|npx|pnpm|yarn|bun|deno|make|just"
    r"|cargo|go|mvn|gradle|dotnet|bundle|rake|mix"
)
_RUNNER = re.compile(r"python[\d.]* -m|(?:uv|poetry|pipenv|pdm|hatch) run|npx|bundle exec")
_SKIPS_OR_FORCES = re.compile(
    r"-[fhuy]$|--(?:help|version|dry|force|yes|fix|update|overwrite|break|insecure|ignore|skip|no-v)"
)
_SETS_UP = ("cd", "export", "source", ".")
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
    def commands(self) -> list[list[str]]:
        """The words of each, without variables. None if the line has a pipe or the like."""
        lexer = shlex.shlex(self.line, posix=True, punctuation_chars=True)
        lexer.whitespace_split, found = True, list[list[str]]([[]])
        try:
            for word in lexer:
                if word in ("&&", ";"):
                    found.append([])
                elif re.fullmatch(r"[|&;<>()]+", word):
                    return []
                else:
                    found[-1].append(word)
        except ValueError:
            return []
        bare = (list(dropwhile(re.compile(r"\w+=|env$").match, words)) for words in found)
        return [words for words in bare if words]

    @property
    def words(self) -> list[str]:
        """Of its last command. Without folders, a script is the same wherever it is run from."""
        return [_name(word) for words in self.commands[-1:] for word in words]

    def says(self, word: str) -> bool:
        said = (each.rstrip(".") for each in re.findall(r"[\w.-]+", self.output))
        return word.partition("=")[0] in said

    def names(self, command: list[str]) -> bool:
        """Whether its output has the other command's own words, less options and an interpreter."""
        own = (
            word for word in map(_name, command) if not re.fullmatch(f"-.*|{_INTERPRETER}", word)
        )
        new = set(own).difference(self.words)
        return bool(new) and all(map(self.says, new))

    def waits_for(self, other: "Run") -> bool:
        """Whether its error names the other command as one to come before it."""
        is_other = not set(self.words) <= set(other.words)
        return is_other and self.names(other.words) and bool(_ORDER.search(self.output))


def runs_in(calls: Iterable[ToolCall]) -> Iterator[Run]:
    for call in calls:
        if call.name in COMMANDS and "exit_code" in (result := call.result or {}):
            line = to_line(call.arguments)["command"]
            yield Run(line, not result["exit_code"], result["output"].strip())


def lesson_from(failed: Run, *later: Run) -> str | None:
    """From the last command that did the failed one's job, and those that prepared for it."""
    errors = "\n".join(run.output for run in (failed, *later) if not run.passed)
    failed, worked = failed._replace(output=errors), [run for run in later if run.passed]
    mends = [number for number, run in enumerate(worked) if _is_mend(failed, run)]
    if not (mends and _is_routine(failed.commands[-1])):
        return None
    *earlier, mend = worked[: mends[-1] + 1]
    before = [run for run in earlier if not _is_mend(failed, run) and failed.names(run.words)]
    steps = [words for run in (*before, mend) for words in run.commands]
    others = [words for words in steps[:-1] if words[0] not in _SETS_UP]
    if not all(_is_routine(words) and failed.names(words) for words in others):
        return None
    argument = _own_argument(failed.commands[-1])
    lines = dict.fromkeys(_general(run.line, argument) for run in (*before, mend))
    asked, mended = _general(failed.line, argument), " && ".join(lines)
    is_general = ("<name>" in asked) == ("<name>" in mended)
    if mended == asked or not is_general or len(mended) > _LONGEST_LINE or "\n" in asked + mended:
        return None
    return f"When asked to run `{asked}`, run `{mended}` instead."


def _is_mend(failed: Run, run: Run) -> bool:
    old, new = failed.words, run.words
    if not (old and new):
        return False
    lost, added = ([word for word in a if word not in b] for a, b in ((old, new), (new, old)))
    if any(map(_SKIPS_OR_FORCES.match, added)):
        return False
    if lost:  # then the error must have named another script for the same job
        is_script = len(lost) == len(added) == 1 and "." in added[0] and lost != old[-1:]
        is_advised = "Traceback" not in failed.output and not failed.waits_for(run)
        return is_script and failed.says(added[0]) and is_advised
    if new[-len(old) :] == old and _RUNNER.fullmatch(" ".join(new[: -len(old)])):
        return True
    options = [word for word in added if word.startswith("-") and failed.says(word)]
    values = [value for option, value in pairwise(new) if option in options and value[:1] != "-"]
    return set(added) <= {*options, *values}


def _is_routine(command: list[str]) -> bool:
    program = command[0] if not PurePath(command[0]).is_absolute() else _name(command[0])
    return bool(_RUNS_THE_PROJECT.fullmatch(program)) and "pip" not in command


def _name(word: str) -> str:
    return word if word.startswith("-") else PurePath(word).name or word


def _own_argument(command: list[str]) -> str | None:
    """The word that the next task would change: the last, if it is no script or subcommand."""
    program, *given = (word for word in command if not word.startswith("-"))
    if len(given) == 1:
        is_script = re.fullmatch(_INTERPRETER, _name(program))
        return given[0] if not is_script and re.search("[./]", program + given[0]) else None
    return given[-1] if given else None


def _general(line: str, argument: str | None) -> str:
    """Shown an example, a small model copies its argument into the next task."""
    if argument is None:
        return line
    return re.sub(rf"(.*\s){re.escape(argument)}(?!\S)", r"\1<name>", line, count=1)
