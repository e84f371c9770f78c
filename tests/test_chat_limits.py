"""What a conversation stores and loads, and requests that ADK's routes could not digest."""

import json
import sqlite3
from contextlib import closing

import pytest
from google.adk.sessions.sqlite_session_service import SqliteSessionService

from tests.support.chat import Chat

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def stored_events(home):
    def read():
        with closing(sqlite3.connect(next(home.rglob("session.db")))) as db:
            return [data for (data,) in db.execute("SELECT event_data FROM events")]

    return read


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


@pytest.mark.parametrize("route", ["/run", "/run_sse", "sessions"])
def test_a_request_that_cannot_be_stored_gets_one_line(route, chat, stored_events):
    is_turn = route.startswith("/")
    for value, status, cause in [
        (r'"cut \ud83d"', 422, r"lone surrogate (\ud83d)"),
        (r'{"\udc00": 1}', 422, "lone surrogate"),
        (nested(300), 422, "nested more than 128 levels"),
        (nested(100_000), 422, "nested more than 128 levels"),
        ("NaN", 422, "the number nan"),
        ('"' + "x" * 33_000_000 + '"', 413, "larger than 32,000,000 bytes"),
    ]:
        body = chat.request("Hello", note="HERE") if is_turn else {"state": {"note": "HERE"}}
        response = chat.client.post(
            route if is_turn else "/apps/ace_agent/users/user/sessions",
            content=json.dumps(body).replace('"HERE"', value),
            headers=JSON,
        )
        assert response.status_code == status
        assert cause in response.json()["detail"]
    assert stored_events() == []
    assert chat.say("Hello", note=json.loads(nested(100))).error is None
    assert chat.say("Hello again").error is None


def test_a_message_that_is_too_long_is_refused_and_not_stored(chat, stored_events):
    assert "too long: 5,000,000 characters" in chat.say("x" * 5_000_000).error
    assert "too long" in chat.say("x" + " " * 1_000_000).error
    assert max(map(len, stored_events())) < 2_000
    assert chat.say("Hello").error is None


def test_a_full_disk_is_named(chat, monkeypatch):
    async def fail(*_):
        raise sqlite3.OperationalError("database or disk is full")

    append_event = SqliteSessionService.append_event
    monkeypatch.setattr(SqliteSessionService, "append_event", fail)
    response = chat.client.post("/run", json=chat.request("Hello"))
    assert response.status_code == 503
    assert "database or disk is full" in response.json()["detail"]
    assert "database or disk is full" in chat.watch("Hello").events[-1]["error"]
    assert "disk is full" in chat.client.get("/ace/health").json()["reason"]
    monkeypatch.setattr(SqliteSessionService, "append_event", append_event)
    chat.say("Hello")
    assert chat.client.get("/ace/health").json()["status"] == "ok"


def test_a_turn_that_neither_the_store_nor_the_disk_takes_is_not_acknowledged(chat, monkeypatch):
    def fail(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr("ace_agent.store.sqlite.Sqlite.writing", fail)
    monkeypatch.setattr("ace_agent.learning.spool.write_atomically", fail)
    turn = chat.client.post("/ace/api/select", json={"task": "Hello"}).json()
    response = chat.client.post("/ace/api/record", json={"id": turn["id"], "answer": "Hi."})
    assert response.status_code == 503
    assert "No space left on device" in response.json()["detail"]


def test_a_long_conversation_loads_its_last_turns_and_stores_an_unchanged_playbook_once(
    start, load, model, stored_events, monkeypatch
):
    load("Be brief.")
    chat, loaded, get_session = Chat(start()), [], SqliteSessionService.get_session

    async def counting(self, **key):
        loaded.append(len((session := await get_session(self, **key)).events))
        return session

    monkeypatch.setattr(SqliteSessionService, "get_session", counting)
    for number in range(16):
        chat.say(f"Question {number}.")
    assert max(loaded) <= 56 < len(stored_events())
    assert sum("total_bullets" in event for event in stored_events()) == 1
    assert "Question 12." in model.calls_to("generator")[-1].prompt
    assert len(chat.client.get(chat.url).json()["events"]) == len(stored_events())

    for _ in range(30):
        chat.say("/help")
    chat.say("/correct 14 days")
    assert model.calls_to("reflector")[-1].question == "Question 15."
