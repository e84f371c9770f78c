"""The entry for `ace mcp --host` in a host's list of MCP servers."""

import os
import re
import tomllib
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

import tomlkit

from ace_agent.base.paths import HOST_FOLDER_VARIABLES, host_folder
from ace_agent.base.projects import project_root
from ace_agent.base.text import one_line
from ace_agent.errors import InputError
from ace_agent.integrations.coding_agents.host_commands import SERVER
from ace_agent.integrations.coding_agents.settings_file import JsonKey, read_bytes, write_bytes

Entry = dict[str, Any]
# One of ACE's tables, up to its last key. Comments after that belong to what follows.
_OUR_TABLE = re.compile(
    rf"""(?mx) (?:^\r?\n)? ^\[mcp_servers\."?{SERVER}"? [].] .*\n?
    (?: (?:[ \t]*(?:\#.*)?\r?\n)* [ \t]*[^\s\#\[].*\n? )*"""
)


def server_entry(host: str, program: Path, home: Path) -> Entry:
    entry: Entry = {"command": program.as_posix(), "args": ["mcp", "--host", host]}
    if home != Path.home() / ".ace":
        entry["env"] = {"ACE_HOME": home.as_posix()}
    if host == "codex":  # which passes on only the variables that are named
        entry["env_vars"] = ["ACE_PLAYBOOK", "ACE_DATABASE_URL"]
    return entry


class ServerList:
    """A host's file, of which only ACE's entry is changed. It is not backed up: it holds logins."""

    def __init__(self, host: str, top: Path | None) -> None:
        """`top` is that of a worktree, for an entry of Claude Code that applies only there."""
        self._host, self._keys = host, ["mcpServers"]
        if host == "codex":
            self.path = host_folder(host) / "config.toml"
        else:
            is_moved = os.environ.get(HOST_FOLDER_VARIABLES[host])
            self.path = (host_folder(host) if is_moved else Path.home()) / ".claude.json"
            self._keys[:0] = ["projects", project_root(top).as_posix()] if top else []
        self._content = read_bytes(self.path)
        try:
            self.entry: Entry | None = self._read()
        except (ValueError, RecursionError, AttributeError) as error:
            problem = "its servers are no table" if isinstance(error, AttributeError) else error
            raise InputError(
                f"{self.path} is malformed, and was left alone: {one_line(problem)}."
            ) from None

    def has(self, entry: Entry) -> bool:
        """What the user has added to it, such as a time-out, makes no difference."""
        return self.entry is not None and self.entry == self._updated(entry)

    def write(self, entry: Entry | None) -> None:
        """None removes it."""
        entry = entry and self._updated(entry)
        content = self._in_toml(entry) if self._host == "codex" else self._in_json(entry)
        if read_bytes(self.path) != self._content:
            raise InputError(f"{self.path} was changed meanwhile. Run this again.")
        is_litter = content.strip() in (b"", b"{}") and not self.path.is_symlink()
        write_bytes(self.path, None if is_litter else content)

    def _updated(self, entry: Entry) -> Entry:
        old = self.entry or {}
        theirs = {name: v for name, v in dict(old.get("env", {})).items() if name != "ACE_HOME"}
        variables = theirs | entry.get("env", {})
        rest = {name: value for name, value in (old | entry).items() if name != "env"}
        return rest | ({"env": variables} if variables else {})

    def _read(self) -> Entry | None:
        if self._host == "codex":
            servers = tomllib.loads(self._text).get("mcp_servers", {})
        else:
            servers = JsonKey(self._content, self._keys[0]).value
            for key in self._keys[1:]:
                servers = servers.get(key, {})
        return dict(servers.get(SERVER).items()) if servers.get(SERVER) else None

    @property
    def _text(self) -> str:
        return (self._content or b"").decode("utf-8-sig")

    def _in_toml(self, entry: Entry | None) -> bytes:
        """It goes at the end, since a table takes in every plain key that follows it."""
        text, ending = _OUR_TABLE.sub("", self._text), "\r\n" if "\r\n" in self._text else "\n"
        if entry:
            table = tomlkit.dumps({"mcp_servers": {SERVER: entry}}).replace("\n", ending)
            text += ending * bool(text) + ending * (bool(text) and not text.endswith("\n")) + table
        with suppress(ValueError):
            if _apart(text) == (entry, _apart(self._text)[1]):
                return text.encode()
        raise InputError(
            f"{self.path} was left alone: its servers are in a form that ACE cannot edit safely. "
            "Write each as a [mcp_servers.NAME] table, or give --no-commands."
        )

    def _in_json(self, entry: Entry | None) -> bytes:
        member = JsonKey(self._content, self._keys[0])
        servers = value = deepcopy(member.value)
        for key in self._keys[1:]:
            servers = servers.setdefault(key, {})
        if entry:
            servers[SERVER] = entry
        else:
            del servers[SERVER]
        return member.replaced(value)


def _apart(toml: str) -> tuple[Entry | None, dict[str, Any]]:
    """ACE's entry, and all the rest."""
    settings = tomllib.loads(toml)
    return settings.setdefault("mcp_servers", {}).pop(SERVER, None), settings
