"""Text as it is stored and compared, and the steps of a run fitted to a length."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from typing import Annotated, Any

from pydantic import BeforeValidator

from ace_agent.base.text import clip, storable

ERROR = "ERROR"  # starts a step that failed
USER = "USER"  # starts what a person said in the middle of a run
ATTACHMENT = "[attachment: "  # starts what stands in for a file that is not kept
# What a run of the user's agent keeps of its task, of its answer, and of all its steps together.
TEXT_CHARS = 12_000
STEP_CHARS = 1_500  # that a step keeps even when others need the room
HISTORY_CHARS = 2_000  # of the question and of the answer before it
EARLIER_TURNS, EARLIER_CHARS = 5, 4_000  # of the exchanges before that one, together
SETUP_CHARS = 4_000  # of the agent's instruction, and of all its tools' descriptions
_ENDING = 3  # steps
_URGENT = 8  # steps that come before what surrounds the errors
_GAP_CHARS = 24
_LEAST_LINE_CHARS = 60


def says(text: str, phrase: str) -> bool:
    """Whether the text holds the phrase as whole words, case, spacing and emphasis aside."""
    text, phrase = (" ".join(re.sub("[*`]", "", t).casefold().split()) for t in (text, phrase))
    body = re.escape(phrase.rstrip(".!。") or phrase)
    # ASCII, because Chinese and Japanese have no spaces. 4 is not in 4.5, 1,004 or -4.
    return bool(re.search(rf"(?<![\w-])(?<!\d[.,]){body}(?![\w-]|[.,]\d)", text, re.ASCII))


def _as_text(value: Any) -> Any:
    if isinstance(value, int | float):
        return str(value)
    return storable(value) if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_as_text)]


def fair_share(texts: Iterable[str], limit: int) -> int:
    """The length at which texts fit together as lines. Short ones leave their room to others."""
    lengths = sorted(map(len, texts))
    room = limit - len(lengths)
    for number, length in enumerate(lengths):
        if length > (share := room // (len(lengths) - number)):
            return share
        room -= length
    return limit


def bounded_turns(turns: Sequence[tuple[str, str]], limit: int) -> list[tuple[str, str]]:
    """The latest few exchanges, cut to fit together."""
    turns = turns[-EARLIER_TURNS:]
    share = fair_share(chain.from_iterable(turns), limit)
    return [(clip(asked, share), clip(answered, share)) for asked, answered in turns]


def bounded_lines(lines: Sequence[str], limit: int) -> list[str]:
    """As many of the first lines as can each have a useful share."""
    lines = lines[: limit // _LEAST_LINE_CHARS]
    share = fair_share(lines, limit)
    return [clip(line, share) for line in lines]


def bounded_steps(steps: Sequence[str], limit: int) -> list[str]:
    """Every step stays while each can have a useful share.

    Beyond that the ending stays, then errors with their neighbours, people's words, and the latest.
    """
    least = min(120, limit // 4)
    if (share := fair_share(steps, limit)) >= max(limit // 12, least):
        return [clip(step, share) for step in steps]
    latest = range(len(steps) - 1, -1, -1)
    # The first error is often the cause of the rest, and a repeated one says nothing new.
    errors = list({steps[n]: n for n in latest if steps[n].startswith(ERROR)}.values())
    errors = sorted(errors)[:1] + sorted(errors, reverse=True)
    people = [n for n in latest if steps[n].startswith(USER)]
    # What mends a failure tends to follow it closely.
    around = [
        n + offset for offset in (1, -1, 2, 3) for n in errors if 0 <= n + offset < len(steps)
    ]
    urgent = [n for pair in zip_longest(people, errors) for n in pair if n is not None]
    wanted = [latest[0], *errors[:1], *latest[:_ENDING], *urgent[:_URGENT], *around, *urgent]
    wanted += [0, *latest]
    kept: dict[int, str] = {}
    room = limit - _GAP_CHARS
    for number in dict.fromkeys(wanted):
        step = clip(steps[number], max(limit // 8, least))
        if len(step) + _GAP_CHARS <= room:
            kept[number] = step
            room -= len(step) + _GAP_CHARS
    result, expected = [], 0
    for number in sorted(kept):
        if number > expected:
            result.append(f"[{number - expected:,} left out]")
        result.append(kept[number])
        expected = number + 1
    return result
