"""Reads a provider's rate limits, quotas and waiting times out of its errors."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime

from ace_agent.errors import QuotaError
from ace_agent.models import faults
from ace_agent.models.choice import ModelChoice
from ace_agent.models.waiting import duration

LONGEST_WAIT = 600  # seconds; a longer one is a quota that has run out
_RECHECK_SECONDS = 900, 3_600  # at least and at most, since the user may pay meanwhile
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3_600}
_AMOUNT = r"(\d+(?:\.\d+)?) ?(ms|s|m|h)(?:ec(?:ond)?s?|in(?:ute)?s?|ours?)?(?![a-z])"
_WAIT_IN_BODY = re.compile(
    rf'(?:(?:try again|retry) (?:in|after) |"retryDelay": ")((?:{_AMOUNT})+)', re.IGNORECASE
)
_PER_MINUTE = re.compile(
    r"requests per min(?:ute)?(?: \(RPM\))?: Limit:? (\d+)|([\d,]+) requests per minute"
)
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit.balance|credits are depleted|spend(ing)?.(limit|cap)|usage limit"
)
_DAILY = re.compile(r"per.?day|daily", re.IGNORECASE)


@dataclass(frozen=True)
class RateLimit:
    """A limit that passes with waiting, and as much as the provider said about it."""

    name: str = "its rate limit"
    wait: float | None = None
    per_minute: int | None = None


def rate_limit(error: BaseException) -> RateLimit | None:
    """Returns the rate limit that the error reports, if it reports one."""
    status, wait = faults.status_of(error), stated_wait(error)
    if not (status == 429 or (status == 402 and wait)) or faults.is_too_long(error):
        return None
    per_minute = _requests_per_minute(error)
    if per_minute:
        return RateLimit(f"its limit of {per_minute:,} requests a minute", wait, per_minute)
    if re.search(r"tokens?.per.?(model.?per.?)?min|token rate", faults.body_text(error), re.I):
        return RateLimit("its limit of tokens a minute", wait)
    return RateLimit(wait=wait)


def used_up(error: BaseException, choice: ModelChoice) -> QuotaError | None:
    """Returns a `QuotaError` if the error says that a quota or the credit has run out."""
    status, wait = faults.status_of(error), stated_wait(error)
    if status not in (400, 402, 403, 429):
        return None
    detail, quotas = faults.safe_message(error, choice), _google_quotas(error)
    said = " ".join(str(faults.body_of(error).get(key)) for key in ("message", "type", "code"))
    daily = next((name for name in quotas if _DAILY.search(name)), None)
    later = f"Try again in {duration(wait)}" if wait and wait > 60 else "Try again when it resets"
    if status == 429 and "limit: 0," in faults.message_of(error):
        what, advice = "has no quota on your plan (its limit is 0)", "Switch on billing"
    elif daily:
        what = f"has used up its daily quota of {quotas[daily]:,} ({daily})"
        advice = f"{later} (at midnight Pacific time), or move to a paid plan"
    elif status == 429 and _DAILY.search(faults.message_of(error)):
        what, advice = f"has used up its daily quota ({detail})", f"{later}, or raise the limit"
    elif (status == 402 and not wait) or _NO_CREDIT.search(said):
        what = f"is out of credit, or at a spending limit ({detail})"
        advice = "Add credit or raise the limit with the provider"
    elif status in (402, 429) and wait and wait > LONGEST_WAIT:
        what, advice = f"has used up its quota ({detail})", later
    else:
        return None
    least, most = _RECHECK_SECONDS
    message = f"{choice.name} {what}. {advice}, or set ACE_MODEL to another model."
    return QuotaError(message, min(max(wait or 0, least), most))


def stated_wait(error: BaseException | None) -> float | None:
    """Returns the seconds that the provider asks to wait, in its headers or in its message."""
    if error is None:
        return None
    headers = faults.headers_of(error)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    # Google rounds `retryDelay` down, and gives the exact wait in the message.
    if waits := [_seconds(found[1]) for found in _WAIT_IN_BODY.finditer(faults.body_text(error))]:
        return max(waits)
    resets = [
        _until_reset(value)
        for name, value in headers.items()
        if "ratelimit" in name and "reset" in name
        if headers.get(name.replace("reset", "remaining")) == "0"
    ]
    return max(resets, default=None)


def _until_reset(value: str) -> float:
    """Returns the seconds until a reset given as a span (6m0s), a date or a Unix time."""
    with suppress(ValueError):
        number = float(value)
        moment = number / 1000 if number > 1e12 else number
        return max(0, moment - time.time()) if moment > 1e9 else number
    with suppress(ValueError):
        return max(0, datetime.fromisoformat(value).timestamp() - time.time())
    return _seconds(value)


def _seconds(span: str) -> float:
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_AMOUNT, span.lower()))


def _requests_per_minute(error: BaseException) -> int | None:
    for name, value in _google_quotas(error).items():
        if "RequestsPerMinute" in name:
            return value
    message, headers = faults.message_of(error), faults.headers_of(error)
    if found := _PER_MINUTE.search(message):
        return int((found[1] or found[2]).replace(",", "") or 0)
    number = headers.get("x-ratelimit-limit", "") if "per-min" in message else ""
    return int(number) if number.isdecimal() else None


def _google_quotas(error: BaseException) -> dict[str, int]:
    """Returns the limit of each quota that Google says is exceeded, by name."""
    with suppress(AttributeError, TypeError, ValueError):
        return {
            str(violation.get("quotaId")): int(violation.get("quotaValue", 0))
            for detail in faults.body_of(error).get("details") or []
            for violation in detail.get("violations", [])
        }
    return {}
