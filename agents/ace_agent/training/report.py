"""An evaluation as text for 80 columns, or as one HTML page with no script and no network."""

import textwrap
from pathlib import Path

import jinja2

from ace_agent.base.text import clip, storable
from ace_agent.training.comparison import arm_figures, comparisons, counted, gains, warnings
from ace_agent.training.results import Evaluation

VERDICTS = {"better": "better", "worse": "worse", "unclear": "too thin to tell"}
_MOST_CASES = 50  # in each group, so that fixes never crowd out what broke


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
    if cached := sum(arm.cached_calls for arm in evaluation.arms.values()):
        made = sum(arm.calls for arm in evaluation.arms.values())
        blocks.append(f"{counted(made, 'model call')} made, and {cached:,} saved by the cache.")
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


def render_report(evaluation: Evaluation) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        clip=clip,
        counted=counted,
        points=points,
        significance=significance,
        percent="{:.1%}".format,
        grouped="{:,}".format,
    )
    page = environment.get_template("report.html.j2").render(
        evaluation=evaluation,
        description=description(evaluation),
        arms=arm_figures(evaluation),
        comparisons=comparisons(evaluation),
        verdicts=VERDICTS,
        warnings=warnings(evaluation),
        curves=_curves(evaluation),
        groups=_groups(evaluation),
        most=_MOST_CASES,
    )
    return storable(page)


def _curves(evaluation: Evaluation) -> dict[str, list[tuple[int, float]]]:
    """Each series that has any measurement, as (cases, accuracy)."""
    series = {
        "training": [(point.cases, point.train_accuracy) for point in evaluation.curve],
        "validation": [(point.cases, point.val_accuracy) for point in evaluation.curve],
    }
    return {
        name: known
        for name, values in series.items()
        if (known := [(cases, accuracy) for cases, accuracy in values if accuracy is not None])
    }


def _groups(evaluation: Evaluation) -> dict[str, list[int]]:
    """The positions of the cases worth reading."""
    playbook = evaluation.arms["playbook"]
    if "none" not in evaluation.arms:
        return {"Wrong": [i for i, attempt in enumerate(playbook.attempts) if attempt.score < 1]}
    changes = gains(playbook, evaluation.arms["none"])
    return {
        "Broken": [i for i, change in enumerate(changes) if change < 0],
        "Fixed": [i for i, change in enumerate(changes) if change > 0],
    }
