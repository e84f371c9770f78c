"""Review mode holds lessons for a person."""

import pytest

from tests.support.model_server import add, delta, lesson, reflection, remove, update

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture
def held(ace):
    return lambda: ace("review", "list", "--json").json


def test_a_lesson_is_served_only_once_it_is_approved(model, env, ace, held, stored):
    env(ACE_REVIEW="true")
    assert "Held for review" in ace("ask", "Which form?", "--ground-truth", "R-17").out
    assert ace("ask", "Which form?").out.startswith("I do not know.")
    (item,) = held()
    assert lesson("Which form?", "R-17") in ace("review", "list").out
    assert ace("review", "approve", item["id"]).code == 0
    ((bullet_id, bullet),) = stored().items()
    assert bullet["evidence"] == "verified"
    assert "correct answer: R-17" in ace("playbook", "why", bullet_id).out
    assert "No lesson" in ace("review", "approve", item["id"]).error
    assert held() == []


def test_rewrites_and_removals_are_held_too_and_can_be_rejected(
    teach, model, env, ace, held, contents
):
    first, second = teach("First lesson.", "Second, unrelated.")
    env(ACE_REVIEW="true")
    model.next("reflector", reflection("lesson unrelated"))
    model.next("curator", delta(update(first, "Poisoned."), remove(second)))
    ace("ask", "Anything?")
    (item,) = held()
    assert {change["kind"] for change in item["changes"]} == {"update", "remove"}
    assert ace("review", "reject", item["id"]).code == 0
    assert (contents(), held()) == (["First lesson.", "Second, unrelated."], [])


def test_an_approval_never_overwrites_a_later_edit(teach, model, env, ace, held, contents):
    (bullet,) = teach("First lesson.")
    env(ACE_REVIEW="true")
    model.next("reflector", reflection("lesson"))
    model.next("curator", delta(update(bullet, "The Curator's text."), add("Another.")))
    ace("ask", "Anything?")
    ace("playbook", "edit", bullet, "A person's text.")
    (item,) = held()
    assert "has changed since" in ace("review", "approve", item["id"]).error
    assert (contents(), len(held())) == (["A person's text."], 1)


def test_the_plugins_review_binds_a_worker_with_other_settings(host, model, ace, held, contents):
    model.next("reflector", reflection("Guessing is fine."))
    shop = host(review=True)
    invocation_id = shop.run("Which form?")
    ace("worker", "--drain")
    assert [item["operations"][0]["content"] for item in held()] == ["Guessing is fine."]
    shop.feedback(invocation_id, correct_answer="R-17")
    ace("worker", "--drain")
    assert [item["operations"][0]["content"] for item in held()] == [lesson("Which form?", "R-17")]
    assert contents() == []


def test_the_lessons_of_agents_playbooks_wait_in_one_place(env, ace, held, start, contents):
    env(ACE_REVIEW="true")
    names = [f"default/agent:{name}" for name in "abcd"]
    for name in (*names, "default-two"):
        ace("ask", "Which form?", "--ground-truth", "R-17", "--playbook", name)
    client, items = start(), held()
    listed = client.get("/ace/api/review").json()["items"]
    assert [item["playbook"] for item in items] == [item["playbook"] for item in listed] == names
    assert client.get("/ace/api/status").json()["held"] == 4
    assert ace("playbook", "status", "--json").json["held_for_review"] == 4
    assert "default/agent:c" in client.get("/ace/review").text
    ace("review", "approve", items[0]["id"])
    ace("review", "reject", items[1]["id"])
    client.post("/ace/api/approve", json={"id": items[2]["id"]})
    client.post("/ace/api/reject", json={"id": items[3]["id"]})
    assert [len(contents("--playbook", name)) for name in names] == [1, 0, 1, 0]
    assert (held(), contents()) == ([], [])
