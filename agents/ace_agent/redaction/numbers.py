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
      | (?<!\d/) [0-3]?\d / [0-3]?\d / \d\d (?!/)
      | (?<!\d\ ) [0-3]\d \ [01]\d \ (?:19|20)\d\d
      | [0-2]\d\.[0-5]\d \ ?-\ ? [0-2]\d\.[0-5]\d
      | (?<!\d\ \d\d\ ) [0-2]?\d (?: :[0-5]\d ){1,2} (?:\.\d+)? (?:\ ?[+-]\d\d:?\d\d)?
      | (?: (?:25[0-5]|2[0-4]\d|1?\d?\d) \. ){3} (?:25[0-5]|2[0-4]\d|1?\d?\d)
    ) (?!\d|\.\d)"""
)
# Digits with only separators between them. One run may hold several numbers.
_RUN = re.compile(
    r"""(?ax) (?=[(+\d]) (?: \d{4}(?:\t\d{4}){3}(?!\d)
      | (?:\(?\+\ ?)? \(? \d (?: (?:(?!\.\ )[ ()./-]\0*){0,4}+ \d ){6,}+ )"""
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
    r"(?!(?i:x|ext)\.? ?\d)[A-Za-z_]|[\u2010\u2011-][A-Z]|,\d{3}(?![\d -])|%(?!\w)"
    rf"|[^\S\n\t]?{_CURRENCY}(?! ?\d)| (?:ms|bytes|px|kg|km)\b"
)
_LABEL_BEFORE = re.compile(r"(?i)(?:phone|tel|fax|mobile|card|cc|\bn[or])[_.-]?\Z")
_NOT_A_DIGIT = re.compile(r"\D+")
_MAX_GROUPS, _MIN_DIGITS, _MAX_DIGITS = 8, 7, 19


def cards_and_phones(text: str) -> Iterator[Finding]:
    folded = fold(text)
    if not _RUN.search(folded):
        return
    labels = Labels(folded)
    folded = _DATE_TIME_OR_ADDRESS.sub(lambda match: "~" * len(match[0]), folded)
    for run in _RUN.finditer(folded):
        groups = list(_GROUP.finditer(folded, *run.span()))
        # The original text tells a hyphen inside a code from a dash between clauses.
        if _JOINED_AFTER.match(text, run.end()):
            groups.pop()
        if groups:
            first = int(_is_joined_before(text, folded, run.start()))
            yield from _in_run(groups, first, labels.of(run.start(), groups[-1].end()))


def _is_joined_before(text: str, folded: str, start: int) -> bool:
    """Whether the digits continue a code, a version or an amount."""
    window = max(0, start - 8), start
    is_joined = _JOINED_BEFORE.search(text, *window) and _JOINED_BEFORE.search(folded, *window)
    return bool(is_joined) and text[start] not in "+(" and not _LABEL_BEFORE.search(text, *window)


def _in_run(groups: list[re.Match[str]], first: int, label: Label | None) -> Iterator[Finding]:
    breaks = [True, *(_is_break(*pair) for pair in pairwise(groups)), True]
    # A count or a postcode may stand before a number.
    if len(groups) > 2 and len(groups[0][0]) not in (3, 4, len(groups[1][0])):
        breaks[1] |= len(groups[1][0]) > 2 and not first and groups[0][0].isdigit()
    while first < len(groups):
        if first and breaks[first] and label == "reference" and _is_unlike(groups, first):
            label = None
        if breaks[first] and (found := _starting_at(groups, breaks, first, label)):
            kind, after = found
            yield Finding(kind, *_span(groups[first], groups[after - 1]))
            first, breaks[after] = after, True
        else:
            first += 1


def _is_unlike(groups: list[re.Match[str]], index: int) -> bool:
    """Whether a punctuated number follows a plain one, as in "order 88213 415-555-0132"."""
    is_long = len(groups[index - 1][0]) > 4
    return is_long and groups[index - 1][0].isdigit() and not groups[index][0].isdigit()


def _starting_at(
    groups: list[re.Match[str]], breaks: list[bool], first: int, label: Label | None
) -> tuple[str, int] | None:
    """The kind of the longest number that starts here, and the index of the group after it."""
    opening, labelled = groups[first], None
    has_plus = "+" in opening[0]
    if label == "reference" and not has_plus:
        return None
    for after in range(min(len(groups), first + _MAX_GROUPS), first, -1):
        left, last = len(groups) - after, groups[after - 1]
        is_end = breaks[after] or (
            (left == 1 and len(groups[after][0]) < min(3, len(last[0])))  # as in "24 hours"
            or (after - first > 1 and groups[after][0] == opening[0])  # the same area again
        )
        # An expiry date and a security code may follow a card, and so may more cards.
        may_end_card = after - first in (3, 4, 5) and (left <= 4 or left in (8, 12))
        if not (is_end or has_plus or (may_end_card and len(opening[0]) == 4)):
            continue
        number = _tidied(opening.string[opening.start() : last.end()])
        digits = _NOT_A_DIGIT.sub("", number)
        if not _MIN_DIGITS <= len(digits) <= _MAX_DIGITS:
            continue
        if _is_card(number, digits):
            return "card", after
        if (is_end or has_plus) and _is_phone(number, digits, label):
            return "phone", after
        if label and breaks[after] and not labelled and not _is_series(number):
            if label == "card" and len(digits) >= 13:
                labelled = "card", after
            elif is_labelled_phone(number, digits, label):
                labelled = "phone", after
    return labelled


def _is_break(left: re.Match[str], right: re.Match[str]) -> bool:
    """Whether one number may end and another begin here, as none does in a row of plain digits."""
    gap = left.string[left.end() : right.start()]
    if gap.count(" ") > 1 or len(left[0]) >= 8 or len(right[0]) >= 10:
        return True
    return right[0][0] == "(" or (left[0][-1] == ")" and "(" not in left[0])


def _tidied(number: str) -> str:
    number = " ".join(number.replace(PADDING, "").split())
    if "-" in number or "/" in number:
        number = re.sub(r" ?([/-]) ?", r"\1", number)
    return number.strip("()") if number.count("(") != number.count(")") else number


def _span(first: re.Match[str], last: re.Match[str]) -> tuple[int, int]:
    """Leaves out a bracket that belongs to the sentence."""
    number = first.string[first.start() : last.end()]
    is_unclosed = number[0] == "(" and number.count("(") > number.count(")")
    return first.start() + is_unclosed, last.end()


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
    is_round = all(value % 10 == 0 or value.bit_count() == 1 for value in values)
    is_regular = len(values) > 2 and number[0] != "0" and (len(steps) == 1 or is_round)
    return max(steps) <= 10 or is_regular
