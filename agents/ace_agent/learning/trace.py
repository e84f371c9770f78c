"""The experience stage: from what the user's own agent did to the form that learning reads."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ace_agent.base.redact import redact_and_clip
from ace_agent.base.text import clip, storable, unescaped_json
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience, serving
from ace_agent.schemas.text import HISTORY_CHARS, STEP_CHARS, TEXT_CHARS, bounded_steps
from ace_agent.selection.quotes import QuotedBullets

_SEARCHED_CHARS = 60_000  # for quotes: more than any playbook block and the part that is kept


@dataclass(frozen=True)
class Trace:
    """One run of an agent, in no framework's form, and not yet cut or redacted."""

    task: str
    answer: str
    steps: Sequence[str] = ()
    history: list[tuple[str, str]] = field(default_factory=list)
    error: str | None = None

    def experience(
        self,
        served: Sequence[Bullet],
        also_served: Collection[Bullet] = (),
        *,
        can_rerun: bool = False,
        **fields: Any,
    ) -> Experience:
        """Slow for long traces: call it in a thread. `also_served` came from other playbooks."""
        quoted = QuotedBullets([*served, *also_served])

        def clean(text: str, limit: int, *, is_answer: bool = False) -> str:
            text = quoted.strip(storable(clip(text, _SEARCHED_CHARS)), is_answer=is_answer)
            return redact_and_clip(text, limit)

        steps = [clean(step, STEP_CHARS) for step in self.steps]
        task = clean(self.task, TEXT_CHARS, is_answer=True)
        history = [(clean(q, HISTORY_CHARS), clean(a, HISTORY_CHARS)) for q, a in self.history]
        return Experience(
            task=task,
            history=history,
            steps=bounded_steps(steps, TEXT_CHARS),
            answer=clean(self.answer, TEXT_CHARS, is_answer=True),
            error=self.error and clean(self.error, STEP_CHARS),
            cited=[bullet.id for bullet in served if bullet.id in quoted.cited],
            can_rerun=can_rerun and (task, history) == (self.task, self.history),
            **serving(served),
            **fields,
        )


def as_text(value: object) -> str:
    return value if isinstance(value, str) else unescaped_json(value)


def is_failure(result: Mapping[str, Any]) -> bool:
    """Whether a tool's result reports a failure, by the common conventions."""
    fields = ("error", "error_message", "isError", "is_error", "exit_code", "returncode")
    status, text = result.get("status"), result.get("result")
    return (
        any(isinstance(v, str | int | dict | list) and v for v in map(result.get, fields))
        or (isinstance(status, str) and status.lower() in ("error", "failed", "failure"))
        or (isinstance(text, str) and text[:5].lower() == "error")
    )
