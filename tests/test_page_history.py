"""Finding one change in a playbook's history, and taking it back."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.chat import Chat

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture
def client(start, load):
    """Version 1 imports two bullets, 2 edits the first, 3 adds a third and 4 votes for it."""
    load("One.", "Two.")
    client = start()
    client.post("/ace/api/edit", json={"id": "b-1", "revision": 1, "content": "Uno."})
    for _ in range(2):
        client.post("/ace/api/add", json={"content": "Three."})
    return client


def versions(client, **filters):
    found = client.get("/ace/api/history", params=filters).raise_for_status().json()
    return [item["version"] for item in found["items"]]


def test_history_is_filtered_by_bullet_source_and_day(client):
    Chat(client).say("Which form?", ground_truth="R-17")
    today, day = datetime.now(UTC).date(), timedelta(days=1)
    assert versions(client, bullet="b-1") == versions(client, bullet=" [b-1] ") == [2, 1]
    assert versions(client, source="learning") == [5]
    assert versions(client, source="file") == [1]
    assert versions(client, source="person") == [4, 3, 2]
    assert versions(client, source="person", edits_only=True) == [3, 2]
    assert versions(client, source="person", offset=1, limit=1) == [3]
    assert versions(client, since=today - day, until="9999-12-31") == [5, 4, 3, 2, 1]
    assert versions(client, since=today + day) == versions(client, until=today - 2 * day) == []
    assert versions(client, bullet="", source="", since="", until="") == [5, 4, 3, 2, 1]
    page = client.get("/ace/history?bullet=b-2").text
    assert "Two." in page and "One." not in page and "All 2 changes" in page


def test_one_bullet_of_a_version_is_reverted_alone(client, contents, ace):
    assert "Reverted." in client.post("/ace/do/undo", data={"version": 1, "id": "b-2"}).text
    assert contents() == ["Uno.", "Three."]
    assert ace("playbook", "undo", 2, "--bullet", "b-1").code == 0
    assert contents() == ["One.", "Three."]
    assert "did not change b-2" in ace("playbook", "undo", 3, "--bullet", "b-2").error


def test_a_revert_leaves_what_changed_since_and_says_so(client, contents):
    refused = client.post("/ace/do/undo", data={"version": 1, "id": "b-1"})
    assert "Nothing was reverted" in refused.text
    undone = client.post("/ace/api/undo", json={"version": 1}).json()
    assert (undone["changed"], undone["left"], contents()) == (1, ["b-1"], ["Uno.", "Three."])


def test_a_rollback_asks_again_after_a_change_but_not_after_a_vote(client, contents):
    assert 'name="latest" value="4"' in client.get("/ace/version?version=1").text
    Chat(client).say("Which form?", ground_truth="R-17")
    before, form = contents(), {"version": 1, "latest": 4}
    asked = client.post("/ace/do/rollback", data=form).text
    assert "Nothing was rolled back" in asked and "R-17" in asked and "Uno." not in asked
    assert 'name="latest" value="5"' in asked
    assert client.post("/ace/api/rollback", json=form).status_code == 409
    assert contents() == before
    client.post("/ace/api/add", json={"content": "Three."})
    assert "Rolled back" in client.post("/ace/do/rollback", data=form | {"latest": 5}).text
    assert contents() == ["One.", "Two."]
