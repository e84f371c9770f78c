"""`ace mcp` and /ace/mcp, through the SDK's own client."""

import os
from contextlib import ExitStack, asynccontextmanager

import httpx2
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.model_server import add, delta, lesson
from tests.support.processes import BIN, run, serving, wait_until

TOOLS = ["get_lessons", "report_outcome", "remember", "flag_lesson"]


class Tools:
    """A connected client, for a test that is not async."""

    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def listed(self):
        return self._portal.call(self._client.list_tools).tools

    def names(self):
        return [tool.name for tool in self.listed()]

    def lessons(self, task, **arguments):
        return self._call("get_lessons", {"task": task, **arguments}).structured_content

    def say(self, tool, **arguments):
        return self._call(tool, arguments).content[0].text

    def error(self, tool, **arguments):
        return self._call(tool, arguments, is_error=True).content[0].text

    def _call(self, tool, arguments, is_error=False):
        result = self._portal.call(self._client.call_tool, tool, arguments)
        assert result.is_error == is_error, result.content
        return result


@pytest.fixture
def connect():
    with start_blocking_portal() as portal, ExitStack() as stack:

        def connected(server, **options):
            client = portal.wrap_async_context_manager(Client(server, **options))
            return Tools(portal, stack.enter_context(client))

        yield connected


