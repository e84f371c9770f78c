"""Finding a secret by the name that stands before it, or above it in a table."""

import re
from collections.abc import Iterator

from ace_agent.redaction import secret_values as values
from ace_agent.redaction.finding import Finding
from ace_agent.redaction.secret_values import Name, Span, Strength
from ace_agent.redaction.tables import RULE, cells

_KEYWORD = re.compile(
    r"""(?x) (?=[pstkcmwhп密パ비]) (?:
        (?P<password> pass(?:word|wd|phrase|code|wort)|pass[ _-](?:word|phrase|code)|kennwort|senha
          | contraseña|mot\ de\ passe|wachtwoord|hasło|пароль|密码|密碼|パスワード|비밀번호 )
      | (?P<short> pass|pwd?|psk ) | (?P<token> secret|token ) | (?P<key> key )
      | (?P<pin> pin(?:[ _-]?code)?|cv[vc]2? )
    ) (?: [_-]?\d{1,2}(?=["']?\ ?[:=]) | [_-](?:prod(?:uction)?|dev|test|staging|live|old|new|admin
          |root|value|base|confirm(?:ation)?|plain|readonly|r[ow]|primary|replica|backup|local
          |for_[a-z]+) )? (?![a-z\d])"""
)
_PREFIX = re.compile(r"(?<![A-Za-z\d_.-])(?:[A-Za-z\d_.-]++|[A-Za-z]++ )\Z")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_OF_A_KEY = re.compile(
    r"api|access|secret|private|account|encryption|signing|master|auth|app|client|licen[cs]e|hmac"
)
_OF_A_SECRET = re.compile(
    r"db|pg|my|user|admin|root|smtp|ftp|mail|wifi|ssh|sql|mysql|redis|key|store|login|auth|api"
    r"|access|refresh|bearer|client|bot|session|webhook"
)
_OF_SOMETHING_ELSE = re.compile(
    r"has|is|use|show|hide|needs?|requires?|allow|forgot|reset|max|min|num|next|prev|last|first"
    r"|second|third|final|single|multi|one|two|current|eos|bos|pad|unk|sep|cls|mask|stop|start|end"
    r"|page|per|render|boarding|season|day|low|high|band|forward|backward|gpio|led|cancellation"
    r"|proxy|fastcgi|uwsgi|unexpected|invalid"
)

_SPACE = r"(?:[^\S\n]|&nbsp;)"
_TAG = r"</?(?:b|i|u|em|strong|span|code|tt|kbd|label|p|font|pre)\b[^<>]{0,200}>"
_CLOSING = rf"""(?:\\{{0,3}}["']\]?|[*_`]|{_TAG}|{_SPACE}){{0,60}}+"""
_OWNER = r"(?:\ (?:for|of|on)\ [\w@.-]{1,40}(?:\ [\w@.-]{1,40}){0,2}?|\ \([\w ]{1,20}\))??"
# What ties a name to its value. Each group is read in its own way.
_LINK = re.compile(
    rf"""(?ix)
      (?P<element> ["']? >(?=[^<>]{{1,200}}</) | ><!\[CDATA\[ )
    | (?P<attribute> (?:["'](?:\s[\w-]{{1,30}}="[^"]{{0,80}}"){{0,6}}?)? ,?\s{{0,80}}+
                     (?<=[\s,]) ["']?value["']?\ ?[:=] )
    | (?P<argument> ["'],(?=\ ?["'][^"'\n]{{1,200}}["']\)) | :\ ?\w*str(?:ing)?\ ?=(?=\ ?["']) )
    | (?P<cell> {_CLOSING} :? {_CLOSING}
                (?: \|(?![+-]?\ *\r?\n) | </(?:t[dh]|dt)>\s{{0,80}}<(?:td|dd)\b[^<>]{{0,200}}> )
         | :? (?:</(?:b|strong)>)? </(?:span|div|p)>\s{{0,80}}<(?:span|div|p)\b[^<>]{{0,200}}> )
    | (?P<heading> (?:\*\*)? (?=\ *\r?\n) | \t(?=\S{{1,200}}\r?(?:\n|\Z)) )
    | {_OWNER} {_CLOSING} (?:
        (?P<sign> :=|=>|[:\uff1a](?!:)|[=\uff1d](?!=) )
      | (?P<verb> (?<![a-z]) (?:(?:is|was)(?:\ (?:now|still|set\ to))?|ist|lautet|est?)\b:?
                | [是为は\u2013\u2014→] | ->?(?=\ ) ) )
    | (?P<space> (?:\ to)? (?:\*\*|{_TAG})? {_SPACE} )"""
)
_OPENING = re.compile(
    rf"(?:{_SPACE}|{_TAG}|<br\ ?/?>|(?<=[:\uff1a])(?:\*{{1,3}}|__?|`)(?=\s|<|&nbsp;)){{0,80}}+"
)
_INPUT = re.compile(r"""(?i)(<input\b[^<>]{0,200}?\bvalue=)(?=[^<>]{0,300}\btype=["']?password)""")
_SETTER = re.compile(r"""(?i)\b(?:define|set\w*|put\w*|add\w*|fill)\( ?["']#?\Z""")
_REACH = 80


