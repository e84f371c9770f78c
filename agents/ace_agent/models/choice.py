"""Chooses each role's model from the settings, with its address and key."""

import ipaddress
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

from pydantic import SecretStr

from ace_agent.errors import ModelError, SettingsError
from ace_agent.schemas.tokens import Model
from ace_agent.settings import ROLES, Role, Settings

DEFAULT_GEMINI = "gemini-3.8-flash"
DEFAULT_LOCAL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
DEFAULT_EMBEDDINGS = "local/Xenova/all-MiniLM-L6-v2"

# The providers that run a coding agent's own command, and the model name that leaves it the choice.
HOST_PROGRAMS, HOSTS_DEFAULT = {"claude-code": "claude", "codex": "codex"}, "default"

KEY_VARIABLES = {
    "gemini": "GOOGLE_API_KEY",
    "openai": "OPENAI_API_KEY",
    "ollama": "OLLAMA_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
}
ADDRESS_VARIABLES = {
    "gemini": "GOOGLE_GEMINI_BASE_URL",
    "openai": "OPENAI_BASE_URL",
    "ollama": "OLLAMA_HOST",
    "anthropic": "ANTHROPIC_BASE_URL",
}
_OWN_ADDRESSES = {
    "gemini": "https://generativelanguage.googleapis.com",
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
}
_OLLAMA_PORT, _OLLAMA_CLOUD = 11434, "ollama.com"


@dataclass(frozen=True)
class ModelChoice:
    name: str
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    capabilities: tuple[tuple[str, str], ...] = ()  # each setting's variable and text; last wins

    @property
    def provider(self) -> str:
        return _provider(self.name)

    @property
    def model(self) -> str:
        """The name that the provider knows it by."""
        return self.name.removeprefix(f"{self.provider}/")

    @property
    def address(self) -> SplitResult:
        """Where its calls go. Empty for a local model, or a coding agent's command."""
        inherited = os.environ.get(ADDRESS_VARIABLES.get(self.provider, ""))
        return _split(self.base_url or inherited or _OWN_ADDRESSES.get(self.provider, ""))

    @property
    def billed_as(self) -> Model:
        url = self.address
        where = url._replace(netloc=url.netloc.rpartition("@")[2], query="", fragment="")
        return Model(self.name, where.geturl())

    def is_at(self, domain: str) -> bool:
        return f".{self.address.hostname}".endswith(f".{domain}")

    @property
    def is_at_provider(self) -> bool:
        """Whether calls go to the provider itself, and not to a gateway or compatible server."""
        own = urlsplit(_OWN_ADDRESSES.get(self.provider, "")).hostname
        return own is not None and self.is_at(own)

    @property
    def is_at_own_ollama(self) -> bool:
        """Whether the user's own Ollama runs it, under any prefix, and not Ollama's cloud."""
        is_ollama = self.provider == "ollama" or (
            self.provider == "openai" and self.address.port == _OLLAMA_PORT
        )
        return is_ollama and not (self.is_at(_OLLAMA_CLOUD) or self.name.endswith("cloud"))


def choose_model(settings: Settings, role: Role) -> ModelChoice:
    choice = _choose(settings, _model_name(settings, role), role)
    texts = {name: getattr(settings, name) for name in ("capabilities", f"{role}_capabilities")}
    given = tuple((f"ACE_{name.upper()}", text) for name, text in texts.items() if text)
    return replace(choice, capabilities=given)


def with_only_model(settings: Settings, name: str) -> Settings:
    """Returns settings that put every role on this model, less those meant for another."""
    kinds = ("model", "base_url", "api_key", "capabilities")
    dropped = {f"{role}_{kind}": None for role in ROLES for kind in kinds}
    named = {getattr(settings, f"{role}_model") or settings.model for role in ROLES} - {None}
    owner = _shared_endpoint_provider(settings)
    is_unclaimed = not named and owner == "gemini"
    if owner != _provider(name) and not is_unclaimed:
        dropped |= {"base_url": None, "model_api_key": None}
    if named - {name}:
        dropped["capabilities"] = None
    return settings.model_copy(update={**dropped, "model": name})


def choose_embeddings(settings: Settings) -> ModelChoice | None:
    name = settings.embeddings or ("local" if find_spec("onnxruntime") else "none")
    if name == "none":
        return None
    return _choose(settings, DEFAULT_EMBEDDINGS if name == "local" else name, "embeddings")


