"""What ADK's stock commands load when a setting is wrong. They would hide an exception."""

from collections.abc import AsyncGenerator

from google.adk.agents import BaseAgent, InvocationContext
from google.adk.events import Event
from google.genai import types

from ace_agent.base.text import plain


class Unavailable(BaseAgent):
    """Answers every message with its own description."""

    async def _run_async_impl(self, ctx: InvocationContext) -> AsyncGenerator[Event, None]:
        yield Event(
            invocation_id=ctx.invocation_id,
            author=self.name,
            content=types.ModelContent(plain(self.description)),
            error_code="NO_ANSWER",
            error_message=self.description,
        )
