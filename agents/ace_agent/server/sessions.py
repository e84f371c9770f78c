"""ADK's own session store, whose writers take turns when it is a local SQLite file."""

import asyncio
from typing import Any

from google.adk.cli.service_registry import get_service_registry
from google.adk.cli.utils.local_storage import PerAgentDatabaseSessionService
from google.adk.cli.utils.service_factory import create_session_service_from_options
from google.adk.events import Event
from google.adk.sessions import BaseSessionService, Session

_SCHEME = "ace-sessions"


class _QueuedWrites(PerAgentDatabaseSessionService):
    """SQLite's waiting writers poll, so one of many turns can starve until ADK gives up."""

    def __init__(self, agents_dir: str) -> None:
        super().__init__(agents_root=agents_dir)
        self._writing = asyncio.Lock()

    async def create_session(self, **fields: Any) -> Session:
        async with self._writing:
            return await super().create_session(**fields)

    async def append_event(self, session: Session, event: Event) -> Event:
        if event.partial:  # which is never stored
            return await super().append_event(session, event)
        async with self._writing:
            return await super().append_event(session, event)


def session_service_uri() -> str:
    """For `get_fast_api_app`, which takes a session service only through ADK's registry."""
    get_service_registry().register_session_service(_SCHEME, _create)
    return f"{_SCHEME}://"


def _create(uri: str, **options: Any) -> BaseSessionService:
    folder = options["agents_dir"]
    usual = create_session_service_from_options(base_dir=folder)
    return _QueuedWrites(folder) if isinstance(usual, PerAgentDatabaseSessionService) else usual
