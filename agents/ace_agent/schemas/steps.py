"""Fitting the steps of a run into a number of characters."""

from collections.abc import Sequence

from ace_agent.schemas.text import clip

ERROR = "ERROR"  # starts a step that failed
_ENDING = 3  # steps
_GAP_CHARS = 24


def bounded_steps(steps: Sequence[str], limit: int) -> list[str]:
    """The ending stays, then the errors with the steps around them, the start, and the latest."""
    if sum(len(step) + 1 for step in steps) <= limit:
        return list(steps)
    latest = range(len(steps) - 1, -1, -1)
    # The first error is often the cause of the rest, and a repeated one says nothing new.
    errors = list({steps[n]: n for n in latest if steps[n].startswith(ERROR)}.values())
    errors = sorted(errors)[:1] + sorted(errors, reverse=True)
    around = [n + offset for offset in (-1, 1) for n in errors if 0 <= n + offset < len(steps)]
    wanted = [latest[0], *errors[:1], *latest[:_ENDING], *errors, *around, 0, *latest]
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
