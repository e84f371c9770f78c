"""Which calls ask the user first."""

import shlex
from collections.abc import Callable
from typing import Any

import httpx
from google.adk.tools.tool_confirmation import ToolConfirmation

from ace_agent import AceError
from ace_agent.settings import Settings
from ace_developer.always_allowed import AlwaysAllowed, Grant
from ace_developer.project import project_folders
from ace_developer.session_events import COMMANDS
from ace_developer.tools.files import EDITS, FileTools, Workspace
from ace_developer.tools.web import is_loopback

ALWAYS_ASK = ("delete_file", "delete_folder", "web_search")


def starts_with(command: object, words: list[str]) -> bool:
    return isinstance(command, list) and command[: len(words)] == words


class Permissions:
    """The allow-list is split on `;`. An entry starts a command, names a tool, or is an origin."""

    def __init__(
        self, settings: Settings, workspace: Workspace, files: FileTools, *, allow_all: bool
    ) -> None:
        self.always = AlwaysAllowed(settings.home, workspace.root)
        self.asks_before_edits = False  # only the terminal's chat can show what it asks about
        self._workspace, self._files, self._allow_all = workspace, files, allow_all
        allowed = settings.dev_allow
        try:
            self._entries = [words for entry in allowed.split(";") if (words := shlex.split(entry))]
            self._origins = {_origin(httpx.URL(e[0])) for e in self._entries if "://" in e[0]}
        except (ValueError, httpx.InvalidURL) as error:
            raise AceError(f"The allow-list cannot be read: {error}.") from None

    def check_for(self, tool: Callable[..., Any]) -> Callable[..., bool]:
        """For ADK's `require_confirmation`."""
        return lambda **arguments: self.must_ask(tool.__name__, arguments)

    def grant_for(self, tool: str, arguments: dict[str, Any]) -> Grant | None:
        """What "always" would allow. A command must match whole: one more word can run any code."""
        if tool in EDITS:
            return Grant(kind="edits")
        if tool not in COMMANDS:
            return None
        try:
            folder = self._workspace.inside(arguments.get("folder", "."))
            place = folder.relative_to(project_folders(self._workspace.root)[-1]).as_posix()
            return Grant(kind="command", command=arguments["command"], folder=place)
        except (OSError, ValueError, TypeError, RuntimeError):  # the tool will say what is wrong
            return None

    def must_ask(self, tool: str, arguments: dict[str, Any]) -> bool:
        if self._allow_all or [tool] in self._entries:
            return False
        if (grant := self.grant_for(tool, arguments)) and grant in self.always.grants():
            return False
        if tool in EDITS:
            return self.asks_before_edits and self._files.planned(tool, arguments) is not None
        if tool in COMMANDS:
            command = arguments["command"]
            is_listed = any(starts_with(command, words) for words in self._entries)
            return isinstance(command, list) and not is_listed  # the tool refuses anything else
        if tool == "http_request":
            url = httpx.URL(arguments["url"])  # the parser that sends it
            return not (is_loopback(url) or _origin(url) in self._origins)
        return tool in ALWAYS_ASK

    def refusal(self, tool: str, arguments: dict[str, Any], answer: ToolConfirmation) -> str | None:
        """Why a call that has asked may not run. For an edit, the payload names what was shown."""
        # ADK heeds a refusal only if the call would still ask, and an "always" ends that.
        if not answer.confirmed:
            return "This tool call is rejected."
        if tool in EDITS:
            edit = self._files.planned(tool, arguments)
            if not edit or edit.fingerprint != answer.payload:
                return (
                    "The file changed while the user was asked. It was not edited. Read it again."
                )
        return None


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port
