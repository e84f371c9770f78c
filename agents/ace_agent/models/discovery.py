"""Asking a model's own server how large the model is, and what it takes."""

import logging
import math
import time
from contextlib import suppress
from typing import Any

import httpx

from ace_agent.models.capabilities import ModelProfile
from ace_agent.models.choice import ModelChoice
from ace_agent.models.clients import ollama
from ace_agent.models.clients.access import openai_key, plain_client
from ace_agent.models.local.server import running_model, start_local_model
from ace_agent.models.profile import overrides, profile_of, remembered, size_in_name, size_of
from ace_agent.settings import Settings

logger = logging.getLogger(__name__)

_SECONDS, _REST_SECONDS = 3, 120
# In the list of models of vLLM, Groq and OpenRouter.
_CONTEXT_KEYS = ("max_model_len", "context_window", "context_length")


def discover(choice: ModelChoice, settings: Settings) -> ModelProfile:
    """Blocks, once. A local model is loaded only if its name does not give its size."""
    known, profile = remembered(choice, settings), profile_of(choice, settings)
    if known.was_asked:
        return profile
    url, key = choice.address.geturl(), openai_key(choice)
    if choice.provider == "local":
        has_size = size_in_name(choice) or "size" in overrides(choice)
        if has_size and not running_model(choice.model):
            return profile
        server = start_local_model(choice.model, settings.home, profile.context_tokens)
        url, key = server.base_url, server.api_key
    elif not choice.is_at_own_ollama and (choice.provider != "openai" or profile.api != "chat"):
        known.ask_after = math.inf
        return profile
    try:
        with httpx.Client(**plain_client(choice, url, key), timeout=_SECONDS) as http:
            ask = ollama.describe if choice.is_at_own_ollama else _from_model_list
            facts = ask(http, choice.model)
        if parameters := facts.pop("parameters", None):
            facts["size"] = size_of(parameters)
        stated = {name: value for name, value in facts.items() if value}
        known.facts = ModelProfile(**stated).model_dump(exclude_unset=True)
    except httpx.ConnectError:
        return profile  # the call will say so, and the next one asks again
    except httpx.TimeoutException:
        known.ask_after = time.monotonic() + _REST_SECONDS
        return profile
    except (httpx.HTTPError, ValueError, LookupError, TypeError, AttributeError) as error:
        logger.debug("%s does not describe itself: %r", choice.name, error)
        is_loading = isinstance(error, httpx.HTTPStatusError) and error.response.status_code > 501
        if is_loading or (choice.is_at_own_ollama and ollama.lacks_model(error)):
            return profile
    known.ask_after = math.inf
    return profile_of(choice, settings)


def _from_model_list(http: httpx.Client, model: str) -> dict[str, Any]:
    listed = http.get("models").raise_for_status().json()["data"]
    # llama.cpp serves its one model under any name.
    entry = listed[0] if len(listed) == 1 else {each["id"]: each for each in listed}[model]
    meta = entry.get("meta") or {}
    context = next(filter(None, map(entry.get, _CONTEXT_KEYS)), meta.get("n_ctx"))
    facts = {"context_tokens": context, "parameters": meta.get("n_params")}
    if entry.get("owned_by") == "llamacpp":
        template = {}
        with suppress(ValueError, LookupError, TypeError):  # a proxy may pass on only /v1
            template = http.get("../props").json()["chat_template_caps"]
        if template.get("supports_tools") is False:
            facts["tool_calls"] = "grammar"
        elif template.get("supports_tool_calls") is False:
            facts["tool_calls"] = "tagged"
    return facts
