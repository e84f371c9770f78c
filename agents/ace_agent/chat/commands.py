"""Chat commands: which there are, and which one a message means."""

import difflib
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ace_agent.chat import feedback_commands as feedback
from ace_agent.chat import playbook_commands as playbook
from ace_agent.chat.context import CommandContext
from ace_agent.errors import InputError
from ace_agent.store.queue import Work


@dataclass(frozen=True)
class Command:
    names: tuple[str, ...]
    argument: str  # in brackets if optional
    summary: str
    run: Callable[[CommandContext, str], Awaitable[str | Work]]  # a reply, or work for the cycle

    def __str__(self) -> str:
        """Its line in the help."""
        name, *aliases = self.names
        usage = f"`{f'/{name} {self.argument}'.strip()}`"
        return f"- {', '.join([usage, *(f'`/{a}`' for a in aliases)])}: {self.summary}"


async def _help(chat: CommandContext, argument: str) -> str:
    rows = map(str, COMMANDS)
    return "\n".join(
        ["Ask anything, then say how the answer was.", "", *rows, "", *chat.page_link]
    ).rstrip()


COMMANDS = (
    Command(("correct",), "TEXT", "give the right answer to the last question", feedback.correct),
    Command(("good",), "[WHY]", "the last answer was good", feedback.good),
    Command(("bad",), "[WHY]", "the last answer was bad", feedback.bad),
    Command(("retry",), "", "learn from experiences whose learning failed", feedback.retry),
    Command(("playbook", "pb"), "", "a summary of the playbook", playbook.summary),
    Command(("playbook-show", "pbs"), "[PAGE or ID]", "the bullets, newest first", playbook.show),
    Command(("playbook-search", "pbq", "pbsearch"), "WORDS", "find bullets", playbook.search),
    Command(("playbook-clear", "pbc"), "", "empty the playbook, after asking", playbook.clear),
    Command(("help",), "", "this list", _help),
)
_BY_NAME = {name: command for command in COMMANDS for name in command.names}


def find_command(
    message: str, awaiting: str | None
) -> Callable[[CommandContext], Awaitable[str | Work]] | None:
    """None for a question, which may well start with a path such as /tmp."""
    if awaiting and message.lower().rstrip(".!") in ("y", "yes", "n", "no"):
        message = f"/{awaiting} {message}"
    match = re.fullmatch(r"/([A-Za-z][\w-]{0,40}):?(?:\s+(.*))?", message, re.DOTALL)
    if not match:
        return None
    name, argument = match[1].lower(), match[2] or ""
    command = _BY_NAME.get(name)
    if command is None:
        close = difflib.get_close_matches(name, _BY_NAME, n=1, cutoff=0.75)
        if argument and not close:
            return None
        hint = f"Did you mean /{close[0]}?" if close else "Type /help for the list."
        raise InputError(f"Unknown command /{name}. {hint}")
    if not argument and command.argument and not command.argument.startswith("["):
        raise InputError(f"Usage: /{name} {command.argument}, to {command.summary}.")
    return lambda chat: command.run(chat, argument)
