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
from ace_agent.base.text import printable, unescaped_json
from ace_agent.redaction import redact
from ace_developer.session_events import calls_in, problem_of, results_in, text_of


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
        self._write_event(Event(author="user", content=invocation_context.user_content))

    async def on_event_callback(
        self, *, invocation_context: InvocationContext, event: Event
    ) -> None:
        if not event.partial:
            self._write_event(event)

    def _write_event(self, event: Event) -> None:
        if text := text_of(event):
            self.write(f"{event.author} says: {text}")
        for call in calls_in([event]):
            self.write(f"{event.author} calls {call.name}: {unescaped_json(call.arguments)}")
        for reply in results_in(event):
            mark = "ERROR " if problem_of(reply.response) else ""
            self.write(f"{mark}{reply.name} returns: {unescaped_json(reply.response)}")
        if event.error_code:
            self.write(f"ERROR {event.author}, {event.error_code}: {event.error_message or ''}")
