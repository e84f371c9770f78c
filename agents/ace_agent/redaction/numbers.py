"""Finding card and phone numbers among all the other numbers of a text."""

import re
from collections.abc import Iterator
from itertools import pairwise

from ace_agent.redaction.finding import Finding
from ace_agent.redaction.folding import PADDING, fold
from ace_agent.redaction.labels import Label, Labels
from ace_agent.redaction.phones import has_phone_shape, is_labelled_phone, is_phone

_DATE_TIME_OR_ADDRESS = re.compile(
    r"""(?ax) (?=\d) (?<![\d+]) (?<!\d[.-]) (?:
        (?:19|20)\d\d ([./-]) [01]?\d \1 [0-3]?\d
      | [0-3]?\d ([./-]) [0-3]?\d \2 (?:19|20)\d\d
      | (?<!\d\ ) [0-3]\d \ [01]\d \ (?:19|20)\d\d
      | [0-2]\d\.[0-5]\d \ ?-\ ? [0-2]\d\.[0-5]\d
      | (?<!\d\ \d\d\ ) [0-2]?\d (?: :[0-5]\d ){1,2} (?:\.\d+)? (?:\ ?[+-]\d\d:?\d\d)?
      | (?: (?:25[0-5]|2[0-4]\d|1?\d?\d) \. ){3} (?:25[0-5]|2[0-4]\d|1?\d?\d)
    ) (?!\d|\.\d)"""
)
# Digits with only separators between them. One run may hold several numbers.
_RUN = re.compile(
    r"""(?ax) (?=[(+\d]) (?: \d{4}(?:\t\d{4}){3}(?!\d)
      | (?:\(?\+\ ?)? \(? \d (?: (?:[ ()./-]\0*){0,4}+ \d ){6,}+ )"""
)
_GROUP = re.compile(r"(?a)(?:\(?\+ ?)?\(?\d+(?:\)?[.-]?\(?\0*\d+)*+\)?")
_CARD_SHAPE = re.compile(
    r"\d{13,19}|\d{4}(?:[ .-]\d{4}){2}[ .-](?:\d{1,4}|\d{4}[ .-]\d{1,3})"
    r"|\d{4}[ .-]\d{6}[ .-]\d{4,5}|\d{8}[ -]\d{8}|\d{6}[ -]\d{10,13}"
)
_ISSUED = re.compile(
    r"4\d{12}|3[47]\d{13}|3[0689]\d{12}|(?:[456]\d|2[2-7]|3[05689]|8[12])\d{14}(?:\d{3})?|[56]\d{17}"
)
_CURRENCY = r"(?:[$€£¥₹]|\b(?:USD|EUR|GBP|CHF|JPY|INR|BRL|SEK|RUB|PLN)\b)"
_JOINED_BEFORE = re.compile(rf"(?:[A-Za-z\d][_.\u2010\u2011-]?|{_CURRENCY} ?)\Z")
_JOINED_AFTER = re.compile(
    rf"(?!(?i:x|ext)\.? ?\d)[A-Za-z_]|[\u2010\u2011-][A-Z]|,\d{{3}}(?![\d -])|\s?(?:%(?!\w)|{_CURRENCY}(?! ?\d))"
)
_LABEL_BEFORE = re.compile(r"(?i)(?:phone|tel|fax|mobile|card|cc|\bn[or])[_.-]?\Z")
_MAX_GROUPS, _MIN_DIGITS, _MAX_DIGITS = 8, 7, 19


def cards_and_phones(text: str) -> Iterator[Finding]:
    folded = fold(text)
    if not _RUN.search(folded):
        return
    labels = Labels(folded)
    folded = _DATE_TIME_OR_ADDRESS.sub(lambda match: "~" * len(match[0]), folded)
    for run in _RUN.finditer(folded):
        groups = list(_GROUP.finditer(folded, *run.span()))
        is_joined = _is_joined_before(text, folded, run.start())
        # The original text tells a hyphen inside a code from a dash between clauses.
        if _JOINED_AFTER.match(text, run.end()):
            groups.pop()
        if groups:
            yield from _in_run(folded, groups, labels, is_joined)


def _is_joined_before(text: str, folded: str, start: int) -> bool:
    """Whether the digits continue a code, a version or an amount."""
    window = max(0, start - 8), start
    is_joined = _JOINED_BEFORE.search(text, *window) and _JOINED_BEFORE.search(folded, *window)
    return bool(is_joined) and text[start] not in "+(" and not _LABEL_BEFORE.search(text, *window)


