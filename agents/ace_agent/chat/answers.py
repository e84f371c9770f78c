"""An answer as Markdown that shows what the model wrote. Its lists, bold and code still work."""

import re

from markdown_it import MarkdownIt

_PARSER = MarkdownIt("commonmark", {"html": False})
_IN_PROSE = re.compile(
    r"""(?x)
      (?P<kept>
          \\.
        | (?<!`)(?P<ticks>`+)(?!`) (?:[^\n]|\n(?!\s*\n)){1,2000}? (?<!`)(?P=ticks)(?!`)
        | <https?://[^\s<>]+>
        | (?<!\S)https?://[^\s<>]+ )
    | <(?=[A-Za-z/!?])                                   # List<String>
    | (?<=[A-Za-z0-9)\]]) [*~]{1,2} (?=[A-Za-z0-9(\[])    # 2*3*4 and 5~10
    | (?<!\w) __(?=[a-z]\w*__) | (?<=[a-z])__(?!\w)       # __init__
    | (?<=!)\[                                           # an image, which the browser would fetch
    """
)


def as_written(answer: str) -> str:
    lines = re.split(r"\r\n?|\n", answer)
    # A fence that is never closed gives itself away by taking in a paragraph added after it.
    blocks = _PARSER.parse("\n".join([*lines, "", "end"]))
    parts, done = [], 0
    for block in blocks:
        if block.type in ("fence", "code_block") and block.map:
            start, end = block.map
            parts += [*_escaped(lines[done:start]), *lines[start:end]]
            parts += [block.markup] if end > len(lines) + 1 else []
            done = end
    return "\n".join([*parts, *_escaped(lines[done:])])


def _escaped(lines: list[str]) -> list[str]:
    def escape(match: re.Match[str]) -> str:
        return match["kept"] or "".join(f"\\{character}" for character in match[0])

    return [_IN_PROSE.sub(escape, "\n".join(lines))] if lines else []
