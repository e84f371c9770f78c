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
          |postcode|version|build|timestamp|amount|total|price|size|score|trace|job|run|commit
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
    r"|the|my|your|our|a|as|of|reads|should|will|be|now|new|value|and|like"
)
_WORD = re.compile(r"[A-Z]?[a-zß-ÿ]+|[A-ZÀ-Þ]+(?![a-zß-ÿ])|\d+|[^\W\d_](?:[^\W\d_]|-(?=ド))*|〒")
_TAG = re.compile(r"</?(?:t[dh]|d[dt]|b|i|em|strong|span|code|p|li|ul|br|div|label)\b[^<>]*>\s*")
_ABBREVIATION = re.compile(r"(?i)\b(n[or]s?|num|t[eé]l|ph|mob|ref|inv|ord|p\.o)\.")
_CLAUSE_END = re.compile(r"(?<!\d)[.!?;](?=\s)|[,;]|。|(?<![:\s*])[\s*]*\n|\[[a-z]+\]")
_AFTER = re.compile(r"(?i) ?(?:\(|(?:is|was) (?:the|my|your|our|an?) )([^\W\d_]+)(?: ([a-z]+))?")
_BETWEEN_ITEMS = re.compile(r"""[\s,;"'`*-]*(?:(?:and|or|to|&) )?[#"'`]?""")
_REACH, _OTHER_WORDS = 70, 3


class Labels:
    """The labels of one text's numbers. Ask in the order of the text, so that lists are seen."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._last: tuple[int, int, Label | None] = (0, 0, None)

    def of(self, start: int, end: int) -> Label | None:
        label = (
            self._of_column(start)
            or _leading(self._text[max(0, start - _REACH) : start])
            or self._of_list(start, end)
            or self._trailing(end)
        )
        self._last = (start, end, label)
        return label

    @cached_property
    def _cells(self) -> list[Cell]:
        return cells(self._text)

    def _of_column(self, position: int) -> Label | None:
        index = bisect(self._cells, position, key=lambda cell: cell.start) - 1
        is_in_cell = index >= 0 and position < self._cells[index].end
        return _leading(self._cells[index].heading) if is_in_cell else None

    def _of_list(self, start: int, end: int) -> Label | None:
        """A number has the label of the one just before it, if the two are as long."""
        last_start, last_end, label = self._last
        is_alike = end - start == last_end - last_start and 0 < start - last_end < 16
        return label if is_alike and _BETWEEN_ITEMS.fullmatch(self._text, last_end, start) else None

    def _trailing(self, end: int) -> Label | None:
        found = _AFTER.match(self._text, end, end + _REACH)
        labels = [_of_word(word.lower()) for word in found.groups("")] if found else []
        return next(filter(None, reversed(labels)), None)


@lru_cache(maxsize=256)
def _leading(before: str) -> Label | None:
    """A reference keeps its number, so it must stand right before it. Others may be further off."""
    before = _ABBREVIATION.sub(lambda match: match[1].replace(".", ""), _TAG.sub(":", before))
    words = [word.lower() for word in _WORD.findall(_CLAUSE_END.split(before)[-1])]
    is_id, others = before.endswith("#"), 0
    while words and others <= _OTHER_WORDS:
        word = words.pop()
        label = _of_word(word)
        if label == "reference":
            if not others and words[-1:] != ["to"]:  # "To order: ..." is followed by a phone
                return label
        elif label and not (is_id and others):
            return label
        if word.isdigit():
            if len(word) > 2:
                break
        elif _FILLER.fullmatch(word):
            is_id |= word in ("id", "ids") and not others
            if word == "number" and words[-1:] in (["my"], ["her"], ["his"], ["our"]):
                return "contact"
            continue
        elif not others and not is_id and _is_about_reference(words):
            return "reference"
        others += 1
    return "reference" if is_id and "contact" not in before.lower() else None


def _is_about_reference(words: list[str]) -> bool:
    """Whether the words end as "the order number for my" does, before "shoes is"."""
    found = re.search(r"(\w+) (?:number|no|id) (?:for|of|on|from)(?: \w+){0,2}$", " ".join(words))
    return bool(found and _of_word(found[1]) == "reference")


@lru_cache(maxsize=1024)
def _of_word(word: str) -> Label | None:
    found = _LABEL.fullmatch(word)
    return next((label for label in _WORDS if found[label]), None) if found else None
