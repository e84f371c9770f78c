"""What is worth reading in a transcript, whichever host wrote it."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["ok", "failed", "denied"]


@dataclass(frozen=True)
class Entry:
    """A person's message, the agent's, or a tool call together with its result."""

    kind: Literal["user", "assistant", "tool"]
    text: str  # for a tool, its name and input, such as "Bash: npm test"
    key: str  # a digest that stays the same wherever and however often the entry is read
    result: str = ""
    status: Status = "ok"  # a person denies or interrupts a call
