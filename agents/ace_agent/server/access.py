"""`ACE_API_TOKEN` opens every route, and `ACE_AGENT_TOKEN` only select, record and feedback."""

import hashlib
import hmac
import ipaddress
import time
from typing import Annotated

from fastapi import APIRouter, FastAPI, Form, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from pydantic import SecretStr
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
_AGENT_PATHS = ("/ace/api/select", "/ace/api/record", "/ace/feedback", "/ace/mcp")
_IS_AGENT = "ace.has_agent_token"  # a key of the request's scope


class Token:
    def __init__(self, secret: str) -> None:
        self._digest = hashlib.sha256(secret.encode()).digest()

    @staticmethod
    def of(setting: SecretStr | None) -> "Token | None":
        secret = _secret(setting)
        return Token(secret) if secret else None

    def matches(self, offered: bytes) -> bool:
        # As digests, so that the time taken does not tell the token's length either.
        return hmac.compare_digest(hashlib.sha256(offered.strip()).digest(), self._digest)

    def new_session(self) -> str:
        """A signed expiry time, which every server with the same token accepts."""
        return self._signed(str(int(time.time()) + SESSION_SECONDS))

    def has_signed(self, session: str) -> bool:
        expiry = session.partition(".")[0]
        is_ours = hmac.compare_digest(session.encode(), self._signed(expiry).encode())
        return is_ours and int(expiry) > time.time()

    def _signed(self, expiry: str) -> str:
        return f"{expiry}.{hmac.new(self._digest, expiry.encode(), 'sha256').hexdigest()}"


def require_tokens(settings: Settings, host: str) -> None:
    """Raise unless the tokens fit together, and it is safe to listen on this address."""
    full, agents = _secret(settings.api_token), _secret(settings.agent_token)
    if agents and not full:
        raise SettingsError(
            "ACE_AGENT_TOKEN limits nobody while the other routes are open. "
            f"Set ACE_API_TOKEN too. {_MAKE_ONE}"
        )
    if agents and agents == full:
        raise SettingsError(
            "ACE_AGENT_TOKEN must differ from ACE_API_TOKEN, or it would open every route. "
            f"{_MAKE_ONE}"
        )
    if _is_loopback(host):
        return
    if not full:
        raise SettingsError(
            f"Set ACE_API_TOKEN to listen on {host or 'every address'}, or anyone who can reach "
            f"the port could use the model and change the playbook. {_MAKE_ONE}"
        )
    for name, secret in (("ACE_API_TOKEN", full), ("ACE_AGENT_TOKEN", agents)):
        if 0 < len(secret) < _SHORTEST:
            raise SettingsError(
                f"Beyond loopback, {name} needs at least {_SHORTEST} characters. {_MAKE_ONE}"
            )


def has_agent_token(request: Request) -> bool:
    """Whether the request came in with `ACE_AGENT_TOKEN`, and so may do less."""
    return _IS_AGENT in request.scope


def _secret(setting: SecretStr | None) -> str:
    return setting.get_secret_value().strip() if setting else ""


def _is_loopback(host: str) -> bool:
    """No other name counts, whatever it resolves to: ADK checks `Host` only for these."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def guard(app: FastAPI, token: Token, agent_token: Token | None) -> None:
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
    app.add_middleware(_Guard, token, agent_token)


class _Guard:
    def __init__(self, app: ASGIApp, token: Token, agent_token: Token | None) -> None:
        self._app, self._token, self._agent_token = app, token, agent_token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(scope) or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> ASGIApp | None:
        if scope["type"] == "lifespan" or (scope.get("method"), scope["path"]) == (
            "POST",
            _SIGN_IN,
        ):
            return None
        client = HTTPConnection(scope)
        scheme, _, credentials = client.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            is_signed_in = self._token.has_signed(client.cookies.get(COOKIE, ""))
            return None if is_signed_in else _unauthorized(client)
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
        scope[_IS_AGENT] = True
        return None


def _unauthorized(client: HTTPConnection) -> ASGIApp:
    scope = client.scope
    if scope["type"] == "websocket":
        return WebSocketClose(1008)
    if "text/html" in client.headers.get("accept", ""):
        asked = f"{scope['path']}?{scope['query_string'].decode('latin-1')}".removesuffix("?")
        return _sign_in_page(asked if scope["method"] == "GET" else "", is_wrong=False)
    names = "ACE_AGENT_TOKEN or ACE_API_TOKEN" if scope["path"] in _AGENT_PATHS else "ACE_API_TOKEN"
    detail = f"Send {names} in the header `Authorization: Bearer TOKEN`."
    return JSONResponse({"detail": detail}, 401, _CHALLENGE)


def _sign_in_page(back: str, *, is_wrong: bool) -> Response:
    response = render("sign_in", 401, back=local_address(back), is_wrong=is_wrong)
    response.headers.update(_CHALLENGE)
    return response
