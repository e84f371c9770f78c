"""Reads a playbook or a rule file of any format, or a folder of them."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ace_agent.base.projects import worktree_top
from ace_agent.base.text import one_line
from ace_agent.errors import InputError
from ace_agent.playbook.formats import json_files, markdown, own_markdown, paper
from ace_agent.playbook.formats.entries import PlaybookFile, Remark, split_lines
from ace_agent.playbook.formats.rule_files import paths, reading, wording
from ace_agent.playbook.formats.rule_files.context import Context
from ace_agent.text_files import LineError, decode, read_at_most

MAX_FILE_BYTES = 1_000_000_000
_MAX_IMPORT_DEPTH = 5  # as in Claude Code
_TAKEN_AS_EXPORT = (
    "this looks like an earlier export of ACE's, so its headings were not added to its bullets. "
    "If it is a rule file, delete the title and import it again"
)
_TAKEN_AS_RULES = (
    "this was read as a rule file, so its headings were added to its bullets. "
    'If it is an earlier export of ACE\'s, change the title to "# default" and import it again'
)
_RULES_KEY = re.compile(r'(?i)"[\w -]*(?:rules|instructions|guidelines)"\s*:\s*+(?!\[\s*\])')
# A playbook that was pasted from a chat or a page may have a fence or a comment above it.
_BEFORE_JSON = re.compile(r"(?:\s*+(?:```\w*|(?:#|//).*)[ \t]*\n){1,3}(?=\s*+[{\[]\s*[{\"])")
_TEXTS = re.compile(r'\s*\[\s*"')


def read_playbook(path: Path) -> PlaybookFile:
    """Reads a file, a skill's folder or a folder of rule files. The content decides the format."""
    with naming_file(path):
        if path.is_dir():
            found = [] if (path / "SKILL.md").exists() else paths.files_in(path)
            if found:
                return _with_bullets(_Reader(path).folder(found))
            path = path / "SKILL.md"
    with naming_file(path):
        return _Reader(path.parent).file(path, Context(), depth=0)


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Turns a problem with the file into an `InputError` that names it."""
    try:
        yield
        return
    except OSError as error:
        problem = f": {error.strerror or one_line(error)}"
    except LineError as error:
        problem = f", {one_line(error)}"
    raise InputError(" ".join(f"{path}{problem}".splitlines()))


def read_text(path: Path) -> tuple[str, str]:
    """The text with plain newlines, and the ending that its lines had."""
    if (data := read_at_most(path, MAX_FILE_BYTES)) is None:
        raise OSError(f"the file is too large: over {MAX_FILE_BYTES:,} bytes")
    text = decode(data)
    # The first ending is the file's own. Any other belongs to a bullet, and is kept.
    ending = found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"
    return text.replace(ending, "\n"), ending


def is_paper_text(rows: list[str], *, is_named_as_rules: bool = False) -> bool:
    """Whether one of the paper's bullets comes before any Markdown item, leaving code aside."""
    in_code = False
    for row in rows:
        in_code ^= row.lstrip().startswith("```")
        if mark := paper.BULLET.match(row):
            if paper.is_certain(mark) or not (in_code or is_named_as_rules):
                return True
        elif markdown.ITEM.match(row):
            break
    return False


class _Reader:
    """Reads files and those that they import, each once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._project = worktree_top(folder.resolve())
        self._seen: set[str] = set()

    def folder(self, files: list[Path]) -> PlaybookFile:
        found = PlaybookFile("a folder of rules", [])
        for path in files:
            try:
                found.extend(self._other(path, Context(), depth=1))
            except LookupError as error:
                found.skipped.append(Remark(0, 0, f"the file {error}", self._name(path)))
        return found

    def file(self, path: Path, context: Context, depth: int) -> PlaybookFile:
        def include(name: str, above: Context) -> PlaybookFile:
            if depth > _MAX_IMPORT_DEPTH:
                raise LookupError(f"is more than {_MAX_IMPORT_DEPTH} imports away")
            return self._other(paths.imported(name, path), above, depth + 1)

        self._seen.add(os.path.realpath(path))
        text, is_named = read_text(path)[0], paths.is_rule_file(path)
        if not text.strip():
            raise LineError(1, "the file is empty")
        if found := _from_json(text, is_named):
            return found
        rows = split_lines(text)
        if is_paper_text(rows, is_named_as_rules=is_named):
            found = paper.read(rows)
        elif own_markdown.is_marked(text):
            found = markdown.read(rows)
        elif path.suffix.lower() in (".csv", ".tsv"):
            raise LineError(1, "this is a table, and no playbook; `ace train` learns from cases")
        elif own_markdown.is_likely_export(text, is_named_as_rules=is_named):
            found = markdown.read(rows)
            found.warnings.append(Remark(1, 1, _TAKEN_AS_EXPORT))
        else:
            found = reading.read(text, path.stem, include, context)
            is_surely_rules = is_named and wording.names_a_document(rows[0])
            if not is_surely_rules and own_markdown.has_exact_form(text):
                found.warnings.append(Remark(1, 1, _TAKEN_AS_RULES))
        return found if depth else _with_bullets(found)

    def _other(self, path: Path, context: Context, depth: int) -> PlaybookFile:
        """Reads a file that the user did not name. One that is bad does not stop the rest."""
        found = PlaybookFile("", [])
        if os.path.realpath(path) not in self._seen:
            paths.check_reach(path, self._project)
            try:
                found.extend(self.file(path, context, depth), self._name(path))
            except (OSError, LineError) as error:
                raise LookupError(f"cannot be read ({one_line(error)})") from None
        return found

    def _name(self, path: Path) -> str:
        return os.path.relpath(path, self._folder)


def _from_json(text: str, is_named_as_rules: bool) -> PlaybookFile | None:
    """Gives None for other text, and for rules in a JSON of someone's own design."""
    if (head := _BEFORE_JSON.match(text)) and _is_whole_playbook(text[head.end() :]):
        text = "\n" * head[0].count("\n") + text[head.end() :].rstrip().removesuffix("```")
    if _TEXTS.match(text) or not json_files.START.match(text):
        return None
    try:
        return json_files.read(text)
    except LineError as error:
        is_other = isinstance(error, json_files.NotAPlaybookError)
        if is_named_as_rules or (is_other and _RULES_KEY.search(text)):
            return None
        raise


def _is_whole_playbook(text: str) -> bool:
    is_all_json = text.rstrip("` \t\n").endswith(("}", "]")) and text.count("\n```") < 2
    return is_all_json and json_files.has_known_key(text)


def _with_bullets(file: PlaybookFile) -> PlaybookFile:
    if file.bullets:
        return file
    if not file.skipped:
        raise LineError(1, "no bullets found: the file has no rules")
    first = file.skipped[0]
    place = f"in {first.file}, " if first.file else ""
    raise LineError(first.first or 1, f"no bullets found; left out: {place}{first.reason}")
