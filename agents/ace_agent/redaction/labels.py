"""What the words around a number say that it is."""

import re
from bisect import bisect
from functools import cached_property, lru_cache
from typing import Literal

from ace_agent.redaction.tables import Cell, cells

# "contact" is a verb such as "call", and "reference" is any number that is not personal.
Label = Literal["phone", "contact", "card", "reference"]

_WORDS: dict[Label, str] = {
    "phone": r"""(?:tele|cell)?phones?|phonenumber|tel|tél|ph|mobiles?|mob|cell|fax|whatsapp|wa|sms
        |hotline|helpline|landline|msisdn|caller|t[eé]l[eé](?:fon|phone)(?:[eo]|nummer)?|telefoon
        |handy(?:nummer)?|rufnummer|mobil|móvil|celular|cellulare|portable|тел|телефон
        |.*(?:电话|手机|電話|携帯|전화).{0,4}""",
    "contact": r"call(?:ed|ing|back)?|ring|dial|text|reach(?:ed)?|contact|llama\w*|appele[rz]",
    "card": r"""cards?|cardnumber|creditcard|cc|ccn|pan|visa|mastercard|amex|maestro|debit
        |(?:kredit)?karten?(?:nummer)?|carte|tarjeta|cartão|карт[аы]|.*(?:卡|カ-ド|카드).{0,4}""",
    "reference": r"""(?:order|invoice|shipment|parcel|package|consignment|waybill|ticket|case|claim
          |booking|reservation|confirmation|receipt|transaction|ref|reference|sku|item|part|product
          |article|model|serial|barcode|batch|lot|policy|quote|coupon|voucher|licen[cs]e|port|year
          |postcode|version|build|timestamp|amount|total|price|size|width|height|score|trace|job|run|commit
        )(?:s|id|no|num|number)?
        |tracking|tracked|track|delivery|shipping|purchase|awb|po|inv|ord|rma|txn|sn|mpn|upc|ean|gtin
        |isbn|asin|imei|iccid|vin|vat|usps|ups|fedex|dhl|zip|zipcode|postal|cep|plz|expose|balance
        |(?:bestell|rechnung|sendung|auftrag|artikel|serien|kunden)\w*|pedidos?|facturas?|fatura
        |commande|facture|suivi|colis|ordine|fattura|rastreio|seguimiento|заказа?|〒
        |.*(?:注文|订单|訂單|单号|发票|請求書|追跡|伝票|品番|郵便|邮编|주문).{0,4}""",
}
_LABEL = re.compile("|".join(f"(?P<{name}>{words})" for name, words in _WORDS.items()), re.VERBOSE)
_FILLER = re.compile(
    r"n[or]?s?|nº|num(?:bers?)?|n[uú]m[eé]ro|nummer|ids?|codes?|is|are|was|were|ist|est|es|é|s|de"
    r"|the|my|your|our|a|as|of|reads|should|will|be|now|new|value|and|like|has|have"
)
_WORD = re.compile(r"[A-Z]{2,}s\b|[A-Z]?[a-zß-ÿ]+|[A-ZÀ-Þ]+(?![a-zß-ÿ])|\d+|(?:[^\W\d_]|-ド)+|〒")
_TAG = re.compile(r"</?(?:t[dh]|d[dt]|b|i|em|strong|span|code|p|li|ul|br|div|label)\b[^<>]*>\s*")
_ABBREVIATION = re.compile(r"(?i)\b(n[or]s?|num|t[eé]l|ph|mob|ref|inv|ord|p\.o)\.")
_CLAUSE_END = re.compile(r"(?<!\d)[.!?;](?=\s)|[,;]|。|(?<![:\s*])[\s*]*\n|\[[a-z]+\]")
_AFTER = re.compile(r"(?i) ?(?:\(|(?:is|was) (?:the|my|your|our|an?) )([^\W\d_]+)(?: ([a-z]+))?")
_HEADING = re.compile(r"(?m)^([#* ]*[^\W\d]+(?: [^\W\d]+)?[*# ]*)\r?\n(?=[\s*`-]*\Z)")
_CLASS = re.compile(r"""<\w+ [^<>]*?(?:class|id)=["']([\w -]+)["'][^<>]*>\Z""")
_BETWEEN_ITEMS = re.compile(r"""[\s,;"'`*-]*(?:(?:and|or|to|&) )?[#"'`]?""")
_LETTER = re.compile(r"[^\W\d]|[#〒]")
_SUM_BEFORE = re.compile(r'": ?"([\d .,()+*/^-]*)\Z')
_SUM_AFTER = re.compile(r'[\d .,()+*/^-]*(?="|\Z)')
_OPERATOR = re.compile(r"[*^]|[\d)] ?\+| [/-] |\)/|\d{6}/|\b0\.\d")
_NUMBERED = (["member"], ["membership"], ["employee"], ["return"], ["refund"], ["catalog"])
_REACH, _OTHER_WORDS = 70, 3


