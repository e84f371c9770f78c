"""Adding ACE's hooks to a host's settings, taking them out again, and keeping backups."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
from copy import deepcopy
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from filelock import FileLock

from ace_agent.base.files import digest, make_private
from ace_agent.base.paths import host_folder
from ace_agent.base.projects import worktree_top
from ace_agent.errors import InputError, NotFoundError
from ace_agent.hooks.events import EVENTS, TOOL_EVENTS
from ace_agent.integrations.coding_agents.settings_file import (
    Hooks,
    SettingsFile,
    read_bytes,
    write_bytes,
)

_SECONDS = {"PreCompact": 30}  # that a hook may take, where that is not 10
_SHELL_TOOLS = "Bash|PowerShell"
_PROGRAM = "ace-hook"
_PLAIN_IN_ANY_SHELL = re.compile(r"[\w:/.-]+")
_POWERSHELL_QUOTE = "['\u2018-\u201b]"
_NO_FILE = ".absent"


class HostFacts(NamedTuple):
    title: str
    file_name: str
    project_file_name: str  # one that is not shared, if the host has any
    end_seconds: int  # the user waits for SessionEnd, and Codex grants it 3 at most
    model: str  # the model that the host's own API key can pay for
    own_command: str  # the model that runs the host itself, signed in as the user


HOST_FACTS = {
    "claude": HostFacts(
        "Claude Code",
        "settings.json",
        "settings.local.json",
        5,
        "anthropic/claude-sonnet-5-6",
        "claude-code/sonnet",
    ),
    "codex": HostFacts(
        "Codex", "hooks.json", "hooks.json", 3, "openai/gpt-6.1-terra", "codex/default"
    ),
}


def settings_path(host: str, *, project: bool) -> Path:
    if project:
        return worktree_top(Path.cwd()) / f".{host}" / HOST_FACTS[host].project_file_name
    return host_folder(host) / HOST_FACTS[host].file_name


def settings_paths(host: str, *, project: bool) -> list[Path]:
    """`settings_path`, and then the project's shared file, where an earlier release put hooks."""
    path = settings_path(host, project=project)
    shared = path.with_name(HOST_FACTS[host].file_name)
    # In the user's home folder, the project's shared file is the user's own.
    return [path] if shared in (path, settings_path(host, project=False)) else [path, shared]


def ace_hook_entries(hooks: Hooks, host: str) -> dict[str, dict[str, Any]]:
    """Returns ACE's hook for each event that has one."""
    return {
        event: entry
        for event in EVENTS[host]
        for group in hooks.get(event, [])
        for entry in group.get("hooks", [])
        if ace_hook_arguments(entry, host)
    }


def with_ace_hooks(hooks: Hooks, host: str, arguments: list[str]) -> Hooks:
    """Adds ACE's hooks. An old one is updated in place, and keeps its time-out and matcher."""
    hooks, fields = deepcopy(hooks), command_fields(arguments)
    ours = ace_hook_entries(hooks, host)
    for event in EVENTS[host]:
        if event not in ours:
            seconds = (
                HOST_FACTS[host].end_seconds if event == "SessionEnd" else _SECONDS.get(event, 10)
            )
            ours[event] = {"type": "command", **fields, "timeout": seconds}
            only = {"matcher": _SHELL_TOOLS} if event == TOOL_EVENTS[host] else {}
            hooks.setdefault(event, []).append({**only, "hooks": [ours[event]]})
        elif ace_hook_arguments(ours[event], host) != arguments:
            for stale in ("args", "shell"):
                ours[event].pop(stale, None)
            ours[event].update(fields)
    return without_ace_hooks(hooks, host, spared=ours)


def without_ace_hooks(hooks: Hooks, host: str, spared: dict[str, Any] | None = None) -> Hooks:
    """Removes ACE's hooks but for `spared`, and any group or event that held nothing else."""
    left: Hooks = {}
    for event, groups in hooks.items():
        kept, keeper = [], (spared or {}).get(event)
        for group in groups:
            entries = group.get("hooks", [])
            others = [
                entry for entry in entries if entry is keeper or not ace_hook_arguments(entry, host)
            ]
            if others or not entries:
                kept.append({**group, "hooks": others} if entries else group)
        if kept or not groups:
            left[event] = kept
    return left


