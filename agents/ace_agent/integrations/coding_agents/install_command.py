"""The command line that a host runs: writing ours, and knowing it again."""

import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path, PureWindowsPath
from typing import Any

from ace_agent.errors import InputError

_PROGRAM = "ace-hook"
_PLAIN_IN_ANY_SHELL = re.compile(r"[\w:/.-]+")
_POWERSHELL_QUOTE = "['\u2018-\u201b]"


def hook_words(host: str, home: Path) -> list[str]:
    """Absolute, since a host's PATH may be another, and a project may have a say in it."""
    folders = (sysconfig.get_path("scripts"), Path(sys.argv[0]).absolute().parent)
    program = next(filter(None, (shutil.which(Path(f, _PROGRAM)) for f in folders)), None)
    if not program:
        raise InputError(f"{_PROGRAM} is not in {folders[0]}. Install ace-agent again.")
    options = [] if home == Path.home() / ".ace" else ["--home", home.as_posix()]
    return [Path(program).as_posix(), host, *options]


def command_fields(
    words: list[str], *, is_windows: bool = sys.platform == "win32"
) -> dict[str, str]:
    if not is_windows:
        return {"command": shlex.join(words)}
    if all(map(_PLAIN_IN_ANY_SHELL.fullmatch, words)):
        return {"command": " ".join(words)}
    # Windows' shells share no quoting. Codex uses PowerShell, and Claude Code can be told to.
    quoted = ("'" + re.sub(_POWERSHELL_QUOTE, r"\g<0>\g<0>", word) + "'" for word in words)
    shell = {"shell": "powershell"} if words[1] == "claude" else {}
    return {"command": " ".join(["&", *quoted]), **shell}


def our_words(entry: dict[str, Any], host: str) -> list[str] | None:
    """None for someone else's hook, as is any that does more than run our program."""
    match _words(entry):
        case [str(program), *rest] if PureWindowsPath(program).stem.lower() == _PROGRAM:
            is_ours = rest == [host] or (len(rest) == 3 and rest[:2] == [host, "--home"])
            return [program, *map(str, rest)] if is_ours else None
    return None


def _words(entry: dict[str, Any]) -> list[Any]:
    command = entry.get("command")
    if not isinstance(command, str):
        return []
    if isinstance(entry.get("args"), list):  # Claude Code's form without a shell
        return [command, *entry["args"]]
    if re.fullmatch(r"&( '([^']|'')*')+", command):
        words = re.findall(r"'((?:[^']|'')*)'", command)
        return [re.sub(rf"({_POWERSHELL_QUOTE})\1", r"\1", word) for word in words]
    try:
        return shlex.split(command)
    except ValueError:
        return []
