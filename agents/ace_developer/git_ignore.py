"""Which entries git ignores, for a walk that enters no ignored folder."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec, Pattern

from ace_agent.base.files import read_small
from ace_agent.base.projects import project_root
from ace_developer.project import project_folders

_MOST_BYTES = 1_000_000
# pathspec lets a line match all that is below a folder, and git only the entry itself, which
# matters after a `!`. So each line and each path ends with a character that no name can hold.
_END = "\0"


class _Line(NamedTuple):
    folder: Path
    pattern: Pattern
    only_folders: bool


@dataclass(frozen=True)
class GitIgnore:
    _lines: tuple[_Line, ...] = ()  # the first that matches decides

    @staticmethod
    def above(start: Path, workspace: Path) -> "GitIgnore":
        """What holds for `start`. If git ignores that itself, it is wanted all the same."""
        top, found = project_folders(workspace)[-1], GitIgnore()
        for path in reversed([start, *start.parents]):
            if found.ignores(path):
                found = GitIgnore()
            if path != start and path.is_relative_to(top):
                found = found.inside(path)
        return found

    def inside(self, folder: Path) -> "GitIgnore":
        files, outer = [folder / ".gitignore"], self._lines
        if os.path.lexists(folder / ".git"):  # a repository of its own
            files, outer = [project_root(folder) / ".git" / "info" / "exclude", *files], ()
        lines = [line for file in files for line in _lines_of(file, folder)]
        return GitIgnore((*reversed(lines), *outer))

    def ignores(self, path: Path) -> bool:
        is_folder, folder, name = os.path.isdir(path), None, ""  # noqa: PTH112 (never raises)
        for line in self._lines:
            if line.folder is not folder:
                folder, name = line.folder, path.relative_to(line.folder).as_posix() + _END
            if (is_folder or not line.only_folders) and line.pattern.match_file(name):
                return bool(line.pattern.include)
        return False


def _lines_of(file: Path, folder: Path) -> Iterator[_Line]:
    data = read_small(file, _MOST_BYTES) or b""
    for line in data.decode("utf-8-sig", "replace").splitlines():
        line = re.sub(r"(?<!\\) +$", "", line)
        glob = re.sub(r"/\*\*$", "/**/*", line.removesuffix("/"))
        if glob and not glob.endswith("\\"):
            with suppress(ValueError, re.error):  # git passes over a bad line too
                for pattern in GitIgnoreSpec.from_lines([glob + _END]).patterns:
                    yield _Line(folder, pattern, line.endswith("/"))
