"""Feedback that comes after the run."""

import asyncio

import pytest
from google.genai import types

import ace_agent
from tests.support.chat import Chat
from tests.support.host import agent, using
from tests.support.model_server import add, delta, lesson, reflection
from tests.support.processes import wait_until

pytestmark = pytest.mark.usefixtures("database")


def test_a_correction_is_verified_on_an_agent_that_only_calls_a_model(host, stored):
    shop = host()
    receipt = ace_agent.feedback(shop.run("Which form?"), correct_answer="R-17")
    assert (receipt.playbooks, receipt.duplicate) == (["default"], False)
    shop.drain()
    (bullet,) = stored().values()
    assert (bullet["content"], bullet["evidence"]) == (lesson("Which form?", "R-17"), "verified")


def test_a_replay_runs_on_the_agents_own_event_loop(host, env, stored):
    env(ACE_IN_PROCESS_WORKER=None)
    loops = []
    shop = host()
    answer = shop.root.model.reply
    shop.root.model.reply = lambda r: loops.append(asyncio.get_running_loop()) or answer(r)

    async def serve():
        await shop.plugin.feedback(await shop.ask("Which form?"), correct_answer="R-17")
        await asyncio.to_thread(wait_until, lambda: len(loops) == 3)
        await shop.plugin.drain()

    asyncio.run(serve())
    assert loops[0] is loops[1]
    assert [bullet["evidence"] for bullet in stored().values()] == ["verified"]


@pytest.mark.parametrize(
    ("replay", "runs", "evidence"), [(None, 1, "feedback"), (True, 3, "verified")]
)
def test_tools_are_rerun_only_if_asked(replay, runs, evidence, host, stored, model):
    sent = []

    def send():
        sent.append("a parcel")

    shop = host(agent(using("send"), tools=[send]), replay=replay)
    shop.feedback(shop.run("Which form?"), correct_answer="R-17")
    shop.drain()
    assert len(sent) == runs
    assert [bullet["evidence"] for bullet in stored().values()] == [evidence]
    assert model.calls_to("generator") == []


@pytest.mark.parametrize(
    "fields", [{"before_agent_callback": lambda callback_context: None}, {"instruction": "{name?}"}]
)
def test_an_agent_with_code_or_state_of_its_own_is_not_rerun(fields, host):
    shop = host(agent(**fields))
    shop.feedback(shop.run("Which form?"), correct_answer="R-17")
    shop.drain()
    assert len(shop.root.model.requests) == 1


def test_a_worker_without_the_agent_does_not_replay_on_the_generator(host, ace, stored, model):
    shop = host()
    shop.feedback(shop.run("Which form?"), correct_answer="R-17")
    assert ace("worker", "--drain").code == 0
    assert [bullet["evidence"] for bullet in stored().values()] == ["feedback"]
    assert model.calls_to("generator") == []


def test_the_same_feedback_counts_once(host, load, model, stored):
    load("Be brief.")
    model.always["reflector"] = reflection(tags={"b-1": "helpful"})
    shop = host()
    invocation_id = shop.run("Hello")
    first = ace_agent.feedback(invocation_id, score=1, comment="Good")
    shop.drain()
    second = shop.feedback(invocation_id, score=1.0, comment=" Good ")
    shop.drain()
    assert (first.duplicate, second.duplicate) == (False, True)
    assert stored()["b-1"]["helpful"] == 1


def test_feedback_is_about_the_bullets_as_they_were_served(host, load, ace, model, stored):
    load("Served and kept.", "Served, then rewritten.")
    shop = host()
    invocation_id = shop.run("Hello")
    load("Added later.")
    ace("playbook", "edit", "b-2", "Another lesson now.")
    model.next("reflector", reflection(tags=dict.fromkeys(["b-1", "b-2", "b-3"], "harmful")))
    shop.feedback(invocation_id, score=0)
    shop.drain()
    assert list(model.calls_to("reflector")[0].bullets) == ["b-1"]
    assert [bullet["harmful"] for bullet in stored().values()] == [1, 0, 0]


