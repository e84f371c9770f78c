"""JSON documents and JSON Lines, read so that each entry knows its line."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ace_agent.playbook import rules
from ace_agent.playbook.formats import other_tools
from ace_agent.playbook.formats.entries import MAX_COUNT, LineError, PlaybookFile, checked_bullet
from ace_agent.playbook.formats.other_tools import Entry
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.task import Task

START = re.compile(r'\s*(?:\{|\[\s*[{"\]])')
_A_BULLET = re.compile(r'"(?:id|content)"\s*:')
_A_DOCUMENT = re.compile(r'"(?:bullets|skills|key_points)"\s*:')
_GAP = re.compile(r"[\s,:]*")
# `int` refuses thousands of digits. Cut short, they are still too large for a counter.
_DECODER = json.JSONDecoder(parse_int=lambda digits: int(digits[:30]), strict=False)


class _Member(NamedTuple):
    key: str
    value: Any
    offset: int
    line: int


def read(text: str) -> PlaybookFile:
    first = text.lstrip().partition("\n")[0]
    if first.startswith("{") and _A_BULLET.search(first) and not _A_DOCUMENT.search(first):
        return _read_lines(text)
    return _read_document(text)


def _read_lines(text: str) -> PlaybookFile:
    bullets = [
        _bullet(_parse(line, number), dict, number)
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip()
    ]
    return PlaybookFile("ACE JSONL", bullets, max(rules.id_number(b.id) for b in bullets))


def _read_document(text: str) -> PlaybookFile:
    _parse(text, 1)
    start = len(text) - len(text.lstrip())
    members = list(_members(text, start, 1 + text.count("\n", 0, start)))
    if text[start] == "[":
        return PlaybookFile("a JSON list", [_bullet(m.value, dict, m.line) for m in members])
    top = {member.key: member for member in members}
    convert: Callable[[Entry], Entry]
    next_id = 0
    _number(top.get("format_version"), newest=1)
    if "bullets" in top and "format_version" in top:
        name, keys, convert = "ACE JSON", ["bullets", "inactive"], dict
        next_id = _number(top.get("next_id"))
    elif "bullets" in top:
        name, keys, convert = "ace-adk JSON", ["bullets"], other_tools.ace_adk
    elif "skills" in top:
        version = _number(top.get("schema_version"), newest=2) or 1
        name, keys, convert = f"Kayba JSON, version {version}", ["skills"], other_tools.kayba
    elif "key_points" in top:
        name, keys, convert = "Claude Code key points", ["key_points"], other_tools.key_point
    else:
        raise LineError(1, 'not a playbook: expected "bullets", "skills" or "key_points"')
    bullets = []
    for group in (member for member in members if member.key in keys):
        if text[group.offset] not in "{[":
            raise LineError(group.line, f"{group.key} must be an object or a list")
        for key, entry, _, line in _members(text, group.offset, group.line):
            if isinstance(entry, str):
                entry = {"content": entry}
            bullets.append(_bullet(entry, convert, line, key))
    return PlaybookFile(name, bullets, next_id, task=_task(top.get("task")))


def _task(member: _Member | None) -> Task | None:
    try:
        task = Task.model_validate(member.value) if member and member.value else None
    except ValueError:
        raise LineError(member.line if member else 1, "task is not a valid task") from None
    # A metric may name a function to run, and a file is not trusted to choose one.
    if task and not re.fullmatch(r"exact|contains|list|judge|numeric(:[0-9.e-]+)?", task.metric):
        return task.model_copy(update={"metric": ""})
    return task


def _parse(text: str, line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        problem = f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
        raise LineError(line + error.lineno - 1, problem) from None
    except RecursionError:
        raise LineError(line, "the JSON is nested too deeply") from None


def _members(text: str, offset: int, line: int) -> Iterator[_Member]:
    """What a valid object or list holds. `json.loads` would keep only one of two equal keys."""

    def skip(start: int) -> int:
        gap = _GAP.match(text, start)
        return gap.end() if gap else start

    keyed, key = text[offset] == "{", ""
    end = offset + 1
    while text[start := skip(end)] not in "}]":
        if keyed:
            key, end = _DECODER.raw_decode(text, start)
            start = skip(end)
        value, end = _DECODER.raw_decode(text, start)
        line, offset = line + text.count("\n", offset, start), start
        yield _Member(key, value, offset, line)


def _number(member: _Member | None, newest: int | None = None) -> int:
    if member is None:
        return 0
    digits = re.fullmatch(r"([0-9]+)(?:\.[0-9]+)?", str(member.value))
    if not digits or len(digits[1]) > 10 or (number := int(digits[1])) > MAX_COUNT:
        raise LineError(member.line, f"{member.key} must be a number from 0 to {MAX_COUNT:,}")
    if newest and number > newest:
        raise LineError(member.line, f"{member.key} {number} is newer than ACE reads; upgrade ACE")
    return number


def _bullet(entry: Any, convert: Callable[[Entry], Entry], line: int, key: str = "") -> Bullet:
    if not isinstance(entry, dict):
        raise LineError(line, "a bullet must be a JSON object")
    try:
        fields = convert(entry)
    except ValueError as error:
        raise LineError(line, str(error)) from None
    return checked_bullet({"id": key, "content": "", **fields}, line)
