"""How sure an evaluation is: intervals, paired tests, and the warnings that follow from them."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import NormalDist, fmean
from typing import Any, Literal

from ace_agent.base.text import one_line
from ace_agent.training.results import Arm, Evaluation

_Z = NormalDist().inv_cdf(0.975)
_FEW_CASES = 30
_PAIRS = [
    ("playbook", "none"),
    ("playbook", "examples"),
    ("playbook", "lessons"),
    ("lessons", "none"),
]


@dataclass(frozen=True)
class Comparison:
    """One arm against another, case by case."""

    arm: str
    against: str
    difference: float  # in accuracy, -1 to 1
    interval: tuple[float, float]
    fixed: int  # cases that scored higher
    broken: int  # cases that scored lower
    p_value: float
    verdict: Literal["better", "worse", "unclear"]


def accuracy_interval(arm: Arm) -> tuple[float, float]:
    """Wilson's 95% interval. Partial credit varies less than 0 or 1, so there it errs wide."""
    mean, weight = arm.accuracy, _Z**2 / len(arm.attempts)
    centre, half = mean + weight / 2, math.sqrt(weight * mean * (1 - mean) + weight**2 / 4)
    low, high = (centre - half) / (1 + weight), (centre + half) / (1 + weight)
    return max(0.0, min(low, mean)), min(1.0, max(high, mean))  # against rounding at 0 and 1


def comparisons(evaluation: Evaluation) -> list[Comparison]:
    """The most telling first."""
    return [_compare(evaluation, *pair) for pair in _PAIRS if evaluation.arms.keys() >= set(pair)]


def gains(arm: Arm, against: Arm) -> list[float]:
    return [a.score - b.score for a, b in zip(arm.attempts, against.attempts, strict=True)]


def warnings(evaluation: Evaluation) -> list[str]:
    total, found = len(evaluation.cases), []
    if total < _FEW_CASES:
        found.append(
            f"Only {counted(total, 'case')}: the evidence is thin. Use at least {_FEW_CASES}."
        )
    found += [
        f"The evidence is too thin to tell {c.arm} from {c.against}: "
        f"{c.fixed:,} fixed and {c.broken:,} broken could be chance."
        for c in comparisons(evaluation)
        if c.verdict == "unclear"
    ]
    if evaluation.overlap:
        found.append(
            f"Overlap with the training data: {evaluation.overlap:,} of {counted(total, 'case')}. "
            "Accuracy on new questions may be lower."
        )
    for name, arm in evaluation.arms.items():
        if failed := [i for i, attempt in enumerate(arm.attempts) if attempt.error is not None]:
            origin = evaluation.cases[failed[0]].origin or f"case {failed[0] + 1}"
            found.append(
                f"{counted(len(failed), 'case')} failed in the {name} arm and counted as wrong. "
                f"The first was {origin}: {one_line(arm.attempts[failed[0]].error)}"
            )
    return found


def arm_figures(evaluation: Evaluation) -> dict[str, dict[str, Any]]:
    """In one order whatever ran first, with the playbook last."""
    return {
        name: {
            "accuracy": arm.accuracy,
            "interval": list(accuracy_interval(arm)),
            "right": sum(attempt.score == 1 for attempt in arm.attempts),
            "failed": sum(attempt.error is not None for attempt in arm.attempts),
            "calls": arm.calls,
            "cached_calls": arm.cached_calls,
            "tokens": arm.tokens,
            "seconds": round(arm.seconds, 3),
        }
        for name in ("none", "examples", "lessons", "playbook")
        if (arm := evaluation.arms.get(name))
    }


def as_json(evaluation: Evaluation) -> dict[str, Any]:
    facts = ("playbook", "version", "model", "metric", "bullets", "worked_examples", "overlap")
    return {
        "cases": len(evaluation.cases),
        **{fact: getattr(evaluation, fact) for fact in facts},
        "arms": arm_figures(evaluation),
        "comparisons": [asdict(c) | {"interval": [*c.interval]} for c in comparisons(evaluation)],
        "warnings": warnings(evaluation),
    }


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _compare(evaluation: Evaluation, arm: str, against: str) -> Comparison:
    changes = gains(evaluation.arms[arm], evaluation.arms[against])
    fixed, broken = sum(c > 0 for c in changes), sum(c < 0 for c in changes)
    low, high = _paired_interval(changes)
    p_value = _sign_test(fixed, broken)
    # Both must agree: under partial credit, many small gains can hide a few large losses.
    verdict: Literal["better", "worse", "unclear"] = "unclear"
    if p_value < 0.05 and low > 0 and fixed > broken:
        verdict = "better"
    elif p_value < 0.05 and high < 0 and broken > fixed:
        verdict = "worse"
    return Comparison(arm, against, fmean(changes), (low, high), fixed, broken, p_value, verdict)


def _paired_interval(changes: Sequence[float]) -> tuple[float, float]:
    """Bonett and Price's: an imagined fix and break stop a few like cases from looking certain."""
    padded = [*changes, 1.0, -1.0]
    mean = fmean(padded)
    half = _Z * math.sqrt(fmean((change - mean) ** 2 for change in padded) / len(padded))
    return max(-1.0, mean - half), min(1.0, mean + half)


def _sign_test(fixed: int, broken: int) -> float:
    """Exact and two-sided. In logarithms, as the whole numbers run to thousands of digits."""
    n = fixed + broken
    shared = math.lgamma(n + 1) - n * math.log(2)
    tail = math.fsum(
        math.exp(shared - math.lgamma(k + 1) - math.lgamma(n - k + 1))
        for k in range(min(fixed, broken) + 1)
    )
    return min(1.0, 2 * tail)
