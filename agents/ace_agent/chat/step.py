"""The base of the steps that call no model."""

from dataclasses import dataclass
from typing import Any

from google.adk.agents import BaseAgent, InvocationContext
from google.adk.events import Event, EventActions
from google.genai import types
from pydantic import Field, InstanceOf

from ace_agent.learning.background import Background
from ace_agent.learning.learner import Learner
from ace_agent.learning.learners import Learners
from ace_agent.models.endings import NOTICE_AUTHOR, notice_response
from ace_agent.models.waiting import Notice


@dataclass(frozen=True)
class Service:
    """What the chat shares with the server around it."""

    learners: Learners
    background: Background
    page: str | None = None  # the address of the playbook page, if that is served


class Step(BaseAgent):
    name: str = Field(default="", init=False)
    service: InstanceOf[Service] = Field(exclude=True)

    def __init__(self, *, service: Service) -> None:
        fields: dict[str, Any] = {"description": self.__doc__, "service": service}
        super().__init__(name=type(self).__name__, **fields)

    @property
    def learner(self) -> Learner:
        return self.service.learners.main

    def show_wait(self, ctx: InvocationContext, notice: Notice) -> Event:
        shown = dict(notice_response(notice))
        return Event(
            invocation_id=ctx.invocation_id, author=NOTICE_AUTHOR, branch=ctx.branch, **shown
        )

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
