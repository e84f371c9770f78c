"""Asks a model's server for the model's size, context and way of calling tools."""

import logging
import math
import time
from contextlib import suppress
from typing import Any

import httpx

from ace_agent.models.capabilities import ModelProfile
from ace_agent.models.choice import ModelChoice
from ace_agent.models.clients import ollama
from ace_agent.models.clients.access import httpx_arguments, openai_key
from ace_agent.models.local.server import running_model, server_for
from ace_agent.models.profile import overrides, profile_of, server_facts, size_in_name, size_of
from ace_agent.settings import Settings

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS, _ASK_AGAIN_SECONDS = 3, 120
# In the list of models of vLLM, Groq and OpenRouter.
_CONTEXT_KEYS = ("max_model_len", "context_window", "context_length")


def discover(choice: ModelChoice, settings: Settings) -> ModelProfile:
    """Returns the profile with what the server states. It blocks until the server has answered.

    The answer is kept for the process. A local model is loaded only if its name does not give its
    size.
    """
    known, profile = server_facts(choice, settings), profile_of(choice, settings)
    if known.was_asked:
        return profile
    url, key = choice.address.geturl(), openai_key(choice)
    if choice.provider == "local":
        has_size = size_in_name(choice) or "size" in overrides(choice)
        if has_size and not running_model(choice.model):
            return profile
        server = server_for(choice, settings)
        url, key = server.base_url, server.api_key
    elif not choice.is_at_own_ollama and (choice.provider != "openai" or profile.api != "chat"):
        known.ask_after = math.inf
        return profile
    try:
        with httpx.Client(**httpx_arguments(choice, url, key), timeout=_TIMEOUT_SECONDS) as http:
            ask = ollama.describe if choice.is_at_own_ollama else _from_model_list
            facts = ask(http, choice.model)
        if parameters := facts.pop("parameters", None):
            facts["size"] = size_of(parameters)
        stated = {name: value for name, value in facts.items() if value}
        known.stated = ModelProfile(**stated).model_dump(exclude_unset=True)
    except httpx.ConnectError:
        return profile  # the call will say so, and the next one asks again
    except httpx.TimeoutException:
        known.ask_after = time.monotonic() + _ASK_AGAIN_SECONDS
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
