"""Markdown lists: a heading names a section, and an item with all that it holds is a bullet."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ace_agent.base.text import storable
from ace_agent.playbook.formats import verbatim
from ace_agent.playbook.formats.entries import LineError, PlaybookFile, checked_bullet
from ace_agent.playbook.formats.lines import by_section, hanging, margin
from ace_agent.schemas.bullet import Bullet

ITEM = re.compile(r"[ \t]*(?:[-*+•]|[0-9]{1,9}[.)])(?:[^\S\r\n]+|(?=[\r\n]|$))")
_BOX = re.compile(r"\A\[[ xX]\](?:\s|$)")
_HEADING = re.compile(r"#{1,6}(?:\s+|$)")
_CLOSING_HASHES = re.compile(r"\s#+$")
_RULE = re.compile(r"([-*_])(?:[ \t]*\1){2,}|={2,}|--")
_FENCE = re.compile(r"`{3,}+(?!.*`)|~{3,}")


@dataclass
class _Item:
    line: int
    section: str
    margin: int
    text_column: int
    lines: list[str]

    def bullet(self) -> Bullet:
        first, *later = self.lines
        cut = min([self.text_column, *(margin(text) for text in later if text.strip())])
        content = _BOX.sub("", first) + "".join(_dedent(text, cut) for text in later)
        content = verbatim.from_block(content.strip())
        return checked_bullet({"section": self.section, "content": content}, self.line)


def read(lines: list[str]) -> PlaybookFile:
    body = _after_front_matter(lines)
    items: list[_Item] = []
    skipped: list[int] = []
    item: _Item | None = None
    section, after_blank = "", True
    for number, block in _blocks(lines, body):
        line, text = block[0], block[0].strip()
        if item and (not text or margin(line) >= item.margin + 2):
            item.lines += block
        elif _RULE.fullmatch(text):
            if text[0] in "=-" and skipped[-1:] == [number - 1]:  # an underlined heading
                section = lines[skipped.pop() - 1]
            item = None
        elif heading := _HEADING.match(text):
            section = verbatim.from_span(_CLOSING_HASHES.sub("", text[heading.end() :]))
            item = None
        elif mark := ITEM.match(line):
            column = len(mark[0].expandtabs(4))
            item = _Item(number, section, margin(line), column, [line[mark.end() :], *block[1:]])
            items.append(item)
        elif item and (_FENCE.match(text) or not (after_blank or text.startswith("<!--"))):
            item.lines += block
        else:
            skipped += (n for n, prose in enumerate(block, number) if prose.strip())
            item = None
        after_blank = not text
    bullets = [item.bullet() for item in items if _BOX.sub("", "".join(item.lines)).strip()]
    is_skill = any(line.startswith("name:") for line in lines[:body])
    return PlaybookFile("a skill" if is_skill else "Markdown", bullets, skipped_lines=skipped)


def write(bullets: list[Bullet], title: str) -> str:
    parts = [f"# {verbatim.span(' '.join(storable(title).split()))}\n"]
    for section, group in by_section(bullets).items():
        parts.append(f"\n## {verbatim.span(section)}\n\n")
        parts += (f"- {hanging(verbatim.block(bullet.content))}\n" for bullet in group)
    return "".join(parts)


def _after_front_matter(lines: list[str]) -> int:
    filled = ((n, line.rstrip()) for n, line in enumerate(lines, 1) if line.strip())
    if next(filled)[1] == "---" and re.match(r"[\w-]+:", next(filled, (0, ""))[1]):
        return next((n for n, line in filled if line == "---"), 0)
    return 0


def _blocks(lines: list[str], start: int) -> Iterator[tuple[int, list[str]]]:
    """Each line with its number. Fenced code and comments stay with the line that opens them."""
    rest = enumerate(lines[start:], start + 1)
    for number, line in rest:
        mark = ITEM.match(line)
        text = line[mark.end() if mark else 0 :].strip()
        block = [line]
        if fence := _FENCE.match(text):
            closing = re.compile(rf"\A\s*{fence[0]}+\s*\Z")
        elif text.startswith("<!--") and "-->" not in text:
            closing = re.compile("-->")
        else:
            yield number, block
            continue
        for _, later in rest:
            block.append(later)
            if closing.search(later):
                break
        else:
            raise LineError(number, f"this {'code fence' if fence else 'comment'} is never closed")
        yield number, block


def _dedent(line: str, columns: int) -> str:
    if line.startswith(" " * columns):
        return line[columns:]
    return " " * (margin(line) - columns) + line.lstrip(" \t")
