"""What `ace impact` and the page report."""

from typing import Literal

from pydantic import BaseModel, Field

Finding = Literal["helps", "hurts", "unclear"]
FEWEST_SESSIONS = 10  # rated, in each group, for any verdict
GROUP_ROWS = {
    "score": "Right",
    "sessions": "Rated sessions",
    "rated": "Rated runs",
    "runs": "All runs",
    "tokens": "Tokens a run",
    "steps": "Steps a run",
    "tool_errors": "Tool errors a run",
    "failures": "Ended in an error",
}


class Group(BaseModel):
    runs: int = 0
    rated: int = Field(default=0, description="Runs that a person or the owner's judge scored.")
    sessions: int = Field(default=0, description="Those with a rated run.")
    score: float | None = Field(default=None, description="0 to 1. Each session counts once.")
    tokens: float | None = Field(default=None, description="For each run, like those below.")
    steps: float | None = None
    tool_errors: float | None = None
    failures: float | None = Field(default=None, description="The share that ended in an error.")

    def shown(self, name: str) -> str:
        value: float | None = getattr(self, name)
        if value is None:
            return "-"
        forms = {"score": ".1%", "failures": ".1%", "steps": ".1f", "tool_errors": ".2f"}
        return format(value, forms.get(name, ",.0f"))


class BulletImpact(BaseModel):
    id: str
    content: str
    verdict: Finding
    difference: float
    interval: tuple[float, float] = Field(description="At 95%, with no correction.")
    p_value: float = Field(description="Corrected for the number of bullets tested.")
    served: int = Field(description="Rated sessions that were served it.")
    held_out: int = Field(description="Rated sessions that would have been.")
    inseparable_from: list[str] = Field(
        default=[], description="Its runs differ, but these bullets could be the cause as well."
    )
    explained_by: str | None = Field(
        default=None, description="Its runs differ only where this bullet was served too."
    )


class Impact(BaseModel):
    playbook: str
    verdict: Finding = "unclear"
    summary: str = ""
    difference: float | None = Field(default=None, description="Served minus held out, -1 to 1.")
    interval: tuple[float, float] | None = Field(default=None, description="At 95%.")
    sessions_needed: int | None = Field(
        default=None, description="About how many more rated sessions would give a verdict."
    )
    includes_children: bool = Field(
        default=False, description="Of its agents' and users' playbooks: runs, but no bullets."
    )
    served: Group = Group()
    held_out: Group = Group()
    bullets: list[BulletImpact] = Field(default=[], description="Those that hurt come first.")


def points(difference: float) -> str:
    return f"{100 * difference:+.1f}"


def with_interval(difference: float, interval: tuple[float, float]) -> str:
    low, high = map(points, interval)
    return f"{points(difference)} points (95% interval {low} to {high})"
