"""The playbook page, over HTTP."""

import random

import pytest

from tests.support import traffic
from tests.support.chat import Chat

VIEWS = ["", "/bullets", "/history", "/review", "/answers", "/queue", "/playbooks"]


@pytest.mark.parametrize("view", VIEWS)
def test_an_empty_store_has_every_view_under_a_strict_policy(start, view):
    response = start().get(f"/ace{view}")
    assert response.status_code == 200 and "empty" in response.text.partition("<main")[2]
    policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy


@pytest.mark.parametrize("token", [None, "a-long-token-for-these-tests"])
@pytest.mark.parametrize("origin", ["https://other.example", "http://127.0.0.1:9", "null"])
def test_another_site_cannot_post(start, contents, token, origin):
    client, form = start(ACE_API_TOKEN=token), {"content": "Planted."}
    client.post("/ace/sign-in", data={"token": token})
    assert client.post("/ace/do/add", data=form, headers={"Origin": origin}).status_code == 403
    assert client.post("/ace/api/add", json=form, headers={"Origin": origin}).status_code == 403
    assert contents() == []
    client.post("/ace/do/add", data=form, headers={"Origin": "http://127.0.0.1:8000"})
    assert contents() == ["Planted."]


def test_another_host_name_cannot_read(start):
    assert start().get("/ace", headers={"Host": "other.example"}).status_code == 403


def test_a_form_goes_back_with_a_notice_and_never_to_another_site(start, contents):
    client, form = start(), {"content": "One\r\ntwo", "back": "//other.example"}
    added = client.post("/ace/do/add", data=form)
    assert added.url == "http://127.0.0.1:8000/ace?done=add&made=1" and "Added." in added.text
    assert "got a vote" in client.post("/ace/do/add", data=form).text
    assert contents() == ["One\ntwo"]


def test_a_refused_edit_keeps_what_was_typed(start, load):
    load("Old.")
    client, form = start(), {"id": "b-1", "revision": 1}
    client.post("/ace/do/edit", data=form | {"content": "Theirs."})
    response = client.post("/ace/do/edit", data=form | {"content": "My words."})
    assert response.status_code == 409 and "My words.</textarea>" in response.text


def test_mistakes_get_a_page(start):
    client = start()
    for response, status in (
        (client.get("/ace/bullet?id=nothing"), 404),
        (client.get("/ace/bullets?offset=many"), 422),
        (client.get("/ace?playbook=<b>"), 422),
        (client.post("/ace/do/nothing"), 404),
        (client.post("/ace/do/rollback", data={"version": "last"}), 422),
        (client.post("/ace/do/add", data={"content": "x" * 2_000_001}), 413),
    ):
        assert response.status_code == status and 'role="alert"' in response.text


def test_with_learning_off_there_are_no_thumbs(start):
    Chat(start()).say("Which form?")
    page = start(ACE_LEARN="off").get("/ace/answers").text
    assert "Which form?" in page and "Learning is off" in page and "do/feedback" not in page


def test_a_broken_store_is_503(start, tmp_path):
    (tmp_path / "junk.db").write_text("not a database, " * 100)
    client = start(ACE_DATABASE_URL=f"sqlite:///{tmp_path / 'junk.db'}")
    for path in ("/ace", "/ace/health", "/ace/api/bullets"):
        response = client.get(path)
        assert response.status_code == 503 and "Cannot use the store" in response.text


def test_the_json_routes_are_documented_with_types(start):
    paths = start().get("/openapi.json").json()["paths"]
    ours = {path: routes for path, routes in paths.items() if path.startswith("/ace")}
    assert {"/ace/feedback", "/ace/health", "/ace/api/rollback"} < set(ours)
    for path, routes in ours.items():
        (route,) = routes.values()
        assert route["responses"]["200"]["content"]["application/json"]["schema"], path
    assert {"playbook", "q", "offset"} < {
        parameter["name"] for parameter in ours["/ace/api/bullets"]["get"]["parameters"]
    }


def test_what_was_forgotten_is_on_no_page(database, start, ace):
    client = start()
    Chat(client, user="leaver").say("Which secret form?", ground_truth="R-17")
    Chat(client).say("Which team?", ground_truth="Billing")
    assert "secret form" in client.get("/ace/history").text
    assert ace("forget", "--user", "leaver").code == 0
    for view in (*VIEWS, "/bullets?status=any", "/version?version=1", "/bullet?id=general-00002"):
        response = client.get(f"/ace{view}")
        assert response.status_code == 200 and "secret form" not in response.text, view


@pytest.mark.parametrize(
    ("address", "form", "message"),
    [
        ("do/add", {}, "Lesson: Field required"),
        ("do/add", {"content": "x", "pinned": "maybe"}, "Pin it: Input should be a valid boolean"),
        ("do/feedback", {"invocation_id": "a", "comment": " "}, "Fill in “Correct answer”"),
        ("do/feedback", {"correct_answer": "x" * 200_001}, "Correct answer: String should have"),
        ("history?since=yesterday", None, "From: Input should be a valid date"),
        ("bullets?q=" + "x" * 501, None, "Search: "),
    ],
    ids=range(6),
)
def test_a_bad_value_is_named_by_its_label(start, address, form, message):
    response = start().request("GET" if form is None else "POST", f"/ace/{address}", data=form)
    assert response.status_code == 422 and message in response.text


def test_review_says_that_a_correction_is_still_to_be_learned(start):
    client = start(ACE_LEARN="background", ACE_LEARN_SAMPLE=0, ACE_IN_PROCESS_WORKER="false")
    run = client.post("/ace/api/select", json={"task": "Which form?"}).json()["id"]
    client.post("/ace/api/record", json={"id": run, "answer": "R-16"})
    assert "yet to learn" not in client.get("/ace/review").text
    client.post("/ace/feedback", json={"invocation_id": run, "correct_answer": "R-17"})
    assert "1 run</a>, so more may appear here" in client.get("/ace/review").text


def test_the_trend_counts_each_answer_once_under_its_latest_rating(database, start):
    client = start(ACE_LEARN="record")
    for number in range(20):
        turn = client.post("/ace/api/select", json={"task": "Which form?"}).json()["id"]
        client.post("/ace/api/record", json={"id": turn, "answer": "R-17"})
        for score in (1, 0) if number < 8 else (1,):
            client.post("/ace/feedback", json={"invocation_id": turn, "score": score})
        if number == 4:
            assert "0 of 5 rated answers" in client.get("/ace").text
    assert "100% right lately,</b> against 20% at first" in client.get("/ace").text
    assert "include the held-out sessions" not in client.get("/ace").text
    traffic.store(traffic.sessions(random.Random(0), 20, share=0.5))
    assert "include the held-out sessions" in client.get("/ace").text
