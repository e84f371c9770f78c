"""Which model reads a host's transcripts."""

from ace_agent.errors import ModelError
from ace_agent.hooks.preferences import HookPreferences as Profile
from ace_agent.models.choice import choose_model, has_google_credentials, with_only_model
from ace_agent.models.local.files import cached_file
from ace_agent.settings import Role, Settings

READING_ROLES: tuple[Role, ...] = ("reflector", "curator")
_ADVICE = "Set ACE_MODEL, or run `ace hooks install` again."


def with_hosts_model(settings: Settings, profile: Profile) -> Settings:
    return with_only_model(settings, profile.model) if profile.model else settings


def has_chosen_model(settings: Settings, profile: Profile) -> bool:
    """The trial model is only a default, and nobody is billed for a key that was lying about."""
    is_named = all(getattr(settings, f"{role}_model") or settings.model for role in READING_ROLES)
    return is_named or (has_google_credentials() and not profile.needs_named_model)


def require_model(settings: Settings, profile: Profile, *, may_download: bool = False) -> None:
    """For settings that have been through `with_hosts_model`."""
    if not has_chosen_model(settings, profile):
        raise ModelError(f"No model is chosen to read transcripts, so they wait. {_ADVICE}")
    for choice in (choose_model(settings, role) for role in READING_ROLES):
        if choice.provider == "local" and not (
            may_download or cached_file(choice.model, settings.home)
        ):
            raise ModelError(f"{choice.name} is not fetched, and a hook never downloads. {_ADVICE}")
