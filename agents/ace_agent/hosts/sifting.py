"""Making entries of what was said and done, without what a host or a hook added to it."""

import json
import re
from collections.abc import Iterator
from typing import Literal

from ace_agent.hooks.places import digest
from ace_agent.hosts.entries import Entry
from ace_agent.hosts.rows import as_row, as_text, texts
from ace_agent.schemas.text import clip

Speaker = Literal["user", "assistant"]
Status = Literal["ok", "failed", "denied"]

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
    if _BOOKKEEPING.fullmatch(name) or (command and _POINTER_COMMAND.search(text)):
        return ""
    return _sift(f"{name}: {text}")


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


def _sift(text: str) -> str:
    return clip(_INJECTED.sub("", text).strip(), _MAX_CHARS)
