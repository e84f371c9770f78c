"""`ACE_API_TOKEN` opens every route, and `ACE_AGENT_TOKEN` only select, record and feedback."""

from fastapi.responses import JSONResponse
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ace_agent.server.access import COOKIE, IS_AGENT, Token
from ace_agent.server.page import sign_in

_AGENT_PATHS = ("/ace/api/select", "/ace/api/record", "/ace/feedback", "/ace/mcp")


class Guard:
    def __init__(self, app: ASGIApp, token: Token, agent_token: Token | None) -> None:
        self._app, self._token, self._agent_token = app, token, agent_token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(scope) or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> ASGIApp | None:
        if scope["type"] == "lifespan" or (
            scope["path"] == sign_in.PATH and scope.get("method") in ("GET", "POST")
        ):
            return None
        client = HTTPConnection(scope)
        scheme, _, credentials = client.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            if self._token.has_signed(client.cookies.get(COOKIE, "")):
                return None
            is_form = scope.get("method") == "POST" and scope["path"].startswith(sign_in.FORMS)
            return self._keep_form if is_form and _wants_page(client) else _unauthorized(client)
        offered = credentials.encode("latin-1")
        if self._token.matches(offered):
            return None
        if scope["type"] != "http" or not (
            self._agent_token and self._agent_token.matches(offered)
        ):
            return _unauthorized(client)
        if scope["path"] not in _AGENT_PATHS:
            detail = f"ACE_AGENT_TOKEN opens only {', '.join(_AGENT_PATHS)}."
            return JSONResponse({"detail": detail}, 403)
        scope[IS_AGENT] = True
        return None

    async def _keep_form(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A form that is sent after its sign-in has lapsed goes to the sign-in route, unapplied."""
        rerouted = {"path": sign_in.PATH, sign_in.LAPSED_FORM: _address(scope)}
        await self._app({**scope, **rerouted}, receive, send)


def _unauthorized(client: HTTPConnection) -> ASGIApp:
    scope = client.scope
    if scope["type"] == "websocket":
        return WebSocketClose(1008)
    if _wants_page(client):
        return sign_in.ask_for_token({"back": _address(scope) if scope["method"] == "GET" else ""})
    names = "ACE_AGENT_TOKEN or ACE_API_TOKEN" if scope["path"] in _AGENT_PATHS else "ACE_API_TOKEN"
    detail = f"Send {names} in the header `Authorization: Bearer TOKEN`."
    return JSONResponse({"detail": detail}, 401, sign_in.CHALLENGE)


def _wants_page(client: HTTPConnection) -> bool:
    return "text/html" in client.headers.get("accept", "")


def _address(scope: Scope) -> str:
    return f"{scope['path']}?{scope['query_string'].decode('latin-1')}".removesuffix("?")
