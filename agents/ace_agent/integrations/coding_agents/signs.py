"""Rough signs of what a message or a tool call is. They set priorities, and the model judges."""

import re

from ace_agent.playbook.rules import overlap

_CORRECTION = re.compile(
    r"(?i)(?:^|[.!\n] *)(?:no|nope|wrong|stop|actually)\b[,.! ]|, not \w"
    r"|\b(?:don[\u2019']?t|do not|never|always|must|instead|rather than|from now on|remember)\b"
    r"|\b(?:i (?:said|told you|prefer)|we (?:use|prefer)|should(?:n[\u2019']?t| not))\b"
    r"|\b(?:is wrong|not what|that broke)\b|不对|不要|错了|应该|记住|違う|ではなく"
)
_QUESTION = re.compile(r"(?:^|(?<=[.!?\n]))[^.!?\n]*\?")
_LOOK = re.compile(
    r"(?:Read|Glob|Grep|LS|WebFetch|WebSearch|view_image|read_file|list_dir|grep_files): "
    r"|\w+: (?:cat|ls|rg|grep|head|tail|nl|wc|pwd|sed -n|git (?:status|diff|log|show))\b[^>]*$"
)
_ALIKE = 0.34


def is_correction(words: str) -> bool:
    return bool(_CORRECTION.search(_QUESTION.sub("", words)))


def is_look(call: str) -> bool:
    """It only reads."""
    return bool(_LOOK.match(call))


def is_retry_of(call: str, failed: str) -> bool:
    """The same tool, with the same program or with words in common."""
    (tool, _, given), (failed_tool, _, failed_given) = call.partition(": "), failed.partition(": ")
    if tool != failed_tool or (is_look(call) and not is_look(failed)):
        return False
    is_same_program = given.split()[:1] == failed_given.split()[:1] and not given.startswith("{")
    return is_same_program or overlap(given, failed_given) >= _ALIKE
