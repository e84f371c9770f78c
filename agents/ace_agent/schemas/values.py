"""What code alone can tell of answers and questions. Its cues are English; models read the rest."""

import re
import unicodedata
from collections.abc import Sequence

from ace_agent.base.keywords import terms
from ace_agent.schemas.text import says

_PROSE_CHARS = 600  # anything longer is a whole answer, and is taken as it is
_OBJECTION = re.compile(
    r"""(?ix) ^ (?: (?: no+ | nope | nah | wrong | incorrect | sorry | oops | hmm+ | well | close
        | almost | not\ (?:quite|really|exactly|any\ ?more)
        | that['\u2019]?s\ (?:wrong|not\ right) )
        (?: \s*[,.!:;\u2014\u2013]+\s+ | \s+-+\s+ | ,(?=[a-z]) | \s+(?=it['\u2019]?s\b) )
      | (?:actually|in\ fact) [,:]?\s+ )+"""
)
_LEAD_IN = re.compile(
    r"""(?ix) ^ (?: (?:it|that)['\u2019]s | (?:it\ )?should\ be
        | (?:it|that|the\ (?:right\ |correct\ )?answer)\ (?:is|was) )
        :?\s+ (?:(?:actually|now)\s+)? (?!not\b)"""
)
_AFTERTHOUGHT = re.compile(r",?\s+(?:now|actually|instead|these days|nowadays)[.!]*$")
_FULL_STOP = re.compile(r"((?:^|\s)(?:[^\s.]|\.\d)+)[.!]$")  # but not that of "a.m."
_DENIED = re.compile(r"(?i),?\s+(?:not|rather than|instead of)\s+(.+)$")
_DENIAL = re.compile(
    r"(?i)(?:(?:that|this|it)(?:['\u2019]?s| is) )?(?:just )?"
    r"(?:wrong|incorrect|not (?:right|correct|true|quite))"
)
_RULING = re.compile(r"(?i)\W*(?:(?:in)?correct|right|wrong|true|false)\W*")
_YES_OR_NO = re.compile(r"(?i)\W*(?:yes|no|nope|nah)\b")
_ASKS_YES_OR_NO = re.compile(
    r"(?i)\W*(?:is|are|was|were|do|does|did|can|may|must|will|should|has|have) "
    r"(?!you (?:know|tell|give|please)\b)(?!.* or )"
)
# Search leaves these out, yet "to Paris" is not "from Paris", nor "plan A" "plan S".
_CUES = re.compile(r"(?i:\b(?:who|when|how|to|from|into|with|on)\b)|(?<= )[AsStT]\b|[$€£¥%+#<>]")
_CASED = re.compile(r"(?<!\S)(-[A-Z]\b|[A-Z]+_[A-Z_\d]+\b|m[A-Z]\b)")  # -R, DB_HOST, mW
_LINKS = {"is", "are", "was", "were", "be", "s", "at", "in", "on"}
_FRAME = {*_LINKS, "it", "that", "they", "we", "the", "a", "an", "of", "our", "your", "answer"}
_NEGATION = re.compile(r"(?i)\b(?:no|not|never|cannot|without|avoid)\b|n['\u2019]t\b")
_GOES_ON = re.compile(
    r"(?i)^\W*(?:ok(?:ay)?\W+)?(?:(?:and|but|or|(?:what|how) about|same for)\b"
    r"|(?:in|for|at|on|to|from|with)(?: the)?(?: \w+){1,2}\?)"
)
_POINTS_BACK = re.compile(r"(?i)\b(?:it|its|that|they|them|their|those|he|she|his|her)\b")
_ASKS_THE_TIME = re.compile(r"(?i)\b(?:time|day|date|month|year) is it\b")
_FOLLOW_UP_TERMS = 4


def value_meant(said: str, attempt: str, question: str) -> str:
    """A correction without its "No, it's …", and without its "…, not" what was answered."""
    if len(said) > _PROSE_CHARS or "\n" in said or says_yes_or_no(said, attempt, question):
        return said
    value = _LEAD_IN.sub("", _OBJECTION.sub("", said))
    if (denied := _DENIED.search(value)) and says(attempt, denied[1]):
        value = value[: denied.start()]
    return (_FULL_STOP.sub(r"\1", _AFTERTHOUGHT.sub("", value)) if value != said else value) or said


