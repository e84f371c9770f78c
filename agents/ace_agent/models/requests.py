"""Reads an ADK request, and sends it through an ADK model whose SDK call a client can wrap."""

import json
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from types import SimpleNamespace
from typing import Any

from google.adk.models import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from pydantic import TypeAdapter


def prompt_text(request: LlmRequest) -> str:
    """Returns roughly what the model reads, for counting tokens."""
    texts = [str(request.config.system_instruction or "")]
    others: list[Any] = [t for t in request.config.tools or [] if isinstance(t, types.Tool)]
    for part in (part for content in request.contents for part in content.parts or []):
        texts.append("" if part.thought else part.text or "")
        others += filter(None, (part.function_call, part.function_response))
    texts += (json.dumps(each.model_dump(exclude_none=True), default=str) for each in others)
    return "\n".join(texts)


def is_conversation(request: LlmRequest) -> bool:
    """Tells whether the next request will start with the whole of this one.

    Otherwise it will share the instruction, and the message's first part if there are two.
    """
    return bool(request.config.tools) or len(request.contents) > 1


def drop_stale_thinking(request: LlmRequest, messages: int) -> None:
    """Takes Claude's thinking out of the first messages, once what came before them has changed.

    Claude refuses a thinking block unless all that came before it is as it then was.
    """
    if any(name in (request.model or "").lower() for name in ("claude", "anthropic")):
        stale, rest = request.contents[:messages], request.contents[messages:]
        request.contents = [*map(_without_thinking, stale), *rest]


def _without_thinking(content: types.Content) -> types.Content:
    parts = [part for part in content.parts or [] if not part.thought]
    return content.model_copy(update={"parts": parts or [types.Part(text="…")]})


def as_json_schema(schema: Any) -> dict[str, Any]:
    if isinstance(schema, types.Schema):
        return schema.json_schema.model_dump(mode="json", by_alias=True, exclude_none=True)
    return schema if isinstance(schema, dict) else TypeAdapter(schema).json_schema()


async def generate(model: BaseLlm, request: LlmRequest) -> LlmResponse:
    async with aclosing(model.generate_content_async(request)) as responses:
        return await anext(responses, LlmResponse())


def through(model: BaseLlm, resource: str, create: Callable[..., Awaitable[Any]]) -> BaseLlm:
    """Returns a copy of the model that calls `create` in place of its SDK's `RESOURCE.create`.

    ADK has no hook between its conversions and the SDK, and those drop what they do not know.
    """
    client = SimpleNamespace(create=create)
    for name in reversed(resource.split(".")):
        client = SimpleNamespace(**{name: client})
    return model.model_copy(update={"client": client})
