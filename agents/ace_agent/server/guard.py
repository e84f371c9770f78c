"""Turning away clients that lack the token, and letting a browser sign in with it."""

from typing import Annotated

from fastapi import APIRouter, FastAPI, Form, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ace_agent.server.access import COOKIE, SESSION_SECONDS, Token
from ace_agent.server.page.rendering import PageRoute, local_address, render

_SIGN_IN = "/ace/sign-in"
_CHALLENGE = {"WWW-Authenticate": 'Bearer realm="ace"'}


def guard(app: FastAPI, token: Token) -> None:
    """Signing in is a route, and not the middleware's job, so ADK's Origin check covers it."""
    router = APIRouter(route_class=PageRoute, include_in_schema=False)

    @router.post(_SIGN_IN)
    def sign_in(
        request: Request,
        offered: Annotated[str, Form(alias="token")] = "",
        back: Annotated[str, Form()] = "",
    ) -> Response:
        if not token.matches(offered.encode(errors="replace")):
            return _sign_in_page(back, is_wrong=True)
        response = RedirectResponse(local_address(back), 303)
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

    app.include_router(router)
    app.add_middleware(_Guard, token)


class _Guard:
    def __init__(self, app: ASGIApp, token: Token) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_open = scope["type"] == "lifespan" or (
            (scope.get("method"), scope["path"]) == ("POST", _SIGN_IN)
        )
        is_admitted = is_open or self._token.admits(HTTPConnection(scope))
        await (self._app if is_admitted else _refusal(scope))(scope, receive, send)


def _refusal(scope: Scope) -> ASGIApp:
    if scope["type"] == "websocket":
        return WebSocketClose(1008)
    if "text/html" in HTTPConnection(scope).headers.get("accept", ""):
        asked = f"{scope['path']}?{scope['query_string'].decode('latin-1')}".removesuffix("?")
        return _sign_in_page(asked if scope["method"] == "GET" else "", is_wrong=False)
    detail = "Send ACE_API_TOKEN in the header `Authorization: Bearer TOKEN`."
    return JSONResponse({"detail": detail}, 401, _CHALLENGE)


def _sign_in_page(back: str, *, is_wrong: bool) -> Response:
    response = render("sign_in", 401, back=local_address(back), is_wrong=is_wrong)
    response.headers.update(_CHALLENGE)
    return response
