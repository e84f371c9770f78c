"""Works out a model's profile from its name, its server and the settings."""

import json
import re
import time
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult

from pydantic import ValidationError

from ace_agent.base.files import digest, write_atomically
from ace_agent.base.text import one_line
from ace_agent.errors import SettingsError
from ace_agent.models.capabilities import ModelProfile
from ace_agent.models.choice import HOST_PROGRAMS, ModelChoice, choose_model
from ace_agent.settings import Settings

_DAY = 86_400  # after which a server may have changed
_SMALL_BELOW = 4e9  # parameters
_SIZE_IN_NAME = re.compile(r"(?<![^-_:/ ])e?(\d+(?:\.\d+)?(?=b)|\d{3}(?=m))([bm])(?![a-z\d])")
_OPENAI_REASONING = re.compile(r"(^|/)(o\d+|gpt-[5-9](?!.*-chat))([.-]|$)")
_OPENAI_BREAKPOINTS = re.compile(r"gpt-(5\.[6-9]|[6-9])")
_SMALL = {
    "can_judge": False,
    "short_replies": True,
    "few_bullets": True,
    "output_tokens": 1_024,
    "most_output_tokens": 8_192,
}
_THINKS = {"output_tokens": 8_192, "most_output_tokens": 32_768}
_SEES = {"images": True, "pdfs": True}
# Each context is the least among the provider's current models.
_GEMINI = _THINKS | _SEES | {"context_tokens": 1_048_576}
_CLAUDE = _THINKS | _SEES | {"context_tokens": 200_000, "sampling": False, "cache_marks": True}
_HOST_COMMAND = _THINKS | {"context_tokens": 200_000, "sampling": False, "parallel_calls": 2}
_OPENAI = _THINKS | _SEES | {"context_tokens": 128_000, "api": "responses"}


class ServerFacts:
    """What a model's server has stated about it, and what its errors have taught."""

    def __init__(self, path: Path) -> None:
        self.stated: dict[str, Any] = {}  # capabilities that its server states
        self.ask_after = 0.0  # when its server may next be asked for those
        self._path = path
        self._adapted: dict[str, Any] = {}
        self._since = 0.0
        with suppress(OSError, ValueError):  # it is only a cache
            stored = ModelProfile.model_validate_json(path.read_bytes())
            self._adapted = stored.model_dump(exclude_unset=True, exclude_none=True)
            self._since = path.stat().st_mtime

    @property
    def was_asked(self) -> bool:
        return time.monotonic() < self.ask_after

    @property
    def adapted(self) -> dict[str, Any]:
        """The capabilities learned from errors. They are kept on disk for a day."""
        return self._adapted if time.time() - self._since < _DAY else {}

    def adapt(self, changes: dict[str, Any]) -> None:
        self._adapted, self._since = self.adapted | changes, time.time()
        self.stated |= {name: changes[name] for name in changes.keys() & self.stated.keys()}
        with suppress(OSError):
            write_atomically(self._path, json.dumps(self._adapted))

    def forget(self) -> None:
        self._adapted = {}
        with suppress(OSError):
            self._path.unlink()


def server_facts(choice: ModelChoice, settings: Settings) -> ServerFacts:
    return _facts_of(choice, choice.address, settings.home)


@cache
def _facts_of(choice: ModelChoice, address: SplitResult, home: Path) -> ServerFacts:
    return _server_facts(replace(choice, capabilities=()), address.geturl(), home)


@cache
def _server_facts(choice: ModelChoice, address: str, home: Path) -> ServerFacts:
    return ServerFacts(home / "models" / "adapted" / f"{digest(f'{choice.name} {address}')}.json")


_profile = lru_cache(256)(ModelProfile)  # a call asks for it a dozen times


