"""Fitting the steps of a run into a number of characters."""

from collections.abc import Sequence
from itertools import zip_longest

from ace_agent.schemas.text import clip

ERROR = "ERROR"  # starts a step that failed
USER = "USER"  # starts what a person said in the middle of a run
_ENDING = 3  # steps
_URGENT = 8  # steps that come before what surrounds the errors
_GAP_CHARS = 24


def bounded_steps(steps: Sequence[str], limit: int) -> list[str]:
    """The ending stays, then errors with their neighbours, people's words, and the latest."""
    if sum(len(step) + 1 for step in steps) <= limit:
        return list(steps)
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
        step = clip(steps[number], max(limit // 8, min(120, limit // 4)))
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
