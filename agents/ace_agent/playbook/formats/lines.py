"""Lines as Markdown counts them, for the formats that people read."""

import re
from collections.abc import Iterable

from ace_agent.schemas.bullet import Bullet


def split(text: str) -> list[str]:
    """The lines with their endings. `str.splitlines` also breaks where no editor does."""
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)


def margin(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip(" \t"))].expandtabs(4))


def hanging(text: str) -> str:
    """Later lines are indented, so that no content can pose as a bullet or a heading."""
    return re.sub(r"(?<=[\r\n])(?=[^\r\n])", "  ", text)


def by_section(bullets: Iterable[Bullet]) -> dict[str, list[Bullet]]:
    sections: dict[str, list[Bullet]] = {}
    for bullet in bullets:
        sections.setdefault(bullet.section, []).append(bullet)
    return sections
