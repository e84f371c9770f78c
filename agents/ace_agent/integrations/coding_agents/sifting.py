"""Making entries of what was said and done, without what a host or a hook added to it."""

import json
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Literal

from ace_agent.base.files import digest
from ace_agent.base.text import clip
from ace_agent.integrations.coding_agents.entries import Entry, Status
from ace_agent.integrations.coding_agents.rows import as_row, as_text, texts

Speaker = Literal["user", "assistant"]

_MAX_CHARS, _KEY_CHARS = 16_000, 24
_MOST_WAITING = 500  # calls that have no result yet
# A block that has lost its closing tag runs to the end. A tag that is only mentioned stays.
_INJECTED = re.compile(
    r"<(ace_playbook|ace_pointer|system-reminder|oai-mem-citation)(?: [^<>]*)?>"
    r"(?:(?:[^<]++|<(?!/?\1))*+</\1>|\r?\n.*)",
    re.DOTALL,
)
_BOOKKEEPING = re.compile(
    r"Todo(?:Read|Write)|Task(?:Create|Get|List|Update)|(?:Enter|Exit)PlanMode|exit_plan_mode"
    r"|ToolSearch|update_plan|(?:create|get|update)_goal"
)
_POINTER_COMMAND = re.compile(r"""\bace(?:\.exe)?[\\'"]*\s+pointer\s+(?:set|show|clear|--help)""")
_POINTER_PART = re.compile(f"{_POINTER_COMMAND.pattern}|expected_generation")


def message(speaker: Speaker, text: str, stamp: str) -> Iterator[Entry]:
    """The stamp tells this row from any other that has the same words."""
    if text := _sift(text):
        yield Entry(speaker, text, digest(f"{stamp}\0{speaker}\0{text}", _KEY_CHARS))


def call_text(name: str, arguments: object) -> str:
    """Empty for a call that teaches nothing."""
    fields = as_row(arguments)
    command = fields.get("command") or fields.get("cmd")
    words = texts(command)
    if words[1:2] in (["-c"], ["-lc"]):
        words = words[2:]
    text = " ".join(words) or as_text(arguments) or json.dumps(fields, ensure_ascii=False)
    if command and _POINTER_COMMAND.search(text):
        # Only what ran before it, as in `pytest && printf … | ace pointer set`.
        text = "&&".join(takewhile(lambda part: not _POINTER_PART.search(part), text.split("&&")))
    elif isinstance(old := fields.get("old_string"), str):
        text = (
            f"{as_text(fields.get('file_path'))}\n{_diff(old, as_text(fields.get('new_string')))}"
        )
    return "" if _BOOKKEEPING.fullmatch(name) or not text else _sift(f"{name}: {text}")


class Calls:
    """Pairs each result with its call."""

    def __init__(self) -> None:
        self.waiting: dict[str, str] = {}

    def start(self, call_id: str, text: str) -> None:
        self.waiting[call_id] = text
        if len(self.waiting) > _MOST_WAITING:
            del self.waiting[next(iter(self.waiting))]

    def finish(self, call_id: str, result: str, status: Status, stamp: str) -> Iterator[Entry]:
        """The key takes nothing from the call's row, which may be in an earlier part."""
        if text := self.waiting.pop(call_id, "" if status == "ok" else "(an earlier call)"):
            key = digest(f"{stamp}\0{call_id}\0{status}", _KEY_CHARS)
            yield Entry("tool", text, key, _sift(result), status)


def _diff(old: str, new: str) -> str:
    """Only the lines that change, which an edit surrounds with many that do not."""
    before, after = old.splitlines(), new.splitlines()
    kept = set(before) & set(after)
    marked = [*(("-", line) for line in before), *(("+", line) for line in after)]
    return "\n".join(f"{sign} {line}" for sign, line in marked if line not in kept)


def _sift(text: str) -> str:
    return clip(_INJECTED.sub("", text).strip(), _MAX_CHARS)
