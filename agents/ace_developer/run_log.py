"""Every event, whole, in a file."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from google.adk.agents import InvocationContext
from google.adk.events import Event
from google.adk.plugins import BasePlugin

from ace_agent.base.files import make_private
from ace_agent.base.redact import redact
from ace_agent.base.text import printable
from ace_agent.integrations.adk.steps import steps_of


class RunLog(BasePlugin):
    def __init__(self, home: Path) -> None:
        super().__init__("run_log")
        self.path = home / "logs" / f"dev-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"
        self.echo: Callable[[str], None] | None = None

    def write(self, text: str) -> None:
        text = redact(text)
        if self.echo:
            self.echo(text)
        with suppress(OSError):  # a full disk is no reason to stop the work
            make_private(self.path.parent)
            with self.path.open("a", encoding="utf-8", errors="replace") as file:
                file.write(f"{time.strftime('%H:%M:%S')} {printable(text)}\n")

    async def before_run_callback(self, *, invocation_context: InvocationContext) -> None:
        for step in steps_of(Event(author="user", content=invocation_context.user_content)):
            self.write(str(step))

    async def on_event_callback(
        self, *, invocation_context: InvocationContext, event: Event
    ) -> None:
        for step in steps_of(event):
            self.write(str(step))
