"""The page's forms. Each is the body of a JSON route, and is handed to that route's function."""

import asyncio
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any, Self
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, Field, ValidationError, model_validator

from ace_agent.errors import NotFoundError
from ace_agent.learning.feedback import MAX_FEEDBACK_CHARS, FeedbackReceipt
from ace_agent.learning.manual import StaleRollback
from ace_agent.learning.taught import ONLY_RECORDED
from ace_agent.server.api import bullets, feedback, review, runs, versions
from ace_agent.server.api.changes import Committed
from ace_agent.server.page.rendering import PageRoute, local_address
from ace_agent.server.page.sign_in import OWN_FIELDS
from ace_agent.server.routing import ById, Opened, OpenPlaybook

router = APIRouter(prefix="/ace", route_class=PageRoute, include_in_schema=False)


class FeedbackForm(feedback.RunFeedback):
    """The route's own rules, checked first so that a refusal names the field by its label."""

    correct_answer: str | None = Field(default=None, max_length=MAX_FEEDBACK_CHARS)
    comment: str | None = Field(default=None, max_length=MAX_FEEDBACK_CHARS)

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.score is None and not f"{self.correct_answer or ''}{self.comment or ''}".strip():
            raise ValueError("Fill in “Correct answer”, “Comment” or both")
        return self


_DOUBLE_CLICK_SECONDS = 5
_ACTIONS: dict[str, tuple[type[BaseModel], Callable[[OpenPlaybook, Any], BaseModel]]] = {
    "add": (bullets.NewBullet, bullets.add_bullet),
    "edit": (bullets.Edit, bullets.edit_bullet),
    "pin": (bullets.Pin, bullets.pin_bullet),
    "remove": (ById, bullets.remove_bullet),
    "restore": (ById, bullets.restore_bullet),
    "rollback": (versions.Rollback, versions.roll_back),
    "undo": (versions.Undo, versions.undo_version),
    "approve": (ById, review.approve_lesson),
    "reject": (ById, review.reject_lesson),
    "retry": (runs.Retry, runs.retry_work),
    "feedback": (FeedbackForm, partial(feedback.give, by_owner=True)),
}
# The address names one of these, so that no link can put its own words on the page.
NOTICES = {
    "add": "Added.",
    "edit": "Saved.",
    "pin": "Saved.",
    "remove": "Removed. It can be restored.",
    "restore": "Restored.",
    "rollback": "Rolled back.",
    "undo": "Reverted. All that came after it stays.",
    "partly": "Reverted, but for bullets that were changed or taught again since.",
    "overtaken": "Nothing was reverted, because it has been changed or taught again since.",
    "approve": "Approved.",
    "reject": "Rejected.",
    "retry": "Back in the queue.",
    "feedback": "Feedback noted. Once it is learned, the answer's card says what it taught.",
    "counted": "Feedback counted.",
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
        sent = (field for field in form.items() if field[0] not in OWN_FIELDS)
        fields = {name: str(value).replace("\r\n", "\n") for name, value in sent}
    request.state.form = dict(fields)
    back, _, anchor = local_address(fields.pop("back", "")).partition("#")
    drawn = fields.pop("drawn", None) or uuid.uuid4().hex  # names the page that held the form
    try:
        body = model.model_validate(fields, strict=False)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None
    acting = _once(request, (drawn, action, body.model_dump_json()), partial(act, opened, body))
    try:
        result = await asyncio.shield(acting)
    except StaleRollback:
        again = urlencode({"playbook": opened.name} | body.model_dump())
        return RedirectResponse(f"/ace/rollback?{again}", 303)
    of_playbook = {"of": opened.name} if action == "approve" else {}  # it may be a child's lesson
    notice = urlencode(_notice(action, result) | of_playbook)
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
        case versions.Undone(left=[_, *_], changed=changed, version=version):
            return {"done": "partly", "made": version} if changed else {"done": "overtaken"}
        case Committed(changed=0) | runs.Retried(requeued=0):
            return {"done": "unchanged"}
        case Committed(changes=changes, version=version):
            is_vote = action == "add" and all(change.kind != "add" for change in changes)
            return {"done": "vote" if is_vote else action, "made": version}
        case FeedbackReceipt(duplicate=True):
            return {"done": "duplicate"}
        case FeedbackReceipt(taught=str(taught)):
            return {"done": "counted" if taught.endswith(ONLY_RECORDED) else "stands"}
    return {"done": action}
