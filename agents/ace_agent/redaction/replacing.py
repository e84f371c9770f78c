"""Putting placeholders where the rules find something."""

import re
import string
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial

from ace_agent.base.text import clip
from ace_agent.redaction import identifiers
from ace_agent.redaction.allow_list import AllowList
from ace_agent.redaction.finding import Finding
from ace_agent.redaction.named_secrets import named_secrets, secrets_in_columns, secrets_in_inputs
from ace_agent.redaction.numbers import cards_and_phones

PLACEHOLDER = re.compile(r"\[(key|secret|email|card|phone)\]")
_SECRET_CHARS, _PRIVATE_KEY_CHARS = 500, 4_000
_IN_SECRETS = string.ascii_letters + string.digits + "+/=.@%_-"
_CLIENT_PASSWORD = r"""(?x)
    ( \b(?:mysql(?:dump|admin)?|mariadb)\ (?:[^\n|;&]{0,200}?\ )?-p["']?
    | \bredis-cli\ (?:[^\n|;&]{0,200}?\ )?-a\ ["']? | \bsshpass\ -p\ ?["']? )
    (?![$<\[{-]) [^\s<"'`]{4,}"""
_MAX_PASSES = 6
_Rule = Callable[[str], Iterable[Finding]]
_allowed = AllowList()


def use_allow_list(allowed: AllowList) -> None:
    """Sets the values that `redact` leaves alone, for the whole process."""
    global _allowed
    _allowed = allowed


def redact(text: str, *, known: str = "") -> str:
    """Replaces secrets and personal details, except those that are allowed or appear in `known`."""
    return _redact(text, known, _allowed)


def redact_and_clip(text: str, limit: int) -> str:
    """Redacts and cuts a text of any length quickly, and never leaves half of a secret."""
    margin = _PRIVATE_KEY_CHARS if "PRIVATE KEY" in text else _SECRET_CHARS
    if len(text) > 2 * (half := limit // 2 + margin):
        # Placeholders shorten the text, so the last cut may not reach a word that this one splits.
        head, tail, edge = text[:half], text[-half:], _SECRET_CHARS // 2
        head = head[:-edge] + head[-edge:].rstrip(_IN_SECRETS)
        text = f"{head} […] {tail[:edge].lstrip(_IN_SECRETS)}{tail[edge:]}"
    return clip(redact(text), limit)


@lru_cache(maxsize=16)  # the store redacts again what a recorder has just redacted
def _redact(text: str, known: str, allowed: AllowList) -> str:
    # A placeholder changes its neighbours' context, so go on until a second call would do nothing.
    for _ in range(_MAX_PASSES):
        before = text
        for rule in _RULES:
            text = _replace(text, rule(text), known, allowed)
        if text == before:
            break
    return text


def _replace(text: str, findings: Iterable[Finding], known: str, allowed: AllowList) -> str:
    pieces, done = [], 0
    for kind, start, end, name_chars in findings:
        value = text[start:end]
        if start < done or PLACEHOLDER.fullmatch(value) or allowed.holds(kind, value):
            continue
        if not _is_in(known, text[start - name_chars : end]):
            pieces += [text[done:start], f"[{kind}]"]
            done = end
    return "".join([*pieces, text[done:]])


def _is_in(known: str, found: str) -> bool:
    return found in known and bool(re.search(rf"(?<![\w.+-]){re.escape(found)}(?!\w)", known))


def _matches(kind: str, pattern: str, clues: tuple[str, ...], text: str) -> Iterator[Finding]:
    """A pattern's group is a name, which stays. A text with none of the clues is not searched."""
    lowered = text.lower()
    if any(clue in lowered for clue in clues):
        for match in re.finditer(pattern, text):
            name_chars = len(match[1]) if match.lastindex else 0
            yield Finding(kind, match.start() + name_chars, match.end(), name_chars)


_RULES: list[_Rule] = [
    partial(_matches, "key", identifiers.PRIVATE_KEY, ("private key",)),
    partial(_matches, "secret", identifiers.URL_LOGIN, ("://",)),
    partial(_matches, "key", identifiers.PREFIXED_KEY, ("",)),
    partial(_matches, "key", identifiers.AUTHORIZATION, ("bearer ", "basic ", "token ")),
    named_secrets,
    secrets_in_inputs,
    secrets_in_columns,
    partial(
        _matches,
        "secret",
        identifiers.RANDOM_SECRET,
        ("key", "tokens", "sig", "session", "cookie", "credential"),
    ),
    partial(_matches, "secret", identifiers.OTHER_PASSWORD, ("--password", "<password>", "curl")),
    partial(_matches, "secret", _CLIENT_PASSWORD, ("mysql", "mariadb", "redis-cli", "sshpass")),
    partial(_matches, "email", identifiers.EMAIL, ("@", "%40")),
    cards_and_phones,
]
