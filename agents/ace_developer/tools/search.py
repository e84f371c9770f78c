"""Searching the workspace's files."""

import asyncio
import os
import re
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import regex  # unlike `re` it takes a time limit, and the pattern is a model's
from pathspec import GitIgnoreSpec

from ace_agent.base.text import storable
from ace_developer.git_ignore import GitIgnore
from ace_developer.tools.files import UNOPENED, Workspace, read_text

_SECONDS = 20
_LINE_CHARS = 240
_MOST_GLOBS = 1_000


class SearchTool:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    async def search_files(self, pattern: str, path: str = ".", glob: str = "") -> dict[str, Any]:
        """Find the lines that match a regular expression, in files such as glob="*.py"."""
        return await asyncio.to_thread(self._search, pattern, self._workspace.inside(path), glob)

    def _search(self, pattern: str, start: Path, glob: str) -> dict[str, Any]:
        if not start.exists():
            raise FileNotFoundError(f"There is no {start.name}.")
        compiled, notes = _compiled(pattern)
        room, lines = self._workspace.output_chars, []
        deadline = time.monotonic() + _SECONDS
        files = self._wanted(start, glob, deadline, notes)
        try:
            for line in self._matches(compiled, files, start, deadline):
                room -= len(line) + 1
                if room < 0:
                    lines.append("[cut short: narrow the pattern, the path or the glob]")
                    break
                lines.append(line)
        except TimeoutError:
            lines.append(f"[stopped after {_SECONDS} s: simplify the pattern, or narrow the path]")
        note = {"note": " ".join(notes)} if notes else {}
        return {"matches": storable("\n".join(lines)) or "[none]", **note}

    def _wanted(self, start: Path, glob: str, deadline: float, notes: list[str]) -> Iterator[Path]:
        root, has_any = self._workspace.root, False
        wanted, unwanted = _globs(glob, root)
        for file in _files(start, GitIgnore.above(start, root)):
            _left_until(deadline)
            names = file.relative_to(root), file.relative_to(start)
            if any(map(wanted.match_file, names)) and not any(map(unwanted.match_file, names)):
                has_any = True
                yield file
        if glob and not has_any:
            notes.append("No file matches the glob. What git ignores is searched only as the path.")

    def _matches(
        self, pattern: regex.Pattern[str], files: Iterator[Path], start: Path, deadline: float
    ) -> Iterator[str]:
        for file in files:
            name = file.relative_to(self._workspace.root).as_posix()
            try:
                text = read_text(file)
            except (OSError, ValueError):  # binary, huge, or not ours to read
                if file == start:
                    raise
                continue
            for number, line in enumerate(text.removesuffix("\n").split("\n"), 1):
                line = line.removesuffix("\r")
                if found := pattern.search(line, timeout=_left_until(deadline), concurrent=True):
                    first = found.start() - _LINE_CHARS // 2 if found.end() > _LINE_CHARS else 0
                    yield f"{name}:{number}:{line[max(first, 0) :][:_LINE_CHARS]}"


def _compiled(pattern: str) -> tuple[regex.Pattern[str], list[str]]:
    """A pattern with no capital matches either case. One such as `total(` is taken as it stands."""
    flags = regex.IGNORECASE if pattern == pattern.lower() else 0
    try:
        return regex.compile(pattern, flags), []
    except regex.error as error:
        note = f"The pattern was taken as plain text, since it is no regular expression: {error}."
        return regex.compile(regex.escape(pattern), flags), [note]


def _globs(text: str, root: Path) -> tuple[GitIgnoreSpec, GitIgnoreSpec]:
    """The files that a list such as `*.{py,js}, !./build` wants, and those that it does not."""
    wanted: list[str] = []
    unwanted: list[str] = []
    for each in islice(_without_braces(text), _MOST_GLOBS):
        for glob in filter(None, map(str.strip, re.split(r"[,;|]|\s(?=[*!])", each))):
            anchored = re.sub(rf"^!?(\.|{re.escape(root.as_posix())})/", "/", glob)
            (unwanted if glob[0] == "!" else wanted).append(anchored.removeprefix("!"))
    try:
        return GitIgnoreSpec.from_lines(wanted or ["*"]), GitIgnoreSpec.from_lines(unwanted)
    except (ValueError, re.error) as error:
        raise ValueError(f"{text} is no glob: {error}.") from None


def _without_braces(glob: str) -> Iterator[str]:
    if braces := re.search(r"\{([^{}]*)\}", glob):
        for choice in braces[1].split(","):
            yield from _without_braces(glob.replace(braces[0], choice.strip(), 1))
    else:
        yield glob


def _left_until(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds


def _files(path: Path, ignored: GitIgnore) -> Iterator[Path]:
    """Follows no link, since one may lead out of the workspace or round in a circle."""
    if not path.is_dir():
        yield path
    elif os.access(path, os.R_OK | os.X_OK):
        ignored = ignored.inside(path)
        for entry in sorted(path.iterdir()):
            if not (entry.is_symlink() or entry.name in UNOPENED or ignored.ignores(entry)):
                yield from _files(entry, ignored)
