"""Printing: results on stdout, everything else on stderr, and no escape code from anyone's text."""

import json
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from ace_agent.base.files import write_atomically
from ace_agent.base.text import one_line, printable
from ace_agent.errors import InputError

if TYPE_CHECKING:
    from rich.progress import Progress

_CONTROL_LEFT_BY_JSON = re.compile("[\x7f-\x9f]")


def say(text: str) -> None:
    """Prints a result on stdout."""
    _write(sys.stdout, printable(text))


def note(text: str) -> None:
    """Prints a remark or an error on stderr."""
    _write(sys.stderr, printable(text))


def say_markdown(text: str) -> None:
    if not sys.stdout.isatty():
        say(text + "\n")
        return
    from rich.console import Console

    from ace_developer.terminal.markdown import formatted

    Console().print(formatted(printable(text)), "")


def say_json(value: Any, *, indent: int | None = 2) -> None:
    say_verbatim(json.dumps(value, ensure_ascii=False, indent=indent), is_json=True)


def say_verbatim(text: str, *, is_json: bool) -> None:
    """Prints a file's contents as UTF-8 in any locale, and escapes what a terminal would act on."""
    if is_json:
        text = _CONTROL_LEFT_BY_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    elif sys.stdout.isatty():
        text = printable(text)
    if text:
        sys.stdout.buffer.write(text.removesuffix("\n").encode(errors="replace") + b"\n")
        sys.stdout.flush()


def say_fields(fields: Mapping[str, Any]) -> None:
    for name, value in fields.items():
        if isinstance(value, dict):
            parts = [f"{key} ({number:,})" for key, number in value.items()]
            value = ", ".join(parts[:15] + ["…"] * (len(parts) > 15)) or "none"
        say(f"{name.replace('_', ' '):21}{f'{value:,}' if isinstance(value, int) else value}")


def progress_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def write_file(path: Path, text: str) -> None:
    """Writes a command's output file atomically, since it may replace someone's only backup."""
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(text.encode())  # a device or a pipe; a folder fails
            return
        write_atomically(path, text, private_folder=False)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {one_line(error.strerror)}.") from None
    note(f"Wrote {path}.")
