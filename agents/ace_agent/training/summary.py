"""An evaluation as plain text, for a terminal of 80 columns."""

import textwrap

from ace_agent.training.comparison import arm_figures, comparisons, counted
from ace_agent.training.results import Evaluation

VERDICTS = {"better": "better", "worse": "worse", "unclear": "too thin to tell"}


def summary(evaluation: Evaluation) -> str:
    rows = [["arm", "accuracy", "95% interval", "right", "failed", "tokens", "seconds"]]
    for name, arm in arm_figures(evaluation).items():
        low, high = arm["interval"]
        counts = [f"{arm[key]:,}" for key in ("right", "failed", "tokens")]
        accuracy = [f"{arm['accuracy']:.1%}", f"{low:.1%} to {high:.1%}"]
        rows.append([name, *accuracy, *counts, f"{arm['seconds']:,.1f}"])
    blocks = [textwrap.fill(description(evaluation), 80), _table(rows)]
    blocks += [
        f"{c.arm} vs {c.against}: {points(c.difference)} points, {VERDICTS[c.verdict]}\n"
        f"  95% interval {points(c.interval[0])} to {points(c.interval[1])}; "
        f"{c.fixed:,} fixed, {c.broken:,} broken; {significance(c.p_value)}"
        for c in comparisons(evaluation)
    ]
    return "\n\n".join(blocks)


def description(evaluation: Evaluation) -> str:
    return (
        f"Playbook {evaluation.playbook}, version {evaluation.version}: "
        f"{counted(evaluation.bullets, 'bullet')}, "
        f"including {counted(evaluation.worked_examples, 'worked example')}. "
        f"{counted(len(evaluation.cases), 'case')}, answered by {evaluation.model}; "
        f"metric: {evaluation.metric}."
    )


def points(difference: float) -> str:
    return f"{difference * 100:+z.1f}"


def significance(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
        for name, *figures in rows
    )
