"""Fitting bullets into a number of tokens."""

from collections.abc import Iterable

from ace_agent.playbook.render import bullet_line
from ace_agent.schemas.bullet import Bullet


def estimate_tokens(text: str) -> int:
    """Four ASCII characters or one other character to a token: no tokenizer fits every model."""
    ascii_count = len(text.encode("ascii", "ignore"))
    return -(-ascii_count // 4) + len(text) - ascii_count


def bullet_tokens(bullet: Bullet) -> int:
    return estimate_tokens(bullet_line(bullet) + "\n")


def fit(bullets: Iterable[Bullet], tokens: int) -> list[Bullet]:
    """The bullets that fit, in the order given, each once. None is ever cut short."""
    kept: dict[str, Bullet] = {}
    for bullet in bullets:
        cost = bullet_tokens(bullet)
        if cost <= tokens and bullet.id not in kept:
            kept[bullet.id] = bullet
            tokens -= cost
    return list(kept.values())
