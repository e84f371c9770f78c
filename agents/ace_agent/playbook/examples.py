"""Worked examples: cases kept as they are, where no lesson could be drawn from them."""

from ace_agent.base.text import clip
from ace_agent.redaction import redact
from ace_agent.schemas.bullet import Bullet, Source

SECTION = "worked examples"
_MAX_ANSWER_CHARS = 2_500


def worked_example(source: Source, answer: str, question_chars: int) -> str | None:
    """None if the answer cannot be kept whole: a cut or redacted one would be false."""
    if len(answer) > _MAX_ANSWER_CHARS or redact(answer) != answer:
        return None
    return f'For "{clip(source.question, question_chars)}", answer {answer}'


def is_example(bullet: Bullet) -> bool:
    return bullet.section == SECTION


def without_question(bullet: Bullet) -> str:
    """A bullet's text, for where every user can read it."""
    start, link, answer = bullet.content.rpartition('", answer ')
    return f'For "…{link}{answer}' if is_example(bullet) and start else bullet.content
