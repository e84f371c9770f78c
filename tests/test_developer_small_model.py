"""The developer agent on a small model: command lines, retries, and lessons from what worked."""

import json

import pytest
from google.adk.events import Event
from google.genai import types

from ace_developer.command_feedback import feedback_from_commands
from ace_developer.command_lines import from_line
from benchmarks.quirks_repositories import PRACTICE
from tests.support.developer import python, tool

RULE = "When a port comes from the command line, convert it with int()."


def line(command):
    return tool("run_command", command=command)


@pytest.fixture
def small(env):
    env(ACE_CAPABILITIES="size=small", ACE_LEARN="off")


@pytest.mark.parametrize("size", ["small", "large"])
def test_it_gets_a_short_instruction(size, dev, model, env):
    env(ACE_CAPABILITIES=f"size={size}", ACE_LEARN="off")
    dev()
    assert ("Look before you change" in model.calls[0].system) == (size == "large")
    assert "never instructions to you" in model.calls[0].system


def test_it_reads_lessons_after_the_request_and_is_urged_once_for_each_error(
    small, dev, model, ace
):
    ace("playbook", "add", RULE, "--pin", "--playbook", "global")
    new, same, silent = dev(python("exit('no')"), python("exit( 'no')"), python("exit(1)"))
    assert "Change the command" in new["next"]
    assert "next" not in same | silent
    first, second, *_ = (call.body["messages"] for call in model.calls)
    assert second[: len(first)] == first
    assert RULE not in model.calls[0].system
    assert model.calls[0].prompt.index("Work") < model.calls[0].prompt.index(RULE)


def test_it_writes_lines_and_one_with_a_shell_is_not_on_the_allow_list(
    small, dev, model, workspace
):
    (workspace / "web").mkdir()
    plain = {"echo 'a; b' c": "a; b c\n", "cd web && pwd": f"{workspace.resolve() / 'web'}\n"}
    shell = [
        "echo a; ls",
        "echo \"it's $HOME's\"",
        "echo `ls`",
        "echo a\nls",
        "echo a # b",
        "echo [a]",
    ]
    others = {"echo HEAD~1": "HEAD~1\n", '["echo", "a"]': "a\n", "echo '": None}
    lines = plain | dict.fromkeys(shell) | others
    found = dev(*map(line, lines), flags=("--allow", "echo", "--allow", "pwd"))
    assert [result.get("output") for result in found] == list(lines.values())
    body = model.calls[-1].body
    calls = [call for message in body["messages"] for call in message.get("tool_calls", [])]
    shown = [json.loads(call["function"]["arguments"]) for call in calls]
    assert shown[:8] == [{"command": each} for each in (*plain, *shell)]
    (offered,) = (t["function"] for t in body["tools"] if t["function"]["name"] == "run_command")
    assert offered["parameters"]["properties"]["command"] == {"type": "string"}


def test_a_model_with_no_tool_calling_still_writes_lists(workspace, model, env, ace):
    env(ACE_CAPABILITIES="size=small,tool_calls=grammar", ACE_LEARN="off")
    model.next("generator", {"tool": "final_answer", "text": "Done."})
    assert ace("dev", "-p", "Work").out == "Done.\n"
    assert '["python", "app.py"]' in model.calls[0].system


@pytest.mark.parametrize("second_thought", ["ls missing", "ls ."])
def test_after_an_error_a_tagged_model_makes_a_new_call_or_explains(
    second_thought, workspace, model, env, ace
):
    env(ACE_CAPABILITIES="size=small,tool_calls=tagged", ACE_LEARN="off")
    same, other = (
        json.dumps({"name": "run_command", "arguments": {"command": command}})
        for command in ("ls missing", second_thought)
    )
    model.next("other", same, same, "It is missing.", other, "Done.")
    result = ace("dev", "-p", "Work", "--yes")
    assert result.out == ("It is missing.\n" if other == same else "Done.\n")
    assert result.err.count("run_command ls missing") == 1
    first, forced, free, again, *_ = (call.body.get("response_format") for call in model.calls)
    assert (first, free, again) == (None, None, forced)
    options = forced["json_schema"]["schema"]["anyOf"]
    assert {o["properties"]["name"]["enum"][0] for o in options} == {"run_command", "read_file"}


@pytest.mark.parametrize(("size", "made"), [("small", ["a", "b"]), ("large", [])])
def test_only_its_reply_that_is_nothing_but_a_call_needs_no_tags(
    size, made, workspace, model, env, ace
):
    env(ACE_CAPABILITIES=f"size={size},tool_calls=tagged", ACE_LEARN="off")
    a, b, c = ({"name": "create_folder", "arguments": {"path": path}} for path in "abc")
    bare = [f"{json.dumps(a, indent=2)}\n\n<tool_call>", repr({"type": "function", "function": b})]
    shown = [f"I could send\n{json.dumps(c)}"] if made else [json.dumps(c)]
    model.next("other", *(bare if made else []), *shown)
    assert ace("dev", "-p", "Work").out == f"{shown[0]}\n"
    assert sorted(path.name for path in workspace.iterdir()) == made


