"""ADK's own session store, as a busy server needs it when it is a local SQLite file."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from google.adk.cli.service_registry import get_service_registry
from google.adk.cli.utils.local_storage import PerAgentDatabaseSessionService
from google.adk.cli.utils.service_factory import create_session_service_from_options
from google.adk.events import Event
from google.adk.sessions import BaseSessionService, Session
from google.adk.sessions.base_session_service import GetSessionConfig

from ace_agent.base.text import one_line
from ace_agent.chat.messages import is_enough_of
from ace_agent.errors import StoreError

Report = Callable[[str | None], None]  # is told of a failure, and None once a write succeeds
_SCHEME = "ace-sessions"
_RECENT_EVENTS = 56  # eight turns
is_turn: ContextVar[bool] = ContextVar("ace_is_turn", default=False)


class _LocalSessions(PerAgentDatabaseSessionService):
    def __init__(self, agents_dir: str, report: Report) -> None:
        super().__init__(agents_root=agents_dir)
        self._folder, self._report = agents_dir, report
        # SQLite's waiting writers poll, so one of many turns can starve until ADK gives up.
        self._writing = asyncio.Lock()

    async def create_session(self, **fields: Any) -> Session:
        async with self._write():
            return await super().create_session(**fields)

    async def delete_session(self, **key: Any) -> None:
        async with self._write():
            await super().delete_session(**key)

    async def get_session(
        self, *, config: GetSessionConfig | None = None, **key: Any
    ) -> Session | None:
        """A turn of the chat gets only the events that it reads, or each would cost more."""
        with self._explained():
            if config or not is_turn.get() or key["app_name"] != "ace_agent":
                return await super().get_session(**key, config=config)
            wanted = _RECENT_EVENTS
            while True:
                recent = GetSessionConfig(num_recent_events=wanted)
                session = await super().get_session(**key, config=recent)
                if not session or len(session.events) < wanted or is_enough_of(session):
                    return session
                wanted *= 4

    async def append_event(self, session: Session, event: Event) -> Event:
        if event.partial:  # which is never stored
            return await super().append_event(session, event)
        async with self._write():
            return await super().append_event(session, event)

    @asynccontextmanager
    async def _write(self) -> AsyncIterator[None]:
        with self._explained():
            async with self._writing:
                yield
        self._report(None)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            problem = (
                f"Cannot use the conversations in {self._folder}: {one_line(error)}. "
                "Check the folder and the room on its disk."
            )
            self._report(problem)
            raise StoreError(problem) from error


def session_service_uri(report: Report) -> str:
    """For `get_fast_api_app`, which takes a session service only through ADK's registry."""
    get_service_registry().register_session_service(_SCHEME, partial(_create, report))
    return f"{_SCHEME}://"


def _create(report: Report, uri: str, **options: Any) -> BaseSessionService:
    folder = options["agents_dir"]
    usual = create_session_service_from_options(base_dir=folder)
    return (
        _LocalSessions(folder, report)
        if isinstance(usual, PerAgentDatabaseSessionService)
        else usual
    )
