"""Text in a Markdown file that stays text, and reads back exactly.

What Markdown would act on is set as code. A model reads that better than backslashes, and a
reader need not guess whether the backslashes of someone's own list are escapes.
"""

import re

from ace_agent.base.text import fenced, plain

_CODE_SPAN = re.compile(r"(?<!`)`[^`]+`(?!`)")
# What `plain` leaves: a numbered item, a check box, and addresses that viewers turn into links.
_ALSO_ACTIVE = re.compile(r"^\d+[.)](?: |$)|^\[|://|www\.|\S@\S", re.IGNORECASE)
# Claude Code runs !`this` and ```! blocks in a skill, even inside a fence. A backslash stops it.
_COMMAND = r"(?:(?<=\s!){0}(?=\\*`)|(?<=```){0}(?=\\*!))"
_ARMED, _DISARMED = re.compile(_COMMAND.format("")), re.compile(_COMMAND.format(r"\\"))
_BLOCK = re.compile(r"(`{3,})lesson(\n.*)\n\1", re.DOTALL)
_SPAN = re.compile(r"(`++)( .*) \1")


def block(text: str) -> str:
    return text if _inert(text) else _ARMED.sub(r"\\", fenced(text, "lesson"))


def span(text: str) -> str:
    if _inert(text) and "`" not in text and not text.endswith("#"):
        return text
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return _ARMED.sub(r"\\", f"{ticks} {text} {ticks}")


def from_block(text: str) -> str:
    match = _BLOCK.fullmatch(text)
    return _DISARMED.sub("", match[2]) if match else text


def from_span(text: str) -> str:
    match = _SPAN.fullmatch(text)
    return _DISARMED.sub("", match[2]) if match else text


def _inert(text: str) -> bool:
    prose = _CODE_SPAN.sub("'", text)
    return (
        text.isprintable()
        and plain(prose) == prose
        and not _ALSO_ACTIVE.search(prose)
        and not _ARMED.search(f" {text}")
    )
