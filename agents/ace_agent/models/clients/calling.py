"""Calls an ADK model, and lets a client change what it sends and inspect what it gets."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from types import SimpleNamespace
from typing import Any

from google.adk.models import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse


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
