"""Taking served bullets back out of what an agent said and did."""

import re
from collections.abc import Sequence

from ace_agent.playbook.render import bullet_line
from ace_agent.schemas.bullet import Bullet

_BLOCK = re.compile(r"(?s)<(ace_playbook|ace_pointer)>.*?(?:</\1>|\Z)")
_DISTINCTIVE_CHARS = 20  # a shorter text may turn up by chance


def without_blocks(text: str) -> str:
    """A user's message, without the lessons that were put into it."""
    return _BLOCK.sub("", text).strip()


class QuotedBullets:
    """The Reflector must not take a served bullet for something that the run found out."""

    def __init__(self, bullets: Sequence[Bullet]) -> None:
        self.cited: dict[str, None] = {}  # the bullets that were quoted or named, in order
        self._lines = [(bullet, bullet_line(bullet)) for bullet in bullets]

    def strip(self, text: str, *, is_answer: bool = False) -> str:
        """An answer may be a bullet's very words, and is still the answer."""
        text = _BLOCK.sub("[playbook]", text)
        for bullet, line in self._lines:
            name = f"[{bullet.id}]"
            is_quoted = len(bullet.content) >= _DISTINCTIVE_CHARS and bullet.content in text
            if is_quoted or name in text:
                self.cited[bullet.id] = None
                text = text.replace(line, name)
            if is_quoted and not is_answer:
                text = text.replace(bullet.content, name)
        return text
