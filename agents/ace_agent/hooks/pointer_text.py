"""A task as text for a model."""

from ace_agent.hooks.pointer_format import LISTS, REQUIRED, Task
from ace_agent.hooks.serving import inert

_CUT = " […]"


def render(task: Task, room: int | None = None) -> str:
    """Within `room` UTF-8 bytes. The goal and the next step share it; lists get the rest."""
    goal, step = (f"{_label(name)} {inert(task[name])}" for name in REQUIRED)
    lists = "".join(
        f"\n{_label(name)}" + "".join(f"\n- {inert(item)}" for item in task[name])
        for name in LISTS
        if task.get(name)
    )
    if room is None:
        return f"{goal}\n{step}{lists}"
    goal = _cut(goal, max(room // 2, room - len(f"\n{step}{_CUT}".encode())))
    return _cut(f"{goal}\n{step}{lists}", room)


def _label(name: str) -> str:
    return name.replace("_", " ").capitalize() + ":"


def _cut(text: str, room: int) -> str:
    if len(text.encode()) <= room:
        return text
    kept = room - len(_CUT.encode())
    return text.encode()[:kept].decode(errors="ignore") + _CUT if kept > 0 else ""