class Labels:
    """The labels of one text's numbers. Ask in the order of the text, so that lists are seen."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._last: tuple[int, int, Label | None] = (0, 0, None)

    def of(self, start: int, end: int) -> Label | None:
        before = self._text[max(0, start - _REACH) : start]
        label = (
            self._of_column(start)
            or (_leading(before) if _LETTER.search(before) else None)
            or self._of_list(start, end)
            or self._trailing(end)
        )
        if label == "contact" and self._is_in_a_sum(before, start):
            label = None  # what is called there is a tool
        self._last = (start, end, label)
        return label

    def _is_in_a_sum(self, before: str, start: int) -> bool:
        """Whether it is part of a JSON value that is nothing but arithmetic."""
        opening = _SUM_BEFORE.search(before)
        rest = _SUM_AFTER.match(self._text, start, start + 4 * _REACH)
        return bool(opening and rest and _OPERATOR.search(opening[1] + rest[0]))

    @cached_property
    def _cells(self) -> list[Cell]:
        return cells(self._text)

    def _of_column(self, position: int) -> Label | None:
        index = bisect(self._cells, position, key=lambda cell: cell.start) - 1
        is_in_cell = index >= 0 and position < self._cells[index].end
        return _leading(self._cells[index].heading) if is_in_cell else None

    def _of_list(self, start: int, end: int) -> Label | None:
        """A number has the label of the one just before it, if the two look alike."""
        last_start, last_end, label = self._last
        if not label or start - last_end > 16:
            return None
        last, this = self._text[last_start:last_end], self._text[start:end]
        is_alike = len(last) == len(this) or (len(this) > 12 and (last + this).isdigit())
        return label if is_alike and _BETWEEN_ITEMS.fullmatch(self._text, last_end, start) else None

    def _trailing(self, end: int) -> Label | None:
        found = _AFTER.match(self._text, end, end + _REACH)
        labels = [_of_word(word.lower()) for word in found.groups("")] if found else []
        return next(filter(None, reversed(labels)), None)


@lru_cache(maxsize=256)  # a table asks about its headings again and again
def _leading(before: str) -> Label | None:
    """A reference keeps its number, so it must stand right before it. Others may be further off."""
    words = _clause(before)
    is_id, is_bare, others = before.endswith("#"), True, 0
    # In "the card on this order is", the subject decides.
    subject = _subject(words[:-1] if words[-1:] in (["is"], ["was"]) else words)
    is_stated = before.rstrip().endswith((":", " is", " was"))
    while words and others <= _OTHER_WORDS:
        word = words.pop()
        label = _of_word(word)
        if label == "reference":
            if is_stated and is_bare and subject:
                return subject
            if not others and words[-1:] != ["to"]:  # "To order: ..." is followed by a phone
                return label
        elif label and not (is_id and others):
            return label
        elif word.isdigit() and len(word) > 2:
            break
        elif word in ("number", "no") and not others and words[-1:] in _NUMBERED:
            return "reference"
        elif _FILLER.fullmatch(word):
            is_id |= word in ("id", "ids") and not others
            is_bare &= word in ("is", "was")
            if word == "number" and words[-1:] in (["my"], ["her"], ["his"], ["our"]):
                return "contact"
            continue
        others += 1
    return "reference" if is_id or (is_stated and subject == "reference") else None


def _clause(before: str) -> list[str]:
    """The words since the last stop, or those of a heading or a tag that the number follows."""
    if before.endswith(">"):
        before = _CLASS.sub(r" \1 ", before)
    if "\n" in before[-8:]:
        before = _HEADING.sub(r"\1:", before)
    before = _ABBREVIATION.sub(lambda match: match[1].replace(".", ""), _TAG.sub(":", before))
    return [word.lower() for word in _WORD.findall(_CLAUSE_END.split(before)[-1])]


def _subject(words: list[str]) -> Label | None:
    """The label of a phrase such as "phone number for the order" or "SKU of the blue shirt"."""
    for index in range(len(words) - 2, max(0, len(words) - 5), -1):
        if words[index] in ("for", "of", "on", "with"):
            head = words[max(0, index - 2) : index]
            label = _of_word(head[-1])
            is_numbered = head[-1] in ("number", "no", "id", "used")
            # "The order for Kim: ..." may well go on with Kim's phone.
            if label and (label != "reference" or head[-1] == "sku"):
                return None if label == "contact" else label
            return _of_word(head[0]) if is_numbered else None
    return None


@lru_cache(maxsize=1024)
def _of_word(word: str) -> Label | None:
    found = _LABEL.fullmatch(word)
    return next((label for label in _WORDS if found[label]), None) if found else None
