"""What training and evaluation report."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ace_agent.errors import QuotaError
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
    tokens: int  # those of cached replies too, so that arms can be compared
    seconds: float
    calls: int = 0  # that reached a model
    cached_calls: int = 0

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


@dataclass(frozen=True)
class Training:
    """What a training run did. The counts of bullets describe the playbook after it."""

    playbook: str
    version: int
    cases: int  # learned from, over all epochs
    failures: list[str]  # one line for each case that failed
    accuracy: float | None  # in the last epoch, each case scored before it was learned from
    val_accuracies: list[float]  # at the start, then after each epoch
    promoted_epoch: int  # 0 if the start was the best
    bullets: int
    verified: int
    worked_examples: int
    calls: int
    tokens: int
    is_capped: bool  # it stopped at `max_calls`, and can be resumed
    cached_calls: int = 0  # answered from the cache, and not among `calls`
    dollars: float | None = None  # None unless every model has a known price


@dataclass(frozen=True)
class StageStatus:
    """How far a stage has come."""

    stage: str
    done: int
    total: int
    accuracy: float | None
    bullets: int
    tokens: int


Listener = Callable[[StageStatus | str], None]


class OutOfQuota(QuotaError):
    """Training has stopped early, with this result."""

    def __init__(self, cause: QuotaError, result: Training) -> None:
        advice = "Training has kept its work, and the same command with --resume goes on."
        super().__init__(f"{cause} {advice}", cause.retry_seconds)
        self.result = result
