"""The page's forms. Each is the body of a JSON route, and is handed to that route's function."""

import asyncio
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, ValidationError

from ace_agent.errors import NotFoundError
from ace_agent.learning.feedback import FeedbackReceipt
from ace_agent.server.api import bullets, feedback, review, runs, versions
from ace_agent.server.api.changes import Committed
from ace_agent.server.page.rendering import PageRoute, local_address
from ace_agent.server.routing import ById, Opened, OpenPlaybook

router = APIRouter(prefix="/ace", route_class=PageRoute, include_in_schema=False)

_DOUBLE_CLICK_SECONDS = 5
_ACTIONS: dict[str, tuple[type[BaseModel], Callable[[OpenPlaybook, Any], BaseModel]]] = {
    "add": (bullets.NewBullet, bullets.add_bullet),
    "edit": (bullets.Edit, bullets.edit_bullet),
    "pin": (bullets.Pin, bullets.pin_bullet),
    "remove": (ById, bullets.remove_bullet),
    "restore": (ById, bullets.restore_bullet),
    "rollback": (versions.Rollback, versions.roll_back),
    "approve": (ById, review.approve_lesson),
    "reject": (ById, review.reject_lesson),
    "retry": (runs.Retry, runs.retry_work),
    "feedback": (feedback.RunFeedback, partial(feedback.give, by_owner=True)),
}
# The address names one of these, so that no link can put its own words on the page.
NOTICES = {
    "add": "Added.",
    "edit": "Saved.",
    "pin": "Saved.",
    "remove": "Removed. It can be restored.",
    "restore": "Restored.",
    "rollback": "Rolled back.",
    "approve": "Approved.",
    "reject": "Rejected.",
    "retry": "Back in the queue.",
    "feedback": "Feedback noted. Once it is learned, the answer's card says what it taught.",
    "duplicate": "That feedback has already been counted.",
    "stands": "That answer was corrected before, and a rating does not take a correction back.",
    "vote": "A bullet says that already, so it got a vote.",
    "unchanged": "Nothing changed.",
}


@router.post("/do/{action}")
async def submit(request: Request, opened: Opened, action: str) -> Response:
    """Act, then send the browser back, so that reloading repeats nothing."""
    if action not in _ACTIONS:
        raise NotFoundError("There is no such action.")
    model, act = _ACTIONS[action]
    async with request.form(max_files=0) as form:
        fields = {name: str(value).replace("\r\n", "\n") for name, value in form.items()}
    request.state.form = dict(fields)
    back, _, anchor = local_address(fields.pop("back", "")).partition("#")
    drawn = fields.pop("drawn", None) or uuid.uuid4().hex  # names the page that held the form
    try:
        body = model.model_validate(fields, strict=False)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None
    acting = _once(request, (drawn, action, body.model_dump_json()), partial(act, opened, body))
    notice = urlencode(_notice(action, await asyncio.shield(acting)))
    address = f"{back}{'&' if '?' in back else '?'}{notice}#{anchor}".removesuffix("#")
    return RedirectResponse(address, 303)


def _once(
    request: Request, form: tuple[str, ...], act: Callable[[], BaseModel]
) -> asyncio.Future[BaseModel]:
    """A double click sends a form twice, and the browser shows the second reply alone."""
    if not hasattr(request.app.state, "sent_forms"):
        request.app.state.sent_forms = {}
    sent: dict[tuple[str, ...], asyncio.Future[BaseModel]] = request.app.state.sent_forms
    if form not in sent:
        sent[form] = asyncio.ensure_future(run_in_threadpool(act))
        asyncio.get_running_loop().call_later(_DOUBLE_CLICK_SECONDS, sent.pop, form)
    return sent[form]


def _notice(action: str, result: BaseModel) -> dict[str, object]:
    match result:
        case Committed(changed=0) | runs.Retried(requeued=0):
            return {"done": "unchanged"}
        case Committed(changes=changes, version=version):
            is_vote = action == "add" and all(change.kind != "add" for change in changes)
            return {"done": "vote" if is_vote else action, "made": version}
        case FeedbackReceipt(duplicate=True):
            return {"done": "duplicate"}
        case FeedbackReceipt(taught=str()):
            return {"done": "stands"}
    return {"done": action}
