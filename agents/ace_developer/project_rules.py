"""The project's rules for coding agents: AGENTS.md, CLAUDE.md, and what they import."""

import json
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from markdown_it import MarkdownIt

from ace_agent.base.text import storable
from ace_developer.project import project_folders, real_path

MOST_CHARS = 32_000
_NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_MOST_BYTES = 4 * MOST_CHARS + 8  # so that a file which is not read whole is always reported as cut
_MOST_FILES, _DEEPEST_IMPORT = 50, 5
_IMPORT = re.compile(r"(?<!\S)@([\w.~/-]*\w)")
_PREFACE = (
    "Follow these rules of the project. Where they differ, the file nearest to the workspace "
    "wins, and the user's own words overrule them all."
)


class ProjectRules:
    """The rules as they are now. A stranger may have written them, so none leads outside."""

    def __init__(self, workspace: Path, most_chars: int) -> None:
        self.problems: list[str] = []
        folders = project_folders(workspace)
        self._workspace, self._top, self._room = workspace, folders[-1], most_chars
        self._seen: set[Path | str] = set()  # paths and texts: one file is often a copy of another
        self._texts: dict[str, str] = {}
        for folder in folders:  # the nearest first, since the room may run out
            for name in _NAMES:
                self._add(folder / name, 0)

    @property
    def names(self) -> list[str]:
        return list(self._texts)

    @property
    def text(self) -> str:
        sections = [f"From {name}:\n{text}" for name, text in self._texts.items()]
        return "\n\n".join([_PREFACE, *sections]) if sections else ""

    def _add(self, path: Path, depth: int) -> None:
        name = storable(Path(os.path.relpath(path, self._workspace)).as_posix())
        target = real_path(path)
        # Most words after an @ are people or packages.
        if target in self._seen or not os.path.isfile(target):  # noqa: PTH113 (never raises)
            return
        self._seen.add(target)
        try:
            text = self._read(target, depth)
        except (OSError, ValueError) as error:
            self.problems.append(f"Skipped the rules in {name}: {error}.")
            return
        if text in self._seen:
            return
        self._seen.add(text)
        kept = text[: self._room]
        if kept != text:
            self.problems.append(
                f"Only the first {len(kept):,} characters of {name} fit the model's instruction."
            )
        if _IMPORT.sub("", kept).strip():
            self._texts[name] = kept + "\n[cut short]" * (kept != text)
            self._room -= len(kept)
        for imported in _imports(text):
            self._add(target.parent / os.path.expanduser(imported), depth + 1)  # noqa: PTH111

    def _read(self, target: Path, depth: int) -> str:
        if not target.is_relative_to(self._top):
            raise ValueError("it leads outside the project")
        parts = [part.lower() for part in target.relative_to(self._top).parts]
        if ".git" in parts or parts[-1].startswith(".env"):
            raise ValueError("it may hold the user's secrets")
        if depth > _DEEPEST_IMPORT or len(self._texts) >= _MOST_FILES:
            raise ValueError("there are too many imports")
        with target.open("rb") as file:
            data = file.read(_MOST_BYTES)
        text = data.decode(json.detect_encoding(data), "replace")
        if "\0" in text:
            raise ValueError("it is not text")
        return storable("\n".join(text.splitlines()).strip())


@lru_cache(_MOST_FILES)  # the rules are read again before each request to the model
def _imports(text: str) -> list[str]:
    return [path for prose in _prose(text) for path in _IMPORT.findall(prose)]


def _prose(text: str) -> Iterator[str]:
    """As in Claude Code, an `@path` inside code is no import."""
    for block in MarkdownIt().parse(text) if "@" in text else []:
        yield from (span.content for span in block.children or [] if span.type == "text")
