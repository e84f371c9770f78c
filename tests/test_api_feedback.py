"""POST /ace/feedback."""

import json

import pytest

from tests.support.chat import Chat
from tests.support.model_server import lesson
from tests.support.processes import wait_until

JSON = {"Content-Type": "application/json"}


def test_feedback_is_learned_and_counts_once(database, chat, model, contents):
    run = chat.say("Which form?").invocation_id
    body = {"invocation_id": run, "correct_answer": "R-17"}
    first, second = (chat.client.post("/ace/feedback", json=body) for _ in range(2))
    assert first.json() == {"invocation_id": run, "playbooks": ["default"], "duplicate": False}
    assert (second.status_code, second.json()["duplicate"]) == (200, True)
    assert wait_until(contents) == [lesson("Which form?", "R-17")]
    assert len(model.calls_to("reflector")) == 2  # the run, and its feedback


@pytest.mark.parametrize("run", ["unknown", "with\0nul"])
def test_an_unknown_run_is_404(database, start, run):
    response = start().post("/ace/feedback", json={"invocation_id": run, "score": 1})
    assert response.status_code == 404 and "No run" in response.json()["detail"]


def test_bad_input_is_422_with_one_line(chat):
    run = chat.say("Which form?").invocation_id
    fields = [
        ({}, "at least one"),
        ({"comment": "  "}, "at least one"),
        ({"score": 2}, "from 0"),
        ({"score": float("nan")}, "score"),
        ({"score": float("inf")}, "score"),
        ({"score": 10**400}, "score"),
        ({"score": "high"}, "score"),
        ({"score": True}, "score"),
        ({"correct_answer": float("nan")}, "correct_answer"),
        ({"correct_answer": ["a"]}, "correct_answer"),
        ({"correct_answer": "\udc00"}, "correct_answer"),
        ({"comment": "half \ud800"}, "comment"),
        ({"comment": "x" * 200_001}, "too long"),
        ({"invocation_id": "\ud800", "score": 1}, "invocation_id"),
        ({"rating": 1}, "rating"),
        ({"\ud800": 1}, ""),
    ]
    bodies = [(json.dumps({"invocation_id": run} | f), word) for f, word in fields]
    for body, word in [*bodies, ("{", "JSON"), ("[]", "body"), ("", "body")]:
        response = chat.client.post("/ace/feedback", content=body, headers=JSON)
        assert response.status_code == 422, body[:100]
        assert word in response.json()["detail"]


def test_a_number_can_be_the_correct_answer(chat, contents):
    run = chat.say("How many?").invocation_id
    chat.client.post("/ace/feedback", json={"invocation_id": run, "correct_answer": 42})
    assert wait_until(contents) == [lesson("How many?", "42")]


def test_a_huge_request_is_413_with_or_without_a_length(start):
    client, body = start(), b" " * 2_000_001
    for content in (body, iter([body])):
        assert client.post("/ace/feedback", content=content, headers=JSON).status_code == 413


def test_with_learning_off_it_is_409(start):
    chat = Chat(start(ACE_LEARN="off"))
    body = {"invocation_id": chat.say("Which form?").invocation_id, "score": 1}
    response = chat.client.post("/ace/feedback", json=body)
    assert response.status_code == 409 and "ACE_LEARN=off" in response.json()["detail"]


def test_a_broken_store_is_503(start, tmp_path):
    (tmp_path / "junk.db").write_text("not a database, " * 100)
    client = start(ACE_DATABASE_URL=f"sqlite:///{tmp_path / 'junk.db'}")
    response = client.post("/ace/feedback", json={"invocation_id": "any", "score": 1})
    assert response.status_code == 503 and "Cannot use the store" in response.json()["detail"]
