"""The JSON routes under /ace/api, on each database."""

import pytest
import sqlalchemy as sa

from tests.support.chat import Chat
from tests.support.model_server import Http, add, delta, lesson, update
from tests.support.processes import wait_until

pytestmark = pytest.mark.usefixtures("database")


class Api:
    def __init__(self, client):
        self.client = client

    def get(self, route, status=200, /, **params):
        response = self.client.get(f"/ace/api/{route}", params=params)
        assert response.status_code == status, response.text
        return response.json()

    def items(self, route, **params):
        return self.get(route, **params)["items"]

    def ids(self, **params):
        return [bullet["id"] for bullet in self.items("bullets", **params)]

    def post(self, route, status=200, playbook="default", **body):
        response = self.client.post(f"/ace/api/{route}", params={"playbook": playbook}, json=body)
        assert response.status_code == status, response.text
        return response.json()

    def feedback(self, run, **body):
        self.client.post("/ace/feedback", json={"invocation_id": run} | body).raise_for_status()

    def outcomes(self):
        groups = self.get("charts")["outcomes"]
        return [name for group in groups for name, n in group["outcomes"].items() for _ in range(n)]


@pytest.fixture
def api(database, start):
    return Api(start())


def test_search_filters_order_and_paging(api, load):
    load(
        {"content": "Refunds need form R-17.", "section": "billing", "helpful": 10},
        {"content": "Give 100% of the form back.", "helpful": 9, "harmful": 1},
        {"content": "Überweisung: 退款", "evidence": "verified", "pinned": True},
        "An old form.",
    )
    api.post("remove", id="b-4")
    assert api.ids() == ["b-3", "b-2", "b-1"]
    assert api.ids(q="FORM refunds") == api.ids(q="billing") == api.ids(q="b-1") == ["b-1"]
    assert api.ids(q="%") == ["b-2"]
    assert api.ids(q="überweisung") == api.ids(q="退款") == ["b-3"]
    assert api.ids(q="_") == api.ids(q="helpful") == api.ids(q="\0") == api.ids(section="\0") == []
    assert api.ids(q="form", status="any", order="oldest") == ["b-1", "b-2", "b-4"]
    assert api.ids(status="inactive") == api.ids(status="removed") == ["b-4"]
    assert api.ids(status="pinned") == api.ids(evidence="verified") == ["b-3"]
    assert api.ids(section="billing") == ["b-1"]
    assert api.ids(order="helpful") == ["b-1", "b-2", "b-3"]
    assert api.ids(order="harmful")[0] == "b-2"
    assert api.get("bullets", limit=2)["next_offset"] == 2
    assert api.get("bullets", limit=3)["next_offset"] is None
    assert api.ids(limit=2, offset=2) == ["b-1"]
    assert api.get("sections") == {"general": 2, "billing": 1}


def test_a_bullet_is_added_edited_pinned_removed_and_restored(api, stored):
    (change,) = api.post("add", content="Use form A.", section="forms")["changes"]
    ours = {"id": change["bullet_id"]}
    (change,) = api.post("edit", **ours, revision=1, content="Use form B.")["changes"]
    assert (change["old_text"], change["text"]) == ("Use form A.", "Use form B.")
    assert "has changed" in api.post("edit", 409, **ours, revision=1, content="Lost?")["detail"]
    assert api.post("pin", **ours)["changed"] == 1
    assert api.post("pin", **ours) == {"version": 3, "changed": 0, "changes": []}
    api.post("remove", **ours)
    assert stored() == {}
    api.post("edit", 409, **ours, revision=2, content="Lost?")
    api.post("restore", **ours)
    (bullet,) = stored().values()
    assert (bullet["content"], bullet["pinned"]) == ("Use form B.", True)


def test_mistakes_get_a_4xx_and_change_nothing(api, load):
    load("One.", "Two.")
    for route in ("pin", "remove", "restore", "approve", "reject", "retry"):
        assert "nothing" in api.post(route, 404, id="nothing\0")["detail"]
    api.post("edit", 404, id="nothing", revision=1, content="Three.")
    assert "revision" in api.post("edit", 422, id="b-1", content="Three.")["detail"]
    assert "already says" in api.post("edit", 422, id="b-1", revision=1, content="Two.")["detail"]
    assert "too long" in api.post("add", 422, content="x" * 4_001)["detail"]
    api.post("add", 422, content=" ")
    api.post("rollback", 422, version=9)
    api.get("bullet", 404, id="nothing")
    for version in (0, 2):
        api.get("version", 404, version=version)
    for bad in ({"offset": -1}, {"offset": 10**30}, {"limit": 0}, {"playbook": "../x"}):
        api.get("bullets", 422, **bad)
    assert api.items("history", offset=10**9) == []
    assert api.get("status")["version"] == 1


def test_why_names_the_answer_behind_a_bullet(api):
    Chat(api.client).say("Which form?", ground_truth="R-17")
    api.post("pin", id="general-00001")
    why = api.get("bullet", id="general-00001", limit=1)
    assert why["origin"]["experience"]["correct answer"] == "R-17"
    assert [event["reason"] for event in why["history"]["items"]] == ["pin"]
    older = api.get("bullet", id="general-00001", offset=why["history"]["next_offset"])
    assert older["history"]["items"] == [why["origin"]]


