"""POST /ace/api/select and /ace/api/record, and feedback on their turns."""

import json
import os

from tests.support.model_server import lesson
from tests.support.processes import ROOT, run, serving, wait_until


def post(client, route, status=200, playbook=None, **body):
    path = "/ace/feedback" if route == "feedback" else f"/ace/api/{route}"
    response = client.post(
        path,
        params={"playbook": playbook} if playbook else {},
        content=json.dumps(body),
        headers={"Content-Type": "application/json"},
    )
    assert response.status_code == status, response.text
    return response.json()


def answers(client, **params):
    items = client.get("/ace/api/answers", params=params).json()["items"]
    return [item["experience"] for item in items]


def test_a_turn_is_learned_though_the_chat_learns_inline(database, start, model, contents):
    client = start(ACE_LEARN="inline")
    turn = post(client, "select", task="Which form?")
    assert turn == {"id": turn["id"], "text": "", "bullets": [], "added": "", "version": 0}
    assert post(client, "record", id=turn["id"], answer="R-1") == {
        "id": turn["id"],
        "duplicate": False,
    }
    assert post(client, "record", id=turn["id"], answer="Other")["duplicate"]
    wait_until(lambda: model.calls_to("reflector"))
    post(client, "feedback", invocation_id=turn["id"], correct_answer="R-17")
    assert wait_until(contents) == [lesson("Which form?", "R-17")]
    assert [call.quoted("attempt") for call in model.calls_to("reflector")] == ["R-1", "R-1"]

    later = post(client, "select", task="Forms?")
    assert later["bullets"] == [
        {"id": "general-00001", "section": "general", "content": contents()[0]}
    ]
    assert contents()[0] in later["text"] and later["version"] > 0


def test_a_sessions_text_only_grows(start, load):
    client = start()
    load("Refunds take 14 days.")
    first = post(client, "select", task="Refunds?", session_id=7, user_id=1)
    load("Offer a voucher.")
    second = post(client, "select", task="Yes please", session_id="7", user_id="1")
    assert second["text"] == first["text"] + second["added"]
    assert "voucher" in second["added"] and "14 days" not in second["added"]
    again = post(client, "select", task="And?", session_id=7, user_id=1, afresh=True)
    assert again["added"] == again["text"] and "14 days" in again["added"]


def test_messages_become_steps_and_an_answer(start):
    client = start(ACE_IN_PROCESS_WORKER="false")
    call = {"id": "c", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Where is it?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "Sent to ann@example.com \ud800"},
        {"role": "assistant", "content": "It has shipped."},
    ]
    post(client, "record", id=post(client, "select", task="Where is it?")["id"], messages=messages)
    (recorded,) = answers(client)
    assert recorded["answer"] == "It has shipped."
    assert recorded["steps"][1].startswith("find returns: Sent to [email]")


def test_playbooks_users_and_sessions_are_kept_apart(database, start):
    client, turns = start(ACE_IN_PROCESS_WORKER="false"), {}
    for user in ("ann", "bob"):
        turn = post(client, "select", playbook="shop", task="Hi", session_id="s", user_id=user)
        post(client, "record", 404, playbook="default", id=turn["id"], answer="Hello")
        early = post(client, "feedback", 404, invocation_id=turn["id"], score=1)
        assert "not recorded yet" in early["detail"]
        turns[user] = post(client, "record", id=turn["id"], error="Timed out")["id"]
    assert (len(answers(client, playbook="shop")), answers(client)) == (2, [])
    post(client, "feedback", 404, session_id="s", user_id="ann", score=1)
    assert "user_id" in post(client, "feedback", 422, "shop", session_id="s", score=1)["detail"]
    receipt = post(client, "feedback", playbook="shop", session_id="s", user_id="ann", score=1)
    assert receipt == {"invocation_id": turns["ann"], "playbooks": ["shop"], "duplicate": False}


def test_bad_input_gets_one_clear_line(start):
    client = start()
    turn = post(client, "select", task="Hi")["id"]
    for route, status, body, words in [
        ("select", 422, {}, "task"),
        ("select", 422, {"task": " "}, "not empty"),
        ("select", 422, {"task": "x" * 1_000_001}, "task"),
        ("select", 422, {"task": "Hi", "session_id": ""}, "session_id"),
        ("select", 422, {"task": "Hi", "user_id": True}, "user_id"),
        ("select", 422, {"task": "Hi", "session": "s"}, "session"),
        ("record", 404, {"id": "unknown\0", "answer": "A"}, "No selection"),
        ("record", 422, {"id": turn}, "at least one"),
        ("record", 422, {"id": turn, "messages": "Hi"}, "messages"),
        ("record", 422, {"id": turn, "messages": [{"content": "Hi"}]}, "Message 1"),
        ("record", 413, {"id": turn, "answer": "x" * 2_000_000}, "larger than"),
        ("feedback", 422, {"score": 1}, "session_id"),
        ("feedback", 422, {"invocation_id": turn, "session_id": "s", "score": 1}, "either"),
    ]:
        assert words in post(client, route, status, **body)["detail"], (route, words)


def test_a_store_that_is_down_fails_neither_and_loses_nothing(start, model, tmp_path):
    (store := tmp_path / "store.db").write_text("not a database, " * 100)
    client = start(ACE_DATABASE_URL=f"sqlite:///{store}")
    post(client, "record", id=post(client, "select", task="Which form?")["id"], answer="R-1")
    store.write_text("")
    assert wait_until(lambda: model.calls_to("reflector"))[0].quoted("attempt") == "R-1"


def test_the_curl_example_learns_from_feedback(model, env, contents):
    script, question = ROOT / "examples/curl/agent.sh", 'Is "$(this)" \\ `text`, {{x}}?'
    assert 0 < sum(line.endswith("# ACE") for line in script.read_text().splitlines()) <= 5
    env(ACE_API_TOKEN="for-people", ACE_AGENT_TOKEN="for-agents")
    model.always["other"] = lambda call: "14 days" if "14 days" in call.system else 'No "idea".'

    def ask(*session):
        ours = {"MODEL": "scripted", "OPENAI_BASE_URL": f"{model.url}/v1", "ACE_SERVER": url}
        result = run(script, question, *session, env=os.environ | ours)
        assert result.returncode == 0, result.stderr
        return result.stdout

    with serving() as client:
        url, client.headers["Authorization"] = str(client.base_url), "Bearer for-agents"
        assert ask("chat-1") == 'No "idea".\n'
        post(client, "feedback", session_id="chat-1", correct_answer="14 days")
        assert wait_until(contents) == [lesson(question, "14 days")]
        assert ask() == "14 days\n"
        env(ACE_AGENT_TOKEN="wrong")
        assert ask() == 'No "idea".\n'  # it still answers