def profile_of(choice: ModelChoice, settings: Settings, **guesses: Any) -> ModelProfile:
    """Combines the model's name, its server's facts and the settings. Later ones overrule."""
    known, given = server_facts(choice, settings), overrides(choice)
    named = _by_name(choice, choice.address)
    size = given.get("size") or known.stated.get("size") or named.get("size")
    values: dict[str, Any] = {}
    if size == "small":
        values = _SMALL | ({"thinking": False} if choice.is_at_own_ollama else {})
    values |= named | known.stated
    if size == "small" and not (values | given).get("thinking", True):
        values["most_output_tokens"] = values["output_tokens"]  # a longer reply is a loop
    learned = known.adapted | guesses
    if "context_tokens" in known.stated:  # what it states now overrules an earlier error
        learned.pop("context_tokens", None)
    if "max_output_tokens" in settings.model_fields_set:
        values |= dict.fromkeys(("output_tokens", "most_output_tokens"), settings.max_output_tokens)
        learned.pop("output_tokens", None)
    if most := learned.get("most_output_tokens"):
        learned["most_output_tokens"] = min(most, values.get("most_output_tokens", most))
    if "output_tokens" in given:
        given = {"most_output_tokens": given["output_tokens"]} | given
    return _profile(**values | learned | given)


def token_budget(settings: Settings) -> int:
    if settings.token_budget:
        return settings.token_budget
    return profile_of(choose_model(settings, "generator"), settings).capacity.playbook_tokens


def size_of(parameters: float) -> str:
    return "small" if parameters < _SMALL_BELOW else "large"


def size_in_name(choice: ModelChoice) -> str | None:
    """Reads the size from the largest figure in the name, so that 30B-A3B is large."""
    if choice.is_at_provider or choice.is_at("azure.com"):  # where names are free text
        return None
    found = _SIZE_IN_NAME.findall(choice.model.lower())
    sizes = [float(number) * (1e9 if unit == "b" else 1e6) for number, unit in found]
    return size_of(max(sizes)) if sizes else None


def overrides(choice: ModelChoice) -> dict[str, Any]:
    """Returns the capabilities that the user has set for this model."""
    return {
        k: v for setting in choice.capabilities for k, v in parse_capabilities(*setting).items()
    }


@cache
def _by_name(choice: ModelChoice, address: SplitResult) -> dict[str, Any]:
    model = choice.model.lower()
    if choice.provider == "gemini":
        return _GEMINI
    if choice.provider == "anthropic":
        return _CLAUDE
    if choice.provider in HOST_PROGRAMS:
        return _HOST_COMMAND
    values: dict[str, Any] = {"size": size} if (size := size_in_name(choice)) else {}
    if choice.provider == "local":
        return values | {"context_tokens": 8_192, "parallel_calls": 1, "thinking": False}
    if choice.is_at_own_ollama:
        return values | {"context_tokens": 4_096, "parallel_calls": 1}
    if _OPENAI_REASONING.search(model):
        values |= _THINKS | {"sampling": False, "output_field": "max_completion_tokens"}
    if choice.is_at_provider:
        values |= _OPENAI | {"cache_marks": bool(_OPENAI_BREAKPOINTS.match(model))}
    if address.path.rstrip("/").endswith("/responses"):
        values["api"] = "responses"
    if choice.is_at("openrouter.ai") and model.startswith("anthropic/"):
        values["cache_marks"] = True
    return values


@cache
def parse_capabilities(variable: str, text: str) -> dict[str, Any]:
    values = {}
    for entry in re.split(r"[\s,;]+", re.sub(r"\s*=\s*", "=", text).strip(" ,;").lower()):
        name, _, value = entry.partition("=")
        if name not in ModelProfile.model_fields or not value:
            raise SettingsError(
                f"{variable}: {one_line(repr(entry), 60)} is not NAME=VALUE. Write numbers "
                f"without commas. The names are {', '.join(ModelProfile.model_fields)}."
            )
        values[name] = value
    try:
        return ModelProfile.model_validate(values).model_dump(exclude_unset=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise SettingsError(f"{variable}: {first['loc'][0]}: {first['msg']}.") from None
