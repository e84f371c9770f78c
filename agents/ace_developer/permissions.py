"""Which calls ask the user first."""

import ipaddress
import shlex
from collections.abc import Callable
from typing import Any

import httpx

from ace_agent import AceError

COMMANDS = ("run_command", "start_process")
ALWAYS_ASK = ("delete_file", "delete_folder", "web_search")


def is_loopback(url: httpx.URL) -> bool:
    try:
        return ipaddress.ip_address(url.host).is_loopback
    except ValueError:
        return url.host == "localhost"


def starts_with(command: object, words: list[str]) -> bool:
    return isinstance(command, list) and command[: len(words)] == words


class Permissions:
    """The allow-list is split on `;`. An entry starts a command, names a tool, or is an origin."""

    def __init__(self, allowed: str, *, allow_all: bool) -> None:
        self._allow_all = allow_all
        try:
            self._entries = [words for entry in allowed.split(";") if (words := shlex.split(entry))]
            self._origins = {_origin(httpx.URL(e[0])) for e in self._entries if "://" in e[0]}
        except (ValueError, httpx.InvalidURL) as error:
            raise AceError(f"The allow-list cannot be read: {error}.") from None

    def check_for(self, tool: Callable[..., Any]) -> Callable[..., bool]:
        """For ADK's `require_confirmation`."""
        return lambda **arguments: self._must_ask(tool.__name__, arguments)

    def _must_ask(self, tool: str, arguments: dict[str, Any]) -> bool:
        if self._allow_all or [tool] in self._entries:
            return False
        if tool in COMMANDS:
            command = arguments["command"]
            is_listed = any(starts_with(command, words) for words in self._entries)
            return isinstance(command, list) and not is_listed  # the tool refuses anything else
        if tool == "http_request":
            url = httpx.URL(arguments["url"])  # the parser that sends it
            return not (is_loopback(url) or _origin(url) in self._origins)
        return tool in ALWAYS_ASK


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port
