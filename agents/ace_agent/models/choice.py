"""Which model a role uses, where it is, and how much it can take."""

import os
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from pydantic import SecretStr

from ace_agent.settings import ROLES, Role, Settings

DEFAULT_GEMINI = "gemini-3.5-flash"
DEFAULT_LOCAL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
DEFAULT_EMBEDDINGS = "local/Xenova/all-MiniLM-L6-v2"

KEY_VARIABLES = {
    "gemini": "GOOGLE_API_KEY",
    "openai": "OPENAI_API_KEY",
    "ollama": "OLLAMA_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
}


@dataclass(frozen=True)
class Capacity:
    """How much goes into a prompt."""

    playbook_tokens: int  # unless the settings give a budget
    context_tokens: int  # of bullets, for the Reflector and the Curator
    question_chars: int  # longer ones are refused
    quote_chars: int  # of a question or an answer, for the Reflector and the Curator
    history_turns: int
    history_chars: int  # of each earlier question and answer
    conversation_tokens: int  # at which the developer agent's history is compacted


HOSTED = Capacity(8_000, 1_500, 200_000, 12_000, 6, 2_000, 60_000)
# Ollama silently drops what overflows its default context of 4,096 tokens.
OLLAMA = Capacity(1_200, 500, 200_000, 3_000, 3, 600, 3_000)
# On two cores, every 40 tokens of prompt cost a second.
EMBEDDED = Capacity(220, 150, 12_000, 700, 2, 300, 5_500)


@dataclass(frozen=True)
class ModelChoice:
    name: str
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)

    @property
    def provider(self) -> str:
        return _provider(self.name)

    @property
    def model(self) -> str:
        """The name that the provider knows it by."""
        return self.name.removeprefix(f"{self.provider}/")

    @property
    def is_embedded(self) -> bool:
        return self.provider == "local"

    @property
    def capacity(self) -> Capacity:
        if self.provider == "ollama":
            is_cloud = "ollama.com" in (self.base_url or "") or self.name.endswith("cloud")
            return HOSTED if is_cloud else OLLAMA
        return EMBEDDED if self.is_embedded else HOSTED


def choose_model(settings: Settings, role: Role) -> ModelChoice:
    return _choose(settings, _model_name(settings, role), role)


def token_budget(settings: Settings) -> int:
    return settings.token_budget or choose_model(settings, "generator").capacity.playbook_tokens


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
    """Lines for the start-up message."""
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


def uses_vertex() -> bool:
    switches = ("GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI")
    return any(os.environ.get(switch, "").lower() in ("1", "true") for switch in switches)


def has_google_credentials() -> bool:
    return bool(
        os.environ.get("GOOGLE_API_KEY") or os.environ.get("GEMINI_API_KEY") or uses_vertex()
    )


def google_login(choice: ModelChoice) -> dict[str, Any]:
    """Arguments for Google's client, beyond those that it reads from the environment."""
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
    """The one provider that ACE_BASE_URL and ACE_MODEL_API_KEY are for."""
    in_use = [_provider(_model_name(settings, role)) for role in ROLES]
    main = _provider(settings.model or "")
    candidates = [main, *in_use] if main in in_use else in_use
    candidates.append(_provider(settings.embeddings or "local"))
    served = ("local", "none", "gemini") if has_google_credentials() else ("local", "none")
    return next((provider for provider in candidates if provider not in served), "gemini")


def _ollama_url(host: str) -> str:
    if "://" not in host:
        host = f"http://{host}" if ":" in host else f"http://{host}:11434"
    host = host.rstrip("/")
    return host if urlsplit(host).path else f"{host}/v1"
