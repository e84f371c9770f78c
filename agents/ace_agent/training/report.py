"""An evaluation as one HTML page that needs no script and no network."""

from pathlib import Path

import jinja2

from ace_agent.base.text import clip, storable
from ace_agent.training.comparison import arm_figures, comparisons, counted, gains, warnings
from ace_agent.training.results import Evaluation
from ace_agent.training.summary import VERDICTS, description, points, significance

_MOST_CASES = 50  # in each group, so that fixes never crowd out what broke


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
