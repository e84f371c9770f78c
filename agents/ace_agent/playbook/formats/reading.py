"""From a path to bullets: decoding, and telling the formats apart."""

import codecs
import re
from pathlib import Path

from ace_agent.base.text import one_line
from ace_agent.errors import InputError
from ace_agent.playbook.formats import json_files, lines, lists, paper
from ace_agent.playbook.formats.entries import LineError, PlaybookFile

MAX_FILE_BYTES = 1_000_000_000


def read_playbook(path: Path) -> PlaybookFile:
    """Read a playbook file, or a skill's folder. The content decides the format."""
    try:
        if path.is_dir():
            path /= "SKILL.md"
        return _read(_decoded(_contents(path)))
    except OSError as error:
        problem = f": {error.strerror or one_line(error)}"
    except LineError as error:
        problem = f", {one_line(error)}"
    raise InputError(" ".join(f"{path}{problem}".splitlines()))


def _contents(path: Path) -> bytes:
    if path.stat().st_size <= MAX_FILE_BYTES:
        with path.open("rb") as file:
            # A pipe has no size to ask for.
            if len(data := file.read(MAX_FILE_BYTES + 1)) <= MAX_FILE_BYTES:
                return data
    raise OSError(f"the file is too large: over {MAX_FILE_BYTES:,} bytes")


def _decoded(data: bytes) -> str:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = "utf-16" if wide else "utf-8"
    try:
        text = data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        text = data[: error.start].decode(encoding, "replace") + "\0"
    if (bad := text.find("\0")) >= 0:
        line = 1 + text.count("\n", 0, bad)
        raise LineError(line, "binary data or an unknown encoding; save the file as UTF-8 text")
    # The first ending is the file's own. Any other belongs to a bullet, and is kept.
    ending = re.search(r"\r\n?|\n", text)
    return text.replace(ending[0], "\n") if ending else text


def _read(text: str) -> PlaybookFile:
    if not text.strip():
        raise LineError(1, "the file is empty")
    if json_files.START.match(text):
        return json_files.read(text)
    rows = lines.split(text)
    first = next((row for row in rows if paper.BULLET.match(row) or lists.ITEM.match(row)), "")
    file = paper.read(rows) if paper.BULLET.match(first) else lists.read(rows)
    if not file.bullets:
        line = min(file.skipped_lines, default=1)
        raise LineError(line, 'no bullets found: expected JSON, "[id] text" or a Markdown list')
    return file
