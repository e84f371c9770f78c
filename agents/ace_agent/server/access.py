"""`ACE_API_TOKEN`: when it is required, and turning away the clients that lack it."""

import hashlib
import hmac
import ipaddress
import time
from typing import Annotated

from fastapi import APIRouter, FastAPI, Form, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ace_agent.errors import SettingsError
from ace_agent.server.page.rendering import PageRoute, local_address, render
from ace_agent.settings import Settings

COOKIE = "ace_session"
SESSION_SECONDS = 7 * 24 * 3_600
_SHORTEST = 16
_MAKE_ONE = "`openssl rand -hex 32` makes one."
_SIGN_IN = "/ace/sign-in"
_CHALLENGE = {"WWW-Authenticate": 'Bearer realm="ace"'}


class Token:
    def __init__(self, secret: str) -> None:
        self._digest = hashlib.sha256(secret.encode()).digest()

    @staticmethod
    def of(settings: Settings) -> "Token | None":
        secret = _secret(settings)
        return Token(secret) if secret else None

    def matches(self, offered: bytes) -> bool:
        # As digests, so that the time taken does not tell the token's length either.
        return hmac.compare_digest(hashlib.sha256(offered.strip()).digest(), self._digest)

    def new_session(self) -> str:
        """A signed expiry time, which every server with the same token accepts."""
        return self._signed(str(int(time.time()) + SESSION_SECONDS))

    def admits(self, client: HTTPConnection) -> bool:
        scheme, _, offered = client.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self.matches(offered.encode("latin-1"))
        session = client.cookies.get(COOKIE, "")
        expiry = session.partition(".")[0]
        is_ours = hmac.compare_digest(session.encode(), self._signed(expiry).encode())
        return is_ours and int(expiry) > time.time()

    def _signed(self, expiry: str) -> str:
        return f"{expiry}.{hmac.new(self._digest, expiry.encode(), 'sha256').hexdigest()}"


def require_token(settings: Settings, host: str) -> None:
    """Raise unless it is safe to listen on this address."""
    if _is_loopback(host):
        return
    if not (secret := _secret(settings)):
        raise SettingsError(
            f"Set ACE_API_TOKEN to listen on {host or 'every address'}, or anyone who can reach "
            f"the port could use the model and change the playbook. {_MAKE_ONE}"
        )
    if len(secret) < _SHORTEST:
        raise SettingsError(
            f"Beyond loopback, ACE_API_TOKEN needs at least {_SHORTEST} characters. {_MAKE_ONE}"
        )


def _secret(settings: Settings) -> str:
    return settings.api_token.get_secret_value().strip() if settings.api_token else ""


def _is_loopback(host: str) -> bool:
    """No other name counts, whatever it resolves to: ADK checks `Host` only for these."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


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
