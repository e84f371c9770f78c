import json
import math

import pytest

from ace_agent.schemas.task import Case, CurvePoint
from ace_agent.training.comparison import accuracy_interval, as_json, comparisons, warnings
from ace_agent.training.report import render_report, summary
from ace_agent.training.results import Arm, Attempt, Evaluation
from tests.support.browser import page_at

HOSTILE = '</title></dd><script>document.title="x"</script><img src=x>{{ 7*7 }}'


def arm(scores):
    attempts = [s if isinstance(s, Attempt) else Attempt("an answer", s) for s in scores]
    return Arm(attempts, tokens=123 * len(attempts), seconds=1.5)


def evaluation(arms, **fields):
    count = len(arms["playbook"])
    cases = [Case(question=f"Q{i}?", answer="A", origin=f"t.csv, line {i}") for i in range(count)]
    usual = {"playbook": "default", "version": 3, "model": "openai/m", "metric": "exact"}
    usual |= {"cases": cases, "bullets": 9, "worked_examples": 2}
    return Evaluation(arms={name: arm(s) for name, s in arms.items()}, **usual | fields)


def paired(fixed, broken, same=0, **fields):
    none = [0] * fixed + [1] * (broken + same)
    return evaluation({"playbook": [1] * fixed + [0] * broken + [1] * same, "none": none}, **fields)


def hostile():
    arms = {"playbook": [Attempt(HOSTILE, 1)], "none": [Attempt("", 0, HOSTILE)]}
    cases = [Case(question=HOSTILE + "w" * 9000, answer=HOSTILE, origin=HOSTILE)]
    return evaluation(arms, cases=cases, playbook=HOSTILE, model=HOSTILE, metric=HOSTILE)


def test_wilsons_interval():
    assert accuracy_interval(arm([1] * 8 + [0] * 2)) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert accuracy_interval(arm([0] * 10)) == pytest.approx((0, 0.2775), abs=1e-4)
    assert accuracy_interval(arm([1] * 10))[1] == 1


@pytest.mark.parametrize(
    ("fixed", "broken", "p_value", "verdict"),
    [
        (0, 0, 1, "unclear"),
        (5, 0, 1 / 16, "unclear"),
        (6, 0, 1 / 32, "better"),
        (2, 10, 158 / 4096, "worse"),
        (50_000, 50_000, 1, "unclear"),
    ],
)
def test_the_sign_test(fixed, broken, p_value, verdict):
    (found,) = comparisons(paired(fixed, broken, same=4))
    assert (found.fixed, found.broken, found.verdict) == (fixed, broken, verdict)
    assert found.p_value == pytest.approx(p_value)
    assert found.interval[0] < found.difference < found.interval[1]


@pytest.mark.parametrize("n", [5, 10, 30])
@pytest.mark.parametrize(("fix", "harm"), [(0.05, 0.05), (0.3, 0.05), (0.5, 0.01), (0.4, 0.4)])
def test_the_paired_interval_covers_the_truth_with_few_cases(n, fix, harm):
    covered = 0
    for fixed in range(n + 1):
        for broken in range(n + 1 - fixed):
            same = n - fixed - broken
            low, high = comparisons(paired(fixed, broken, same))[0].interval
            ways = math.comb(n, fixed) * math.comb(n - fixed, broken)
            chance = ways * fix**fixed * harm**broken * (1 - fix - harm) ** same
            covered += chance * (low <= fix - harm <= high)
    assert covered > 0.92  # The least here is 92.8%, at five cases.


def test_many_small_gains_do_not_hide_large_losses():
    arms = {"playbook": [0.01] * 80 + [0] * 20, "none": [0] * 80 + [1] * 20}
    assert comparisons(evaluation(arms))[0].verdict == "unclear"


def test_json_and_summary_of_every_arm():
    scores = {"playbook": [1, 1], "lessons": [1, 0.5], "examples": [1, 0], "none": [0, 0]}
    result = evaluation({name: s * 500 for name, s in scores.items()}, model="local/" + "m" * 90)
    found = as_json(result)
    assert json.loads(json.dumps(found)) == found
    assert (found["cases"], found["warnings"]) == (1000, [])
    assert (found["arms"]["lessons"]["accuracy"], found["arms"]["lessons"]["right"]) == (0.75, 500)
    assert [(c["arm"], c["against"], c["difference"]) for c in found["comparisons"]] == [
        ("playbook", "none", 1),
        ("playbook", "examples", 0.5),
        ("playbook", "lessons", 0.25),
        ("lessons", "none", 0.75),
    ]
    assert "playbook vs examples: +50.0 points, better" in summary(result)
    assert max(map(len, summary(result).splitlines())) <= 80


def test_warnings():
    arms = {"playbook": [1, Attempt("", 0, "timed\nout"), Attempt("", 0, "x")], "none": [0] * 3}
    few, thin, overlap, failed = warnings(evaluation(arms, overlap=1))
    assert "Only 3 cases" in few
    assert "too thin to tell playbook from none" in thin
    assert "1 of 3 cases" in overlap
    assert failed.startswith("2 cases failed in the playbook arm and counted as wrong")
    assert failed.endswith("t.csv, line 1: timed out")


def test_the_report_caps_cases_and_keeps_the_broken_ones():
    page = render_report(paired(70, 2, same=5))
    assert "88.3 points better" in page
    assert "Fixed: 70 cases, of which the first 50 are shown" in page
    assert page.count("<article>") == 52
    assert "Q71?" in page


def test_a_single_arm_shows_its_wrong_cases():
    page = render_report(evaluation({"playbook": [1, 0.5]}))
    assert "Q1?" in page
    assert "Q0?" not in page


@pytest.mark.parametrize(
    ("values", "dots"), [([], 0), ([None], 0), ([0.0], 1), ([0.2, None, 1.0], 2)]
)
def test_the_curve_draws_what_was_measured(values, dots):
    curve = [CurvePoint(cases=i, bullets=i, val_accuracy=v) for i, v in enumerate(values)]
    page = render_report(paired(1, 0, curve=curve))
    assert page.count("<title>validation") == dots
    assert ("no learning curve" in page) == (not dots)


def test_text_is_escaped_and_clipped():
    page = render_report(hostile())
    assert not any(text in page for text in ("<script", "<img", "http:", "https:", "w" * 500))


@pytest.mark.browser
def test_hostile_text_stays_text_and_fits_a_phone(tmp_path):
    path = tmp_path / "report.html"
    path.write_text(render_report(hostile()), encoding="utf-8")
    with page_at(path.as_uri()) as page:
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.locator("script, img").count() == 0
        assert page.locator("dd").all_inner_texts() == [HOSTILE] * 3
        assert page.title().endswith(HOSTILE)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
