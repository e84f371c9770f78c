"""A task as text for a model."""

import re

from ace_agent.hooks.pointer_format import LISTS, REQUIRED, Task

_CUT = " […]"


def render(task: Task, room: int | None = None) -> str:
    """Within `room` UTF-8 bytes. The goal and the next step share it; lists get the rest."""
    goal, step = (f"{_label(name)} {_quoted(task[name])}" for name in REQUIRED)
    lists = "".join(
        f"\n{_label(name)}" + "".join(f"\n- {_quoted(item)}" for item in task[name])
        for name in LISTS
        if task.get(name)
    )
    if room is None:
        return f"{goal}\n{step}{lists}"
    goal = _cut(goal, max(room // 2, room - len(f"\n{step}{_CUT}".encode())))
    return _cut(f"{goal}\n{step}{lists}", room)


def _label(name: str) -> str:
    return name.replace("_", " ").capitalize() + ":"


def _quoted(text: str) -> str:
    """Indented and escaped, so that it can neither pose as a field nor close a wrapper."""
    text = "\n  ".join(text.strip().splitlines())
    return re.sub(r"(?i)<(?=\s*(?:/\s*)?(?:ace_|system-reminder))", "&lt;", text)


def _cut(text: str, room: int) -> str:
    if len(text.encode()) <= room:
        return text
    kept = room - len(_CUT.encode())
    return text.encode()[:kept].decode(errors="ignore") + _CUT if kept > 0 else ""
