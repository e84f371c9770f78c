"""Reading the exceptions of three client libraries the same way."""

import os
import re

from ace_agent.errors import one_line
from ace_agent.models.choice import KEY_VARIABLES, ModelChoice

# By name, because the libraries are optional and each brings its own HTTP stack.
_UNREACHABLE = {
    "APIConnectionError",
    "TransportError",
    "ClientConnectionError",
    "ClientPayloadError",
}
_MAX_RETRY_AFTER = 60.0


def status_of(error: BaseException) -> int | None:
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    return status if isinstance(status, int) else None


def is_transient(error: BaseException) -> bool:
    if status := status_of(error):
        return status in (408, 429) or status >= 500
    return isinstance(error, TimeoutError) or _is_unreachable(error)


def retry_after(error: BaseException | None) -> float:
    """The wait that the server asked for, in seconds."""
    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    asked = str(headers.get("retry-after", ""))
    return min(float(asked), _MAX_RETRY_AFTER) if re.fullmatch(r"\d+(\.\d+)?", asked) else 0.0


def rejects_schema(error: BaseException) -> bool:
    """Whether an OpenAI-compatible server turned down the reply schema as such."""
    return status_of(error) in (400, 422) and bool(
        re.search("response_format|json_schema", str(error))
    )


def explain(error: BaseException, choice: ModelChoice) -> str:
    """One line that says what went wrong and how to mend it."""
    status, detail = status_of(error), one_line(hide_keys(_message(error), choice), 200)
    name = choice.name
    if status == 401 or (status in (400, 403) and "api key" in detail.lower()):
        variable = KEY_VARIABLES.get(choice.provider, "the provider's variable")
        return (
            f"{name} rejected the API key (HTTP {status}). Check {variable} or ACE_MODEL_API_KEY."
        )
    if status == 403:
        return f"{name} refused access (HTTP 403: {detail}). Check the key and its rights."
    if status == 404:
        return f"{name} was not found (HTTP 404: {detail}). Check ACE_MODEL and ACE_BASE_URL."
    if status == 429:
        return f"{name} is over its rate limit or quota (HTTP 429: {detail}). Try again later."
    if status:
        return f"{name} failed (HTTP {status}: {detail})."
    if isinstance(error, TimeoutError):
        return f"{name} timed out. Try again, or raise ACE_TIMEOUT_SECONDS."
    if _is_unreachable(error):
        where = f" at {hide_keys(choice.base_url, choice)}" if choice.base_url else ""
        return f"Cannot reach {name}{where}. Check the server, the network and ACE_BASE_URL."
    return f"{name} failed ({type(error).__name__}: {detail})."


def hide_keys(text: str, choice: ModelChoice) -> str:
    """Servers echo keys in errors, and users paste them into questions."""
    variables = (*KEY_VARIABLES.values(), "GEMINI_API_KEY", "ACE_MODEL_API_KEY")
    for key in (choice.api_key, *map(os.environ.get, variables)):
        if key and len(key) >= 6:
            text = text.replace(key, "[key]")
    return re.sub(r"(?<=://)[^/@\s]+@", "[key]@", text)


def _is_unreachable(error: BaseException) -> bool:
    names = {kind.__name__ for kind in type(error).__mro__}
    return isinstance(error, ConnectionError) or bool(names & _UNREACHABLE)


def _message(error: BaseException) -> str:
    body = getattr(error, "body", None)
    if isinstance(body, dict) and isinstance(body.get("error"), dict):
        body = body["error"]
    from_body = body.get("message") if isinstance(body, dict) else None
    return str(from_body or getattr(error, "message", None) or error)