def _in_run(
    text: str, groups: list[re.Match[str]], labels: Labels, is_joined: bool
) -> Iterator[Finding]:
    first, free, label = int(is_joined), 0, None
    while first < len(groups):
        is_start = first == free or _is_break(groups, first)
        # A count or a row number may stand before a number.
        if is_start or (first == 1 and len(groups[0][0]) != len(groups[1][0])):
            if first == 0:
                label = labels.of(groups[0].start(), groups[-1].end())
            if found := _starting_at(text, groups, first, label, is_start):
                kind, free = found
                start, end = groups[first].start(), groups[free - 1].end()
                yield Finding(kind, *_balanced(text, start, end))
                first = free
                continue
        if label == "reference" and _is_break(groups, first + 1) and first + 1 < len(groups):
            is_alike = len(groups[first][0]) == len(groups[first + 1][0])
            label = label if is_alike or len(groups[first + 1][0]) < 12 else None
        first += 1


def _starting_at(
    text: str, groups: list[re.Match[str]], first: int, label: Label | None, is_start: bool
) -> tuple[str, int] | None:
    """The kind of the longest number that starts here, and the index of the group after it."""
    has_plus = "+" in groups[first][0]
    if label == "reference" and not has_plus:
        return None
    labelled = None
    for after in range(min(len(groups), first + _MAX_GROUPS), first, -1):
        number = _tidied(text[groups[first].start() : groups[after - 1].end()])
        digits = number if number.isdigit() else re.sub(r"\D", "", number)
        if len(digits) < _MIN_DIGITS:
            break
        if len(digits) > _MAX_DIGITS:
            continue
        is_end, left = _is_break(groups, after), len(groups) - after
        # An expiry date and a security code may follow a card, and so may more cards.
        if (is_end or left <= 4 or left in (8, 12)) and _is_card(number, digits):
            return "card", after
        has_tail = left == 1 and len(groups[after][0]) < min(3, len(groups[after - 1][0]))
        is_repeated = left and groups[after][0] == groups[first][0] and after - first > 1
        could_be_phone = has_plus or (is_start and (is_end or has_tail or is_repeated))
        if could_be_phone and _is_phone(number, digits, label):
            # Both readings of "020 7946 0958 24" may be valid, and the longer hides more.
            return "phone", after
        if is_start and is_end and not labelled:
            if label == "card" and len(digits) >= 13 and not _is_series(number):
                labelled = "card", after
            elif is_labelled_phone(number, digits, label) and not _is_series(number):
                labelled = "phone", after
    return labelled


def _is_break(groups: list[re.Match[str]], index: int) -> bool:
    """Whether a number may end before this group, as it may not in a row of plain digits."""
    if index >= len(groups):
        return True
    left, right = groups[index - 1], groups[index]
    is_apart = left.string[left.end() : right.start()].replace(PADDING, "") in ("  ", "   ", " / ")
    return is_apart or max(len(left[0]), len(right[0])) >= 10


def _tidied(number: str) -> str:
    if number.isdigit():
        return number
    number = " ".join(number.replace(PADDING, "").split())
    number = re.sub(r" ?([./-]) ?", r"\1", number)
    return number.strip("()") if number.count("(") != number.count(")") else number


def _balanced(text: str, start: int, end: int) -> tuple[int, int]:
    """Leaves out a bracket that belongs to the sentence."""
    unclosed = text.count("(", start, end) - text.count(")", start, end)
    return start + (unclosed > 0 and text[start] == "("), end - (text[end - 1] == ")")


def _is_card(number: str, digits: str) -> bool:
    if not (_ISSUED.fullmatch(digits) and _CARD_SHAPE.fullmatch(number)) or _is_series(number):
        return False
    from stdnum import ean, luhn

    return luhn.is_valid(digits) and not (len(digits) == 13 and ean.is_valid(digits))


def _is_phone(number: str, digits: str, label: Label | None) -> bool:
    if not has_phone_shape(number):
        return False
    return ("+" in number or bool(label) or not _is_series(number)) and is_phone(number, digits)


def _is_series(number: str) -> bool:
    """Whether the groups read as a list: years, or figures that rise evenly or are all round."""
    if not re.fullmatch(r"\d+(?: \d+)+|\d{4}(?:-\d{4})+", number):
        return False
    groups = re.split("[ -]", number)
    values = [int(group) for group in groups]
    if all(1900 <= value < 2100 for value in values):
        return True
    steps = {after - before for before, after in pairwise(values)}
    if min(steps) <= 0 or (groups[0][0] == "0" and len(groups[0]) > 2):
        return False
    is_even = max(steps) <= 10 or (len(steps) == 1 and len(values) > 2)
    return is_even or all(value % 10 == 0 or value.bit_count() == 1 for value in values)
