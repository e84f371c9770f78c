"""Keeps models' replies on disk, so that a rerun at temperature 0 pays only for what changed."""

import asyncio
import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse

from ace_agent.base.files import digest, write_atomically
from ace_agent.models.endings import is_finished, reply_text
from ace_agent.models.requests import as_json_schema

logger = logging.getLogger(__name__)

_KEPT_SECONDS = 30 * 86_400  # a provider may change the model behind a name
_MARK = "ace_cached"
# ADK gives each tool call a random id.
_WITHOUT_IDS = {"parts": {"__all__": {"function_call": {"id"}, "function_response": {"id"}}}}
_folder: ContextVar[Path | None] = ContextVar("ace_reply_cache", default=None)


@contextmanager
def caching(folder: Path | None) -> Iterator[None]:
    """Calls made within it use this cache, or with None reach the model whatever is cached."""
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


def is_caching() -> bool:
    return _folder.get() is not None


def drop_old_replies(folder: Path) -> None:
    for path in folder.glob("*.json"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                path.unlink()


def is_cached(response: LlmResponse) -> bool:
    return _MARK in (response.custom_metadata or {})


@dataclass(frozen=True)
class CacheEntry:
    """The place of one request's reply."""

    path: Path

    @staticmethod
    def of(model: str, request: LlmRequest) -> "CacheEntry | None":
        """None outside `caching`, and for a request whose reply is meant to vary."""
        config, folder = request.config, _folder.get()
        if folder is None or config.temperature != 0:
            return None
        asked = [
            model,
            config.model_dump(exclude_none=True, exclude={"response_schema", "http_options"}),
            config.response_schema and as_json_schema(config.response_schema),
            [c.model_dump(exclude_none=True, exclude=_WITHOUT_IDS) for c in request.contents],
        ]
        return CacheEntry(folder / f"{digest(json.dumps(asked, default=str))}.json")

    async def read(self) -> LlmResponse | None:
        try:
            response = LlmResponse.model_validate_json(
                await asyncio.to_thread(self.path.read_bytes)
            )
        except (OSError, ValueError):
            return None
        response.custom_metadata = {**(response.custom_metadata or {}), _MARK: True}
        return response

    async def write(self, response: LlmResponse) -> None:
        """A reply that is cut, blocked or empty is worth another try, and is not kept."""
        if is_finished(response) and (response.get_function_calls() or reply_text(response)):
            try:
                text = response.model_dump_json(exclude_none=True)
                await asyncio.to_thread(write_atomically, self.path, text)
            except (OSError, ValueError) as error:
                logger.debug("A reply is not cached: %s", error)