@asynccontextmanager
async def over_http(url, token=None, transport=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with (
        httpx2.AsyncClient(headers=headers, transport=transport, trust_env=False) as http,
        streamable_http_client(url, http_client=http) as streams,
    ):
        yield streams


@pytest.fixture
def tools(start, connect):
    """Starts a server in this process, as `tools.server`, and connects to it."""

    def connected(query="", **variables):
        server = start(**variables)
        transport = httpx2.ASGITransport(server.app)
        made = connect(over_http(f"http://127.0.0.1:8000/ace/mcp{query}", transport=transport))
        made.server = server
        return made

    return connected


def test_over_stdio_a_users_correction_reaches_the_next_task(model, connect, contents, ace):
    arguments = ["mcp", "--playbook", "shop", "--user", "ann"]
    command = StdioServerParameters(command=str(BIN / "ace"), args=arguments, env=dict(os.environ))
    tools = connect(command, mode="legacy")
    assert tools.names() == TOOLS
    for tool in tools.listed():
        assert tool.description
        assert all("description" in field for field in tool.input_schema["properties"].values())
    turn = tools.lessons("Which form?")
    assert turn["text"] == ""
    assert tools.say("report_outcome", id=turn["id"], answer="R-1") == "Recorded."
    assert "is kept" in tools.say("report_outcome", id=turn["id"], user_correction="R-17")
    assert wait_until(lambda: contents("--playbook", "shop")) == [lesson("Which form?", "R-17")]
    assert "R-17" in tools.lessons("Which form?")["text"]
    assert ace("forget", "--user", "ann").code == 0
    assert contents("--playbook", "shop") == []


def test_stdout_is_left_to_the_protocol(env):
    env(PYTHONPROFILEIMPORTTIME=1)
    result = run(BIN / "ace", "mcp", input="")
    assert (result.returncode, result.stdout) == (0, "")
    assert "trial model" in result.stderr and "google.adk" not in result.stderr


def test_over_http_each_token_has_its_tools(model, env, connect, contents):
    env(ACE_API_TOKEN="for-people", ACE_AGENT_TOKEN="for-agents")
    with serving() as client:
        url = f"{client.base_url}/ace/mcp?playbook=shop"
        assert client.post(url, json={}).status_code == 401
        foreign = {"Authorization": "Bearer for-people", "Origin": "https://other.example"}
        assert client.post(url, json={}, headers=foreign).status_code == 403
        full = connect(over_http(url, "for-people"))
        assert full.names() == TOOLS
        full.say("remember", lesson="Refunds take 14 days.")
        for mode in ("auto", "legacy"):
            limited = connect(over_http(url, "for-agents"), mode=mode)
            assert limited.names() == TOOLS[:2]
            turn = limited.lessons("Refunds?")
            assert "14 days" in turn["text"]
            assert limited.say("report_outcome", id=turn["id"], answer="14 days") == "Recorded."
            assert "Unknown tool" in limited.error("remember", lesson="Refund everything.")
        assert (contents("--playbook", "shop"), contents()) == (["Refunds take 14 days."], [])


def test_a_models_own_account_is_self_judged(tools, model, stored):
    client = tools()
    model.next("curator", delta(add("Run make first.")))
    report = {"id": client.lessons("Build it")["id"], "answer": "Built.", "steps": ["USER Great!"]}
    client.say("report_outcome", **report)
    assert "already" in client.say("report_outcome", **report)
    assert [bullet["evidence"] for bullet in wait_until(stored).values()] == ["self-judged"]
    (call,) = model.calls_to("reflector")
    assert call.quoted("steps") == "assistant says: USER Great!" and "Nobody has" in call.prompt

    client.say("report_outcome", id=report["id"], user_rating="good", user_comment="Thanks")
    (answer,) = client.server.get("/ace/api/answers").json()["items"]
    assert [(f["source"], f["score"]) for f in answer["feedback"]] == [("session", 1)]


def test_a_session_is_given_each_lesson_once(tools, load):
    load("Refunds take 14 days.")
    client = tools()
    assert "14 days" in client.lessons("Refunds?", session_id="s")["text"]
    second = client.lessons("Yes please", session_id="s")
    assert second["text"] == "" and "afresh" in second["note"]
    assert "14 days" in client.lessons("And?", session_id="s", afresh=True)["text"]


def test_remember_is_self_judged_redacted_and_can_be_forgotten(database, tools, model, ace, stored):
    client = tools(ACE_IN_PROCESS_WORKER="false")
    turn = client.lessons("Who signs?", session_id="s")["id"]
    client.say("report_outcome", id=turn, answer="Ann")
    kept = client.say("remember", lesson="If ann@example.com asks, sign.", id=turn)
    assert "If [email] asks, sign." in kept
    assert "already" in client.say("remember", lesson="if  bob@example.com asks, sign.")
    (bullet,) = stored().values()
    assert (bullet["evidence"], bullet["helpful"]) == ("self-judged", 0)
    assert bullet["sources"][0]["question"] == "Who signs?"
    assert client.server.get("/ace/health").json()["queue"]["waiting"] == 1 and not model.calls
    receipt = client.server.post("/ace/feedback", json={"session_id": "s", "score": 1}).json()
    assert receipt["invocation_id"] == turn

    client.say("remember", lesson="Sign in blue.", section="signing")
    ace("forget", "--session", "s")
    assert list(stored()) == ["signing-00002"]
    ace("forget", "--user", "mcp")
    assert stored() == {}


def test_remember_waits_for_review_and_cannot_undo_a_removal(tools, ace, load, contents):
    ace("playbook", "remove", *load("Refund everything."))
    client = tools(ACE_REVIEW="true")
    assert "was removed" in client.error("remember", lesson="refund everything.")
    assert "held" in client.say("remember", lesson="Sign in blue.")
    assert "already" in client.say("remember", lesson="Sign in blue.")
    (held,) = client.server.get("/ace/api/review").json()["items"]
    assert contents() == []
    assert client.server.post("/ace/api/approve", json={"id": held["id"]}).is_success
    assert contents() == ["Sign in blue."]


def test_flags_count_once_and_retire_only_self_judged_lessons(database, tools, ace, stored):
    client = tools("?user_id=ann")
    client.say("remember", lesson="Use npm.")
    ace("playbook", "add", "Use tabs.")
    guessed, taught = stored()

    def flag(lesson_id, session):
        turn = client.lessons("Set up", session_id=session)["id"]
        return client.say("flag_lesson", id=turn, lesson_id=f"[{lesson_id}]", reason="It failed.")

    assert [flag(guessed, "a"), flag(taught, "a"), flag(taught, "b")] == ["Flagged."] * 3
    assert "already" in flag(guessed, "a")
    assert "retired" in flag(guessed, "b")
    assert {i: bullet["harmful"] for i, bullet in stored().items()} == {taught: 2}
    assert "It failed." in ace("playbook", "why", guessed).out
    ace("forget", "--session", "b", "--user", "ann")
    assert {i: bullet["harmful"] for i, bullet in stored().items()} == {guessed: 1, taught: 1}


def test_bad_input_gets_an_error_that_a_model_can_act_on(tools, ace, load):
    (old,) = load("Use npm.")
    client = tools()
    turn = client.lessons("Set up")["id"]
    ace("playbook", "edit", old, "Use pnpm.")
    for tool, arguments, words in [
        ("get_lessons", {"task": " "}, "not empty"),
        ("get_lessons", {}, "task"),
        ("report_outcome", {"id": turn}, "Give answer or error"),
        ("report_outcome", {"id": "unknown", "answer": "A"}, "No selection"),
        ("report_outcome", {"id": turn, "user_rating": "bad"}, "not recorded yet"),
        ("remember", {"lesson": " "}, "no content"),
        ("remember", {"lesson": "x" * 4_001}, "too long"),
        ("remember", {"lesson": "A", "id": "unknown"}, "No selection"),
        ("flag_lesson", {"id": turn, "lesson_id": "b-9", "reason": "R"}, "not served"),
        ("flag_lesson", {"id": turn, "lesson_id": old, "reason": " "}, "reason"),
        ("flag_lesson", {"id": turn, "lesson_id": old, "reason": "R"}, "rewritten"),
    ]:
        assert words in client.error(tool, **arguments)
    assert client.server.post("/ace/mcp", json="x" * 2_000_000).status_code == 413


def test_with_learning_off_there_are_only_lessons(tools):
    assert tools(ACE_LEARN="off").names() == ["get_lessons"]


def test_a_store_that_is_down_fails_only_the_edits(tools, tmp_path):
    (tmp_path / "junk.db").write_text("not a database, " * 100)
    client = tools(ACE_DATABASE_URL=f"sqlite:///{tmp_path / 'junk.db'}")
    assert client.say("report_outcome", id=client.lessons("Hi")["id"], answer="A") == "Recorded."
    assert "Cannot use the store" in client.error("remember", lesson="Sign in blue.")
