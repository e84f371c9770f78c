"""ADK's FastAPI app, wherever the package is installed."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI
from google.adk.agents import BaseAgent
from google.adk.apps import App
from google.adk.cli.fast_api import get_fast_api_app
from google.adk.cli.utils.base_agent_loader import BaseAgentLoader
from starlette.types import ASGIApp, Receive, Scope, Send

from ace_agent import telemetry
from ace_agent.agent import as_app, build_cycle
from ace_agent.base.files import make_private
from ace_agent.chat.answers import is_drawn
from ace_agent.core import Core
from ace_agent.models.clients import preload
from ace_agent.models.waiting import is_watched
from ace_agent.server import api
from ace_agent.server.access import Token
from ace_agent.server.guard import Guard
from ace_agent.server.limits import Limits
from ace_agent.server.page import forms, sign_in, views
from ace_agent.server.sessions import is_turn, session_service_uri
from ace_agent.settings import Settings

_START_SECONDS = 20  # that a start waits for the index, which then goes on in the background


class _Loader(BaseAgentLoader):
    def __init__(self, *agents: BaseAgent | App) -> None:
        self._agents = {agent.name: agent for agent in agents}

    def load_agent(self, agent_name: str) -> BaseAgent | App:
        if agent_name not in self._agents:
            raise ValueError(f"No app is named {agent_name!r}. Use {' or '.join(self._agents)}.")
        return self._agents[agent_name]

    def list_agents(self) -> list[str]:
        return sorted(self._agents)

    def list_agents_detailed(self) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "root_agent_name": name,
                "description": getattr(agent.root_agent, "description", ""),
                "language": "python",
                "is_computer_use": False,
            }
            for name, agent in sorted(self._agents.items())
        ]


def create_app(
    settings: Settings, *, host: str, port: int, web: bool, apps: Sequence[App] = ()
) -> FastAPI:
    core = Core(settings, learns_for="store")
    root_agent = build_cycle(core, page="/ace")

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        for endpoint in core.endpoints.values():
            preload(endpoint.choice)
        await asyncio.to_thread(core.warm_up, _START_SECONDS)
        core.background.wake()
        yield
        await asyncio.to_thread(telemetry.flush)
        await asyncio.to_thread(core.close)

    def note_session_problem(problem: str | None) -> None:
        app.state.session_problem = problem

    # ADK keeps sessions and eval sets under this folder, which must not be site-packages.
    data = settings.home / "adk"
    loader = _Loader(as_app(root_agent), *apps)
    for name in loader.list_agents():
        make_private(data / name)
    app = get_fast_api_app(
        agents_dir=str(data),
        agent_loader=loader,
        session_service_uri=session_service_uri(note_session_problem),
        web=web,
        host=host,
        bind_host=host,
        port=port,
        lifespan=lifespan,
    )
    app.state.ace, app.state.session_problem = core, None
    for router in (api.router, views.router, forms.router, sign_in.router):
        app.include_router(router)
    app.add_middleware(WhoIsReading)
    app.add_middleware(Limits)
    if token := Token.of(settings.api_token):
        app.add_middleware(Guard, token, Token.of(settings.agent_token))
    return app


class WhoIsReading:
    """Tells whether a request is a turn, watched as its events come, and drawn by the web UI."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        referrer = dict(scope.get("headers", ())).get(b"referer", b"")
        watched = is_watched.set(scope.get("path") != "/run")
        drawn = is_drawn.set(b"/dev-ui/" in referrer)
        turn = is_turn.set(scope.get("path") in ("/run", "/run_sse"))
        try:
            await self._app(scope, receive, send)
        finally:
            is_watched.reset(watched)
            is_drawn.reset(drawn)
            is_turn.reset(turn)
