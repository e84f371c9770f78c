"""When there is more to learn than the model can take: order, fairness, caps and the bound."""

import pytest

from tests.support.chat import Chat
from tests.support.model_server import lesson, reflection


def record(ace, task, **outcome):
    turn = ace.select(task)
    ace.record(turn.id, answer="Done.", **outcome)
    return turn.id


def reflected_on(model):
    return [call.question for call in model.calls_to("reflector")]


@pytest.fixture(autouse=True)
def one_at_a_time(env):
    env(ACE_WORKER_CONCURRENCY=1)


def test_feedback_comes_first_then_failures_and_playbooks_take_turns(new_ace, model, ace, database):
    busy, quiet = new_ace("busy"), new_ace("quiet")
    for number in range(3):
        record(busy, f"busy {number}")
    record(quiet, "quiet 0")
    record(quiet, "quiet 1")
    record(busy, "crashed", error="TimeoutError")
    quiet.feedback(record(quiet, "corrected"), correct_answer="14 days")
    assert ace("worker", "--drain").code == 0
    assert reflected_on(model) == [
        *("corrected", "crashed"),
        *("busy 0", "quiet 0", "busy 1", "quiet 1", "busy 2"),
    ]


def test_a_stream_of_new_playbooks_does_not_starve_an_old_one(new_ace, model, ace):
    old = new_ace("old")
    for number in range(2):
        record(old, f"old {number}")

    def bring_a_newcomer(call):
        if (number := len(model.calls)) < 6:
            record(new_ace(f"new-{number}"), f"new {number}")
        return reflection()

    model.always["reflector"] = bring_a_newcomer
    assert ace("worker", "--drain").code == 0
    assert reflected_on(model).index("old 1") <= 2


def test_a_fifth_of_the_daily_cap_is_kept_for_feedback(new_ace, model, env, ace, contents):
    env(ACE_LEARN_CALLS_PER_DAY=10)
    shop = new_ace()
    runs = [record(shop, f"clean {number}") for number in range(12)]
    shop.drain()
    assert len(model.calls) == 8
    assert "kept for feedback" in ace("queue").out
    shop.feedback(runs[0], correct_answer="14 days")
    shop.drain()
    assert contents() == [lesson("clean 0", "14 days")]
    assert len(model.calls) == 10


def test_over_the_backlog_old_clean_runs_are_skipped_and_counted_and_feedback_never(
    new_ace, model, env, ace, contents, database
):
    env(ACE_LEARN_BACKLOG=4)
    busy, quiet = new_ace(), new_ace("quiet")
    for number in range(5):
        busy.feedback(record(busy, f"rated {number}"), score=1)
    record(quiet, "quiet")
    record(busy, "crashed", error="TimeoutError")
    runs = [record(busy, f"clean {number}") for number in range(6)]
    assert ace("worker", "--drain").code == 0
    rated = {f"rated {number}" for number in range(5)}
    assert set(reflected_on(model)) == {*rated, "crashed", "quiet", "clean 4", "clean 5"}
    assert ace("queue", "--json").json["skipped"] == 4
    assert ace("queue", "--json", "--playbook", "quiet").json["skipped"] == 0
    assert "4 runs without feedback skipped" in ace("queue").out

    busy.feedback(runs[0], correct_answer="14 days")
    busy.drain()
    assert contents() == [lesson("clean 0", "14 days")]


def test_the_server_shows_what_was_skipped(new_ace, start, env):
    env(ACE_LEARN_BACKLOG=1)
    shop = new_ace()
    for number in range(3):
        record(shop, f"clean {number}")
    shop.drain()
    client = start()
    assert client.get("/ace/health").json()["skipped"] == 2
    assert "2 runs without feedback skipped" in client.get("/ace/queue").text


@pytest.mark.parametrize("feedback", [{}, {"score": 1}])
def test_a_run_with_nothing_to_learn_costs_one_call(feedback, new_ace, model):
    shop = new_ace()
    run = record(shop, "Hello")
    if feedback:
        shop.feedback(run, **feedback)
    shop.drain()
    assert [call.role for call in model.calls] == ["reflector"]


def test_the_chat_calls_the_curator_only_when_it_has_something_to_go_by(start, model):
    chat = Chat(start())
    chat.say("Hello")
    assert chat.state["curator_output"]["operations"] == []
    assert not model.calls_to("curator")
    model.next("reflector", reflection())
    chat.say("/bad It was rude.")
    assert len(model.calls_to("curator")) == 1
