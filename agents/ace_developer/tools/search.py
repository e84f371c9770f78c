"""Searching the workspace's files."""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import regex  # unlike `re` it takes a time limit, and the pattern is a model's
from pathspec import GitIgnoreSpec

from ace_agent.base.text import storable
from ace_developer.project import project_folders
from ace_developer.tools.files import UNOPENED, Workspace, read_text

_SECONDS = 20
_LINE_CHARS = 240
_Ignored = list[tuple[Path, GitIgnoreSpec]]  # each .gitignore with its folder, the nearest first


class SearchTool:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    async def search_files(self, pattern: str, path: str = ".", glob: str = "") -> dict[str, Any]:
        """Find the lines that match a regular expression, in files such as glob="*.py"."""
        return await asyncio.to_thread(self._search, pattern, self._workspace.inside(path), glob)

    def _search(self, pattern: str, start: Path, glob: str) -> dict[str, Any]:
        if not start.exists():
            raise FileNotFoundError(f"There is no {start.name}.")
        room, lines = self._workspace.output_chars, []
        try:
            for line in self._matches(_compiled(pattern), start, glob):
                room -= len(line) + 1
                if room < 0:
                    lines.append("[cut short: narrow the pattern, the path or the glob]")
                    break
                lines.append(line)
        except TimeoutError:
            lines.append(f"[stopped after {_SECONDS} s: simplify the pattern, or narrow the path]")
        return {"matches": storable("\n".join(lines)) or "[none]"}

    def _matches(self, pattern: regex.Pattern[str], start: Path, glob: str) -> Iterator[str]:
        root, deadline = self._workspace.root, time.monotonic() + _SECONDS
        wanted = GitIgnoreSpec.from_lines([glob or "*"])
        above = [
            folder for folder in start.parents if folder.is_relative_to(project_folders(root)[-1])
        ]
        ignored = [each for folder in above for each in _ignored_in(folder)]
        # A path that git ignores is searched whole if the model names it.
        for file in _files(start, [] if _is_ignored(start, ignored) else ignored):
            _left_until(deadline)
            name = file.relative_to(root).as_posix()
            if not (wanted.match_file(name) or wanted.match_file(file.relative_to(start))):
                continue
            try:
                text = read_text(file)
            except (OSError, ValueError):  # binary, huge, or not ours to read
                continue
            for number, line in enumerate(text.removesuffix("\n").split("\n"), 1):
                line = line.removesuffix("\r")
                if found := pattern.search(line, timeout=_left_until(deadline), concurrent=True):
                    first = found.start() - _LINE_CHARS // 2 if found.end() > _LINE_CHARS else 0
                    yield f"{name}:{number}:{line[max(first, 0) :][:_LINE_CHARS]}"


def _compiled(pattern: str) -> regex.Pattern[str]:
    """A pattern with no capital matches either case. One such as `total(` is taken as it stands."""
    flags = regex.IGNORECASE if pattern == pattern.lower() else 0
    try:
        return regex.compile(pattern, flags)
    except regex.error:
        return regex.compile(regex.escape(pattern), flags)


def _left_until(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds


def _files(path: Path, ignored: _Ignored) -> Iterator[Path]:
    """Follows no link, since one may lead out of the workspace or round in a circle."""
    if not path.is_dir():
        yield path
    elif os.access(path, os.R_OK | os.X_OK):
        ignored = [*_ignored_in(path), *ignored]
        for entry in sorted(path.iterdir()):
            if not (entry.is_symlink() or entry.name in UNOPENED or _is_ignored(entry, ignored)):
                yield from _files(entry, ignored)


def _ignored_in(folder: Path) -> _Ignored:
    with suppress(OSError, ValueError):
        return [(folder, GitIgnoreSpec.from_lines(read_text(folder / ".gitignore").splitlines()))]
    return []


def _is_ignored(path: Path, ignored: _Ignored) -> bool:
    ending = "/" * path.is_dir()
    for folder, spec in ignored:
        verdict = spec.check_file(path.relative_to(folder).as_posix() + ending).include
        if verdict is not None:
            return verdict
    return False
