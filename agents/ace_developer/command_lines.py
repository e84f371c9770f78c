"""A command as one line of text, and as the list and the folder that the tools take."""

import json
import re
import shlex
from contextlib import suppress
from pathlib import PurePath
from typing import Any

_SHELL = ["sh", "-c"]
_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.""")
_SHELL_SYNTAX = re.compile(r"[|&;<>$`*?(\[\n]|(?:^|[\s=])~|(?:^|\s)#|^!")
_CHANGES_FOLDER = re.compile(r"(?s)cd +('[^']+'|[\w./][\w./-]*) *&& *(.+)")


def from_line(arguments: dict[str, Any]) -> dict[str, Any]:
    """Only a line that needs a shell gets one, so that the allow-list matches all others."""
    if not isinstance(line := arguments.get("command"), str):
        return arguments
    if moved := _CHANGES_FOLDER.fullmatch(line := line.strip()):
        return arguments | {"command": _as_list(moved[2]), "folder": moved[1].strip("'")}
    return arguments | {"command": _as_list(line)}


def to_line(arguments: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(arguments.get("command"), list):
        return arguments
    words, folder = list(map(str, arguments["command"])), str(arguments.get("folder") or ".")
    line = words[-1] if words[:-1] == _SHELL and _needs_shell(words[-1]) else shlex.join(words)
    place = "" if PurePath(folder) == PurePath() else f"cd {shlex.quote(folder)} && "
    return {k: v for k, v in arguments.items() if k != "folder"} | {"command": place + line}


def _as_list(line: str) -> list[str]:
    with suppress(ValueError, RecursionError):
        if isinstance(written := json.loads(line), list):
            return list(map(str, written))
    with suppress(ValueError):  # the shell will name the open quote
        if not _needs_shell(line):
            return shlex.split(line)
    return [*_SHELL, line]


def _needs_shell(line: str) -> bool:
    def unquoted(found: re.Match[str]) -> str:
        return "$" if found[0][0] == '"' and re.search("[$`]", found[0]) else "x"

    return bool(_SHELL_SYNTAX.search(_QUOTED.sub(unquoted, line)))
