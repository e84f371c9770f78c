"""Whether a number is a phone number. `phonenumbers` is loaded for the first candidate."""

import re

from ace_agent.redaction.labels import Label

# Without a label, a national number needs a shape that is typical of one of these countries.
_WITH_TRUNK_ZERO = (44, 33, 49, 81, 61, 91, 86, 82, 31, 41, 55, 27, 62, 90, 234, 39)
_NATIONAL = [
    (re.compile(shape), countries)
    for shape, countries in {
        r"\(?0[1-9]\d{0,4}\)?(?:[ /-]\d{2,8}){1,4}|\(0\d{1,4}\)\d[\d -]+": _WITH_TRUNK_ZERO,
        r"0[1-9]\d{8,9}|0[1-9]\d{0,2}(?:\.\d\d){3,4}|0\d{1,3}\.\d{3,4}\.\d{3,4}": _WITH_TRUNK_ZERO,
        r"(?:1[ -])?[2-9]\d\d \d{3} \d{4}": (1, 39, 52, 57, 30),
        r"\([1-9]\d{1,2}\) ?(?:9 )?\d{3,5}[ -]?\d{4}|[1-9]\d[ -]9\d{4}-\d{4}": (55, 52, 1, 54),
        r"1[3-9]\d([ -])\d{4}\1\d{4}": (86,),
        r"[6-9]\d{4}[ -]\d{5}": (91,),
        r"[6-9]\d\d(?: \d\d){3}": (34,),
        r"[78][ -]?\(?\d{3}\)?[ -]?\d{3}[ -]\d\d[ -]\d\d": (7,),
    }.items()
]
# People invent and mistype these, so the shape is enough.
_NORTH_AMERICAN = re.compile(
    r"(?:1[ .-]?)?(?:\(\d{3}\)[ -]?\d{3}[ .-]?|\d{3}([.-])\d{3}\1|\d{3}[ /]\d{3}-|555 \d{3} )\d{4}"
)
_INTERNATIONAL = re.compile(r"\(?(?:\+ ?|00[ -]?(?=[1-9]\d{0,2}\)?[ .-])|011[ -])(?=\(?[1-9])")
_POSTCODE_OR_HOURS = re.compile(r"\d{5}-\d{3,4}|0\d{4} \d{5}|\d\d[03]0-\d\d[03]0")
_DECIMAL = re.compile(r"\+?\d{1,3}(?: \d{3})*\.\d+|\d+\.\d{1,3}")
_THOUSANDS = re.compile(r"[1-9]\d?[ .]\d{3}[ .]000")
_EPOCH = re.compile(r"1[5-9]\d{8}(?:\d{3})?")


def has_phone_shape(number: str) -> bool:
    """A quick test that every phone number without a label passes."""
    return bool(
        _INTERNATIONAL.match(number)
        or _NORTH_AMERICAN.fullmatch(number)
        or any(shape.fullmatch(number) for shape, _ in _NATIONAL)
    )


def is_labelled_phone(number: str, digits: str, label: Label | None) -> bool:
    """Whether the label makes a phone number of it, whatever its country."""
    if len(digits) > 15 or _DECIMAL.fullmatch(number) or _THOUSANDS.fullmatch(number):
        return False
    if label == "contact":
        return 8 + number.isdigit() <= len(digits) <= 12 and not _EPOCH.fullmatch(number)
    return label == "phone"


def is_phone(number: str, digits: str) -> bool:
    """Whether it is a phone number by its looks alone."""
    if (prefix := _INTERNATIONAL.match(number)) and _is_international(number, prefix.end()):
        return True
    if _NORTH_AMERICAN.fullmatch(number):
        return True
    if not 9 <= len(digits) <= 13 or _POSTCODE_OR_HOURS.fullmatch(number):
        return False
    return any(
        _is_valid(country, digits)
        for shape, countries in _NATIONAL
        if shape.fullmatch(number)
        for country in countries
    )


def national_forms(number: str) -> set[str]:
    """The digits by which a number such as +442079460958 is written without its plus sign."""
    if not re.fullmatch(r"\+\d+", number):
        return set()
    import phonenumbers

    try:
        parsed = phonenumbers.parse(number)
    except phonenumbers.NumberParseException:
        return set()
    written = phonenumbers.format_number(parsed, phonenumbers.PhoneNumberFormat.NATIONAL)
    return {
        number[1:],
        re.sub(r"\D", "", written),
        phonenumbers.national_significant_number(parsed),
    }


def _is_international(number: str, prefix_chars: int) -> bool:
    import phonenumbers

    digits = re.sub(r"\D", "", number[prefix_chars:].replace("(0)", ""))
    if len(digits) < (11 if _DECIMAL.fullmatch(number) else 8):
        return False
    try:
        parsed = phonenumbers.parse(f"+{digits}")
    except phonenumbers.NumberParseException:
        return False
    # A signed figure is usually shorter than this, or in thousands.
    if "+" in number and len(digits) >= 10 and not re.fullmatch(r"\+\d+(?:[ .]\d{3})*", number):
        reason = phonenumbers.is_possible_number_with_reason(parsed)
        return reason == phonenumbers.ValidationResult.IS_POSSIBLE
    if re.fullmatch(r"\+\d{11,}", number):
        return phonenumbers.is_possible_number(parsed)
    return not number.endswith("000 000") and phonenumbers.is_valid_number(parsed)


def _is_valid(country: int, digits: str) -> bool:
    import phonenumbers

    if country in (1, 7):  # their trunk prefix is not 0
        digits = digits[-10:]
    keeps_zero = country == 39 and digits.startswith("0")
    # Built and not parsed, which takes several times as long.
    number = phonenumbers.PhoneNumber(country, int(digits), italian_leading_zero=keeps_zero)
    region = phonenumbers.region_code_for_country_code(country)
    if country == 1:  # shared by many regions
        return phonenumbers.is_valid_number(number)
    return phonenumbers.is_valid_number_for_region(number, region)
