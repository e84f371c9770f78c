"""The form in which a user's or a session's id is stored.

Stores hold these results, so the rule is frozen: a changed pattern would hide rows from
`ace forget`. `redact` borrows the public patterns. To catch more there, add a pattern there.
"""

import hashlib
import re

from ace_agent.base.text import storable

PRIVATE_KEY = r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY.*?(?:-----END [A-Z ]+-----|\Z)"
URL_LOGIN = r"(?<=://)[^\s/:@]{0,100}:[^\s/@]{1,200}(?=@)"
AUTHORIZATION = r"(?i)\b((?:Bearer|Basic|Token) )(?=[\w.~+/-]*[\d=])[\w.~+/-]{12,}=*"
# In JSON inside JSON, a line starts after the two characters \n.
PREFIXED_KEY = r"""(?ax)(?:(?<![\w-])|(?<=\\[nrt]))(?:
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
RANDOM_SECRET = r"""(?ix)
    ( (?:(?<![a-z])key(?:_base)?|tokens|sig(?:nature)?|session_?id|cookie|credentials?)
      (?:\\?["'])?[\ \t]{0,3}[:=][\ \t]{0,3}\[?(?:\\?["'])? )
    (?![0-9a-f]{8}-[0-9a-f]{4}-) (?=[\w+%=-]{0,200}?[a-z]\d[\w+%=-]{0,200}?[a-z]\d) [\w+%=-]{16,}"""
OTHER_PASSWORD = r"""(?ix)
    ( --password[\ =] | <password> | \bcurl\b[^\n]{0,200}?\ (?:-u|--user)\ [^\s:]{1,64}: )
    (?![$<\[{-]) [^\s<"']{4,}"""
EMAIL = r"""(?x)(?<![A-Za-z0-9_.%+À-ɏ-])(?!git@)[A-Za-z0-9_.%+À-ɏ-]{1,64}(?:@|%40)(?!\dx\.)
    (?:[A-Za-z0-9_À-ɏ-]{1,63}\.){1,8}[A-Za-z]{2,24}"""
_PHONE = r"""(?ax)(?:(?<![\w.,$€£/+-])|(?<=\\[nrt])|(?<=,)(?=[+(]|\d{3}-))(?:
      \+[1-9]\d{0,2}(?:[ .-]?\(\d{1,4}\))?(?:[ .-]?\d){6,13}
    | (?:1[ .-])?(?:\(\d{3}\)[ ]?\d{3}[ .-]|\d{3}([ .-])\d{3}\1|\d{3}[ ]\d{3}-)\d{4}
    | \(?0\d{1,4}\)?(?:[ -]\d{2,8}){1,4}
    | 0[1-9]\d{8,9}
    | 1[3-9]\d([ -])\d{4}\2\d{4}
)(?![\w]|[.-]\d|,\d{3}(?!\d))"""
_NAMED_PHONE = (
    r"(?ai)((?<![a-z])(?:(?:tele)?phones?|mobile|tel|call|text)(?:number|(?![a-z]))(?!_?id)"
    r"[a-z :.=_\"'\[{\\]{0,16}|电话\D{0,3}|手机\D{0,3})\d{10,13}\b"
)
_CARD = r"""(?ax)(?<![\w.])[2-6]\d{3}
    (?: \d{9,15} | ([ -])\d{4}\1\d{4}\1\d{4} | ([ -])\d{6}\2\d{4,5} )(?!\w|\.\d)"""
_DECISIVE = [
    re.compile(pattern)
    for pattern in (
        *(PRIVATE_KEY, URL_LOGIN, PREFIXED_KEY, AUTHORIZATION, RANDOM_SECRET, OTHER_PASSWORD),
        *(EMAIL, _QUOTED_SECRET, _NAMED_PHONE),
    )
]


def pseudonym(identifier: str) -> str:
    """Returns a user's or a session's id, or a digest if the id is itself a personal detail."""
    identifier = storable(identifier)
    return _digest(identifier) if _is_personal(identifier) else identifier


def name_part(identifier: str) -> str:
    """Returns an agent's or a user's id in the form that the name of their playbook uses."""
    is_plain = re.fullmatch(r"[A-Za-z0-9_.-]{1,48}", identifier)
    return pseudonym(identifier) if is_plain else _digest(storable(identifier))


def _digest(identifier: str) -> str:
    return "sha256:" + hashlib.sha256(identifier.encode()).hexdigest()[:32]


def _is_personal(identifier: str) -> bool:
    return (
        any(pattern.search(identifier) for pattern in _DECISIVE)
        or any(_is_secret(*found) for found in re.findall(_NAMED_SECRET, identifier))
        or any(_is_card(found[0]) for found in re.finditer(_CARD, identifier))
        or any(_is_phone(found[0]) for found in re.finditer(_PHONE, identifier))
    )


def _is_secret(name: str, value: str) -> bool:
    is_code = re.match(r"[$<{\[%]|[A-Za-z_.]+[(\[]", value)
    is_variable = re.fullmatch(r"[a-z]+[_.][a-z_.]+\)?", value)
    is_assigned = name.endswith(("=", '"', "'")) and not is_variable
    return not is_code and bool(is_assigned or re.search(r"\d|[a-z][A-Z].*[a-z][A-Z]", value))


def _is_card(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    checksum = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return checksum % 10 == 0 or not number.isdigit()


def _is_phone(number: str) -> bool:
    return sum(map(str.isdigit, number)) >= 9 and not re.match(r"\d\d-\d\d-\d{4}\b", number)
