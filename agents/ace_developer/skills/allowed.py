"""What a skill's `allowed-tools` lets through."""

import re
from typing import Any

from ace_developer.permissions import COMMANDS, starts_with

_WATCHING = ("list_processes", "read_process", "stop_process")
_ALWAYS = ("load_skill", "read_skill_file", "set_goal")
# Skills that are shared with other agents use those agents' names.
_ALIASES = {
    "bash": (*COMMANDS, *_WATCHING),
    "edit": ("replace_in_file", "append_file"),
    "glob": ("list_folder",),
    "grep": ("list_folder", "read_file"),
    "read": ("read_file",),
    "webfetch": ("http_request",),
    "websearch": ("web_search",),
    "write": ("create_file", "append_file", "create_folder"),
}


def allows(allowed_tools: str | None, tool: str, arguments: dict[str, Any]) -> bool:
    """`Bash(git log:*)` allows only commands that start so. Any other pattern allows nothing."""
    if allowed_tools is None or tool in _ALWAYS:
        return True
    for name, pattern in re.findall(r"([\w-]+)(?:\(([^)]*)\)?)?", allowed_tools):
        if tool != name and tool not in _ALIASES.get(name.lower(), ()):
            continue
        words = re.sub(r"[: ]?\*$", "", pattern).split()
        if not words or tool in _WATCHING:
            return True
        command = arguments.get("command") if tool in COMMANDS else None
        if starts_with(command, words) if pattern.endswith("*") else command == words:
            return True
    return False
