"""Serves a GGUF file from this process with xllamacpp."""

import os
import secrets
import threading
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ace_agent.base.text import one_line
from ace_agent.errors import ModelError
from ace_agent.models.choice import ModelChoice
from ace_agent.models.local.files import model_file
from ace_agent.models.profile import profile_of
from ace_agent.settings import Settings


@dataclass(frozen=True)
class LocalServer:
    base_url: str
    api_key: str
    handle: Any  # the server stops when this is collected


_servers: dict[str, LocalServer] = {}
_lock = threading.Lock()


def require_local_extra() -> None:
    if find_spec("xllamacpp") is None:
        raise ModelError(
            "The local model needs ace-agent's `local` extra. "
            "Install it, or set GOOGLE_API_KEY or ACE_MODEL."
        )


def start_local_model(source: str, home: Path, context_tokens: int | None) -> LocalServer:
    """Fetches, converts and loads the model, once per process whatever the number of roles."""
    require_local_extra()
    with _lock:
        if source not in _servers:
            _servers[source] = _start(model_file(source, home), context_tokens)
        return _servers[source]


def server_for(choice: ModelChoice, settings: Settings) -> LocalServer:
    """Returns the server of a local model, started with the context that its profile gives."""
    context_tokens = profile_of(choice, settings).context_tokens
    return start_local_model(choice.model, settings.home, context_tokens)


def running_model(source: str) -> LocalServer | None:
    return _servers.get(source)


def _start(path: Path, context_tokens: int | None) -> LocalServer:
    import xllamacpp

    api_key = secrets.token_urlsafe()  # other users of the machine can reach the port
    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.api_keys = [api_key]
    params.n_ctx = context_tokens or 0
    params.ctx_shift = False  # which would drop the start of a prompt
    params.n_parallel = 1
    params.cache_ram_mib = 1024  # keeps each role's prompt prefix between its calls
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = thread_count()
    params.ui = False
    params.endpoint_slots = False
    params.verbosity = 0
    try:
        server = xllamacpp.Server(params)
    except RuntimeError as error:
        raise ModelError(f"llama.cpp cannot load {path}: {one_line(error)}") from None
    return LocalServer(f"{server.listening_address}/v1", api_key, server)


def thread_count() -> int:
    # llama.cpp counts the host's cores, even in a container that may use two.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 8)
