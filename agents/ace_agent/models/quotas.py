"""Reading a provider's limits out of its refusal, and whether and when to try a call again."""

import random
import re
import time
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime

from ace_agent.errors import QuotaError
from ace_agent.models import faults
from ace_agent.models.choice import ModelChoice
from ace_agent.models.pacing import Call, Pacer, RateLimit
from ace_agent.models.waiting import duration
from ace_agent.settings import Settings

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
_MOST_BACKOFF_SECONDS = 30
_MOST_LOST_RACES = 20


def rate_limit(error: BaseException) -> RateLimit | None:
    """For a refusal that asks for patience."""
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
    """For a refusal that no short wait mends."""
    status, wait = faults.status_of(error), stated_wait(error)
    if status not in (400, 402, 403, 429):
        return None
    detail, quotas = faults.detail(error, choice), _google_quotas(error)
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
    """In seconds, wherever the provider put it."""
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
    """A span such as 6m0s, a date, or a number of seconds or milliseconds since 1970."""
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
    """Those that are exceeded, by name."""
    with suppress(AttributeError, TypeError, ValueError):
        return {
            str(violation.get("quotaId")): int(violation.get("quotaValue", 0))
            for detail in faults.body_of(error).get("details") or []
            for violation in detail.get("violations", [])
        }
    return {}


class Retries:
    def __init__(self, choice: ModelChoice, settings: Settings, pacer: Pacer) -> None:
        self._choice, self._settings, self._pacer = choice, settings, pacer
        self._failures = self._lost_races = 0
        self._answered = pacer.answered

    def pause_after(self, error: Exception, call: Call) -> float:
        """Seconds until the next try. Raises if there is to be none. Call it within the turn."""
        if quota := used_up(error, self._choice):
            self._pacer.stop_waiting(quota)
            raise quota from error
        limit, asked = rate_limit(error), stated_wait(error) or 0
        is_first = not (self._failures or self._lost_races)
        # A request that is refused again may be too large for a quota of tokens that others fit.
        is_shared = bool(limit and (is_first or limit.per_minute or not asked))
        if limit and is_shared:
            self._pacer.slow_down(call, limit)
        if limit and self._has_lost_a_race(call):
            self._lost_races += 1
        else:
            self._failures += 1
        is_hopeless = self._failures > self._settings.retries or asked > LONGEST_WAIT
        if is_hopeless or not (limit or faults.is_transient(error)):
            raise error
        factor = 2.0 ** max(0, self._failures - 1) + random.random()
        backoff = min(self._settings.retry_wait_seconds * factor, _MOST_BACKOFF_SECONDS)
        if is_shared and asked and (is_first or asked >= backoff):
            return 0  # the pacer holds every call for as long as was asked
        return max(asked, backoff)

    def _has_lost_a_race(self, call: Call) -> bool:
        """Other calls are getting through, so the refusal is no sign of an outage."""
        before, self._answered = self._answered, self._pacer.answered
        is_moving = self._answered > before or self._pacer.has_accepted_other_than(call)
        return is_moving and self._settings.retries > 0 and self._lost_races < _MOST_LOST_RACES
