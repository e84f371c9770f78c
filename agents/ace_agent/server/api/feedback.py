"""Late feedback on a run."""

from fastapi import APIRouter, HTTPException
from pydantic import Field

from ace_agent.errors import InputError
from ace_agent.learning.feedback import (
    FeedbackReceipt,
    make_feedback,
    require_learning,
)
from ace_agent.server.routing import Body, Route, ServersCore

router = APIRouter(route_class=Route)


class RunFeedback(Body):
    """At least one of `correct_answer`, `score` and `comment`."""

    invocation_id: str = Field(min_length=1, description="`invocationId` in the run's events.")
    correct_answer: str | int | float | None = None
    score: float | None = Field(default=None, description="From 0 (bad) to 1 (good).")
    comment: str | None = None


@router.post("/feedback")
def send_feedback(core: ServersCore, body: RunFeedback) -> FeedbackReceipt:
    """Say how a run went. The same feedback counts once, however often it is sent."""
    try:
        require_learning(core.settings)
    except InputError as error:
        raise HTTPException(409, str(error)) from None
    judgement = make_feedback(body.correct_answer, body.score, body.comment)
    receipt = core.feedback(judgement, body.invocation_id)
    core.background.wake()
    return receipt