def says_yes_or_no(said: str, attempt: str, question: str) -> bool:
    """Whether its opening "No" is the answer, and not an objection to the answer."""
    if not (_YES_OR_NO.match(said) and _ASKS_YES_OR_NO.match(question[:_PROSE_CHARS])):
        return False
    return bool(_YES_OR_NO.match(attempt)) or not _LEAD_IN.match(_OBJECTION.sub("", said))


def only_denies(said: str, attempt: str, question: str) -> bool:
    """Whether a correction such as "That's wrong" or "No, not 9 pm" gives no answer at all."""
    if len(said) > _PROSE_CHARS or _RULING.fullmatch(attempt):
        return False
    rest = (_OBJECTION.sub("", said) or said).rstrip(".! ")
    if denied := re.fullmatch(r"(?i:(?:it['\u2019]?s )?not) ([A-Z\d].*)", rest):
        is_label = said.startswith("Not ") and denied[1][0].isalpha()  # as "Not Shipped" is
        is_answer = is_label or says_yes_or_no(said, attempt, question)
        return says(attempt, denied[1]) and not is_answer
    return bool(_DENIAL.fullmatch(rest)) and not says(question, rest.split()[-1])


def is_prose(value: str) -> bool:
    """Whether it may hold more than the answer, so that a model should pick the answer out."""
    return len(value) <= _PROSE_CHARS and "\n" not in value and len(value.split()) > 3


def same_value(first: str, second: str, question: str = "") -> bool:
    """Case, spacing and emphasis aside. One may restate the question first: "The fee is 5"."""
    short, long = sorted((_plain(first), _plain(second)), key=len)
    if short == long or not short or not long.endswith(f" {short}"):
        return short == long
    frame, asked = re.split(r"[ '\u2019]", long.removesuffix(f" {short}")), set(terms(question))
    return frame[-1] in _LINKS and all(
        word in _FRAME or (word.isalnum() and asked.issuperset(terms(word) or [word]))
        for word in frame
    )


def same_question(first: str, second: str) -> bool:
    asked = terms(first)
    is_alike = bool(asked) and asked == terms(second)
    return is_alike and (_cues(first) == _cues(second) or first.lower() == second.lower())


def mentions(text: str, value: str) -> bool:
    """Whether the text has most of the value's words. That shows nothing to be right."""
    wanted = set(terms(value))
    missing = wanted - set(terms(text))
    is_close = 3 * len(missing) < len(wanted) and all(term.isalpha() for term in missing)
    return says(text, value) or is_close


def draws_on(text: str, value: str, known: str) -> bool:
    """Whether the text took something new from a longer value: a number, if that has any."""
    new = set(terms(value)) - set(terms(known))
    numbers = {term for term in new if not term.isalpha()}
    return bool((numbers or new).intersection(terms(text)))


def keeps_meaning(old: str, new: str) -> bool:
    """Whether a rewrite plainly only adds to a text."""
    is_as_negative = len(_NEGATION.findall(old)) == len(_NEGATION.findall(new))
    return is_as_negative and holds_in_order(new, old) and set(_cues(old)) <= set(_cues(new))


def holds_in_order(text: str, part: str) -> bool:
    """In order, since "EUR to USD" and "USD to EUR" have the same words."""
    rest = iter(terms(text))
    return all(term in rest for term in terms(part))


def subject_of(question: str, earlier: Sequence[str]) -> str:
    """The earlier question that one such as "And in France?" leans on, if it does."""
    if not _leans(question):
        return ""
    return next((asked for asked in reversed(earlier) if not _leans(asked)), "")


def _leans(question: str) -> bool:
    size = len(terms(question[:_PROSE_CHARS]))
    if _GOES_ON.match(question):
        return size <= _FOLLOW_UP_TERMS
    return size <= 2 and bool(_POINTS_BACK.search(question)) and not _ASKS_THE_TIME.search(question)


def _cues(text: str) -> list[str]:
    return [cue.lower() for cue in _CUES.findall(text)]


def _plain(text: str) -> str:
    pieces = _CASED.split(re.sub(r"\*\*|`", "", unicodedata.normalize("NFKC", text)))
    text = "".join(piece if n % 2 else piece.casefold() for n, piece in enumerate(pieces))
    text = " ".join(text.split()).rstrip(".!。").strip("\"'“”\u2018\u2019 ")
    return re.sub(r"(?<=\d) (?=(?:[^\W\d]+|%)$)", "", text)  # 9 am is 9am
