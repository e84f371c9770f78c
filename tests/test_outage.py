"""A learning model that is down uses up no attempts, and all is learned when it is back."""

import pytest

from tests.support.chat import Chat
from tests.support.host import agent
from tests.support.model_server import Http, lesson
from tests.support.processes import free_port, wait_until


@pytest.fixture(autouse=True)
def impatient(env):
    env(ACE_LEARN_ATTEMPTS=1, ACE_LEARN_RETRY_SECONDS=0, ACE_RETRIES=0)


def correct(ace, *questions):
    for question in questions:
        turn = ace.select(question)
        ace.record(turn.id, answer="Never.")
        ace.feedback(turn.id, correct_answer="14 days")
    return sorted(lesson(question, "14 days") for question in questions)


@pytest.mark.parametrize("status", [401, 403, 404, 410, 429, 500, 503, None])
def test_an_outage_uses_no_attempt_and_none_of_the_cap(status, new_ace, model, env, ace, contents):
    env(ACE_LEARN_CALLS_PER_DAY=4, ACE_WORKER_CONCURRENCY=1)
    lessons = correct(new_ace(), "Refunds?", "Returns?")
    model.rules.append(lambda call: Http(status))
    if status is None:
        env(ACE_BASE_URL=f"http://127.0.0.1:{free_port()}/v1")
    for _ in range(3):
        assert ace("worker", "--drain").code == 1
    assert len(model.refused) <= 2 * 3  # a request and a probe, and not one for all that wait
    assert [item["attempts"] for item in ace("queue", "--json").json["items"]] == [0, 0]
    assert "Learning waits for the model" in ace("queue").out

    model.rules.clear()
    env(ACE_BASE_URL=f"{model.url}/v1")
    assert ace("worker", "--drain").code == 0
    assert sorted(contents()) == lessons


@pytest.mark.parametrize("status", [400, 404, 429, 500])
def test_a_run_that_alone_breaks_the_model_holds_up_no_other(status, new_ace, model, ace, contents):
    shop = new_ace()
    correct(shop, "Poison?")
    lessons = correct(shop, "Refunds?")
    model.rules.append(lambda call: "Poison" in call.prompt and Http(status))
    shop.drain()
    assert contents() == lessons
    assert ace("queue", "--json").json["counts"]["failed"] == 1


@pytest.mark.parametrize("mode", ["inline", "background"])
def test_health_says_why_and_a_server_recovers_by_itself(mode, start, model, contents):
    model.rules.append(lambda call: call.role != "generator" and Http(401))
    chat = Chat(client := start(ACE_LEARN=mode))

    def health():
        return client.get("/ace/health").json()

    assert health()["status"] == "ok"
    assert chat.say("Refunds?", ground_truth="14 days").by("Generator") == "I do not know."
    wait_until(lambda: health()["status"] == "degraded")
    assert "rejected the API key" in health()["reason"]
    assert "rejected the API key" in client.get("/ace").text
    model.rules.clear()
    assert wait_until(contents) == [lesson("Refunds?", "14 days")]
    assert health()["status"] == "ok"


def test_work_that_was_given_up_does_not_keep_health_degraded(new_ace, start, model, ace):
    correct(shop := new_ace(), "Refunds?")
    for status in (400, 503):
        model.rules[:] = [lambda call, status=status: Http(status)]
        shop.drain() if status == 400 else ace("retry")
    assert start().get("/ace/health").json()["status"] == "ok"


def test_a_plugin_that_learns_inline_recovers_by_itself(host, model, env, ace):
    env(ACE_IN_PROCESS_WORKER="true", ACE_LEARN="inline")
    model.rules.append(lambda call: Http(503))
    host(agent()).run("Refunds?")
    assert model.refused
    model.rules.clear()
    wait_until(lambda: not any(ace("queue", "--json").json["counts"].values()))
    assert len(model.calls_to("reflector")) == 1
