"""Printing: results on stdout, everything else on stderr, and no escape code from anyone's text."""

import json
import re
import sys
from typing import Any, TextIO

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_CONTROL_LEFT_BY_JSON = re.compile("[\x7f-\x9f]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text.replace("\r\n", "\n"))


def say(text: str) -> None:
    _write(sys.stdout, printable(text))


def note(text: str) -> None:
    _write(sys.stderr, printable(text))


def say_markdown(text: str) -> None:
    if not sys.stdout.isatty():
        say(text + "\n")
        return
    from rich.console import Console
    from rich.markdown import Markdown

    Console().print(Markdown(printable(text), hyperlinks=False), "")


def say_json(value: Any, *, indent: int | None = 2) -> None:
    is_utf8 = (sys.stdout.encoding or "").lower().replace("-", "") == "utf8"
    text = json.dumps(value, ensure_ascii=not is_utf8, indent=indent)
    _write(sys.stdout, _CONTROL_LEFT_BY_JSON.sub(lambda m: f"\\u{ord(m[0]):04x}", text))


def _write(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
