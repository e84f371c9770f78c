"""The part of the screen that is drawn again and again: a reply so far, above a spinner."""

from rich.console import Console, ConsoleOptions, RenderResult
from rich.spinner import Spinner
from rich.text import Text

from ace_agent.base.text import printable

_SPARE_ROWS = 4


class DraftView:
    """It shows only the end of a long reply, since what has scrolled away cannot be rubbed out."""

    def __init__(self) -> None:
        self.text, self.spinner = "", Spinner("dots", style="status.spinner")

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        rows = max(options.size.height - _SPARE_ROWS, 1)
        if end := self.text[-rows * options.max_width :].rstrip():
            yield from Text(printable(end)).wrap(console, options.max_width)[-rows:]
        yield self.spinner
