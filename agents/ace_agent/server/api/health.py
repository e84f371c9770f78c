"""Whether this server can do its job."""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from ace_agent.server.routing import Route, ServersCore
from ace_agent.store.queue import Queue, State

router = APIRouter(route_class=Route)


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    queue: dict[State, int] = Field(description="Unlearned work in the whole store.")


@router.get("/health")
def read_health(core: ServersCore) -> Health:
    """503 if the store cannot be read."""
    return Health(queue=Queue(core.database).counts(core.settings.learn_attempts))
