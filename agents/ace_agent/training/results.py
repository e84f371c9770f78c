"""What evaluation finds."""

from dataclasses import dataclass, field

from ace_agent.schemas.task import Case, CurvePoint


@dataclass(frozen=True)
class Attempt:
    """One answer to one case. A failed attempt has an `error`, and scores 0."""

    answer: str
    score: float  # 0 to 1; only 1 is right
    error: str | None = None


@dataclass(frozen=True)
class Arm:
    """One way of answering, tried on every case."""

    attempts: list[Attempt]  # in the order of the cases
    tokens: int
    seconds: float

    @property
    def accuracy(self) -> float:
        return sum(attempt.score for attempt in self.attempts) / len(self.attempts)


@dataclass(frozen=True)
class Evaluation:
    """`arms` always has "playbook", and may have "none", "examples" and "lessons"."""

    playbook: str
    version: int
    model: str
    metric: str
    cases: list[Case]
    arms: dict[str, Arm]
    bullets: int
    worked_examples: int  # of those bullets
    overlap: int = 0  # cases whose question was also trained on
    curve: list[CurvePoint] = field(default_factory=list)  # of the playbook's last training
