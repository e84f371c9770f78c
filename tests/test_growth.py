"""Votes, merges, retirement and archiving."""

import pytest

from tests.support.model_server import Http, add, answer, delta, reflection, remove, update

OPPOSITES = [
    *("Always round fees up.", "Never round fees up."),
    *("Escalate refunds over $50.", "Escalate refunds over $500."),
    *("Take the root when x > 0.", "Take the root when x < 0."),
    *("Convert EUR to USD.", "Convert USD to EUR."),
]


def sourced(content, question, **fields):
    return {"content": content, "sources": [{"question": question}], **fields}


@pytest.fixture
def inactive(ace):
    return lambda: ace("playbook", "export").json["inactive"]


@pytest.fixture
def tag(model, ace):
    def give(bullet_id, verdict, *flags):
        model.next("reflector", reflection(tags={bullet_id: verdict}))
        return ace("ask", "Anything?", *flags).out

    return give


def test_a_repeat_is_a_vote_that_brings_its_source(load, model, ace, stored):
    load("Check the units.")
    model.next("curator", delta(add("check  the UNITS.")))
    ace("ask", "How many metres?")
    (bullet,) = stored().values()
    assert (bullet["content"], bullet["helpful"]) == ("Check the units.", 1)
    assert [source["question"] for source in bullet["sources"]] == ["How many metres?"]


def test_similarity_alone_never_merges(model, teach, ace, env, contents):
    env(ACE_EMBEDDINGS="openai/scripted")
    teach(*OPPOSITES)
    model.always["curator"] = delta()
    assert ace("playbook", "refine", "--json").json["groups"] == 4
    assert contents() == OPPOSITES


@pytest.mark.parametrize(
    "operations",
    [
        [update("b-1", "Round up to cents, last."), remove("b-2", merged_into="b-1")],
        [remove("b-2"), update("b-1", "Round up to cents, last.")],
        [remove("b-1"), remove("b-2"), add("Round up to cents, last.")],
    ],
    ids=["named", "implied", "superseded"],
)
@pytest.mark.parametrize("command", [("ask", "Rounding?"), ("playbook", "refine")])
def test_a_merge_keeps_counters_and_sources(load, model, ace, stored, operations, command):
    load(sourced("Round up to cents.", "A?", helpful=2), sourced("Round up last.", "B?", harmful=1))
    model.next("reflector", reflection("Round up."))
    model.next("curator", delta(*operations))
    assert ace(*command).code == 0
    (bullet,) = stored().values()
    assert (bullet["content"], bullet["helpful"], bullet["harmful"]) == (
        "Round up to cents, last.",
        2,
        1,
    )
    assert {"A?", "B?"} <= {source["question"] for source in bullet["sources"]}


@pytest.mark.parametrize(
    ("first", "operations"),
    [
        ({}, [remove("b-1"), remove("b-2")]),
        ({}, [remove("b-1", merged_into="b-2"), remove("b-2", merged_into="b-1")]),
        ({}, [update("b-2", "x" * 5000), remove("b-1", merged_into="b-2")]),
        ({"pinned": True}, [update("b-1", "Other."), remove("b-1", merged_into="b-2")]),
        ({"evidence": "feedback"}, [update("b-1", "Other."), remove("b-1", merged_into="b-2")]),
    ],
    ids=["both", "circular", "heir refused", "pinned", "stronger"],
)
def test_refining_never_loses_a_lesson(load, model, ace, stored, first, operations):
    load({"content": "Round up to cents.", **first}, "Round up last.")
    before = stored()
    model.next("curator", delta(*operations))
    assert "Refused" in ace("playbook", "refine").err
    assert stored() == before


def test_a_dry_run_shows_the_merge_and_changes_nothing(load, model, ace, stored):
    load("Round up to cents.", "Round up last.", "Walk the dog.")
    before = stored()
    model.next("curator", delta(remove("b-2")))
    assert (
        "- [b-2] Round up last.\n  (merged into b-1)" in ace("playbook", "refine", "--dry-run").out
    )
    assert list(model.calls[0].bullets) == ["b-1", "b-2"]
    assert stored() == before
    model.always["curator"] = Http(401)
    assert "API key" in ace("playbook", "refine").error


def test_a_bullet_retires_at_minus_five_and_is_kept(load, tag, stored, inactive, model, ace):
    (bullet,) = load({"content": "Guess.", "helpful": 1, "neutral": 50})
    tag(bullet, "harmful")
    assert bullet in stored()
    assert "**Retired**" in tag(bullet, "harmful")
    assert inactive()[bullet]["status"] == "retired"
    model.next("curator", delta(add("Guess.")))
    assert "was retired" in ace("ask", "Again?").out
    ace("playbook", "restore", bullet)
    tag(bullet, "helpful")
    assert bullet in stored()


def test_scores_are_settings(load, tag, env, stored):
    (bullet,) = load("Guess.")
    env(ACE_NEUTRAL_SCORE=-1, ACE_RETIRE_SCORE=-2)
    tag(bullet, "neutral")
    assert bullet in stored()
    tag(bullet, "neutral")
    assert stored() == {}


def test_only_evidence_as_strong_retires_a_bullet_and_none_a_pinned_one(load, tag, stored):
    backed, pinned = load(
        {"content": "A.", "evidence": "verified"}, {"content": "B.", "pinned": True}
    )
    for _ in range(3):
        tag(backed, "harmful")
        tag(pinned, "harmful")
    assert [bullet["harmful"] for bullet in stored().values()] == [3, 3]
    for _ in range(2):
        tag(backed, "harmful", "--ground-truth", "Something else")
    assert backed not in stored()


def test_past_the_size_limit_the_weakest_are_archived(load, env, ace, contents, inactive):
    env(ACE_MAX_BULLETS=3)
    load(
        {"content": "Pinned.", "harmful": 1, "pinned": True},
        {"content": "Strong.", "helpful": 5},
        {"content": "Weak.", "helpful": 1},
    )
    ace("playbook", "add", "New.")
    assert contents() == ["Pinned.", "Strong.", "New."]
    assert inactive()["b-3"]["status"] == "archived"
    load(*(f"Bulk {number}." for number in range(10)), {"content": "Proven.", "helpful": 3})
    assert contents() == ["Pinned.", "Strong.", "Proven."]


def test_superseded_advice_stays_away_and_its_heir_starts_clean(load, model, ace, tag, contents):
    load({"content": "The refund limit is $50.", "harmful": 1}, "Wait a week.")
    ace("playbook", "remove", "b-2")
    model.next("generator", answer("$50"), answer("$500"))
    model.next("reflector", reflection("The refund limit changed."))
    model.next("curator", delta(remove("b-1"), add("The refund limit is $500.")))
    ace("ask", "What is the limit?", "--ground-truth", "$500")
    model.next("curator", delta(add("The refund limit is $50."), add("Wait a week.")))
    ace("ask", "Anything?")
    tag("general-00003", "harmful", "--ground-truth", "Something else")
    assert contents() == ["The refund limit is $500."]
