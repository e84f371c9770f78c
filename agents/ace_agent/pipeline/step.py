"""The base of the steps that call no model."""

from typing import Any

from google.adk.agents import BaseAgent, InvocationContext
from google.adk.events import Event, EventActions
from google.genai import types
from pydantic import Field

from ace_agent.learning.learner import Learner


class Step(BaseAgent):
    name: str = Field(default="", init=False)
    learner: Learner = Field(exclude=True)

    def __init__(self, *, learner: Learner) -> None:
        fields: dict[str, Any] = {"description": self.__doc__, "learner": learner}
        super().__init__(name=type(self).__name__, **fields)

    def say(
        self, ctx: InvocationContext, message: str | None, state: dict[str, Any] | None = None
    ) -> Event:
        return Event(
            invocation_id=ctx.invocation_id,
            author=self.name,
            branch=ctx.branch,
            content=types.ModelContent(message) if message else None,
            actions=EventActions(state_delta=state or {}),
        )
