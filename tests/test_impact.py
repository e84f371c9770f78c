"""`ace impact`, on seeded simulations whose truth is known."""

import random

import pytest

from tests.support import traffic
from tests.support.traffic import IDS, by_topic


@pytest.fixture
def impact(ace):
    def of(*batches, playbook="default"):
        if runs := [run for batch in batches for run in batch]:
            traffic.store(runs, playbook)
        return ace("impact", "--json", "--playbook", playbook).json

    return of


@pytest.fixture
def bullets(load):
    load(*traffic.TEXTS.values())


def named(found):
    return {b["id"]: b["verdict"] for b in found["bullets"] if b["verdict"] != "unclear"}


def test_the_interval_covers_the_truth_though_turns_are_not_independent(impact):
    rng, covered = random.Random(0), 0
    for trial in range(100):
        runs = traffic.sessions(rng, 200, effect=0.1, turns=(1, 2, 12))
        low, high = impact(runs, playbook=f"trial {trial}")["interval"]
        covered += low <= 0.1 <= high
    assert 91 <= covered <= 99


@pytest.mark.parametrize(("effect", "verdict"), [(0.15, "helps"), (-0.15, "hurts"), (0, "unclear")])
def test_the_verdict_follows_the_truth(impact, ace, effect, verdict):
    found = impact(traffic.sessions(random.Random(7), 2_000, effect=effect))
    assert found["verdict"] == verdict and found["difference"] == pytest.approx(effect, abs=0.06)
    assert (found["served"]["tokens"], found["held_out"]["tokens"]) == (1_200, 900)
    assert found["served"]["sessions"] + found["held_out"]["sessions"] == 2_000
    assert "95% interval" in ace("impact").out


def test_changing_the_share_while_things_improve_fakes_no_gain(impact):
    rng = random.Random(2)
    early = traffic.sessions(rng, 3_000, share=0.5, base=0.3)
    found = impact(early, traffic.sessions(rng, 3_000, share=0.1, base=0.8))
    assert found["verdict"] == "unclear" and abs(found["difference"]) < 0.04


def test_a_period_with_no_held_out_session_fakes_no_harm(bullets, impact):
    rng, choose = random.Random(2), by_topic({})
    early = traffic.sessions(rng, 2_000, share=0.5, base=0.8, choose=choose)
    found = impact(early, traffic.sessions(rng, 2_000, share=1e-6, base=0.4, choose=choose))
    assert (found["verdict"], named(found)) == ("unclear", {}) and abs(found["difference"]) < 0.04


def test_groups_that_never_met_are_not_compared(impact):
    rng = random.Random(2)
    early = traffic.sessions(rng, 50, share=0.999999, base=1)
    found = impact(early, traffic.sessions(rng, 50, share=1e-6, base=0))
    assert (found["verdict"], found["difference"]) == ("unclear", None)


def test_the_playbooks_of_users_count_towards_their_parent(database, impact, ace, start):
    rng = random.Random(1)
    for user in range(20):
        traffic.store(traffic.sessions(rng, 15, effect=0.3), f"default/user:{user}")
    traffic.store(traffic.sessions(rng, 15), "default-2")
    found = impact()
    assert (
        found["verdict"] == "helps" and found["served"]["runs"] + found["held_out"]["runs"] == 300
    )
    assert "users' playbooks" in ace("impact").err
    page = start().get("/ace").text
    assert "The playbook helps" in page and "20 playbooks" in page


def test_thin_evidence_is_called_so_with_what_is_missing(impact, ace):
    empty = impact()
    assert (empty["difference"], empty["bullets"]) == (None, []) and "ACE_HOLDOUT" in empty[
        "summary"
    ]
    rng = random.Random(3)
    few = impact(traffic.sessions(rng, 5, share=0.5, base=0, effect=1, turns=(40,)))
    assert few["verdict"] == "unclear" and few["sessions_needed"] > 100
    assert "too little evidence" in ace("impact").out
    some = impact(traffic.sessions(rng, 300), playbook="more")
    assert f"{some['sessions_needed']:,} more rated sessions" in some["summary"]
    assert impact(traffic.sessions(rng, 20_000), playbook="more")["sessions_needed"] == 0


@pytest.mark.parametrize(
    "effects",
    [{}, {"b-5": -0.3}, {"b-6": -0.4, "b-9": 0.3}, {"b-1": -0.3, "b-5": -0.3, "b-9": -0.3}],
    ids=str,
)
def test_planted_bullets_are_named_and_those_served_beside_them_are_not(bullets, impact, effects):
    found = impact(traffic.sessions(random.Random(4), 8_000, choose=by_topic(effects)))
    assert len(found["bullets"]) == len(IDS)
    assert named(found) == {b: "helps" if effect > 0 else "hurts" for b, effect in effects.items()}
    assert {b["explained_by"] for b in found["bullets"]} - {None} <= effects.keys()


