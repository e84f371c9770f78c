"""Reading a typed correction by code alone. Its cues are English; models read the rest."""

import re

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
