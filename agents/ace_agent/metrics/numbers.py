"""Finding the number in a label or a reply, and comparing the two."""

import math
import re
from decimal import Decimal
from typing import NamedTuple

_SCALES = {"%": 0.01, "percent": 0.01, "k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6}
_SCALES |= {"b": 1e9, "bn": 1e9, "billion": 1e9, "trillion": 1e12}
_NUMBER = re.compile(
    r"""(?<![\w.]) (?P<minus>-)?
    (?P<digits> (?:\d{1,3}(?:,\d{3})+(?!\d) | \d+ | (?=\.\d)) (?:\.\d+)? (?:[eE][-+]?\d{1,3})? )
    (?P<unit> \ ?% | \ ?(?i:percent|thousand|[mb]illion|trillion|bn)\b | [kMB]\b )?""",
    re.VERBOSE | re.ASCII,
)
_DECORATION = str.maketrans("\N{MINUS SIGN}\N{EN DASH}*`", "--  ", "$€£¥₹")
# Full-width digits and signs become their ASCII forms.
_DECORATION |= {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF3B)}
_COMMA_STYLE = re.compile(
    r"(?<![\d.,])(?:[1-9]\d{0,2}(?:[. \xa0\u202f'\u2019]\d{3})+|\d+)(?:,\d+)?(?![.,]?\d)", re.ASCII
)
_CURRENCY = re.compile(r"^[A-Z]{3} ?(?=[(\d])|(?<=[)-]) ?[A-Z]{3}$")
_ACCOUNTANTS_MINUS = re.compile(r"\((?P<inner>[^()]+)\) ?(?P<unit>%?)|(?P<before>[^()]*[\d%]) ?-")
_CONCLUSION = re.compile(r"[=≈]|: |\b(?:is|are|was|equals)\b", re.IGNORECASE)


class _Number(NamedTuple):
    written: float
    scale: float  # of its unit, such as 0.01 for %
    decimals: int

    @property
    def value(self) -> float:
        return self.written * self.scale


def number_in(answer: str) -> float | None:
    """The number that the `numeric` metric would score."""
    return number.value if (number := _concluding_number(answer)) else None


def numeric(answer: str, expected: str, tolerance: float | None = None) -> float:
    # Only one of a reply's numbers is ever compared, so listing many gains nothing.
    got, wanted = _concluding_number(answer), only_number(expected)
    if got is None or wanted is None:
        return 0.0
    readings = [got.value / wanted.scale]
    if {got.scale, wanted.scale} == {1, _SCALES["%"]}:  # Data sets write 25% as 0.25 and as 25.
        readings.append(got.written)
    size = abs(wanted.written)
    # "2.0" is how a program prints 2.00, so a label is never coarser than two decimals.
    margin = 0.5 * 10.0 ** -max(wanted.decimals, 2) if tolerance is None else tolerance * size
    return float(any(abs(r - wanted.written) <= margin + size * 1e-14 for r in readings))


def _concluding_number(answer: str) -> _Number | None:
    return only_number(_CONCLUSION.split(" ".join(answer.split()))[-1]) or only_number(answer)


def only_number(text: str) -> _Number | None:
    """The number in the text, unless there are none or several that differ."""
    if text.strip() == "#DIV/0!":  # the one error of a spreadsheet that holds a digit
        return None
    text = " ".join(text.translate(_DECORATION).split()).rstrip(".")
    # Brackets or a last dash are a minus only for the whole text: elsewhere they mark an aside.
    if found := _ACCOUNTANTS_MINUS.fullmatch(_CURRENCY.sub("", text)):
        amount = (found["before"] or found["inner"]).strip() + (found["unit"] or "")
        text = "-" + amount.removeprefix("-") if _NUMBER.fullmatch(amount) else text
    numbers = []
    for minus, digits, unit in _NUMBER.findall(text):
        written = Decimal(minus + digits.replace(",", ""))
        scale = _SCALES.get(unit.strip().lower(), 1)
        numbers.append(_Number(float(written), scale, -int(written.as_tuple().exponent)))
    agree = all(math.isclose(n.value, numbers[0].value, rel_tol=1e-14) for n in numbers)
    return numbers[0] if numbers and agree and math.isfinite(numbers[0].value) else None


def with_decimal_points(text: str) -> str:
    """Rewrites each number that is written like 1.234,5 as 1234.5."""
    return _COMMA_STYLE.sub(lambda found: re.sub(r"[^\d,]", "", found[0]).replace(",", "."), text)
