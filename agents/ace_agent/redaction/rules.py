"""Taking secrets and personal details out of text. Patterns catch common forms, not all."""

import hashlib
import re
import string
from collections.abc import Callable
from functools import lru_cache, partial

from ace_agent.base.text import clip, storable

_Replacement = str | Callable[[re.Match[str]], str]
PLACEHOLDER = re.compile(r"\[(key|secret|email|card|phone)\]")
_SECRET_CHARS, _PRIVATE_KEY_CHARS = 500, 4_000
_IN_SECRETS = string.ascii_letters + string.digits + "+/=.@%_-"

# In JSON inside JSON, a line starts after the two characters \n.
_PREFIXED_KEY = r"""(?:(?<![\w-])|(?<=\\[nrt]))(?:
      (?:sk|pk|rk)[-_](?=[\w-]*[0-9A-Z])[\w-]{16,}
    | (?:gh[pousr]|github_pat|hf|npm|whsec|gsk)_[A-Za-z0-9_]{20,}
    | (?:glpat|xox[abeprs]|xapp|tvly|pypi|GOCSPX)-[\w-]{10,}
    | (?:AKIA|ASIA)[0-9A-Z]{16}\b
    | SG\.[\w-]{16,}\.[\w-]{16,}
    | (?<=hooks\.slack\.com/services/)[\w/]{16,}
    | AIza[\w-]{20,}
    | ya29\.[\w.-]{20,}
    | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*
)"""
_NAMED_SECRET = r"""(?ix)
    ( (?:(?:api|access|secret|private|account)[_\ -]?key|secret|token|password|passwd|pwd)
      (?:\\?["'])?[\ \t]{0,3}(?:[:=]|\bis\b)[\ \t]{0,3}(?:\\?["'])? )
    ( [^\s"'\\,;&]{6,} )"""
_QUOTED_SECRET = r"""(?ix)
    ( (?:secret|password|passwd|passphrase) (?:\\?["'])?[\ \t]{0,3}[:=][\ \t]{0,3}(\\?["']) )
    (?! \$(?-i:[A-Z_]+)\2 | \$?\{ | [<\[] | %[s(] ) (?:(?!\2)[^\n]){4,200} (?=\2)"""
# Many things are called a key or a session, so these count only with a long and random value.
_RANDOM_SECRET = r"""(?ix)
    ( (?:(?<![a-z])key(?:_base)?|tokens|sig(?:nature)?|session_?id|cookie|credentials?)
      (?:\\?["'])?[\ \t]{0,3}[:=][\ \t]{0,3}\[?(?:\\?["'])? )
    (?![0-9a-f]{8}-[0-9a-f]{4}-) (?=[\w+%=-]{0,200}?[a-z]\d[\w+%=-]{0,200}?[a-z]\d) [\w+%=-]{16,}"""
_OTHER_PASSWORD = r"""(?ix)
    ( --password[\ =] | <password> | \bcurl\b[^\n]{0,200}?\ (?:-u|--user)\ [^\s:]{1,64}: )
    (?![$<\[{-]) [^\s<"']{4,}"""
_EMAIL = r"""(?x)(?<![A-Za-z0-9_.%+À-ɏ-])(?!git@)[A-Za-z0-9_.%+À-ɏ-]{1,64}(?:@|%40)(?!\dx\.)
    (?:[A-Za-z0-9_À-ɏ-]{1,63}\.){1,8}[A-Za-z]{2,24}"""
_PHONE = r"""(?x)(?:(?<![\w.,$€£/+-])|(?<=\\[nrt])|(?<=,)(?=[+(]|\d{3}-))(?:
      \+[1-9]\d{0,2}(?:[ .-]?\(\d{1,4}\))?(?:[ .-]?\d){6,13}
    | (?:1[ .-])?(?:\(\d{3}\)[ ]?\d{3}[ .-]|\d{3}([ .-])\d{3}\1|\d{3}[ ]\d{3}-)\d{4}
    | \(?0\d{1,4}\)?(?:[ -]\d{2,8}){1,4}
    | 0[1-9]\d{8,9}
    | 1[3-9]\d([ -])\d{4}\2\d{4}
)(?![\w]|[.-]\d|,\d{3}(?!\d))"""
_NAMED_PHONE = (
    r"(?i)((?<![a-z])(?:(?:tele)?phones?|mobile|tel|call|text)(?:number|(?![a-z]))(?!_?id)"
    r"[a-z :.=_\"'\[{\\]{0,16}|电话\D{0,3}|手机\D{0,3})\d{10,13}\b"
)
_CARD = r"""(?ax)(?<![\w.])[2-6]\d{3}
    (?: \d{9,15} | ([ -])\d{4}\1\d{4}\1\d{4} | ([ -])\d{6}\2\d{4,5} )(?!\w|\.\d)"""


