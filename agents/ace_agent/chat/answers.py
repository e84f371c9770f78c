"""An answer as Markdown that shows what the model wrote. Its lists, bold and code still work."""

import re
from contextvars import ContextVar

from markdown_it import MarkdownIt

# Whether this turn's Markdown is drawn, by the web UI or a terminal. A program gets no escapes.
is_drawn: ContextVar[bool] = ContextVar("ace_is_drawn", default=False)

_PARSER = MarkdownIt("commonmark", {"html": False})
_IN_PROSE = re.compile(
    r"""(?xm)
      (?<=\w) \\<                                        # C:\Users\<name>
    | (?P<kept>
          \\.
        | (?<!`)(?P<ticks>`+)(?!`) (?:[^\n]|\n(?!\s*\n)){1,2000}? (?<!`)(?P=ticks)(?!`)
        | <https?://[^\s<>]+>
        | (?<!\S)https?://[^\s<>]+
        | ^[ *]+$ )                                      # a rule
    # Emphasis opens where a word starts, or anywhere in a script that has no spaces.
    | (?<![*/)\]0-9A-Za-z\u00c0-\u052f]) (?P<stars>\*{1,3}) (?![\s*./])
      (?P<emphasised> (?:[^\n]|\n(?!\s*\n)){1,500}? ) (?<=\S) (?P=stars) (?!\*)
    | (?<=\S) \*+ | \*+ (?=\S)                           # 2*3*4 and *.py
    | (?<=[\w)\]]) ~{1,2} (?=[\w(\[])                    # 5~10
    | <(?=[A-Za-z/!?])                                   # List<String>
    | (?<!\w) __[a-z]\w{0,60}?__ (?!\w)                  # __init__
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
    return [_IN_PROSE.sub(_escape, "\n".join(lines))] if lines else []


def _escape(match: re.Match[str]) -> str:
    if stars := match["stars"]:
        return stars + _IN_PROSE.sub(_escape, match["emphasised"]) + stars
    return match["kept"] or re.sub(r"[\W_]", r"\\\g<0>", match[0])
