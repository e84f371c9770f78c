"""Which model reads a host's transcripts."""

from typing import TYPE_CHECKING

from ace_agent.errors import ModelError
from ace_agent.hooks.preferences import HookPreferences, read_preferences
from ace_agent.models.choice import choose_model, has_google_credentials, with_only_model
from ace_agent.models.local.files import cached_file
from ace_agent.settings import Role, Settings

if TYPE_CHECKING:
    from ace_agent.core import Core

READING_ROLES: tuple[Role, ...] = ("reflector", "curator")
_LEASE_SECONDS = 45  # a laptop kills workers often, and the next one waits this long
_ADVICE = "Set ACE_MODEL, or run `ace hooks install` again."


def with_hosts_model(settings: Settings, preferences: HookPreferences) -> Settings:
    return with_only_model(settings, preferences.model) if preferences.model else settings


def has_chosen_model(settings: Settings, preferences: HookPreferences) -> bool:
    """The trial model is only a default, and nobody is billed for a key that was lying about."""
    is_named = all(getattr(settings, f"{role}_model") or settings.model for role in READING_ROLES)
    return is_named or (has_google_credentials() and not preferences.needs_named_model)


def require_model(
    settings: Settings, preferences: HookPreferences, *, may_download: bool = False
) -> None:
    """For settings that have been through `with_hosts_model`."""
    if not has_chosen_model(settings, preferences):
        raise ModelError(f"No model is chosen to read transcripts, so they wait. {_ADVICE}")
    for choice in (choose_model(settings, role) for role in READING_ROLES):
        if choice.provider == "local" and not (
            may_download or cached_file(choice.model, settings.home)
        ):
            raise ModelError(f"{choice.name} is not fetched, and a hook never downloads. {_ADVICE}")


def transcript_core(settings: Settings, host: str, *, may_download: bool = False) -> "Core":
    """The core that learns from one host's sessions. Raises `ModelError` if no model may."""
    from ace_agent.core import Core  # slow, and `ace hooks status` needs only the rest

    preferences = read_preferences(settings.home, host)
    settings = with_hosts_model(settings, preferences)
    require_model(settings, preferences, may_download=may_download)
    # In order, so that the Curator of a later piece sees what an earlier one taught.
    pace = {"worker_concurrency": 1, "lease_seconds": min(settings.lease_seconds, _LEASE_SECONDS)}
    core = Core(settings.model_copy(update=pace))
    core.learner()  # a wrong prompt is reported now, and costs no piece an attempt
    return core
