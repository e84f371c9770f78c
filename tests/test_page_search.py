"""Searching bullets and answers."""

import pytest

from tests.support.chat import Chat


@pytest.fixture
def client(start, load):
    load("Refunds need form R-17.", "The form need not be signed.", "Old refunds need a stamp.")
    client = start()
    client.post("/ace/api/remove", json={"id": "b-3"})
    return client


def find(client, route, **query):
    found = client.get(f"/ace/api/{route}", params=query).raise_for_status().json()
    return [item.get("id") or item["experience"]["task"] for item in found["items"]], found["total"]


@pytest.mark.parametrize(
    ("typed", "ids"),
    [
        ("b-3", ["b-3"]),
        ("[b-3]", ["b-3"]),
        ("[b-1] Refunds need form R-17.", ["b-1"]),
        ("need form", ["b-2", "b-1"]),
        ('"need form"', ["b-1"]),
        ("“NEED  form” r-17", ["b-1"]),
        ('"need form', ["b-2", "b-1"]),
        ('"need form" signed', []),
    ],
)
def test_bullets_are_found_as_people_type_them(client, typed, ids):
    assert find(client, "bullets", q=typed) == (ids, len(ids))


def test_a_phrase_is_found_where_it_is_wrapped(database, start, load):
    load("Take form\nR-17.", "Take form\r\nR-17 too.")
    assert find(start(), "bullets", q='"form R-17"')[1] == 2


def test_the_total_is_that_of_all_pages(database, client):
    for offset in (0, 1, 5):
        assert find(client, "bullets", q="need", limit=1, offset=offset)[1] == 2


def test_the_page_tells_of_matches_that_are_no_longer_served(client):
    page = client.get("/ace/bullets", params={"q": '"need a stamp"'}).text
    assert "Old refunds" in page and "1 no longer served" in page
    page = client.get("/ace/bullets", params={"q": "refunds"}).text
    assert "1 bullet found" in page and "1 no longer served" in page


def test_answers_are_found_by_their_words_feedback_and_bullets(database, start, load):
    client = start()
    first = Chat(client).say("Which desk is 100% open?").invocation_id
    client.post("/ace/feedback", json={"invocation_id": first, "score": 0, "comment": "Too curt."})
    load("Refunds need form R-17.")
    Chat(client).say("Which form do refunds need?")
    desk, form = ["Which desk is 100% open?"], ["Which form do refunds need?"]
    for typed in ("DESK", "%", '"too curt"', first):
        assert find(client, "answers", q=typed) == (desk, 1), typed
    assert find(client, "answers", q="[b-1]") == (form, 1)
    assert find(client, "answers", q="which", limit=1) == (form, 2)
    assert find(client, "answers", q="which", outcome="wrong") == (desk, 1)
    assert find(client, "answers", q="comment") == ([], 0)
    assert "2 answers found" in client.get("/ace/answers?outcome=&q=which").text


def test_a_long_search_goes_on_where_it_stopped(database, start, monkeypatch):
    monkeypatch.setattr("ace_agent.store.recorded_runs._MOST_SEARCHED", 2)
    client = start()
    oldest, *_ = (Chat(client).say(f"Question {n}?").invocation_id for n in range(3))
    older = client.get("/ace/api/answers?q=question").json()["older"]
    assert find(client, "answers", q="question") == (["Question 2?", "Question 1?"], 2)
    assert find(client, "answers", q="question", as_of=older) == (["Question 0?"], 1)
    assert find(client, "answers", q=oldest) == (["Question 0?"], 1)
    assert "Search older answers" in client.get("/ace/answers?q=absent").text
