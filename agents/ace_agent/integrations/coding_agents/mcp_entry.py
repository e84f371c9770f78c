"""The entry for `ace mcp --host` in a host's list of MCP servers."""

import os
from copy import deepcopy
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from ace_agent.base.paths import HOST_FOLDER_VARIABLES, host_folder
from ace_agent.base.projects import project_root
from ace_agent.base.text import one_line
from ace_agent.errors import InputError
from ace_agent.integrations.coding_agents.host_commands import SERVER
from ace_agent.integrations.coding_agents.settings_file import JsonKey, read_bytes, write_bytes

Entry = dict[str, Any]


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
        """`top` is that of a worktree, for an entry that applies only there."""
        self._host, self._keys = host, ["mcpServers"]
        if host == "codex":
            self.path = (top / ".codex" if top else host_folder(host)) / "config.toml"
        else:
            is_moved = os.environ.get(HOST_FOLDER_VARIABLES[host])
            self.path = (host_folder(host) if is_moved else Path.home()) / ".claude.json"
            self._keys[:0] = ["projects", project_root(top).as_posix()] if top else []
        self._content = read_bytes(self.path)
        try:
            self.entry: Entry | None = self._read()
        except (ValueError, RecursionError, TOMLKitError, AttributeError) as error:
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
        write_bytes(self.path, content if content.strip() not in (b"", b"{}") else None)

    def _updated(self, entry: Entry) -> Entry:
        old = self.entry or {}
        theirs = {name: v for name, v in dict(old.get("env", {})).items() if name != "ACE_HOME"}
        variables = theirs | entry.get("env", {})
        rest = {name: value for name, value in (old | entry).items() if name != "env"}
        return rest | ({"env": variables} if variables else {})

    def _read(self) -> Entry | None:
        if self._host == "codex":
            servers = self._toml().unwrap().get("mcp_servers", {})
        else:
            servers = JsonKey(self._content, self._keys[0]).value
            for key in self._keys[1:]:
                servers = servers.get(key, {})
        return dict(servers.get(SERVER).items()) if servers.get(SERVER) else None

    def _toml(self) -> tomlkit.TOMLDocument:
        return tomlkit.parse((self._content or b"").decode("utf-8-sig"))

    def _in_toml(self, entry: Entry | None) -> bytes:
        document = self._toml()
        servers = document.setdefault("mcp_servers", tomlkit.table(is_super_table=True))
        if entry:
            servers[SERVER] = entry
        else:
            del servers[SERVER]
        text = tomlkit.dumps(document)
        ending = "\r\n" if b"\r\n" in (self._content or b"") else "\n"
        return (text.replace("\r\n", "\n").rstrip("\n") + "\n").replace("\n", ending).encode()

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