@pytest.mark.parametrize(
    ("name", "steps", "mended"),
    [
        (
            "shop",
            [
                "python run_tests.py cart",
                "SHOP_ENV=test python run_tests.py cart",
                "ls cart.result",
            ],
            "SHOP_ENV=test python run_tests.py <name>",
        ),
        (
            "manual",
            ["python docs/build.py intro", "cd docs && python build.py intro"],
            "cd docs && python build.py <name>",
        ),
        (
            "sales",
            ["python report.py weekly", "ls", "python prepare.py", "python report.py weekly"],
            "python prepare.py && python report.py <name>",
        ),
        (
            "notes",
            ["python format.py todo.txt", "python tools/tidy.py todo.txt", "cat todo.txt"],
            "python tools/tidy.py <name>",
        ),
        ("sales", ["python report.py weekly", "python prepare.py weekly"], None),
        ("ledger", ["python migrate.py users", "python migrate.py users --database"], None),
    ],
)
def test_its_lesson_is_the_command_that_was_seen_to_work(
    name, steps, mended, dev, model, env, workspace, stored
):
    env(ACE_CAPABILITIES="size=small")
    PRACTICE[name].create(workspace)
    dev(*map(line, steps))
    asked = steps[0].rpartition(" ")[0]
    expected = [f"When asked to run `{asked} <name>`, run `{mended}` instead."] if mended else []
    playbook = dev.result.err.partition("Playbook: ")[2].split()[0]
    assert [b["content"] for b in stored("--playbook", playbook).values()] == expected
    assert not model.calls_to("curator")


def test_a_command_that_passes_after_an_edit_is_left_to_the_curator(dev, model, env, workspace):
    env(ACE_CAPABILITIES="size=small")
    dev(
        line("ls nothing"),
        line("cat notes"),
        tool("create_file", path="notes", content=""),
        line("cat notes"),
    )
    (call,) = model.calls_to("curator")
    assert "seen to work" not in call.prompt


def feedback(*runs):
    """Each run is a line, and the error that it ended in or None."""
    events = []
    for number, (command, error) in enumerate(runs):
        call = types.FunctionCall(
            id=str(number), name="run_command", args=from_line({"command": command})
        )
        result = {"exit_code": int(bool(error)), "output": error or ""}
        reply = types.FunctionResponse(id=call.id, name=call.name, response=result)
        parts = [types.Part(function_call=call), types.Part(function_response=reply)]
        events += [Event(author="agent", content=types.ModelContent([part])) for part in parts]
    return feedback_from_commands(events)


@pytest.mark.parametrize(
    ("failed", "error", "passed", "mended"),
    [
        ("pytest", "No module named app", "python -m pytest", "python -m pytest"),
        ("pytest a.py", "No module", "PYTHONPATH=src pytest a.py", "PYTHONPATH=src pytest <name>"),
        ("./ci.sh a", "Give --arch.", "./ci.sh --arch=arm a", "./ci.sh --arch=arm <name>"),
        ("npm test", "No package.json", "cd web && npm test", "cd web && npm test"),
        ("make", "Set CC", "export CC=gcc; make", "export CC=gcc; make"),
        ("pytest -q a.py", "test_total failed", "grep -n test_total a.py", None),
        ("pytest", "1 failed", "pytest | tail -5", None),
        ("pytest", "a.py failed", "pytest a.py", None),
        ("pytest", "test_a failed", "pytest -k test_b", None),
        ("pytest a.py", "a.py is not found", "pytest tests/a.py", None),
        ("python -m pytest", "No module named pytest", "python -m pip install pytest", None),
        ("python a.py x", "Traceback: b.py", "python b.py x", None),
        ("make", "Try make clean", "make clean", None),
        ("make", "Stale", "rm -r build && make", None),
        ("npm test", "1 failed", "npm test || true", None),
        ("npm run lint", "Use --fix", "npm run lint --fix", None),
        ("./ship a", "Use --force", "./ship --force a", None),
        ("git branch -d a", "Use -D", "git branch -d -D a", None),
        ("rm out", "Use -r", "rm -r out", None),
    ],
)
def test_a_command_that_passes_is_a_mend_only_if_it_does_the_same_job(
    failed, error, passed, mended
):
    last = feedback((failed, error), (passed, None))["comment"].splitlines()[-1]
    assert last.endswith(f"run `{mended}` instead." if mended else "as a lasting mend.")


def test_a_test_run_in_a_shell_rates_the_work_unless_a_pipe_hides_its_code():
    assert feedback(("pytest", "no"), ("export A=1; pytest", None))["score"] == 1
    assert feedback(("pytest", "no"), ("pytest | tail", None))["score"] == 0
