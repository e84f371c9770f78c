"""What both transcript formats share: reading JSON rows of any size, and making entries of them."""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedIOBase
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

from ace_agent.base.files import digest
from ace_agent.base.text import clip, one_line
from ace_agent.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Speaker = Literal["user", "assistant"]
CallStatus = Literal["ok", "failed", "denied"]
JsonRow = dict[str, Any]

_BLOCK_BYTES = 1_000_000  # a longer line loses the middle of each long string
_END_BYTES = 80_000  # over 6,000 characters, however they are escaped
_MAX_ROW_BYTES = 4_000_000  # a line that is longer even then is skipped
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
    r"|ToolSearch|update_plan|(?:create|get|update)_goal|mcp__ace.playbook.*"
)
_POINTER_COMMAND = re.compile(r"""\bace(?:\.exe)?[\\'"]*\s+pointer\s+(?:set|show|clear|--help)""")
_POINTER_PART = re.compile(f"{_POINTER_COMMAND.pattern}|expected_generation")


@dataclass(frozen=True)
class TranscriptEntry:
    """A person's message, the agent's, or a tool call together with its result."""

    kind: Literal["user", "assistant", "tool", "brief"]  # the last is what a sub-agent was told
    text: str  # for a tool, its name and input, such as "Bash: npm test"
    key: str  # a digest that stays the same wherever and however often the entry is read
    result: str = ""
    status: CallStatus = "ok"  # "denied" means that a person refused or interrupted the call


def read_rows(path: Path) -> Iterator[JsonRow]:
    """Yields the objects of a JSON Lines file, which may be compressed. It skips other lines."""
    try:
        with zstd.open(path) if path.suffix == ".zst" else path.open("rb") as file:
            while line := file.readline(_BLOCK_BYTES):
                if len(line) == _BLOCK_BYTES and not line.endswith(b"\n"):
                    line = _shortened(_blocks_of_line(line, file))
                if row := parse_row(line.decode("utf-8-sig", "replace")):
                    yield row
    except EOFError:
        return  # a compressed file that was cut short
    except (OSError, zstd.ZstdError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {one_line(reason)}.") from error


def parse_row(text: str) -> JsonRow:
    try:
        return as_row(json.loads(text, strict=False))
    except (ValueError, RecursionError):
        return {}


def as_row(value: object) -> JsonRow:
    return value if isinstance(value, dict) else {}


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def blocks(content: object) -> list[JsonRow]:
    """Returns a message's content as blocks, be it a string or a list of texts and images."""
    items = content if isinstance(content, list) else [content]
    return [{"type": "text", "text": i} if isinstance(i, str) else as_row(i) for i in items]


def texts(content: object) -> list[str]:
    return [text for block in blocks(content) if (text := as_text(block.get("text")))]


def _blocks_of_line(block: bytes, file: BufferedIOBase) -> Iterator[bytes]:
    """Yields a long line in blocks, with escapes respelled so that each quote delimits a string."""
    carried = b""
    while block:
        plain = (carried + block).replace(b"\\\\", b"\\u005c").replace(b'\\"', b"\\u0022")
        carried = b"\\" if plain.endswith(b"\\") else b""
        yield plain.removesuffix(carried)
        block = b"" if block.endswith(b"\n") else file.readline(_BLOCK_BYTES)


def _shortened(line: Iterator[bytes]) -> bytes:
    """Joins the blocks of a long line, and cuts the middle out of each long string in it."""
    row, start, is_string = bytearray(), 0, False
    for block in line:
        if len(row) > _MAX_ROW_BYTES:
            continue
        for number, part in enumerate(block.split(b'"')):
            if number:
                row += b'"'
                start, is_string = len(row), not is_string
            row += part
            if is_string and len(row) - start > 2 * _END_BYTES:
                end = start + _END_BYTES
                escape = row.find(b"\\", end - 6, end)  # which the cut must not split
                row[end if escape < 0 else escape : -_END_BYTES] = b" "
    return bytes(row) if len(row) <= _MAX_ROW_BYTES else b""


def message_entry(speaker: Speaker, text: str, stamp: str) -> Iterator[TranscriptEntry]:
    """Yields an entry unless the text is empty. `stamp` tells apart rows with the same words."""
    if text := _without_injected(text):
        yield TranscriptEntry(speaker, text, digest(f"{stamp}\0{speaker}\0{text}", _KEY_CHARS))


def call_text(name: str, arguments: object) -> str:
    """Describes a tool call, or returns an empty text for a call that teaches nothing."""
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
    return "" if _BOOKKEEPING.fullmatch(name) or not text else _without_injected(f"{name}: {text}")


class PendingCalls:
    """Pairs each result with its call."""

    def __init__(self) -> None:
        self.waiting: dict[str, str] = {}

    def start(self, call_id: str, text: str) -> None:
        self.waiting[call_id] = text
        if len(self.waiting) > _MOST_WAITING:
            del self.waiting[next(iter(self.waiting))]

    def finish(
        self, call_id: str, result: str, status: CallStatus, stamp: str
    ) -> Iterator[TranscriptEntry]:
        """Yields the entry. Its key ignores the call's row, which may be in an earlier part."""
        if text := self.waiting.pop(call_id, "" if status == "ok" else "(an earlier call)"):
            key = digest(f"{stamp}\0{call_id}\0{status}", _KEY_CHARS)
            yield TranscriptEntry("tool", text, key, _without_injected(result), status)


def _diff(old: str, new: str) -> str:
    """Lists only the lines that an edit changes, and none of the many lines around them."""
    before, after = old.splitlines(), new.splitlines()
    kept = set(before) & set(after)
    marked = [*(("-", line) for line in before), *(("+", line) for line in after)]
    return "\n".join(f"{sign} {line}" for sign, line in marked if line not in kept)


def _without_injected(text: str) -> str:
    """Removes what a host or a hook added to the text, and cuts it to length."""
    return clip(_INJECTED.sub("", text).strip(), _MAX_CHARS)
