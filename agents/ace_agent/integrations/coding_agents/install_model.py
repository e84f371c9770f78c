"""Choosing at installation which model reads a host's transcripts, and saying who pays for it."""

import os
import shutil
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from ace_agent.errors import InputError, ModelError
from ace_agent.hooks.preferences import HookPreferences
from ace_agent.integrations.coding_agents.installer import HOST_FACTS
from ace_agent.integrations.coding_agents.model import (
    READING_ROLES,
    has_chosen_model,
    with_hosts_model,
)
from ace_agent.models.choice import (
    ADDRESS_VARIABLES,
    DEFAULT_LOCAL,
    HOST_PROGRAMS,
    KEY_VARIABLES,
    ModelChoice,
    choose_model,
    host_program,
    uses_vertex,
)
from ace_agent.models.local.files import cached_file, model_file
from ace_agent.models.local.server import require_local_extra
from ace_agent.settings import Settings, load_settings

_OTHER_KEYS = {"anthropic": "ANTHROPIC_AUTH_TOKEN", "gemini": "GEMINI_API_KEY"}
_ENDPOINT = ("model", "base_url", "api_key")


def with_reading_model(
    preferences: HookPreferences,
    settings: Settings,
    host: str,
    *,
    named: str | None,
    use_host_key: bool,
    agrees: Callable[[str], bool],
) -> HookPreferences:
    """Sets the model: the named one, or the host's own if the user asks for it or agrees."""
    offer = ModelChoice(HOST_FACTS[host].model)
    key = _key_variable(offer)
    has_model = reading_models(settings, preferences._replace(needs_named_model=False))
    if named is not None:
        preferences = preferences._replace(model=_full_name(named))
    elif use_host_key:
        if not key:
            raise InputError(
                f"--use-host-key needs {KEY_VARIABLES[offer.provider]}, which is unset."
            )
        preferences = preferences._replace(model=offer.name)
    elif key and not has_model and agrees(f"Have {offer.name} read transcripts, billed to {key}?"):
        preferences = preferences._replace(model=offer.name)
    elif not (key or has_model) and shutil.which(host) and agrees(_own_command_offer(host)):
        preferences = preferences._replace(model=HOST_FACTS[host].own_command)
    # Google's credentials count only if they are what the user is now told about.
    lenient, strict = (preferences._replace(needs_named_model=needs) for needs in (False, True))
    return (
        lenient
        if reading_models(settings, lenient) and not reading_models(settings, strict)
        else strict
    )


def reading_models(settings: Settings, preferences: HookPreferences) -> list[ModelChoice]:
    """Returns the models that read transcripts. The list is empty if none is chosen."""
    settings = with_hosts_model(settings, preferences)
    if not has_chosen_model(settings, preferences):
        return []
    return list(dict.fromkeys(choose_model(settings, role) for role in READING_ROLES))


def prepare_reading_models(
    settings: Settings, preferences: HookPreferences, *, fetch: bool
) -> None:
    for choice in reading_models(settings, preferences):
        if choice.provider == "anthropic" and not find_spec("anthropic"):
            raise ModelError(f"{choice.name} needs ace-agent's `anthropic` extra.")
        if choice.provider in HOST_PROGRAMS:
            host_program(choice)
        if choice.provider == "local":
            require_local_extra()
            (model_file if fetch else cached_file)(choice.model, settings.home)


def describe_reading_models(
    settings: Settings, preferences: HookPreferences, host: str
) -> list[str]:
    if not settings.learns:
        return ["ACE_LEARN is off, so no model reads transcripts."]
    if choices := reading_models(settings, preferences):
        return [f"{c.name} reads transcripts{_cost(c, settings)}." for c in choices]
    offer = ModelChoice(HOST_FACTS[host].model)
    key = _key_variable(offer)
    return [
        "No model is chosen: the hooks serve lessons, and transcripts wait.",
        f"With no API key, run `ace hooks install {host} --model {HOST_FACTS[host].own_command}`. "
        f"That runs your own signed-in `{host}`, and uses your plan's quota.",
        "--model also takes any other model, or local for the small trial model."
        + (f" --use-host-key takes {offer.name}, billed to your {key}." if key else ""),
    ]


def shell_only_variables(settings: Settings, preferences: HookPreferences) -> list[str]:
    """Lists the variables that the worker needs, and lacks if the host is started elsewhere."""
    settings = with_hosts_model(settings, preferences)
    names = ["database_url", "base_url", "model_api_key", *([] if preferences.model else ["model"])]
    names += [f"{role}_{name}" for role in READING_ROLES for name in _ENDPOINT]
    return [
        f"ACE_{name.upper()}"
        for name in names
        if getattr(settings, name) and settings.origin(name) == "the environment"
    ]


def _own_command_offer(host: str) -> str:
    return (
        f"No API key was found. Have your own signed-in `{host}` read transcripts? It uses your "
        "plan's quota: a call or two after each turn that may teach something."
    )


def _full_name(name: str) -> str | None:
    if name in ("local", "settings"):
        return DEFAULT_LOCAL if name == "local" else None
    load_settings(model=name)  # which checks it
    choice = ModelChoice(name)
    if choice.provider == "local" and os.path.lexists(choice.model):
        return f"local/{Path(choice.model).absolute()}"  # the worker runs in another folder
    return name


def _key_variable(choice: ModelChoice) -> str | None:
    names = (KEY_VARIABLES[choice.provider], _OTHER_KEYS.get(choice.provider, ""))
    return next((name for name in names if os.environ.get(name)), None)


def _cost(choice: ModelChoice, settings: Settings) -> str:
    if choice.provider == "local":
        trial = " (a trial model: slow, and often wrong)" * (choice.name == DEFAULT_LOCAL)
        return f" on this machine, at no charge{trial}"
    if program := HOST_PROGRAMS.get(choice.provider):
        return f" through your own signed-in `{program}`, which uses your plan's quota"
    url = choice.base_url or os.environ.get(ADDRESS_VARIABLES[choice.provider])
    where = f" at {urlsplit(url).netloc.rpartition('@')[2]}" if url else ""
    if choice.api_key and choice.provider != "ollama":
        return f"{where}, billed to the API key in ACE's settings"
    if choice.provider == "gemini" and uses_vertex():
        return f"{where}, billed to your Google Cloud project"
    found_in = f"the host's environment or {settings.home / '.env'}"
    if key := _key_variable(choice):
        return f"{where}, billed to your {key}. The key is not stored: it must be in {found_in}"
    if url:
        return f"{where}, with {'the API key in the settings' if choice.api_key else 'no key'}"
    return (
        f", billed to your {KEY_VARIABLES[choice.provider]}, which is unset: put it in {found_in}"
    )
