"""Where the value after a secret's name ends, and whether it is a secret, code or a sentence."""

import re
from typing import Literal, NamedTuple

Span = tuple[int, int]
# "sure" is DB_PASS, "likely" is a bare "token", and "doubtful" is next_token or has_password.
Strength = Literal["sure", "likely", "doubtful", "pin"]


class Name(NamedTuple):
    text: str
    before: str  # the end of what precedes it on its line
    strength: Strength


_JUDGED_CHARS = 200
_ENCLOSED = re.compile(
    r"""(?x) (?:\*\*(?=`)|[bru](?=["']))? (?:
        (\\+["']|"{3}|&quot;|\*\*?(?=[^\s*])) (?P<a>[^\n]{1,4000}?) \1
      | (["'`]) (?P<b>(?:\\.|(?!\3)[^\n\\]){0,4000}+) \3
      | [“\u2018«「] (?P<c>[^\n”\u2019»」]{1,200}) [”\u2019»」] )"""
)
_BARE = re.compile(
    r"""(?x) (?: (?! \\[nrt"] | </ | <br | [;&,]\ ?[\w ]{1,30}= | ["'`](?![^\W_]) )
                 [^\s。、\uff0c] )++"""
)
_REFERENCE = re.compile(
    r"""(?x) \$[{(] | \$(?:[A-Z_][A-Z_\d]*|[a-z_]+|\d)\Z | \{\{ | \{[\w.\[\]'"]*\}?\Z | <[^>]*>?\Z
      | %(?:s\Z|\(|\w+%) | \[ | \(\)?\Z | (?:your|YOUR)[_ -] | !(?:Ref|Sub|vault|secret)\b
      | [*•.…_?-]+\Z | [xX]{4,}\Z | \*+\w{0,4}\Z"""
)
_CODE = re.compile(
    r"""(?x) (?!.*[!@\#%^&~]) (?: [A-Za-z_][\w.:]*(?:\[|\((?!\d\w)) | \$\w+(?:\[|->) | [({] )
      | [a-z]+[_.][a-z_.]+\( | \w+(?:\.\w+)*\.\w*(?:[tT]oken|_key|_secret|_password)\Z
      | (?:os|self|this|process|settings)\."""
)
_VARIABLE = re.compile(
    r"""(?x) [A-Za-z_]+(?:\.[A-Za-z_]+)+ | [a-z]*(?:_[a-z]+)+ | [A-Z]+(?:_[A-Z]+)+
      | [a-z]+(?:Password|Secret|Token|Key) | pass(?:word|wd)? | pwd? | secret | token | tok | key
      | credentials? | value | val | auth | info | data | result | object | other | name"""
)
_NAMES_A_SECRET = re.compile(r"(?:[A-Z]+_)+(?:KEY|TOKEN|SECRET|PASSWORD)")
_PATH = re.compile(r"(?:~|\.\.?)?/(?:home|usr|tmp|var|run|etc|opt|root|work|Users)\b|https?://")
_RANDOM = re.compile(r"\d|[a-z][A-Z].*[a-z][A-Z]|\w[!@#$%^&*+]+\w")
# These say something about a secret, and are not taken for one even when they stand alone.
_STATUS = re.compile(
    r"""(?ix) none|null|nil|undefined|true|false|yes|no|on|off|n/a|tbd|todo|ok|str|string|int|bool
    |boolean|bytes|text|number|any|optional|secretstr|varchar|required|missing|empty|blank|invalid
    |valid|incorrect|wrong|expired|hidden|redacted|masked|unknown|unset|unchanged|changed|updated
    |reset|set|forgotten|enabled|disabled|encrypted|hashed|mandatory|await|new|lambda|function
    |fail(?:ed)?|passed|denied|accepted|rejected|revoked"""
)
_GRAMMAR = re.compile(
    r"""(?ix) an?|the|is|are|was|be|been|not|must|should|can(?:not)?|may|will|has|have|do|does|to|of
    |in|on|at|for|from|with|by|as|if|when|that|this|it|its|you|your|my|our|we|i|they|their|and|or
    |but|then|so|please|which|what|how|see|use|used|enter|click|ask|too|only|never|always|same
    |minimum|maximum|min|max|characters?|chars|least|no|one|each|every|until|here|there"""
)
_OPENS_A_SENTENCE = re.compile(
    r"(?i)open|go|choose|type|press|select|check|contact|send|leave|provide|visit|follow|try|keep"
)
_NEXT_CLAUSE = re.compile(r"(?i)and|but|then|so|for|please|if|which|until|now|to|on|since|thanks")
_DESCRIPTION = re.compile(
    r"""(?ix) .{2,}(?:ed|ing|[ai]ble|ive|ful|less|ly|ous|ant|ent|ary)|weak|strong|long|short|correct
    |right|secure|insecure|safe|unsafe|fine|good|bad|old|lost|stolen|gone|known|shown|given|sent|kept
    |secret|private|public|simple|easy|hard|complex|common|unique|case|broken|below|above|random
    |visible|due|ready|stale|out|written|chosen|taken|also|still|just|again|different|\w+'t"""
)
_MESSAGE = re.compile(r"(?=[A-Z]).*\b(?i:password|required|must|token|key)\b")
_TYPE = re.compile(r"\w*Token\w*|\w+(?:Type|Config|Provider)")
_EXPRESSION = re.compile(r" (?:if [\w. ]{1,80} else |= |[+?%] )")
_BLOCK = re.compile(r"[|>][+-]?[ \r]*\n( +)(\S[^\n]*(?:\n\1[^\n]+)*)")
_NEXT_LINE = re.compile(r"\r?\n(?:[ \r]*\n)?(?:```\w*\n)?[ \t]{0,80}(\S{1,200})[ \r]*(?:\n|\Z)")
_FIELD = re.compile(r"[\W\d]*(?:<[^<>]*>\W*)*(?:\w+ )?\W*")
_MORE_WORDS = re.compile(r"(?: [^\W_][\w'-]{0,40}+(?![:=])){1,8}")


