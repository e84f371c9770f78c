"""ADK's own routes take any body, and then fail with a bare 500. This refuses it in one line."""

import asyncio
import json
import math
import re
from typing import Any

from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ace_agent.base.text import half_a_pair
from ace_agent.errors import StoreError
from ace_agent.server.routing import bounded

MAX_BODY_BYTES = 32_000_000  # a message's 20 MB of files, in base 64
MAX_DEPTH = 128  # ADK stores deeper state, and then cannot read the session again
_SMALL_BYTES = 100_000
_OUR_PATHS = re.compile("/ace(/|$)")  # which have limits of their own


class Limits:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or _OUR_PATHS.match(scope["path"]):
            await self._app(scope, receive, send)
            return
        try:
            await self._app(scope, await _checked(Request(scope, receive)), send)
        except ClientDisconnect:
            pass
        except HTTPException as error:
            await JSONResponse({"detail": error.detail}, error.status_code)(scope, receive, send)
        except StoreError as error:
            await JSONResponse({"detail": str(error)}, 503)(scope, receive, send)


async def _checked(request: Request) -> Receive:
    """Reads the body, and returns what gives it once more."""
    body = await bounded(request, MAX_BODY_BYTES).body()
    is_small = len(body) < _SMALL_BYTES
    if problem := _problem(body) if is_small else await asyncio.to_thread(_problem, body):
        raise HTTPException(422, f"The request {problem}.")
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        return unread.pop() if unread else await request.receive()

    return receive


def _problem(body: bytes) -> str | None:
    too_deep = f"is nested more than {MAX_DEPTH} levels deep"
    try:
        level: list[Any] = [json.loads(body)]
    except RecursionError:
        return too_deep
    except ValueError:
        return None  # ADK says what is wrong, if the route takes JSON
    for _ in range(MAX_DEPTH + 1):
        inner: list[Any] = []
        for value in level:
            if isinstance(value, str) and (problem := half_a_pair(value)):
                return problem
            if isinstance(value, float) and not math.isfinite(value):
                return f"holds the number {value}, which JSON does not allow"
            if isinstance(value, dict | list):
                inner += [*value, *value.values()] if isinstance(value, dict) else value
        if not (level := inner):
            return None
    return too_deep
