"""The developer agent on a small model: command lines, retries, and lessons from what worked."""

import json

import pytest

from benchmarks.quirks_repositories import PRACTICE
from tests.support.developer import python, tool

RULE = "When a port comes from the command line, convert it with int()."


def line(command, **more):
    return tool("run_command", command=command, **more)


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


def test_it_writes_lines_and_one_with_a_shell_is_not_on_the_allow_list(small, dev, model):
    lines = ["echo 'a; b' c", "echo a; echo b", 'echo "$HOME"', "echo `ls`", "echo a\nls", "echo '"]
    ran, *declined = dev(*map(line, lines), flags=("--allow", "echo"))
    assert ran["output"] == "a; b c\n"
    assert ["rejected" in result["error"] for result in declined] == [True] * 5
    body = model.calls[-1].body
    calls = [call for message in body["messages"] for call in message.get("tool_calls", [])]
    assert [json.loads(c["function"]["arguments"])["command"] for c in calls][:5] == lines[:5]
    (offered,) = (t["function"] for t in body["tools"] if t["function"]["name"] == "run_command")
    assert offered["parameters"]["properties"]["command"] == {"type": "string"}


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
            ["python docs/build.py intro", line("python build.py intro", folder="docs")],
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
    dev(*(line(step) if isinstance(step, str) else step for step in steps))
    asked = steps[0].rpartition(" ")[0]
    expected = [f"When asked to run `{asked} <name>`, run `{mended}` instead."] if mended else []
    playbook = dev.result.err.partition("Playbook: ")[2].split()[0]
    assert [b["content"] for b in stored("--playbook", playbook).values()] == expected
    assert not model.calls_to("curator")


def test_a_command_that_passes_after_an_edit_is_left_to_the_curator(dev, model, env, workspace):
    env(ACE_CAPABILITIES="size=small")
    dev(line("cat notes"), tool("create_file", path="notes", content=""), line("cat -n notes"))
    (call,) = model.calls_to("curator")
    assert "seen to work" not in call.prompt
