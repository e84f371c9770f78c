"""The values that an owner has declared public, in `ACE_REDACT_ALLOW`."""

import re
from dataclasses import dataclass

from ace_agent.redaction.folding import PADDING, fold
from ace_agent.redaction.phones import national_forms

_DOMAIN = r"(?:[\w-]+\.)+[^\W\d_]{2,}"
_NUMBER = r"[+(]*\d[\d ()./-]*"


@dataclass(frozen=True)
class AllowList:
    """Exact values and whole domains. Case, and the spacing of a number, do not count."""

    values: frozenset[str] = frozenset()
    domains: frozenset[str] = frozenset()
    national: frozenset[str] = frozenset()  # how the international numbers are dialled at home

    @classmethod
    def parse(cls, setting: str) -> "AllowList":
        """Reads comma-separated entries. A bad one is a `ValueError` that says what to write."""
        entries = [entry.strip() for entry in setting.split(",") if entry.strip()]
        for entry in entries:
            if problem := _problem(fold(entry)):
                raise ValueError(f"{entry!r} {problem}")
        keys = {_key(entry) for entry in entries}
        domains = {key for key in keys if key.startswith("@")}
        national = {form for key in keys for form in national_forms(key)}
        return cls(frozenset(keys - domains), frozenset(domains), frozenset(national))

    def holds(self, kind: str, value: str) -> bool:
        if not self.values and not self.domains:
            return False
        key = _key(value)
        if kind == "email":
            key = key.replace("%40", "@")
            return key in self.values or key[key.rindex("@") :] in self.domains
        if kind == "phone":
            return key in self.national or not self.values.isdisjoint({key, *national_forms(key)})
        return key in self.values


def _key(value: str) -> str:
    value = fold(value).replace(PADDING, "").strip().lower()
    if not re.fullmatch(_NUMBER, value):
        return value
    if re.fullmatch(r"1\D*[2-9]\d\d\D+\d{3}\D*\d{4}", value):  # as in 1-800-555-0132
        value = f"+{value}"
    if "+" in value or value.startswith("00"):
        value = re.sub("^00", "+", value.replace("(0)", ""))
    return re.sub(r"[^\d+]", "", value)


def _problem(entry: str) -> str | None:
    if re.fullmatch(_NUMBER, entry):
        is_whole = 7 <= sum(map(str.isdigit, entry)) <= 19
        return None if is_whole else "is not a whole phone or card number, of 7 to 19 digits"
    if "*" in entry:
        return "has a wildcard; write a whole domain as @example.org"
    if re.search(r"[\s;]", entry):
        return "is not one value; put commas between values"
    if "@" in entry:
        is_address = re.fullmatch(rf"[\w.%+-]*@{_DOMAIN}", entry)
        return None if is_address else "is neither like help@example.org nor like @example.org"
    if re.fullmatch(_DOMAIN, entry):
        return f"looks like a domain; write @{entry} for all of its addresses"
    return "is too short to be an exact value" if len(entry) < 4 else None
