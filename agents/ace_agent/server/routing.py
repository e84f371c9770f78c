"""What all of our routes share: a bound on the request, and a status for each failure."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.types import Message

from ace_agent.errors import AceError, NotFoundError, StoreError, one_line
from ace_agent.learning.manual import StaleEdit
from ace_agent.schemas.text import storable

MAX_BODY_BYTES = 2_000_000
_STATUSES = {NotFoundError: 404, StaleEdit: 409, StoreError: 503, AceError: 422}


class Route(APIRoute):
    """Handlers on the app would change how ADK's own routes fail."""

    def refuse(self, request: Request, status: int, message: str) -> Response:
        return JSONResponse({"detail": message}, status)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_or_refuse(request: Request) -> Response:
            try:
                return await handle(_bounded(request))
            except AceError as error:
                status = next(s for kind, s in _STATUSES.items() if isinstance(error, kind))
                message = str(error)
            except RequestValidationError as error:
                status, message = 422, _describe(error)
            except HTTPException as error:
                status, message = error.status_code, error.detail
            return self.refuse(request, status, storable(message))

        return handle_or_refuse


def _describe(error: RequestValidationError) -> str:
    """Without the input, which FastAPI would echo: JSON can hold neither NaN nor a surrogate."""
    first = error.errors()[0]
    names = [part for part in first["loc"] if isinstance(part, str)]
    problem = first["msg"].removeprefix("Value error, ")
    return f"{one_line(names[1 if len(names) > 1 else 0], 60)}: {problem}."


def _bounded(request: Request) -> Request:
    """Counts what arrives, since a chunked request declares no length."""
    size = 0

    async def receive() -> Message:
        nonlocal size
        message = await request.receive()
        size += len(message.get("body", b""))
        if size > MAX_BODY_BYTES:
            raise HTTPException(413, f"The request is larger than {MAX_BODY_BYTES:,} bytes.")
        return message

    return Request(request.scope, receive)
