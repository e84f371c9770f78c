"""What the terminal shows and asks. Answers go to stdout, and everything else to stderr."""

import re
import sys
from pathlib import Path
from typing import Literal

from prompt_toolkit import PromptSession
from prompt_toolkit.history import FileHistory
from prompt_toolkit.input import create_input
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.output import create_output
from rich.console import Console
from rich.live import Live
from rich.text import Text

from ace_agent.base.files import make_private
from ace_agent.base.text import clip, count, printable, storable
from ace_agent.redaction import redact
from ace_developer.terminal.draft import DraftView
from ace_developer.terminal.markdown import formatted

Decision = Literal["yes", "no", "always"]
_DECISIONS: dict[str, Decision] = {"y": "yes", "yes": "yes", "a": "always", "always": "always"}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_DIFF_LINES, _DIFF_LINE_CHARS = 80, 400  # of a diff that nobody is asked about


class Screen:
    def __init__(self, home: Path) -> None:
        self.is_interactive = sys.stdin.isatty() and sys.stderr.isatty()
        self._console, self._history = Console(stderr=True), home / "logs" / "dev-history"
        self.can_redraw = self._console.is_interactive
        self._draft = DraftView()
        self._live = Live(self._draft, console=self._console, transient=True, refresh_per_second=12)
        self._prompts: PromptSession[str] | None = None

    def status(self, text: str | None) -> None:
        """Rubs out the draft of a reply too."""
        self._draft.text = ""
        if text is None:
            self._live.stop()
        elif self._console.is_terminal:
            self._draft.spinner.update(text=Text(f"{escaped(text)}…  (Ctrl-C stops)", style="dim"))
            self._live.start()

    def add_to_draft(self, text: str, *, is_start: bool) -> None:
        if is_start:
            self.status("Writing")
        self._draft.text += text

    def diff(self, lines: list[str], *, whole: bool) -> None:
        shown = lines if whole else [clip(line, _DIFF_LINE_CHARS) for line in lines[:_DIFF_LINES]]
        text = Text()
        for line in shown:
            line = line if self._console.is_terminal else redact(line)  # it may go to a CI's log
            text.append(escaped(line) + "\n", _DIFF_STYLES.get(line[:1], "dim"))
        if left_out := len(lines) - len(shown):
            text.append(f"[{count(left_out, 'more line')}]\n", "dim")
        self._console.print(text, soft_wrap=True, end="")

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
            Console().print(formatted(printable(text)), "")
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

    def confirm(self, action: str, *, always: str | None = None) -> Decision:
        """`always` says what that answer would allow, if it is on offer."""
        self.status(None)
        action = escaped(action)
        if not self.is_interactive:
            self.note(f"Declined, with no terminal to ask at (see --yes): {action}", "yellow")
            return "no"
        self.note(action, "bold yellow")
        if always:
            self.note(f"Answer a to always allow {always} in this project.")
        question = "Allow? [y/N/a] " if always else "Allow? [y/N] "
        _drop_typeahead()
        try:
            reply = PromptSession[str](output=create_output(sys.stderr)).prompt(question)
        except EOFError:
            return "no"
        decision = _DECISIONS.get(reply.strip().lower(), "no")
        return "no" if decision == "always" and not always else decision


def escaped(text: str) -> str:
    """Spells out what is unseen, or reorders or breaks a line, so that it reads as what it is."""

    def spell(found: re.Match[str]) -> str:
        return found[0] if found[0].isprintable() else ascii(found[0])[1:-1]

    return printable(re.sub(r"[^ -~\t\r]", spell, text))


def _drop_typeahead() -> None:
    """What was typed before the question is no answer to it."""
    source = create_input()
    clear_typeahead(source)
    with source.raw_mode():
        while source.read_keys():
            pass