def enclosed(text: str, start: int, name: Name) -> Span | None:
    """A value in quotes, backticks or bold."""
    match = _ENCLOSED.match(text, start)
    if not match:
        return None
    group = next(group for group in "abc" if match[group] is not None)
    # In input("Password: ") the quote ends a string.
    return None if match[group][:1] in ") ," else whole(text, *match.span(group), name)


def whole(text: str, start: int, end: int, name: Name) -> Span | None:
    """A value whose two ends are known."""
    found = text[start:end]
    value = found.strip()
    if not value or _is_stand_in(value):
        return None
    is_sentence = " " in value and (name.strength != "sure" or _MESSAGE.match(value))
    start += len(found) - len(found.lstrip())
    return (start, start + len(value)) if not is_sentence and _suits(value, name) else None


def assigned(text: str, start: int, name: Name, *, is_spaced: bool) -> Span | None:
    """After an equals sign, where the other reading is code."""
    if _ENCLOSED.match(text, start):
        return enclosed(text, start, name)
    value = _bare(text, start, ",;)")
    if name.text.lstrip("$").isupper() and not is_spaced:  # a line of a shell or of .env
        return _word(start, value, name)
    is_argument = text[start + len(value) :][:1] in (",", ")") or "(" in name.before
    is_in_code = is_spaced or is_argument or name.text.startswith(("self.", "this."))
    is_variable = _VARIABLE.fullmatch(value)
    is_passed_on = "_" in value and value == name.text
    if (is_in_code and is_variable) or is_passed_on or _EXPRESSION.match(text, start + len(value)):
        return None
    return _word(start, value, name)


def described(text: str, start: int, name: Name) -> Span | None:
    """After a colon, where the other reading is a sentence."""
    if _ENCLOSED.match(text, start):
        return enclosed(text, start, name)
    if block := _BLOCK.match(text, start):
        return whole(text, *block.span(2), name._replace(strength="sure"))
    is_field = bool(_FIELD.fullmatch(name.before)) and not re.search(r"(?i)\byour ", name.text)
    if line := _NEXT_LINE.match(text, start):
        is_label = is_field and not re.search(r"\b(?:if|elif|while|in) ", name.before + name.text)
        is_value = not line[1].endswith(":") and (is_label or _RANDOM.search(line[1]))
        return in_cell(text, *line.span(1), name) if is_value else None
    value = _bare(text, start, ",;.)}")
    after = text[start + len(value) : start + len(value) + 2]
    is_variable = _VARIABLE.fullmatch(value)
    is_type = re.fullmatch(r"(?:[A-Z]+[a-z]+)+", value) and (
        after in (" =", " |") or re.search(r"\w\(", name.before) or _TYPE.fullmatch(value)
    )
    if _EXPRESSION.match(text, start + len(value)):
        return None
    if is_type or (is_variable and (after[:1] in (",", ")", ";", "}") or after == " }")):
        return None
    more = _MORE_WORDS.match(text, start + len(value))
    if not more or _is_random(value, 4):
        return _word(start, value, name)
    words = [value, *more[0].split()]
    if _GRAMMAR.fullmatch(value) or _OPENS_A_SENTENCE.fullmatch(value) or _STATUS.fullmatch(value):
        return None
    if name.strength != "sure" or (value.isdigit() and len(value) < 3):
        return _word(start, value, name) if name.strength == "pin" else None
    if not any(map(_GRAMMAR.fullmatch, words)):
        return whole(text, start, more.end(), name) if is_field else _word(start, value, name)
    is_clause_over = _NEXT_CLAUSE.fullmatch(words[1]) and not _DESCRIPTION.fullmatch(value)
    return _word(start, value, name) if is_clause_over else None


