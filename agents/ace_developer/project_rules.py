"""The project's rules for coding agents: AGENTS.md, CLAUDE.md, .claude/rules, and their imports."""

import json
import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path

from markdown_it import MarkdownIt

from ace_agent.base.text import storable
from ace_developer.git_ignore import GitIgnore
from ace_developer.project import project_folders, real_path
from ace_developer.tools.files import UNOPENED

MOST_CHARS = 32_000
_NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_MOST_BYTES = 4 * MOST_CHARS + 8  # so that a file which is not read whole is always reported as cut
_MOST_FILES, _DEEPEST_IMPORT = 100, 5
_MOST_FOLDERS, _MOST_RULE_FOLDERS = 2_000, 100
_IMPORT = re.compile(r"(?<!\S)@([\w.~/-]*\w)")
_PREFACE = (
    "Follow these rules of the project. Where they differ, the file nearest to the workspace "
    "wins, and the user's own words overrule them all. A file that starts with `paths:` holds only "
    "for those paths."
)
_BELOW = "Before you work in a folder, read its own rules, which win there:"
_MORE_BELOW = "Other folders may have an AGENTS.md or a CLAUDE.md. Read it before you work there."


class ProjectRules:
    """The rules as they are now. A stranger may have written them, so none leads outside."""

    def __init__(self, workspace: Path, most_chars: int) -> None:
        self.problems: list[str] = []
        folders = project_folders(workspace)
        self._workspace, self._top, self._room = workspace, folders[-1], most_chars
        self._list_room = most_chars // 8
        self._seen: set[Path | str] = set()  # paths and texts: one file is often a copy of another
        self._texts: dict[str, str] = {}
        # The room may run out, so the nearest come first, and imports last.
        named = [folder / name for folder in folders for name in _NAMES]
        paths = [*named, *(path for folder in folders for path in self._claude_rules(folder))]
        queue = deque((path, 0) for path in paths)
        while queue:
            path, depth = queue.popleft()
            queue += ((imported, depth + 1) for imported in self._add(path, depth))

    @property
    def names(self) -> list[str]:
        return list(self._texts)

    @property
    def text(self) -> str:
        sections = [f"From {name}:\n{text}" for name, text in self._texts.items()]
        sections += self._below()
        return "\n\n".join([_PREFACE, *sections]) if sections else ""

    def _below(self) -> list[str]:
        """Only names the files: most of a big repository's rules are not for the work at hand."""
        lines: list[str] = []
        room = self._list_room
        walk = _folders_in(self._workspace, GitIgnore.above(self._workspace, self._workspace))
        for folder in islice(walk, 1, _MOST_FOLDERS):
            for path in [*(folder / name for name in _NAMES), *self._claude_rules(folder)]:
                if os.path.isfile(path) and self._is_unread(real_path(path)):  # noqa: PTH113
                    line = f"- {self._name(path)}"
                    if (room := room - len(line) - 1) < 0:
                        return ["\n".join([_BELOW, *lines, _MORE_BELOW])]
                    lines.append(line)
        more = [_MORE_BELOW] if next(walk, None) else []
        return ["\n".join([_BELOW, *lines, *more])] if lines else more

    def _is_unread(self, target: Path) -> bool:
        return target not in self._seen and target.is_relative_to(self._workspace)

    def _claude_rules(self, folder: Path) -> list[Path]:
        if not os.path.isdir(rules := folder / ".claude" / "rules"):  # noqa: PTH112 (never raises)
            return []
        if not real_path(rules).is_relative_to(self._top):
            name = self._name(rules)
            self.problems.append(f"Skipped the rules in {name}: it leads outside the project.")
            return []
        folders = islice(_folders_in(rules, GitIgnore()), _MOST_RULE_FOLDERS)
        return [path for each in folders for path in sorted(each.glob("*.md"))]

    def _name(self, path: Path) -> str:
        return storable(Path(os.path.relpath(path, self._workspace)).as_posix())

    def _add(self, path: Path, depth: int) -> list[Path]:
        """Returns what the file imports."""
        name = self._name(path)
        target = real_path(path)
        # Most words after an @ are people or packages.
        if target in self._seen or not os.path.isfile(target):  # noqa: PTH113 (never raises)
            return []
        self._seen.add(target)
        try:
            text = self._read(target, depth)
        except (OSError, ValueError) as error:
            self.problems.append(f"Skipped the rules in {name}: {error}.")
            return []
        if text in self._seen:
            return []
        self._seen.add(text)
        kept = text[: self._room]
        if kept != text:
            self.problems.append(
                f"Only the first {len(kept):,} characters of {name} fit the model's instruction."
            )
        if _IMPORT.sub("", kept).strip():
            self._texts[name] = kept + "\n[cut short]" * (kept != text)
            self._room -= len(kept)
        return [target.parent / os.path.expanduser(each) for each in _imports(text)]  # noqa: PTH111

    def _read(self, target: Path, depth: int) -> str:
        if not target.is_relative_to(self._top):
            raise ValueError("it leads outside the project")
        parts = [part.lower() for part in target.relative_to(self._top).parts]
        if ".git" in parts or parts[-1].startswith(".env"):
            raise ValueError("it may hold the user's secrets")
        if depth > _DEEPEST_IMPORT or len(self._texts) >= _MOST_FILES:
            raise ValueError("there are too many files or imports")
        with target.open("rb") as file:
            data = file.read(_MOST_BYTES)
        text = data.decode(json.detect_encoding(data), "replace")
        if "\0" in text:
            raise ValueError("it is not text")
        return storable("\n".join(text.splitlines()).strip())


def _folders_in(top: Path, ignored: GitIgnore) -> Iterator[Path]:
    """The shallowest first, from `top` itself. Links and hidden folders are left out."""
    queue = deque([(top, ignored)])
    while queue:
        folder, ignored = queue.popleft()
        if folder != top and ignored.ignores(folder):
            continue
        yield folder
        with suppress(OSError), os.scandir(folder) as entries:
            names = sorted(e.name for e in entries if e.is_dir(follow_symlinks=False))
            inner = ignored.inside(folder) if names else ignored
            queue += ((folder / n, inner) for n in names if n[0] != "." and n not in UNOPENED)


@lru_cache(_MOST_FILES)  # the rules are read again for each message of the user's
def _imports(text: str) -> list[str]:
    return [path for prose in _prose(text) for path in _IMPORT.findall(prose)]


def _prose(text: str) -> Iterator[str]:
    """As in Claude Code, an `@path` inside code is no import."""
    for block in MarkdownIt().parse(text) if "@" in text else []:
        yield from (span.content for span in block.children or [] if span.type == "text")