def _named_secret(match: re.Match[str]) -> str:
    name, value = match.groups()
    # "password: required", "token=os.environ[…]" and "token: $TOKEN" hold no secret.
    is_code = re.match(r"[$<{\[%]|[A-Za-z_.]+[(\[]", value)
    is_assigned = name.endswith(("=", '"', "'")) and not re.fullmatch(
        r"[a-z]+[_.][a-z_.]+\)?", value
    )
    looks_random = re.search(r"\d|[a-z][A-Z].*[a-z][A-Z]", value)
    return f"{name}[secret]" if not is_code and (is_assigned or looks_random) else match[0]


def _card(match: re.Match[str]) -> str:
    digits = [int(digit) for digit in reversed(match[0]) if digit.isdigit()]
    checksum = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    is_card = checksum % 10 == 0 or not match[0].isdigit()
    return "[card]" if is_card else match[0]


def _phone(match: re.Match[str]) -> str:
    is_long_enough = sum(character.isdigit() for character in match[0]) >= 9
    is_date = re.match(r"\d\d-\d\d-\d{4}\b", match[0])
    return "[phone]" if is_long_enough and not is_date else match[0]


_RULES: list[tuple[re.Pattern[str], _Replacement]] = [
    (re.compile(r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY.*?(?:-----END [A-Z ]+-----|\Z)"), "[key]"),
    (re.compile(r"(?<=://)[^\s/:@]{0,100}:[^\s/@]{1,200}(?=@)"), "[secret]"),
    (re.compile(_PREFIXED_KEY, re.VERBOSE | re.ASCII), "[key]"),
    (re.compile(r"(?i)\b(Bearer|Basic|Token) (?=[\w.~+/-]*[\d=])[\w.~+/-]{12,}=*"), r"\1 [key]"),
    (re.compile(_QUOTED_SECRET), r"\1[secret]"),
    (re.compile(_RANDOM_SECRET), r"\1[secret]"),
    (re.compile(_OTHER_PASSWORD), r"\1[secret]"),
    (re.compile(_NAMED_SECRET), _named_secret),
    (re.compile(_EMAIL), "[email]"),
    (re.compile(_CARD), _card),
    (re.compile(_PHONE, re.ASCII), _phone),
    (re.compile(_NAMED_PHONE, re.ASCII), r"\1[phone]"),
]


@lru_cache(maxsize=16)  # the store redacts again what a recorder has just redacted
def redact(text: str, *, known: str = "") -> str:
    """Replaces secrets and personal details, except those that also appear in `known`."""
    for pattern, replacement in _RULES:
        text = pattern.sub(partial(_replace, replacement, known), text)
    return text


def redact_and_clip(text: str, limit: int) -> str:
    """Redacts and cuts a text of any length quickly, and never leaves half of a secret."""
    margin = _PRIVATE_KEY_CHARS if "PRIVATE KEY" in text else _SECRET_CHARS
    if len(text) > 2 * (half := limit // 2 + margin):
        # Placeholders shorten the text, so the last cut may not reach a word that this one splits.
        head, tail, edge = text[:half], text[-half:], _SECRET_CHARS // 2
        head = head[:-edge] + head[-edge:].rstrip(_IN_SECRETS)
        text = f"{head} […] {tail[:edge].lstrip(_IN_SECRETS)}{tail[edge:]}"
    return clip(redact(text), limit)


def pseudonym(identifier: str) -> str:
    """Returns a user's or a session's id, or a digest if the id is itself a personal detail."""
    identifier = storable(identifier)
    return identifier if redact(identifier) == identifier else _digest(identifier)


def name_part(identifier: str) -> str:
    """Returns an agent's or a user's id in the form that the name of their playbook uses."""
    is_plain = re.fullmatch(r"[A-Za-z0-9_.-]{1,48}", identifier)
    return pseudonym(identifier) if is_plain else _digest(storable(identifier))


def _digest(identifier: str) -> str:
    return "sha256:" + hashlib.sha256(identifier.encode()).hexdigest()[:32]


def _replace(replacement: _Replacement, known: str, match: re.Match[str]) -> str:
    if known and re.search(rf"(?<![\w.+-]){re.escape(match[0])}(?!\w)", known):
        return match[0]
    return replacement(match) if callable(replacement) else match.expand(replacement)
