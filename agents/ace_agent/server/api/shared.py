"""What the JSON routes take and give in common."""

from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from ace_agent.errors import NotFoundError, one_line
from ace_agent.pipeline.step import Service
from ace_agent.schemas.bullet import Bullet
from ace_agent.settings import PlaybookName
from ace_agent.store.playbooks import StoredPlaybook
from ace_agent.store.queue import Queue

T = TypeVar("T")

Count = Annotated[int, Field(ge=0, le=10**9)]


class Body(BaseModel):
    # Any limit on length also makes pydantic refuse half a surrogate pair.
    model_config = ConfigDict(
        extra="forbid", strict=True, allow_inf_nan=False, str_max_length=1_000_000
    )


class ById(Body):
    id: str


class Problem(BaseModel):
    detail: str = Field(description="One line, fit to show as it is.")


class Window(BaseModel):
    offset: Count = 0
    limit: int = Field(default=25, ge=1, le=200)

    @property
    def rows(self) -> slice:
        """One more than is shown, which tells of a next page with no need to count."""
        return slice(self.offset, self.offset + self.limit + 1)

    def page(self, found: list[T]) -> "Page[T]":
        has_more = len(found) > self.limit
        next_offset = self.offset + self.limit if has_more else None
        return Page(items=found[: self.limit], next_offset=next_offset)


class Page(BaseModel, Generic[T]):
    items: list[T]
    next_offset: int | None = Field(description="The next page's `offset`; null on the last.")


async def _service(request: Request) -> Service:
    service: Service = request.app.state.ace
    return service


Served = Annotated[Service, Depends(_service)]


class OpenPlaybook:
    """The playbook that a request names. Opening one neither reads nor creates it."""

    def __init__(
        self,
        service: Served,
        playbook: Annotated[
            PlaybookName | None, Query(description="The default is ACE_PLAYBOOK.")
        ] = None,
    ) -> None:
        self.service, learners = service, service.learners
        self.settings = learners.settings
        self.database = learners.database
        self.name = playbook or self.settings.playbook
        # Not through `learners.of`: browsing would push busy playbooks out of its cache.
        self.stored: StoredPlaybook = StoredPlaybook(
            self.database, self.name, learners.main.resources.playbook.scoring
        )
        self.stored.after_commit = lambda: learners.of(self.name).resources.playbook.after_commit()
        self.queue = Queue(self.database, self.name, offshoots=True)

    def bullet(self, bullet_id: str) -> Bullet:
        if found := self.stored.get([bullet_id], include_inactive=True):
            return found[0]
        raise NotFoundError(f"The playbook {self.name} has no bullet {one_line(bullet_id, 60)}.")


Opened = Annotated[OpenPlaybook, Depends()]
