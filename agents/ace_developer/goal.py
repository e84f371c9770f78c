"""Keeping the goal through compaction, in the same task pointer that the hooks use."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from google.adk.agents.callback_context import CallbackContext
from google.adk.models.llm_request import LlmRequest
from google.adk.sessions import Session
from google.adk.tools.tool_context import ToolContext

from ace_agent.base.pointer import Pointer
from ace_agent.base.pointer_format import PointerError, render
from ace_agent.base.text import clip
from ace_developer.session_events import (
    calls_in,
    latest_request,
)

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

    def note_request(self, callback_context: CallbackContext, llm_request: LlmRequest) -> None:
        """The first request stands in as the goal, for a model that never records one."""
        message, events = latest_request(callback_context.session)
        if any(calls_in(events)):
            return  # this is a later step of the request
        with _as_warning():
            pointer = self._pointer(callback_context.session)
            record = pointer.mark_dirty()
            if record.task is None and message:
                task = {"goal": clip(message, _REQUEST_CHARS), "next_step": "Not recorded."}
                pointer.publish(record.version, task)

    def reminder(self, session: Session) -> str:
        """What a summary may have lost. It is empty before the first compaction."""
        if not any(event.actions.compaction for event in session.events):
            return ""
        lines = ["Earlier messages have been summarised."]
        with _as_warning():
            if task := self._pointer(session).read().task:
                lines += ["Your task pointer at that time:", render(task)]
        latest = clip(latest_request(session, whole=True)[0], _REQUEST_CHARS)
        lines.append(f"The user's request at that time, which only a newer one overrides: {latest}")
        return "\n".join(lines)

    def _pointer(self, session: Session) -> Pointer:
        # Clients choose session ids, so two users may have the same.
        return Pointer(self._home, f"{session.app_name}/{session.user_id}/{session.id}")


@contextmanager
def _as_warning() -> Iterator[None]:
    try:
        yield
    except (PointerError, OSError) as error:
        logger.warning("Going on without the task pointer. %s", error)