def named_secrets(text: str) -> Iterator[Finding]:
    done = 0
    for keyword in _keywords(text):
        link = _LINK.match(text, keyword.end()) if keyword.start() >= done else None
        if link and (name := _name(text, keyword)) and (span := _value(text, name, link)):
            start, done = values.to_its_end(text, span)
            yield Finding("secret", start, done, start - keyword.start())


def secrets_in_inputs(text: str) -> Iterator[Finding]:
    """The value of an HTML password field may come before the word that says what it is."""
    for match in _INPUT.finditer(text):
        if span := values.enclosed(text, match.end(), Name("password", "", "sure")):
            yield Finding("secret", *span, span[0] - match.start())


def secrets_in_columns(text: str) -> Iterator[Finding]:
    names: dict[str, Name | None] = {}
    for start, end, heading in cells(text):
        if heading not in names:
            last = next((k for k in _keywords(heading) if k.end() == len(heading)), None)
            names[heading] = _name(heading, last) if last else None
        if (name := names[heading]) and (span := _in_cell(text, start, end, name)):
            yield Finding("secret", *span)


def _keywords(text: str) -> Iterator[re.Match[str]]:
    return _KEYWORD.finditer(text.replace("İ", "I").lower())  # only İ grows when it is lowered


def _name(text: str, keyword: re.Match[str]) -> Name | None:
    before = text[max(0, keyword.start() - _REACH) : keyword.start()]
    before = before.rpartition("\n")[2].rpartition("\\n")[2]
    prefix = found[0] if (found := _PREFIX.search(before)) else ""
    written = text[keyword.start() : keyword.end()]
    strength = _strength(keyword, prefix, written)
    return Name(prefix + written, before.removesuffix(prefix), strength) if strength else None


def _strength(keyword: re.Match[str], prefix: str, written: str) -> Strength | None:
    word = "".join(_WORD.findall(prefix)[-1:]).lower()
    is_compound = bool(word) and not prefix.endswith((" ", "."))
    is_other, is_ours = _OF_SOMETHING_ELSE.fullmatch(word), _OF_A_SECRET.fullmatch(word)
    if keyword["password"]:
        is_flag = is_other and is_compound and word not in ("current", "last", "proxy")
        return "doubtful" if is_flag else "sure"
    if keyword["key"]:
        is_vendors = prefix.isupper() and re.fullmatch("stripe|openai|aws|jwt|ssh|service", word)
        return "sure" if _OF_A_KEY.fullmatch(word) or is_vendors else None
    if is_other and not (word == "proxy" and written.isupper()):
        return "doubtful" if keyword["token"] else None
    is_inside_word = prefix[-1:].isalpha() and not (prefix[-1].islower() and written[0].isupper())
    if is_inside_word and not is_ours and not keyword["token"]:
        return None  # as in "bypass" and "spin"
    if keyword["pin"]:
        return "pin"
    return "sure" if is_compound or (is_ours and word != "my") else "likely"


def _value(text: str, name: Name, link: re.Match[str]) -> Span | None:
    opening = _OPENING.match(text, link.end())
    start = opening.end() if opening else link.end()
    if link["element"]:
        is_tag = re.search(r"""(?:<|<\w+:|\b(?:key|name)=["'])\Z""", name.before)
        end = text.find("]]>" if link[0].endswith("[") else "<", link.end(), link.end() + 300)
        return values.whole(text, link.end(), end, name) if is_tag and end > 0 else None
    if link["cell"]:
        return _in_next_cell(text, start, name, is_markdown=link[0].endswith("|"))
    if link["argument"]:
        is_set = link[0][0] == ":" or _SETTER.search(name.before)
        return values.enclosed(text, start, name) if is_set else None
    if link["heading"] is not None:
        return values.under_heading(text, link.end(), name)
    if link["verb"]:
        return values.spoken(text, start, name)
    if link["space"]:
        return values.adjacent(text, start, name, link[0])
    if link[0].endswith(("=", "=>", "\uff1d")):
        return values.assigned(text, start, name, is_spaced=start > link.end())
    return values.described(text, start, name)


def _in_next_cell(text: str, start: int, name: Name, *, is_markdown: bool) -> Span | None:
    cell = re.compile(r"[^|\n]{0,300}" if is_markdown else r"[^<]{0,300}").match(text, start)
    # The name fills its cell, and is not the end of a description.
    if not cell or (is_markdown and not re.search(r"(?:^|\|[\w *`]{0,40})\Z", name.before)):
        return None
    line_end = text.find("\n", start, start + 500)
    if is_markdown and line_end > 0 and RULE.match(text, line_end + 1, line_end + 500):
        name = name._replace(strength="doubtful")  # the next cell is another heading
    return _in_cell(text, start, cell.end(), name)


def _in_cell(text: str, start: int, end: int, name: Name) -> Span | None:
    opening = _OPENING.match(text, start, end)
    start = opening.end() if opening else start
    if (closing_tag := text.find("</", start, end)) >= 0:
        end = closing_tag
    return values.in_cell(text, start, end, name)
