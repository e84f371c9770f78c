"""Templates, and the headers that keep their text from ever running."""

import base64
import hashlib
import re
from collections.abc import Mapping
from difflib import SequenceMatcher
from pathlib import Path

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse

from ace_agent.base.text import clip, count, storable
from ace_agent.learning.impact.figures import FEWEST_SESSIONS, GROUP_ROWS, points
from ace_agent.models.prices import as_money
from ace_agent.playbook.render import trial_in_words
from ace_agent.selection.budget import pins_warning
from ace_agent.server.routing import Route

_FOLDER = Path(__file__).with_name("templates")
# Inline, so that the sign-in page needs no route outside the guard.
_STYLE = (_FOLDER / "style.css").read_text("utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src data:; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    # With no-referrer, a browser sends `Origin: null` and ADK refuses our own forms.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    extensions=["jinja2.ext.do"],
)
_TYPED = ("content", "correct_answer", "comment")
_LABELS = {
    "content": "Lesson",
    "correct_answer": "Correct answer",
    "comment": "Comment",
    "q": "Search",
    "since": "From",
    "until": "To",
    "score": "Rating",
    "invocation_id": "Answer",
    "pinned": "Pin it",
    "offset": "First row",
    "limit": "Rows on a page",
}
Marked = list[tuple[str, bool]]  # pieces of a text, and whether each one differs
_PIECE = re.compile(r" ?[^\W\u3040-\u9fff]+|.", re.DOTALL)  # Chinese and Japanese by character
_MOST_PIECES = 800  # matching takes time that grows with the square of this


def render(template: str, status: int = 200, /, **values: object) -> Response:
    page = templates.get_template(f"{template}.html.j2").render(style=_STYLE, **values)
    return HTMLResponse(storable(page), status, _HEADERS)


def local_address(address: str) -> str:
    """The address if it is a path on this server. Browsers read `//` and `/\\` as another host."""
    return address if re.fullmatch(r"/(?!/)[^\\\x00-\x20]*", address) else "/ace"


class PageRoute(Route):
    def refuse(self, request: Request, status: int, message: str) -> Response:
        """With what was typed into the form, so that it is not lost."""
        form = getattr(request.state, "form", {})
        back = local_address(form.get("back", ""))
        return render("problem", status, message=message, back=back, typed=typed_into(form))

    def label(self, field: str) -> str:
        return _LABELS.get(field) or field.replace("_", " ").capitalize()


def typed_into(form: Mapping[str, str]) -> dict[str, str]:
    """A person's own words, by the label of their field."""
    return {_LABELS[name]: form[name] for name in _TYPED if form.get(name)}


def word_diff(old: str, new: str) -> tuple[Marked, Marked]:
    before, after = _PIECE.findall(old), _PIECE.findall(new)
    if max(len(before), len(after)) > _MOST_PIECES:
        return [(old, False)], [(new, False)]
    edits = SequenceMatcher(None, before, after).get_opcodes()
    return (
        [("".join(before[i:j]), edit != "equal") for edit, i, j, _, _ in edits if i < j],
        [("".join(after[i:j]), edit != "equal") for edit, _, _, i, j in edits if i < j],
    )


templates.globals.update(word_diff=word_diff, group_rows=GROUP_ROWS, pins_warning=pins_warning)
templates.globals.update(fewest_sessions=FEWEST_SESSIONS)
templates.filters.update(clip=clip, counted=count, grouped="{:,}".format)
templates.filters.update(trial_in_words=trial_in_words, points=points, money=as_money)
