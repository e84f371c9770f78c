"""Keeping the goal through compaction, in the same task pointer that the hooks use."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from google.adk.agents.callback_context import CallbackContext
from google.adk.sessions import Session
from google.adk.tools.tool_context import ToolContext

from ace_agent.hooks.pointer import Pointer
from ace_agent.hooks.pointer_format import PointerError
from ace_agent.hooks.pointer_text import render
from ace_agent.schemas.text import clip
from ace_developer import history

logger = logging.getLogger(__name__)

_REQUEST_CHARS = 2_000


class Goal:
    def __init__(self, home: Path) -> None:
        self._home = home

    def set_goal(self, goal: str, next_step: str, tool_context: ToolContext) -> dict[str, Any]:
        """Record the whole goal and the very next step. The record outlives old messages."""
        pointer = self._pointer(tool_context.session)
        pointer.publish(pointer.read().version, {"goal": goal, "next_step": next_step})
        return {"recorded": True}

    def note_request(self, callback_context: CallbackContext) -> None:
        """The first request stands in as the goal, for a model that never records one."""
        message, events = history.request(callback_context.session)
        if any(history.calls(events)):
            return  # it goes on after a confirmation
        with _as_warning():
            pointer = self._pointer(callback_context.session)
            record = pointer.mark_dirty()
            if record.task is None and message:
                task = {"goal": clip(message, _REQUEST_CHARS), "next_step": "Not recorded."}
                pointer.publish(record.version, task)

    def reminder(self, session: Session) -> str:
        lines = ["Earlier messages have been summarised."]
        with _as_warning():
            if task := self._pointer(session).read().task:
                lines += ["Your task pointer:", render(task)]
        latest = clip(history.request(session)[0], _REQUEST_CHARS)
        return "\n".join([*lines, f"The user's latest request, which comes first: {latest}"])

    def _pointer(self, session: Session) -> Pointer:
        # Clients choose session ids, so two users may have the same.
        return Pointer(self._home, f"{session.app_name}/{session.user_id}/{session.id}")


@contextmanager
def _as_warning() -> Iterator[None]:
    try:
        yield
    except (PointerError, OSError) as error:
        logger.warning("Going on without the task pointer. %s", error)
