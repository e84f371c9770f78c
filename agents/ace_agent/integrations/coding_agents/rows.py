"""The rows of a JSON Lines file of any size, and their fields of any type."""

import json
import sys
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import Any

from ace_agent.base.text import one_line
from ace_agent.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Row = dict[str, Any]

_BLOCK_BYTES = 1_000_000  # a longer line loses the middle of each long string
_END_BYTES = 80_000  # over 6,000 characters, however they are escaped
_MAX_ROW_BYTES = 4_000_000  # a line that is longer even then is skipped


def read_rows(path: Path) -> Iterator[Row]:
    """Skips each line that is not a JSON object."""
    try:
        with zstd.open(path) if path.suffix == ".zst" else path.open("rb") as file:
            while line := file.readline(_BLOCK_BYTES):
                if len(line) == _BLOCK_BYTES and not line.endswith(b"\n"):
                    line = _shortened(_blocks_of_line(line, file))
                if row := parse(line.decode("utf-8-sig", "replace")):
                    yield row
    except EOFError:
        return  # a compressed file that was cut short
    except (OSError, zstd.ZstdError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {one_line(reason)}.") from error


def parse(text: str) -> Row:
    try:
        return as_row(json.loads(text, strict=False))
    except (ValueError, RecursionError):
        return {}


def as_row(value: object) -> Row:
    return value if isinstance(value, dict) else {}


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def blocks(content: object) -> list[Row]:
    """A message's content is a string, or a list of texts, images and so on."""
    items = content if isinstance(content, list) else [content]
    return [{"type": "text", "text": i} if isinstance(i, str) else as_row(i) for i in items]


def texts(content: object) -> list[str]:
    return [text for block in blocks(content) if (text := as_text(block.get("text")))]


def _blocks_of_line(block: bytes, file: BufferedIOBase) -> Iterator[bytes]:
    """With escapes respelled, so that every quote starts or ends a string."""
    carried = b""
    while block:
        plain = (carried + block).replace(b"\\\\", b"\\u005c").replace(b'\\"', b"\\u0022")
        carried = b"\\" if plain.endswith(b"\\") else b""
        yield plain.removesuffix(carried)
        block = b"" if block.endswith(b"\n") else file.readline(_BLOCK_BYTES)


def _shortened(line: Iterator[bytes]) -> bytes:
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