def test_history_shows_each_text_as_it_was_and_rolls_back(api, load, contents):
    load("First.", *(f"Filler {n}." for n in range(6)))
    api.post("remove", id="b-1")
    api.post("restore", id="b-1")
    api.post("edit", id="b-1", revision=3, content="Second.")
    versions = api.items("history")
    texts = [version["changes"]["items"][0]["text"] for version in versions]
    assert texts == ["Second.", "First.", "First.", "First."]
    assert (versions[-1]["counts"], versions[-1]["changes"]["next_offset"]) == ({"add": 7}, 3)
    assert api.items("history", offset=1, limit=2) == versions[1:3]
    rest = api.get("version", version=1, offset=5)["changes"]["items"]
    assert [change["bullet_id"] for change in rest] == ["b-6", "b-7"]
    assert api.post("rollback", version=1)["version"] == 5
    assert contents()[0] == "First."


def test_growth_skips_versions_with_no_count(api, load, database):
    for n in range(4):
        load(f"Lesson {n}.")
    with database.begin() as connection:
        connection.execute(sa.text("UPDATE ace_commits SET active = NULL WHERE version IN (1, 4)"))
    growth = api.get("charts")["growth"]
    assert [(size["version"], size["bullets"]) for size in growth] == [(2, 2), (3, 3), (4, 4)]


def test_held_lessons_are_previewed_approved_and_rejected(start, model, teach, contents):
    (old,) = teach("Hello deserves a greeting.")
    api = Api(start(ACE_REVIEW="true"))
    model.next("curator", delta(add("New.")), delta(update(old, "Hello deserves a wave.")))
    for _ in range(2):
        Chat(api.client).say("Hello")
    new, rewrite = api.items("review")
    assert rewrite["changes"][0]["old_text"] == "Hello deserves a greeting."
    assert new["experience"]["question"] == "Hello"
    assert api.items("playbooks")[0]["held"] == api.get("status")["held"] == 2
    api.post("approve", id=new["id"])
    api.post("edit", id=old, revision=1, content="Mine.")
    assert "has changed" in api.items("review")[0]["problem"]
    api.post("approve", 422, id=rewrite["id"])
    api.post("reject", id=rewrite["id"])
    assert (api.items("review"), contents()) == ([], ["Mine.", "New."])


def test_a_run_counts_once_with_its_latest_verdict(start, database):
    api = Api(start(ACE_IN_PROCESS_WORKER="false"))
    first, second, third = (Chat(api.client).say(f"Q{n}").invocation_id for n in range(3))
    for judgement in ({"score": 1}, {"correct_answer": "R-17"}, {"comment": "No verdict."}):
        api.feedback(first, **judgement)
    api.feedback(second, score=1)

    def listed(**params):
        return [run["invocation_id"] for run in api.items("answers", **params)]

    assert listed() == [third, second, first]
    assert listed(outcome="wrong") == listed(offset=2) == [first]
    assert (listed(outcome="right"), listed(outcome="unjudged")) == ([second], [third])
    run = api.items("answers")[-1]
    assert (run["outcome"], run["experience"]["task"], len(run["feedback"])) == ("wrong", "Q0", 3)
    assert api.outcomes() == ["wrong", "right", "unjudged"]

    with database.begin() as connection:
        connection.execute(sa.text("UPDATE ace_experiences SET stage = 'expired', data = '{}'"))
    assert listed() == listed(outcome="wrong") == []
    assert api.outcomes() == ["wrong", "right", "unjudged"]


def test_failed_work_is_shown_and_retried(start, model, contents):
    api = Api(start(ACE_LEARN_ATTEMPTS=1, ACE_RETRIES=0))
    model.next("reflector", Http(500))
    Chat(api.client).say("Which form?", ground_truth="R-17")
    (work,) = api.items("queue")
    assert (work["state"], work["task"]) == ("failed", "Which form?") and "500" in work["error"]
    health = api.client.get("/ace/health").json()
    assert (health["status"], health["queue"]["failed"]) == ("ok", 1)
    assert api.post("retry", id=work["experience_id"]) == {"requeued": 1}
    assert wait_until(contents) == [lesson("Which form?", "R-17")]
    assert (api.items("queue"), api.post("retry")) == ([], {"requeued": 0})


def test_playbooks_are_separate_and_reading_creates_none(api):
    name = "support/user:a b@example.org"
    for route in ("status", "bullets", "charts", "history", "review", "answers", "queue"):
        api.get(route, playbook=name)
        api.client.get(f"/ace/{route}", params={"playbook": name})
    assert api.items("playbooks") == []
    api.post("add", playbook=name, content="Theirs.")
    api.post("add", content="Ours.")
    assert [bullet["content"] for bullet in api.items("bullets", playbook=name)] == ["Theirs."]
    assert [found["name"] for found in api.items("playbooks")] == ["default", name]
    assert [found["name"] for found in api.items("playbooks", q="B@EX")] == [name]
