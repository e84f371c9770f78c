"""MCP over streamable HTTP. It keeps no session, so any replica can take any request."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.types import Receive, Scope, Send

from ace_agent.core import MAX_ID_CHARS
from ace_agent.server.access import has_agent_token
from ace_agent.server.routing import MAX_BODY_BYTES, Opened, OpenPlaybook, Route

router = APIRouter(route_class=Route)


@router.post("/mcp", include_in_schema=False)
def serve_mcp(
    request: Request,
    opened: Opened,
    user_id: Annotated[str | None, Query(max_length=MAX_ID_CHARS)] = None,
) -> Response:
    return _McpResponse(opened, user_id, may_edit=not has_agent_token(request))


class _McpResponse(Response):
    """Hands the request to an MCP server that has only this caller's playbook and tools."""

    def __init__(self, opened: OpenPlaybook, user_id: str | None, *, may_edit: bool) -> None:
        # Not at the top: the SDK would slow the start of every server, used or not.
        from mcp.server.transport_security import TransportSecuritySettings

        from ace_agent.integrations.mcp import mcp_server

        super().__init__()
        server = mcp_server(opened.core, opened.name, user_id, may_edit=may_edit)
        server.streamable_http_app(
            json_response=True,
            stateless_http=True,
            max_request_body_size=MAX_BODY_BYTES,
            # ADK's middleware checks Host and Origin for every route, and knows our address.
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )
        self._manager = server.session_manager

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._manager.run():
            await self._manager.handle_request(scope, receive, send)
