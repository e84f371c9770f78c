"""The part of `ace hooks` that puts `/playbook` into a host, with the MCP server that it calls."""

from pathlib import Path

from ace_agent.base.projects import worktree_top
from ace_agent.cli.terminal import note, say
from ace_agent.integrations.coding_agents.host_commands import SERVER, CommandFiles
from ace_agent.integrations.coding_agents.installer import program_path, settings_path
from ace_agent.integrations.coding_agents.mcp_entry import ServerList, server_entry


class HostCommands:
    def __init__(self, host: str, *, project: bool) -> None:
        """Raises `InputError` if the host's list of servers is malformed."""
        # Codex has no private file for a project, and uses neither of two skills with one name.
        self._is_for_all_projects = project and host == "codex"
        project &= not self._is_for_all_projects
        self._host, self._folder = host, settings_path(host, project=project).parent
        self._top = worktree_top(Path.cwd()) if project else None
        self._files = CommandFiles(host, self._folder)
        self.is_installed = bool(self._servers().entry and self._files.ours())

    def install(self, home: Path, *, dry_run: bool) -> None:
        servers, entry = self._servers(), server_entry(self._host, program_path("ace"), home)
        if not servers.has(entry):
            if not dry_run:
                servers.write(entry)
            say(f"{'Would add' if dry_run else 'Added'} the MCP server {SERVER} to {servers.path}.")
        if self._files.outdated():
            if not dry_run:
                self._files.write()
            verb = "Would add" if dry_run else "Added"
            say(f"{verb} {self._name} and its short forms to {self._folder}.")
        for path in self._files.taken():
            note(f"Warning: {path} is not ACE's, so it was left as it is.")

    def uninstall(self, *, dry_run: bool) -> None:
        if self._is_for_all_projects:
            if self.is_installed:
                say(f"{self._name} serves all projects, and stays. Without --project, it goes too.")
            return
        servers, verb = self._servers(), "Would remove" if dry_run else "Removed"
        if servers.entry:
            if not dry_run:
                servers.write(None)
            say(f"{verb} the MCP server {SERVER} from {servers.path}.")
        if self._files.ours():
            if not dry_run:
                self._files.remove()
            say(f"{verb} {self._name} and its short forms from {self._folder}.")

    @property
    def _name(self) -> str:
        return "/playbook" if self._host == "claude" else "$playbook"

    def _servers(self) -> ServerList:
        return ServerList(self._host, self._top)  # afresh, since a running host rewrites its file
