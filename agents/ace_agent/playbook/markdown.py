"""Putting other people's text into Markdown, where it must stay text."""

import re

from ace_agent.playbook.render import record
from ace_agent.schemas.bullet import Bullet

# Only what would take effect is escaped, so that API clients read most text unchanged.
_ACTIVE = re.compile(
    r"""[\\`*~]
      | (?<![^\W_])_ | _(?![^\W_])   # not inside a word
      | <(?=[A-Za-z/!?])             # a tag
      | (?<=\])[(:]                  # a link, an image or a definition
      | &(?=\#?\w+;)                 # an entity
      | ^[\#>+-]""",
    re.VERBOSE,
)


def plain(text: str) -> str:
    """The text on one line, with no Markdown in effect."""
    return _ACTIVE.sub(r"\\\g<0>", " ".join(text.split()))


def fenced(text: str, language: str) -> str:
    longest = max(map(len, re.findall(r"`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def bullet_item(bullet: Bullet, *, with_record: bool = False) -> str:
    item = f"- `{bullet.id}` {plain(bullet.content)}"
    return f"{item} *({record(bullet)})*" if with_record else item


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