def test_bullets_that_always_go_together_are_not_told_apart(bullets, impact, ace):
    found = impact(
        traffic.sessions(random.Random(5), 1_000, choose=lambda _: {"b-1": -0.3, "b-2": 0})
    )
    assert (found["verdict"], named(found)) == ("hurts", {})
    assert [bullet["inseparable_from"] for bullet in found["bullets"]] == [["b-2"], ["b-1"]]
    assert "cannot be told apart from b-2" in ace("impact").out


@pytest.mark.parametrize("verdict", ["approve", "reject"])
def test_a_bullet_that_hurts_goes_to_review_once(database, bullets, impact, ace, stored, verdict):
    impact(traffic.sessions(random.Random(6), 4_000, choose=by_topic({"b-5": -0.5})))
    impact()
    (held,) = ace("review", "list", "--json").json
    assert "did worse" in ace("review", "list").out and "b-5" in stored()
    assert ace("review", verdict, held["id"]).code == 0
    assert named(impact()) == ({"b-5": "hurts"} if verdict == "reject" else {})
    assert ("b-5" in stored(), ace("review", "list", "--json").json) == (verdict == "reject", [])


def test_a_rewritten_bullet_does_not_answer_for_its_old_text(bullets, impact, ace):
    ace("playbook", "edit", "b-5", "Mended.")
    found = impact(traffic.sessions(random.Random(6), 4_000, choose=by_topic({"b-5": -0.5})))
    assert named(found) == {} and "b-5" not in [bullet["id"] for bullet in found["bullets"]]


@pytest.mark.parametrize("verdict", ["approve", "reject"])
def test_a_moved_bullet_keeps_its_evidence_and_its_review(bullets, impact, ace, stored, verdict):
    impact(traffic.sessions(random.Random(6), 4_000, choose=by_topic({"b-5": -0.5})))
    ace("playbook", "edit", "b-5", "--section", "billing")
    assert named(impact()) == {"b-5": "hurts"}
    (held,) = ace("review", "list", "--json").json
    assert ace("review", verdict, held["id"]).code == 0
    assert ("b-5" in stored()) == (verdict == "reject")
    ace("playbook", "edit", "b-5", "--section", "tax")
    impact()
    assert ace("review", "list", "--json").json == []


def test_the_bullets_of_a_pinned_version_are_the_ones_judged(bullets, impact, ace, env):
    env(ACE_PLAYBOOK_VERSION=1)
    assert "Answers still use version 1" in ace("playbook", "edit", "b-5", "Mended.").err
    found = impact(traffic.sessions(random.Random(6), 4_000, choose=by_topic({"b-5": -0.5})))
    assert (named(found), found["bullets"][0]["content"]) == ({"b-5": "hurts"}, "Lesson b-5.")
    assert ace("review", "list", "--json").json == []


def test_a_worker_finds_harm_with_nobody_looking(model, bullets, env, ace):
    traffic.store(traffic.sessions(random.Random(6), 4_000, choose=by_topic({"b-5": -0.5})))
    env(ACE_HOLDOUT=0.2)
    ace("worker", "--drain")
    assert [held["reason"] for held in ace("review", "list", "--json").json] == ["hurts"]


def test_the_page_leads_with_the_verdict(bullets, start):
    traffic.store(
        traffic.sessions(random.Random(6), 4_000, effect=0.3, choose=by_topic({"b-5": -0.7}))
    )
    client = start()
    assert "The playbook helps" in client.get("/ace").text
    assert "Lesson b-5." in client.get("/ace/impact?days=7").text
    assert named(client.get("/ace/api/impact").json())["b-5"] == "hurts"
    assert "did worse" in client.get("/ace/review").text


@pytest.mark.parametrize("others", [("b-1", "b-2"), IDS[:10]], ids=len)
def test_a_general_bullet_is_not_blamed_for_those_that_divide_its_runs(bullets, impact, others):
    runs = traffic.sessions(
        random.Random(8), 4_000, choose=lambda rng: {rng.choice(others): -0.3, "b-30": 0}
    )
    found = impact(runs)
    (general,) = (bullet for bullet in found["bullets"] if bullet["id"] == "b-30")
    assert named(found) == {} and set(general["inseparable_from"]) == set(others)
