"""Signing in and out. These are routes, so that ADK's Origin check covers them."""

from collections.abc import Mapping

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from ace_agent.server.access import COOKIE, SESSION_SECONDS, Token
from ace_agent.server.page.rendering import PageRoute, local_address, render, typed_into

PATH = "/ace/sign-in"
FORMS = "/ace/do/"
CHALLENGE = {"WWW-Authenticate": 'Bearer realm="ace"'}
LAPSED_FORM = "ace.lapsed_form"  # a key of the request's scope: where the form was sent
OWN_FIELDS = ("token", "resume")

router = APIRouter(route_class=PageRoute, include_in_schema=False)


@router.get(PATH)
def sign_in_form(request: Request) -> Response:
    if not _token(request):
        return RedirectResponse("/ace", 303)
    return render("sign_in", fields={"back": "/ace"}, typed={}, is_wrong=False)


@router.post(PATH)
async def sign_in(request: Request) -> Response:
    if not (token := _token(request)):
        return RedirectResponse("/ace", 303)
    async with request.form(max_files=0) as form:
        fields = {name: str(value) for name, value in form.items()}
    offered = fields.pop("token", "")
    if LAPSED_FORM in request.scope:
        return ask_for_token(fields | {"resume": request.scope[LAPSED_FORM]})
    if not token.matches(offered.encode(errors="replace")):
        return ask_for_token(fields, is_wrong=True)
    if (resume := local_address(fields.get("resume", ""))).startswith(FORMS):
        response = RedirectResponse(resume, 307)  # the browser sends the same fields there
    else:
        response = RedirectResponse(local_address(fields.get("back", "")), 303)
    # Behind a proxy that ends TLS, only the browser's Origin tells the scheme.
    is_secure = request.headers.get("origin", request.url.scheme).startswith("https")
    response.set_cookie(
        COOKIE, token.new_session(), SESSION_SECONDS, secure=is_secure, httponly=True
    )
    return response


@router.post("/ace/sign-out")
def sign_out() -> Response:
    response = RedirectResponse("/ace", 303)
    response.delete_cookie(COOKIE)
    return response


def ask_for_token(fields: Mapping[str, str], *, is_wrong: bool = False) -> Response:
    """The form carries `fields` along, so the server keeps nothing for a stranger."""
    carried = {**fields, "back": local_address(fields.get("back", ""))}
    response = render("sign_in", 401, fields=carried, typed=typed_into(fields), is_wrong=is_wrong)
    response.headers.update(CHALLENGE)
    return response


def _token(request: Request) -> Token | None:
    return Token.of(request.app.state.ace.settings.api_token)
