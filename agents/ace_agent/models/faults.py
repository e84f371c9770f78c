"""Classifies and explains the errors of Google's, OpenAI's and Anthropic's client libraries."""

import json
import os
import re
from typing import Any

from ace_agent.base.text import one_line
from ace_agent.errors import ModelError, OutageError, SuspectedOutage
from ace_agent.models.choice import KEY_VARIABLES, ModelChoice, uses_vertex

# By name, because the libraries are optional and each brings its own HTTP stack.
_UNREACHABLE = {
    "APIConnectionError",
    "TransportError",
    "ClientConnectionError",
    "ClientPayloadError",
}
_TOO_LONG = re.compile(
    r"context.(length|size|window)|max_model_len|too large|prompt is too long|input token count",
    re.IGNORECASE,
)
_NO_SUCH_MODEL = re.compile(
    r"(invalid|unknown|not a valid) model|model.{0,80}(not exist|not found|decommissioned)",
    re.IGNORECASE,
)


class ServerError(Exception):
    """A failure that no client library raises, such as one that came with HTTP 200."""

    def __init__(self, body: Any, status_code: int = 502) -> None:
        super().__init__(str(body))
        code = body.get("code") if isinstance(body, dict) else None
        is_status = isinstance(code, int) and 400 <= code < 600
        self.body, self.status_code = body, code if is_status else status_code


class Refusal(Exception):
    """The model, or a filter before it, declined. The message is in its own words."""


def status_of(error: BaseException) -> int | None:
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    return status if isinstance(status, int) else None


def is_transient(error: BaseException) -> bool:
    if status := status_of(error):
        return (status in (408, 429) or status >= 500) and not is_too_long(error)
    return isinstance(error, TimeoutError) or _is_unreachable(error)


def is_too_long(error: BaseException) -> bool:
    return status_of(error) in (400, 413, 422, 429, 500) and bool(
        _TOO_LONG.search(message_of(error))
    )


def as_model_error(error: BaseException, choice: ModelChoice) -> ModelError:
    """Returns the explained error, of the kind that says whether other requests would fail too."""
    status, message = status_of(error), explain(error, choice)
    if is_too_long(error) or isinstance(error, Refusal):
        return ModelError(message)
    if status == 401:
        return OutageError(message)
    # A server may also hang up, time out or refuse on one request that it cannot digest.
    is_about_model = status == 400 and _NO_SUCH_MODEL.search(message_of(error))
    is_refused = status in (402, 403, 404, 407, 410) or _is_wrong_key(error) or is_about_model
    return SuspectedOutage(message) if is_refused or is_transient(error) else ModelError(message)


def explain(error: BaseException, choice: ModelChoice) -> str:
    """Returns one line that says what went wrong and how to mend it."""
    status, said, name = status_of(error), safe_message(error, choice), choice.name
    if isinstance(error, Refusal):
        return f"{name} refused: {one_line(hide_keys(str(error), choice), 1_000)}"
    if "api.responses" in said:  # the scope that a restricted key may lack
        return f"{name} refused the key ({said}). Allow that, or set ACE_CAPABILITIES=api=chat."
    if _is_wrong_key(error):
        variable = KEY_VARIABLES.get(choice.provider, "the provider's variable")
        return (
            f"{name} rejected the API key (HTTP {status}). Check {variable} or ACE_MODEL_API_KEY."
        )
    if status == 403:
        return f"{name} refused access (HTTP 403: {said}). Check the key and its rights."
    if status == 404 and choice.provider == "gemini" and uses_vertex():
        return (
            f"{name} was not found (HTTP 404: {said}). Check ACE_MODEL, and set "
            "GOOGLE_CLOUD_LOCATION to global, us or eu, where current models are served."
        )
    if status == 404:
        return f"{name} was not found (HTTP 404: {said}). Check ACE_MODEL and ACE_BASE_URL."
    if is_too_long(error):
        advice = "Send less, lower ACE_TOKEN_BUDGET, or give the model more room"
        if choice.provider == "local":
            advice += " with ACE_CAPABILITIES=context_tokens=N"
        elif choice.is_at_own_ollama:
            advice += ": start Ollama with a larger OLLAMA_CONTEXT_LENGTH"
        return f"The prompt is too long for {name} ({said}). {advice}."
    if status == 429:
        return (
            f"{name} is over its rate limit (HTTP 429: {said}). Try again later, or slow the "
            "calls with ACE_CAPABILITIES=requests_per_minute=N."
        )
    if status:
        return f"{name} failed (HTTP {status}: {said})."
    if isinstance(error, TimeoutError):
        return f"{name} timed out. Try again, or raise ACE_TIMEOUT_SECONDS."
    if _is_unreachable(error):
        where = f" at {hide_keys(choice.base_url, choice)}" if choice.base_url else ""
        where = where.partition("?")[0]
        return f"Cannot reach {name}{where}. Check the server, the network and ACE_BASE_URL."
    return f"{name} failed ({type(error).__name__}: {said})."


def describe_last_try(error: BaseException) -> str:
    if status := status_of(error):
        return f"the last try got HTTP {status}"
    return f"the last try {'timed out' if isinstance(error, TimeoutError) else 'did not reach it'}"


def hide_keys(text: str, choice: ModelChoice) -> str:
    """Masks API keys, which servers echo in errors and users paste into questions."""
    variables = (*KEY_VARIABLES.values(), "GEMINI_API_KEY", "ACE_MODEL_API_KEY")
    for key in (choice.api_key, *map(os.environ.get, variables)):
        if key and len(key) >= 6:
            text = text.replace(key, "[key]")
    return re.sub(r"(?<=://)[^/@\s]+@", "[key]@", text)


def _is_wrong_key(error: BaseException) -> bool:
    status = status_of(error)
    return status == 401 or (status in (400, 403) and "api key" in message_of(error).lower())


def _is_unreachable(error: BaseException) -> bool:
    names = {kind.__name__ for kind in type(error).__mro__}
    return isinstance(error, ConnectionError) or bool(names & _UNREACHABLE)


def safe_message(error: BaseException, choice: ModelChoice) -> str:
    """Returns the provider's own message on one line, with keys masked."""
    return one_line(hide_keys(message_of(error), choice), 300)


def message_of(error: BaseException) -> str:
    return str(body_of(error).get("message") or getattr(error, "message", None) or error)


def body_text(error: BaseException) -> str:
    return json.dumps(body_of(error) or str(error), default=str)


def body_of(error: BaseException) -> dict[str, Any]:
    """Returns the provider's error object, out of whichever envelope it came in."""
    body = getattr(error, "body", None) or getattr(error, "details", None)
    body = body[0] if isinstance(body, list) else body
    body = body.get("error", body) if isinstance(body, dict) else body
    return body if isinstance(body, dict) else {"message": body} if body else {}


def headers_of(error: BaseException) -> dict[str, str]:
    """Returns the response's headers, with those that OpenRouter passes on in the body."""
    metadata = body_of(error).get("metadata")
    passed_on = metadata.get("headers") if isinstance(metadata, dict) else None
    own = getattr(getattr(error, "response", None), "headers", None) or {}
    both = {**(passed_on if isinstance(passed_on, dict) else {}), **own}
    return {name.lower(): str(value) for name, value in both.items()}
