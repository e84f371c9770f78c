"""The deployment's variables: this machine's settings, less what cannot or must not travel."""

import os
from collections.abc import Iterable
from unittest.mock import patch
from urllib.parse import urlsplit

from pydantic import SecretStr

from ace_agent.deploy.checks import check_database, check_host, vertex_location
from ace_agent.deploy.secret_references import SecretReference, ask_for_reference, read_references
from ace_agent.deploy.target import Target
from ace_agent.errors import SettingsError
from ace_agent.models.choice import (
    ADDRESS_VARIABLES,
    DEFAULT_GEMINI,
    KEY_VARIABLES,
    ModelChoice,
    choose_embeddings,
    choose_model,
    uses_vertex,
)
from ace_agent.models.profile import overrides
from ace_agent.settings import ROLES, Settings

_STAYS_HERE = {
    "home",
    "prompts_dir",
    "log_model_calls",
    "api_token",
    "workspace_dir",
    "skills_dir",
    "dev_allow",
}
_FIXED = {"ACE_DESTRUCTIVE_COMMANDS": "false", "ACE_IN_PROCESS_WORKER": "false"}
_ADDRESS_VARIABLES = {name: ADDRESS_VARIABLES[name] for name in ("openai", "anthropic", "ollama")}
_MAY_BE_SECRET = {
    *(f"ACE_{name.upper()}" for name in Settings.model_fields if name.endswith(("_key", "_url"))),
    *KEY_VARIABLES.values(),
    *_ADDRESS_VARIABLES.values(),
}
_VERTEX = "GOOGLE_GENAI_USE_ENTERPRISE"
_UNSEEN = "https://unseen.invalid"  # stands for a secret's value, be it a key or an address
_USE_HOSTED = f"Use a hosted model, such as ACE_MODEL={DEFAULT_GEMINI}."


class Environment:
    """Making one raises unless the settings can work on Agent Engine."""

    def __init__(self, settings: Settings, target: Target, secret_flags: Iterable[str]) -> None:
        self._target = target
        self.secrets: dict[str, SecretReference] = read_references(secret_flags, _MAY_BE_SECRET)
        self.plain: dict[str, str] = {}
        self.notes: list[str] = []
        self.location: str | None = None  # where Gemini is called, if through Vertex AI
        self._add_database(settings.database_url)
        settings = self._without_local_embeddings(settings)
        self.models = self._models_there(settings)
        for choice in self.models:
            self._add_model(choice)
        self._add_settings(settings)
        self._add_google()

    def _add_database(self, url: SecretStr | None) -> None:
        if "ACE_DATABASE_URL" in self.secrets:
            self.notes.append(
                "The database is the one in the secret, checked as the engine starts."
            )
            return
        text = url.get_secret_value() if url else None
        check_database(text, self._target)
        self.plain["ACE_DATABASE_URL"] = str(text)

    def _without_local_embeddings(self, settings: Settings) -> Settings:
        choice = choose_embeddings(settings)
        if choice and choice.provider != "local":
            return settings
        if choice:
            self.notes.append(
                "The local embedding model is not shipped, so search there is by keywords alone. "
                "ACE_EMBEDDINGS=gemini-embedding-001 adds search by meaning."
            )
        off = {"embeddings": "none", "embeddings_base_url": None, "embeddings_api_key": None}
        return settings.model_copy(update=off)

    def _models_there(self, settings: Settings) -> list[ModelChoice]:
        """As the engine will choose them: it has the secrets, and always Google credentials."""
        unseen = {
            name: SecretStr(_UNSEEN) if name.endswith("_key") else _UNSEEN
            for name in Settings.model_fields
            if f"ACE_{name.upper()}" in self.secrets
        }
        there = settings.model_copy(update=unseen)
        with patch.dict(os.environ, dict.fromkeys(self.secrets, _UNSEEN) | {_VERTEX: "1"}):
            models = [*(choose_model(there, role) for role in ROLES), choose_embeddings(there)]
            for role in ROLES:
                overrides(choose_model(there, role))  # raises if one is mistyped
        if any(choose_model(settings, role).provider == "local" for role in ROLES):
            self.notes.append(f"The local model is not shipped: {DEFAULT_GEMINI} takes its place.")
        return list(dict.fromkeys(filter(None, models)))

    def _add_model(self, choice: ModelChoice) -> None:
        if choice.provider == "local":
            raise SettingsError(f"{choice.name} is a local model, never shipped. {_USE_HOSTED}")
        address_variable = _ADDRESS_VARIABLES.get(choice.provider, "")
        inherited = _UNSEEN if address_variable in self.secrets else os.getenv(address_variable)
        if address := choice.base_url or inherited:
            check_host(choice.name, _host(address), self._target, _USE_HOSTED)
        if inherited and (not choice.base_url or choice.provider == "ollama"):
            self._add(address_variable, inherited)
        key_variable = KEY_VARIABLES[choice.provider]
        if choice.provider == "gemini" or key_variable in self.secrets:
            return
        key_here = os.environ.get(key_variable)
        if key_here and choice.api_key in (None, key_here):
            self._add(key_variable, SecretStr(key_here))
        if not choice.api_key and (choice.provider == "anthropic" or not address):
            ask_for_reference(key_variable, f"{choice.name} needs a key.")

    def _add_settings(self, settings: Settings) -> None:
        for name, value in settings:
            is_chosen = name in settings.model_fields_set and value is not None
            if is_chosen and name not in {*_STAYS_HERE, "database_url"}:
                self._add(f"ACE_{name.upper()}", value)
        self.plain |= _FIXED
        if settings.learn == "background":
            self.notes.append(
                "With ACE_LEARN=background the engine only records. It learns nothing unless "
                "`ace worker` or `ace serve` runs on the same database."
            )

    def _add_google(self) -> None:
        gemini = [choice for choice in self.models if choice.provider == "gemini"]
        has_shared_key = "GOOGLE_API_KEY" in self.secrets
        if not uses_vertex() and gemini and (has_shared_key or any(c.api_key for c in gemini)):
            self.plain[_VERTEX] = "0"  # ADK's image turns it on
            if not has_shared_key and not all(choice.api_key for choice in gemini):
                ask_for_reference("GOOGLE_API_KEY", "One Gemini model has a key, so all need one.")
        elif gemini:
            named = os.environ.get("GOOGLE_CLOUD_LOCATION")
            self.location = location = vertex_location(named, self._target.region, gemini)
            wanted = named or self._target.region
            if location != self._target.region:
                self.plain["GOOGLE_CLOUD_LOCATION"] = location
            why = "" if location == wanted else f": current models are not served from {wanted}"
            self.notes.append(
                f"Gemini is called through Vertex AI, at the location {location}{why}."
            )

    def _add(self, variable: str, value: object) -> None:
        if variable in self.secrets:
            return
        is_address = variable.endswith(("_URL", "_HOST"))
        if isinstance(value, SecretStr) or (is_address and {"@", "?"} & set(str(value))):
            ask_for_reference(variable, f"{variable} holds a secret, which is never shipped.")
        self.plain[variable] = str(value).lower() if isinstance(value, bool) else str(value)


def _host(address: str) -> str:
    try:
        return urlsplit(address).hostname or "localhost"
    except ValueError:
        raise SettingsError("A model's address is not a URL.") from None