def program_path(name: str) -> Path:
    """Returns one of ACE's programs. The path is absolute, since a project can alter PATH."""
    folders = (sysconfig.get_path("scripts"), Path(sys.argv[0]).absolute().parent)
    program = next(filter(None, (shutil.which(Path(f, name)) for f in folders)), None)
    if not program:
        raise InputError(f"{name} is not in {folders[0]}. Install ace-agent again.")
    return Path(program)


def hook_arguments(host: str, home: Path) -> list[str]:
    options = [] if home == Path.home() / ".ace" else ["--home", home.as_posix()]
    return [program_path(_PROGRAM).as_posix(), host, *options]


def command_fields(
    arguments: list[str], *, is_windows: bool = sys.platform == "win32"
) -> dict[str, str]:
    """Quotes a command line as the fields of a hook in the host's settings."""
    if not is_windows:
        return {"command": shlex.join(arguments)}
    if all(map(_PLAIN_IN_ANY_SHELL.fullmatch, arguments)):
        return {"command": " ".join(arguments)}
    # Windows' shells share no quoting. Codex uses PowerShell, and Claude Code can be told to.
    quoted = ("'" + re.sub(_POWERSHELL_QUOTE, r"\g<0>\g<0>", word) + "'" for word in arguments)
    shell = {"shell": "powershell"} if arguments[1] == "claude" else {}
    return {"command": " ".join(["&", *quoted]), **shell}


def ace_hook_arguments(entry: dict[str, Any], host: str) -> list[str] | None:
    """Returns the entry's command line, or None unless it runs `ace-hook` and nothing else."""
    match _arguments_of(entry):
        case [str(program), *rest] if PureWindowsPath(program).stem.lower() == _PROGRAM:
            is_ours = rest == [host] or (len(rest) == 3 and rest[:2] == [host, "--home"])
            return [program, *map(str, rest)] if is_ours else None
    return None


def _arguments_of(entry: dict[str, Any]) -> list[Any]:
    command = entry.get("command")
    if not isinstance(command, str):
        return []
    if isinstance(entry.get("args"), list):  # Claude Code's form without a shell
        return [command, *entry["args"]]
    if re.fullmatch(r"&( '([^']|'')*')+", command):
        arguments = re.findall(r"'((?:[^']|'')*)'", command)
        return [re.sub(rf"({_POWERSHELL_QUOTE})\1", r"\1", word) for word in arguments]
    try:
        return shlex.split(command)
    except ValueError:
        return []


class SettingsBackups:
    """Earlier states of a host's settings file. They may hold keys, so they stay in ACE_HOME."""

    def __init__(self, home: Path, path: Path) -> None:
        self._path = path
        self._folder = home / "hooks" / "backups" / digest(os.path.realpath(path), 16)

    def numbered(self) -> dict[int, Path]:
        """Returns the backups by number, oldest first. The numbers start at 1."""
        files = [file for file in self._folder.glob("*") if file.stem.isdecimal()]
        return dict(sorted((int(file.stem), file) for file in files))

    def content(self, number: int) -> bytes | None:
        """Returns a backup's bytes, or None if there was no settings file at the time."""
        if not (file := self.numbered().get(number)):
            raise NotFoundError(f"{self._path} has no backup {number}. --list shows them.")
        return None if file.suffix == _NO_FILE else file.read_bytes()

    def empty_events(self) -> set[str]:
        """Returns the events that had an empty list before ACE first changed the file."""
        first = self.numbered().get(1)
        hooks = SettingsFile(first).hooks if first else {}
        return {event for event, groups in hooks.items() if not groups}

    def replace(self, old: bytes | None, new: bytes | None) -> Path:
        """Changes the settings file, and returns the backup of `old`."""
        with FileLock(make_private(self._folder) / "lock"):
            number = max(self.numbered(), default=0) + 1
            backup = self._folder / f"{number}{_NO_FILE if old is None else '.json'}"
            write_bytes(backup, old or b"")
            try:
                if read_bytes(self._path) != old:
                    raise InputError(f"{self._path} was changed meanwhile. Run this again.")
                write_bytes(self._path, new)
            except (InputError, OSError):
                backup.unlink()
                raise
        return backup
