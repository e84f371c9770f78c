"""The developer agent, from a task to a lesson."""

import itertools
import json
import socket
import sys

import pytest

from tests.support.coding import CodingSession
from tests.support.developer import python, results, tool
from tests.support.model_server import Http, reflection
from tests.support.processes import BIN, ROOT, free_port, run, serving

SERVER = """
import http.server, sys

class Hello(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"hello")

server = http.server.HTTPServer(("127.0.0.1", sys.argv[1]), Hello)
print("listening")
server.serve_forever()
"""
RULE = "When a port comes from the command line, convert it with int()."


def until(is_ready, process_id, then, model):
    """Reads the process until its state is the one wanted, however slow the machine."""

    def reply(call):
        if is_ready(json.loads(call.body["messages"][-1]["content"])):
            return then
        model.first("other", reply)
        return tool("read_process", process_id=process_id, wait_seconds=1)

    return reply


def test_it_builds_mends_and_checks_a_server_and_the_next_run_has_the_lesson(
    dev, model, workspace, stored
):
    port = free_port()
    start = tool("start_process", command=["python", "app.py", str(port)])
    mend = tool("replace_in_file", path="app.py", old="sys.argv[1]", new="int(sys.argv[1])")
    check = tool("http_request", url=f"http://127.0.0.1:{port}/")
    model.next("reflector", reflection(RULE, error="The port was text."))
    *_, fetched, _, left = dev(
        tool("create_file", path="app.py", content=SERVER),
        start,
        until(lambda result: "exit_code" in result, 1, mend, model),
        start,
        until(lambda result: "listening" in result["output"], 2, check, model),
        tool("stop_process", process_id=2),
        tool("list_processes"),
        task="Build a web server",
    )
    assert (fetched["status_code"], fetched["body"]) == (200, "hello")
    assert [process.get("running") for process in left["processes"]] == [None]
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    (review,) = model.calls_to("reflector")
    assert "TypeError" in review.quoted("steps")
    assert "exit code 1, TypeError" in review.quoted("feedback")
    assert RULE in dev.result.err

    dev(task="Build another")
    assert RULE in model.calls_to("other")[-1].system
    assert list(CodingSession(workspace).start().values()) == [RULE]
    name = dev.result.err.partition("Playbook: ")[2].split()[0]
    assert [b["evidence"] for b in stored("--playbook", name).values()] == ["feedback"]


@pytest.mark.parametrize(("code", "rating"), [(0, "good"), (1, "bad")])
def test_the_last_test_run_rates_the_work(code, rating, dev, model, workspace):
    (workspace / "test_app.py").write_text(f"raise SystemExit({code})")
    dev(
        tool("run_command", command=[sys.executable, "test_app.py"]),
        tool("run_command", command=["ls", "tests", "pytest"]),
    )
    assert f"rated {rating}" in model.calls_to("reflector")[0].prompt


@pytest.mark.parametrize("name", ["gemini-scripted", "anthropic/scripted", "ollama/scripted"])
def test_every_provider_can_call_tools(name, workspace, model, env, ace):
    url = f"{model.url}/v1" if name.startswith("ollama") else model.url
    env(ACE_MODEL=name, ACE_BASE_URL=url, ACE_MODEL_API_KEY="key")
    model.next("other", tool("create_file", path="a.txt", content="A"), "Done.")
    assert ace("dev", "-p", "Work").out == "Done.\n"
    assert (workspace / "a.txt").read_text() == "A"
    assert "written" in json.dumps(model.calls_to("other")[-1].body)


def test_the_step_limit_ends_a_run_with_what_was_done(workspace, model, ace):
    model.next("other", tool("create_folder", path="src"))
    model.always["other"] = python("print(1)")  # declined, so each step is a run of its own
    result = ace("dev", "-p", "Work", "--max-steps", 3)
    assert result.code == 1
    assert "limit of 3 steps" in result.out
    assert "- create_folder src\n" in result.out
    assert result.out.count("(failed)") == 2
    assert len(model.calls_to("other")) == 3
    assert len(model.calls_to("reflector")) == 1


@pytest.mark.parametrize("length", [1, 2])
def test_it_is_warned_when_it_repeats_itself_and_then_stopped(length, workspace, model, ace):
    timed = python("import random; print(f'failed in {random.random():.6f}s'); exit(1)")
    steps = itertools.cycle([timed, tool("list_folder")][:length])
    model.always["other"] = lambda _: next(steps)
    result = ace("dev", "-p", "Work", "--yes")
    assert result.code == 1
    assert "repeating myself" in result.out
    assert len(model.calls_to("other")) == 3 * length
    warned = ["You did this before" in result.get("next", "") for result in results(model)]
    assert warned.index(True) == 2 * length - 1