def under_heading(text: str, start: int, name: Name) -> Span | None:
    """On the line after a name that stands alone, or after its tab."""
    if name.before.strip("#* ") or name.strength not in ("sure", "pin"):
        return None
    if text[start - 1] == "\t":
        return _word(start, _bare(text, start, ""), name)
    line = _NEXT_LINE.match(text, start)
    is_heading = bool(name.before.strip())
    if line and (is_heading or _is_random(line[1], 6)) and not re.search("[=:]", line[1]):
        return in_cell(text, *line.span(1), name)
    return None


def spoken(text: str, start: int, name: Name) -> Span | None:
    """After "is", where a plain word more often describes the secret."""
    if _ENCLOSED.match(text, start):
        return enclosed(text, start, name)
    value = _bare(text, start, ",;.)?")
    if _is_random(value, 4 if name.strength in ("sure", "pin") else 6):
        return None if re.match(r"\d+-[a-z]+\Z", value) else _word(start, value, name)
    plain = value.rstrip("!")
    if name.strength != "sure" or _GRAMMAR.fullmatch(plain) or _DESCRIPTION.fullmatch(plain):
        return None
    more = _MORE_WORDS.match(text, start + len(value))
    is_clause_over = not more or _NEXT_CLAUSE.fullmatch(more[0].split()[0])
    is_word = plain.isalnum() and not _STATUS.fullmatch(plain)
    return _word(start, value, name) if is_clause_over and is_word else None


def adjacent(text: str, start: int, name: Name, link: str) -> Span | None:
    """After a mere space: an option's or a Dockerfile's value, or else one that looks random."""
    is_option = name.text.startswith("--") and name.before[-1:] != "`"
    is_setting = is_option or bool(re.search(r"\b(?:ENV|setx?|setenv) \Z", name.before))
    is_changed = "to" in link and re.search(r"(?i)\b(?:change|set|reset|update)", name.before)
    if is_changed:
        return spoken(text, start, name)
    if not is_setting and name.strength not in ("sure", "pin"):
        return None
    if _ENCLOSED.match(text, start):
        is_quoted = text[start] in "\"'" and "pass" in name.text.lower()
        return enclosed(text, start, name) if is_setting or is_quoted else None
    value = _bare(text, start, ",;.)?:")
    if is_setting:
        is_value = (
            not value.startswith("-") and "=" not in value[:-2] and not _GRAMMAR.fullmatch(value)
        )
    elif name.strength == "pin":
        is_value = len(value) >= 4 or name.text.lower().endswith(("cvv", "cvc"))
    else:
        is_value = bool(re.fullmatch(r"(?=.*\d)(?!\d+-)[\w!@#$%^&*-]{5,}", value))
    return _word(start, value, name) if is_value else None


def in_cell(text: str, start: int, end: int, name: Name) -> Span | None:
    """A table's cell, which may as well hold a description."""
    if _ENCLOSED.match(text, start, end):
        return enclosed(text, start, name)
    words = text[start:end].split()
    if len(words) == 1:
        is_symbol = name.strength == "likely" and words[0].isalpha() and words[0].isupper()
        is_value = not is_symbol and any(map(str.isalnum, words[0]))
        return _word(text.index(words[0], start), words[0], name) if is_value else None
    is_phrase = len(words) > 2 and all(w.islower() and not _GRAMMAR.fullmatch(w) for w in words)
    return whole(text, start, end, name) if is_phrase else None


def to_its_end(text: str, span: Span) -> Span:
    """Only the start of a very long value is judged, which keeps the time linear."""
    start, end = span
    rest = _BARE.match(text, end) if end - start > _JUDGED_CHARS // 2 else None
    return start, rest.end() if rest else end


def _bare(text: str, start: int, punctuation: str) -> str:
    match = _BARE.match(text, start, start + _JUDGED_CHARS)
    return match[0].removesuffix("):").rstrip(punctuation).removesuffix("**") if match else ""


def _word(start: int, value: str, name: Name) -> Span | None:
    is_other = _is_stand_in(value) or _PATH.match(value)
    is_secret = value and not is_other and not _CODE.match(value) and _suits(value, name)
    return (start, start + len(value)) if is_secret else None


def _is_stand_in(value: str) -> bool:
    is_named = _STATUS.fullmatch(value) or _NAMES_A_SECRET.fullmatch(value)
    return bool(is_named or _REFERENCE.match(value))


def _suits(value: str, name: Name) -> bool:
    if name.strength == "pin":
        return value.isdigit() and 3 <= len(value) <= 8
    if name.strength == "doubtful":
        return _is_random(value, 6)
    is_count = re.fullmatch(r"-?\d{1,3}(?:[./]\d+)?%?|\W+", value)
    return name.strength == "sure" or not is_count


def _is_random(value: str, shortest: int) -> bool:
    return len(value) >= shortest and bool(_RANDOM.search(value))
