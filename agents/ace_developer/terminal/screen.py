"""What the terminal shows and asks. Answers go to stdout, and everything else to stderr."""

import sys
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.history import FileHistory
from prompt_toolkit.input import create_input
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.output import create_output
from rich.console import Console
from rich.markdown import Markdown
from rich.status import Status
from rich.text import Text

from ace_agent.base.files import make_private
from ace_agent.base.text import printable, storable


class Screen:
    def __init__(self, home: Path) -> None:
        self.is_interactive = sys.stdin.isatty() and sys.stderr.isatty()
        self._console, self._history = Console(stderr=True), home / "logs" / "dev-history"
        self._status = Status("", console=self._console)
        self._prompts: PromptSession[str] | None = None

    def status(self, text: str | None) -> None:
        if text is None:
            self._status.stop()
        elif self._console.is_terminal:
            self._status.update(Text(f"{printable(text)}…  (Ctrl-C stops)", style="dim"))
            self._status.start()

    def waiting(self, text: str) -> None:
        if self._console.is_terminal:
            self.status(text.removesuffix("."))
        else:
            self.note(text)

    def note(self, text: str, style: str = "dim") -> None:
        self._console.print(Text(printable(text), style=style), soft_wrap=True)

    def answer(self, text: str) -> None:
        self.status(None)
        if sys.stdout.isatty():
            Console().print(Markdown(printable(text), hyperlinks=False), "")
        else:
            Console().out(printable(text), highlight=False)

    def read_message(self) -> str:
        """Raises `EOFError` at the end of the input."""
        if not self.is_interactive:
            if line := sys.stdin.buffer.readline():
                return storable(line.decode("utf-8-sig", "replace"))
            raise EOFError
        if self._prompts is None:
            make_private(self._history.parent)
            history = FileHistory(self._history)
            self._prompts = PromptSession(history=history, output=create_output(sys.stderr))
        return storable(self._prompts.prompt("> "))

    def confirm(self, action: str) -> bool:
        self.status(None)
        if not self.is_interactive:
            self.note(f"Declined, with no terminal to ask at (see --yes): {action}", "yellow")
            return False
        self.note(action, "bold yellow")
        _drop_typeahead()
        try:
            reply = PromptSession[str](output=create_output(sys.stderr)).prompt("Allow? [y/N] ")
        except EOFError:
            return False
        return reply.strip().lower() in ("y", "yes")


def _drop_typeahead() -> None:
    """What was typed before the question is no answer to it."""
    source = create_input()
    clear_typeahead(source)
    with source.raw_mode():
        while source.read_keys():
            pass
