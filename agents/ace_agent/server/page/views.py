"""The pages. Each shows what a JSON route returns."""

import uuid
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response

from ace_agent.learning.impact.report import overall_impact
from ace_agent.schemas.bullet import now
from ace_agent.server.access import COOKIE, Token
from ace_agent.server.api import bullets, impact, overview, review, runs, versions
from ace_agent.server.page.forms import NOTICES
from ace_agent.server.page.rendering import PageRoute, render
from ace_agent.server.routing import Count, Opened, Window
from ace_agent.store.browsing import count_children

router = APIRouter(prefix="/ace", route_class=PageRoute, include_in_schema=False)


@router.get("")
def overview_page(request: Request, opened: Opened) -> Response:
    return _show(
        "overview",
        request,
        opened,
        impact=overall_impact(opened.stored),
        cost=impact.read_cost(opened),
        charts=overview.read_charts(opened),
        newest=bullets.list_bullets(opened, bullets.BulletQuery(limit=5)),
        children=count_children(opened.database, opened.name),
    )


@router.get("/impact")
def impact_page(
    request: Request, opened: Opened, query: Annotated[impact.ImpactQuery, Query()]
) -> Response:
    found, cost = impact.read_impact(opened, query), impact.read_cost(opened)
    return _show("impact", request, opened, query=query, impact=found, cost=cost)


@router.get("/bullets")
def bullets_page(
    request: Request, opened: Opened, query: Annotated[bullets.BulletQuery, Query()]
) -> Response:
    page, sections = bullets.list_bullets(opened, query), overview.list_sections(opened)
    inactive = None
    if query.q and query.status == "active" and all(b.status == "active" for b in page.items):
        others = query.model_copy(update={"status": "inactive", "offset": 0})
        inactive = bullets.list_bullets(opened, others)
    return _show(
        "bullets", request, opened, query=query, page=page, inactive=inactive, sections=sections
    )


@router.get("/bullet")
def bullet_page(
    request: Request, opened: Opened, query: Annotated[bullets.WhyQuery, Query()]
) -> Response:
    return _show("bullet", request, opened, query=query, why=bullets.explain_bullet(opened, query))


@router.get("/history")
def history_page(
    request: Request, opened: Opened, query: Annotated[versions.HistoryQuery, Query()]
) -> Response:
    return _show(
        "history", request, opened, query=query, page=versions.list_versions(opened, query)
    )


@router.get("/version")
def version_page(
    request: Request, opened: Opened, query: Annotated[versions.VersionQuery, Query()]
) -> Response:
    commit = versions.read_version(opened, query)
    return _show("version", request, opened, query=query, commit=commit)


@router.get("/rollback")
def rollback_page(request: Request, opened: Opened, version: Count, latest: Count) -> Response:
    """Asks again, when the playbook has changed since `latest`."""
    head = opened.stored.head().version  # read first, so that the form covers nothing unlisted
    page = versions.list_versions(opened, versions.HistoryQuery(edits_only=True))
    news = [commit for commit in page.items if commit.version > latest]
    has_more = news == page.items and page.next_offset is not None
    return _show("rollback", request, opened, to=version, head=head, news=news, has_more=has_more)


@router.get("/review")
def review_page(request: Request, opened: Opened, query: Annotated[Window, Query()]) -> Response:
    return _show("review", request, opened, query=query, page=review.list_held(opened, query))


@router.get("/answers")
def answers_page(
    request: Request, opened: Opened, query: Annotated[runs.AnswerQuery, Query()]
) -> Response:
    as_of = query.as_of.isoformat() if query.as_of else now()
    page = runs.list_answers(opened, query)
    return _show("answers", request, opened, query=query, page=page, as_of=as_of)


@router.get("/queue")
def queue_page(request: Request, opened: Opened, query: Annotated[Window, Query()]) -> Response:
    return _show("queue", request, opened, query=query, page=runs.list_pending(opened, query))


@router.get("/playbooks")
def playbooks_page(
    request: Request, opened: Opened, query: Annotated[overview.PlaybookQuery, Query()]
) -> Response:
    page = overview.list_playbooks(opened, query)
    return _show("playbooks", request, opened, query=query, page=page)


def _show(view: str, request: Request, opened: Opened, **values: object) -> Response:
    asked = dict(request.query_params)
    done, made = asked.pop("done", ""), asked.pop("made", "")
    made_in = asked.pop("of", opened.name)

    def link(to: str, /, **parameters: object) -> str:
        """To a view, of this playbook unless another is named."""
        parameters = {"playbook": opened.name} | parameters
        query = urlencode({name: value for name, value in parameters.items() if value})
        return f"/ace{'' if to == 'overview' else f'/{to}'}?{query}"

    def here(**changes: object) -> str:
        return link(view, **(asked | changes))

    return render(
        view,
        view=view,
        link=link,
        here=here,
        notice=NOTICES.get(done),
        made=made if made.isdecimal() else None,
        made_in=made_in,
        drawn=uuid.uuid4().hex,
        contested=opened.stored.contested(),
        status=overview.read_status(opened),
        is_signed_in=COOKIE in request.cookies and bool(Token.of(opened.settings.api_token)),
        **values,
    )