def _choose(settings: Settings, name: str, role: str) -> ModelChoice:
    provider = _provider(name)
    base_url: str | None = getattr(settings, f"{role}_base_url")
    key: SecretStr | None = getattr(settings, f"{role}_api_key")
    # The shared key never follows a role to an address of its own.
    if provider == _shared_endpoint_provider(settings) and not base_url:
        base_url, key = settings.base_url, key or settings.model_api_key
    api_key = key.get_secret_value() if key else None
    if provider == "ollama":
        api_key = api_key or os.environ.get("OLLAMA_API_KEY")
        base_url = _ollama_url(base_url or os.environ.get("OLLAMA_HOST") or "localhost")
    return ModelChoice(name, base_url, api_key)


def describe_models(settings: Settings) -> list[str]:
    """Returns the lines of the start-up message that name the models."""
    names = {role: _model_name(settings, role) for role in ROLES}
    if len(set(names.values())) == 1:
        lines = [f"Model: {names['generator']}"]
    else:
        lines = [f"{role.capitalize()} model: {name}" for role, name in names.items()]
    if DEFAULT_LOCAL in names.values():
        lines.append(
            "The local model is a small trial model: slow, and often wrong. "
            "For real work set GOOGLE_API_KEY or ACE_MODEL."
        )
    return lines


def host_program(choice: ModelChoice) -> Path:
    """Returns the coding agent's command that runs this model, or raises `ModelError`."""
    name = HOST_PROGRAMS[choice.provider]
    if not (program := shutil.which(name)):
        raise ModelError(f"{choice.name} needs the `{name}` command, which is not on PATH.")
    return Path(program).absolute()


def uses_vertex() -> bool:
    switches = ("GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI")
    return any(os.environ.get(switch, "").lower() in ("1", "true") for switch in switches)


def has_google_credentials() -> bool:
    return bool(
        os.environ.get("GOOGLE_API_KEY") or os.environ.get("GEMINI_API_KEY") or uses_vertex()
    )


def google_login(choice: ModelChoice) -> dict[str, Any]:
    """Returns the arguments that Google's client does not read from the environment."""
    if choice.api_key:
        return {"api_key": choice.api_key}
    project = os.environ.get("GOOGLE_CLOUD_PROJECT")
    if uses_vertex() and project and choice.base_url:
        # Given an address of its own, the client drops the environment's project.
        return {"project": project, "location": os.environ.get("GOOGLE_CLOUD_LOCATION", "global")}
    return {}


def _model_name(settings: Settings, role: Role) -> str:
    default = DEFAULT_GEMINI if has_google_credentials() else DEFAULT_LOCAL
    return getattr(settings, f"{role}_model") or settings.model or default


def _provider(name: str) -> str:
    return "gemini" if name.startswith("gemini-") else name.partition("/")[0]


def _shared_endpoint_provider(settings: Settings) -> str | None:
    """Returns the one provider that ACE_BASE_URL and ACE_MODEL_API_KEY are for."""
    in_use = [_provider(_model_name(settings, role)) for role in ROLES]
    main = _provider(settings.model or "")
    candidates = [main, *in_use] if main in in_use else in_use
    candidates.append(_provider(settings.embeddings or "local"))
    served = ["local", "none", *HOST_PROGRAMS, *["gemini"] * has_google_credentials()]
    return next((provider for provider in candidates if provider not in served), "gemini")


def _ollama_url(host: str) -> str:
    """Reads OLLAMA_HOST as Ollama does, except that Ollama's cloud always gets TLS."""
    host = host.strip(" \"'")
    with suppress(ValueError):
        host = f"[{ipaddress.IPv6Address(host)}]"
    url = _split(host if "://" in host else f"//{host}")
    if f".{url.hostname}".endswith(f".{_OLLAMA_CLOUD}"):
        url = url._replace(scheme="https")
    elif not url.scheme:
        place = url.netloc if url.hostname else f"localhost{url.netloc}"
        url = url._replace(scheme="http", netloc=place if url.port else f"{place}:{_OLLAMA_PORT}")
    return url._replace(path=url.path.rstrip("/") or "/v1").geturl()


@lru_cache(64)
def _split(address: str) -> SplitResult:
    try:
        url = urlsplit(address)
        _ = url.port  # which checks it
    except ValueError:
        variables = ", ".join(["ACE_BASE_URL", *filter(os.getenv, ADDRESS_VARIABLES.values())])
        raise SettingsError(f"A model's address is not a URL. Check {variables}.") from None
    return url