def test_testing_after_each_edit_and_waiting_are_no_repeats(dev):
    steps = [python("import time; time.sleep(600)", "start_process")]
    steps += [tool("read_process", process_id=1)] * 3
    for text in "abc":
        steps += [
            tool("append_file", path="code", content=text),
            tool("run_command", command=["false"]),
        ]
    assert ["next" in result for result in dev(*steps)] == [False] * len(steps)


@pytest.mark.parametrize("flags", [("--yes",), ()])
def test_no_call_overtakes_one_that_waits(flags, dev, workspace):
    write = tool("create_file", path="before", content="")
    late = tool("create_file", path="after", content="")
    written, ran, held = dev((write, python("open('before')"), late), flags=flags)
    assert "written" in written
    assert ran.get("exit_code") == (0 if flags else None)
    assert "Send it again" in held["not_run"]
    assert not (workspace / "after").exists()


def test_a_failing_model_gets_one_line(workspace, model, ace):
    model.always["other"] = Http(401)
    result = ace("dev", "-p", "Work")
    assert (result.code, result.out) == (1, "")
    assert "Error: " in result.err
    assert "Traceback" not in result.err


def test_the_goal_outlives_compaction(workspace, model, env, ace):
    env(ACE_DEV_COMPACT_TOKENS=50)
    steps = [tool("set_goal", goal="Port the {parser}", next_step="Run the suite")]
    steps += [tool("create_folder", path=f"part-{number}") for number in range(8)]
    model.always["other"] = lambda call: (
        (steps.pop(0) if steps else "Done.") if call.body.get("tools") else "A vague summary."
    )
    assert ace("dev", "-p", "Move the old code over").code == 0
    working = [call for call in model.calls_to("other") if call.body.get("tools")]
    for call in (call for call in working if "A vague summary." in call.prompt):
        assert "Goal: " in call.system
        assert "user" in [message["role"] for message in call.body["messages"][1:3]]
    last = working[-1]
    assert "A vague summary." in last.prompt
    assert "Port the" not in json.dumps(last.body["messages"][1:])
    assert "Goal: Port the {parser}\nNext step: Run the suite" in last.system
    assert "Move the old code over" in last.system


def test_the_whole_log_goes_to_a_file_without_keys(dev, home):
    dev(python("print('needle', 'sk-' + 'A1b2C3d4' * 3, '\\nsk-' + 'Z9y8X7w6' * 3)"))
    (log,) = home.glob("logs/dev-*.log")
    assert "needle [key]" in log.read_text()
    assert "Z9y8X7w6" * 3 not in log.read_text()


def test_our_server_lists_it_only_with_a_workspace_and_asks_through_adk(workspace, model, env):
    with serving() as client:
        assert client.get("/list-apps").json() == ["ace_agent"]
    env(ACE_WORKSPACE_DIR=workspace)
    model.next("other", python("open('made', 'w')"), "Done.")
    with serving() as client:
        assert client.get("/list-apps").json() == ["ace_agent", "ace_developer"]
        assert client.get("/list-apps?detailed=true").is_success
        client.post("/apps/ace_developer/users/u/sessions/s")

        def send(part):
            names = {"appName": "ace_developer", "userId": "u", "sessionId": "s"}
            message = {"role": "user", "parts": [part]}
            events = client.post("/run", json=names | {"newMessage": message}).json()
            return [part for event in events for part in event.get("content", {}).get("parts", [])]

        asking = [p["functionCall"] for p in send({"text": "Work"}) if "functionCall" in p][-1]
        assert not (workspace / "made").exists()
        yes = {"id": asking["id"], "name": asking["name"], "response": {"confirmed": True}}
        assert send({"functionResponse": yes})[-1]["text"] == "Done."
    assert (workspace / "made").exists()


def test_under_stock_adk_it_declines_without_a_workspace(workspace, model):
    run(BIN / "adk", "telemetry", "disable")
    command = BIN / "adk", "run", ROOT / "agents" / "ace_developer", "--no_use_local_storage"
    assert "Set ACE_WORKSPACE_DIR" in run(*command, input="Hello\nexit\n").stdout
    assert model.calls == []