@pytest.mark.parametrize("is_learned_first", [True, False])
def test_feedback_outranks_self_judgement_in_either_order(is_learned_first, host, model, contents):
    model.always["reflector"] = lambda c: reflection(c.quoted("feedback") or "Guessing is fine.")
    shop = host()
    invocation_id = shop.run("Which form?")
    if is_learned_first:
        shop.drain()
    shop.feedback(invocation_id, score=0, comment="Never guess.")
    shop.drain()
    assert contents() == ["Never guess."]


def test_feedback_overtakes_self_judgement_that_is_under_way(host, model, contents):
    shop = host()
    invocation_id = shop.run("Which form?")

    def slow_curator(_):
        ace_agent.feedback(invocation_id, correct_answer="R-17")
        return delta(add("Guessing is fine."))

    model.next("curator", slow_curator)
    shop.drain()
    shop.drain()
    assert contents() == [lesson("Which form?", "R-17")]


def test_feedback_on_a_chat_turn_reaches_the_servers_worker(start, stored):
    reply = Chat(start()).say("Which form?")
    ace_agent.feedback(reply.invocation_id, correct_answer="R-17")
    assert [bullet["evidence"] for bullet in wait_until(stored).values()] == ["verified"]


@pytest.mark.parametrize("invocation_id", ["e-unknown", "", "\x00\ud800", "%"])
def test_an_unknown_id_is_a_lookup_error(invocation_id, host):
    host().run("Hello")
    with pytest.raises(LookupError, match="No run"):
        ace_agent.feedback(invocation_id, score=1)


def test_useless_feedback_is_refused():
    for judgement in ({}, {"comment": " "}, {"score": 5}, {"score": float("nan")}, {"score": "1"}):
        with pytest.raises(ace_agent.AceError, match=r"score"):
            ace_agent.feedback("e-1", **judgement)


def test_a_lesson_is_not_credited_with_what_a_mere_rerun_mends(host, model, stored):
    answers = iter(["Wrong.", "R-17", "R-17"])
    model.next("reflector", reflection("Bananas are yellow."))
    shop = host(agent(lambda _: next(answers)))
    shop.feedback(shop.run("Which form?"), correct_answer="R-17")
    shop.drain()
    assert [bullet["evidence"] for bullet in stored().values()] == ["feedback"]


def test_tools_are_never_rerun_on_a_placeholder(host):
    shop = host(replay=True)
    shop.feedback(shop.run("Mail one@example.com"), correct_answer="Sent")
    shop.drain()
    assert len(shop.root.model.requests) == 1


def test_a_run_has_one_verdict_on_a_bullet_and_it_is_the_latest(host, load, model, stored):
    load({"content": "Be brief.", "evidence": "feedback"})
    model.always["reflector"] = lambda c: reflection(
        tags={"b-1": "harmful" if "rated bad" in c.prompt else "helpful"}
    )
    shop = host()
    invocation_id = shop.run("Hello")
    shop.drain()
    for judgement, record in [
        ({"score": 0}, (0, 1)),
        ({"score": 0, "comment": "Too short."}, (0, 1)),
        ({"score": 1}, (1, 0)),
        ({"score": 0}, (0, 1)),
    ]:
        assert not shop.feedback(invocation_id, **judgement).duplicate
        assert shop.feedback(invocation_id, **judgement).duplicate
        shop.drain()
        assert (stored()["b-1"]["helpful"], stored()["b-1"]["harmful"]) == record


@pytest.mark.parametrize("is_learned_first", [True, False])
def test_a_corrected_correction_leaves_one_lesson(is_learned_first, host, contents):
    shop = host()
    invocation_id = shop.run("Which team?")
    shop.feedback(invocation_id, correct_answer="Biling")
    if is_learned_first:
        shop.drain()
    shop.feedback(invocation_id, correct_answer="Shipping")
    shop.drain()
    assert contents() == [lesson("Which team?", "Shipping")]


def test_feedback_may_follow_at_once_when_the_caller_stops_at_the_answer(host):
    shop = host()

    async def ask_and_judge():
        message = types.UserContent("Hello")
        async for event in shop.runner.run_async(user_id="u", session_id="s", new_message=message):
            if event.is_final_response():
                break
        return await shop.plugin.feedback(event.invocation_id, score=1)

    assert asyncio.run(ask_and_judge()).playbooks == ["default"]
