"""Starting the server."""

import logging
import socket
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

import uvicorn
from google.adk.apps import App

from ace_agent.base.text import count
from ace_agent.errors import AceError, InputError
from ace_agent.models.choice import ModelChoice, choose_model, describe_models
from ace_agent.models.embeddings import Embedder
from ace_agent.models.local.files import cached_file
from ace_agent.models.local.server import require_local_extra, server_for
from ace_agent.server.access import Token, require_tokens
from ace_agent.server.app import create_app
from ace_agent.settings import ROLES, Settings
from ace_agent.store.playbooks import StoredPlaybook

logger = logging.getLogger(__name__)


def serve(settings: Settings, *, host: str, port: int, web: bool, apps: Sequence[App] = ()) -> None:
    require_tokens(settings, host)
    local_models = _local_models(settings)
    stored = StoredPlaybook.of(settings)
    head, database = stored.head(), stored.database
    database.close()
    with _listen(host, port) as listener:
        port = listener.getsockname()[1]
        app = create_app(settings, host=host, port=port, web=web, apps=apps)
        for line in describe_models(settings):
            print(line, file=sys.stderr)
        print(
            f"Playbook: {head.name}, {count(head.active, 'bullet')}, in {database}", file=sys.stderr
        )
        if Token.of(settings.api_token):
            print("Every route asks for ACE_API_TOKEN.", file=sys.stderr)
        if Token.of(settings.agent_token):
            print("ACE_AGENT_TOKEN opens only select, record and feedback.", file=sys.stderr)
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        print(f"ACE is running at {url}" + ("" if web else " (API only)"))
        print(f"The playbook page is at {url}/ace", flush=True)
        # In the background, so that the page and the chat commands work during a download.
        threading.Thread(target=_load, args=(local_models, settings), daemon=True).start()
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=5)
        uvicorn.Server(config).run([listener])


def _local_models(settings: Settings) -> list[ModelChoice]:
    """A plain mistake in one stops the start."""
    choices = (choose_model(settings, role) for role in ROLES)
    local = {choice.name: choice for choice in choices if choice.provider == "local"}
    for choice in local.values():
        require_local_extra()
        cached_file(choice.model, settings.home)
    return list(local.values())


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        problem = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InputError(
            f"Cannot listen on {host}:{port}: {problem}. Choose another --host or --port."
        ) from None
    # Inherited by connections; asyncio only sets it on sockets that name their protocol.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _load(choices: list[ModelChoice], settings: Settings) -> None:
    if (embedder := Embedder.of(settings)) and embedder.choice.provider == "local":
        with suppress(AceError):  # the embedder has said why
            embedder.embed_query("Warm up.")
    for choice in choices:
        try:
            server_for(choice, settings)
        except AceError as error:
            logger.error("%s", error)
        else:
            print(f"{choice.name} is ready.", file=sys.stderr)
