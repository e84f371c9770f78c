"""`ace train` and `ace eval` on the user's own agent, and the example."""

import itertools
import json
import runpy
import shutil
import sys

import pytest

import ace_agent
from tests.support.host import agent, using
from tests.support.model_server import ToolCall, reflection
from tests.support.processes import BIN, ROOT, run

_NUMBERS = itertools.count()
_SOURCE = """
from pathlib import Path
from google.adk.apps import App
from ace_agent import AcePlugin
from tests.support.host import agent, using

def note():
    with Path(__file__).with_name("calls").open("a") as file:
        file.write("x")

root_agent = agent(using("note"), tools=[note])
app = App(name="forms", root_agent=root_agent, plugins=[AcePlugin("forms")])
"""


@pytest.fixture
def cases(tmp_path):
    (path := tmp_path / "cases.csv").write_text("question,answer\nTax?,R-17\nVisa?,V-2\n")
    return path


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (path := tmp_path / f"forms_{next(_NUMBERS)}").mkdir()
    (path / "agent.py").write_text(_SOURCE)
    return path


@pytest.mark.parametrize(
    ("flags", "runs", "evidence"), [([], 2, "feedback"), (["--replay"], 7, "verified")]
)
def test_training_reruns_tools_only_if_asked(
    flags, runs, evidence, model, ace, folder, cases, stored
):
    assert ace("train", cases, "--agent", folder, "--concurrency", 1, *flags).code == 0
    assert len((folder / "calls").read_text()) == runs
    assert [b["evidence"] for b in stored("--playbook", "forms").values()] == [evidence] * 2
    assert "helper calls note" in model.calls_to("reflector")[0].quoted("steps")

    model.calls.clear()
    arms = ace("eval", cases, "--agent", folder / "agent.py", "--compare", "--json").json["arms"]
    assert (arms["none"]["accuracy"], arms["playbook"]["accuracy"]) == (0, 1)
    assert model.calls == []
    assert not any(ace("queue", "--json").json["counts"].values())


@pytest.mark.parametrize("app", ["", "app = App(name='other', root_agent=root_agent)"])
def test_an_agent_is_run_under_its_folders_name(app, model, ace, folder, cases, caplog):
    (folder / "agent.py").write_text(_SOURCE.partition("app = ")[0] + app)
    assert ace("eval", cases, "--agent", folder).code == 0
    assert "mismatch" not in caplog.text


def test_the_calculator_example_works_out_what_it_is_asked():
    calculate = runpy.run_path(ROOT / "examples/calculator/arithmetic.py")["calculate"]
    assert calculate("50,000 * e^(0.07*3) - sqrt(4)") == {"result": 61681.9}
    assert all("error" in calculate(bad) for bad in ("__import__('os')", "1/0", "9^9^9", "2 +"))


def test_an_agent_without_the_plugin_trains_from_python(model, cases):
    result = ace_agent.train(cases, agent=(own := agent()))
    assert (result.playbook, result.verified) == ("default", 2)
    assert result.calls == len(own.model.requests) + len(model.calls)
    assert ace_agent.evaluate(cases, agent=agent()).arms["playbook"].accuracy == 1


def test_a_tools_exception_is_learned_from_and_a_models_is_a_failure(model, cases):
    def broken(*_):
        raise OSError("offline")

    def look_up():
        broken()

    assert ace_agent.train(cases, agent=agent(using("look_up"), tools=[look_up])).cases == 2
    assert model.calls_to("reflector")[0].quoted("run_error") == "OSError: offline"
    failures = ace_agent.train(cases, agent=agent(broken, "other")).failures
    assert [failure.endswith("OSError: offline") for failure in failures] == [True, True]


def test_the_cap_counts_the_agents_calls(model, cases):
    own = agent()
    assert ace_agent.train(cases, agent=own, max_calls=4).is_capped
    assert len(own.model.requests) + len(model.calls) == 4


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("", "No root_agent"),
        ("import nowhere", "nowhere"),
        ("def (", "SyntaxError"),
        (None, "exist"),
    ],
)
def test_an_agent_that_does_not_load_gets_one_line(source, problem, model, ace, folder, cases):
    (folder / "agent.py").write_text(source or "")
    path = folder / "absent" if source is None else folder
    assert problem in ace("eval", cases, "--agent", path).error


def test_the_example_learns_from_its_tools_under_adk_run(model, env, contents, tmp_path):
    env(GOOGLE_API_KEY="none", GOOGLE_GEMINI_BASE_URL=model.url, HOME=tmp_path, ACE_LEARN="inline")
    rule = "Write an order number as ORD- and five digits."
    calls = [ToolCall("find_order", {"order_id": i}) for i in ("42", "ORD-00042")]
    model.next("other", *calls, "It has shipped.", "Hello.")
    model.next("reflector", reflection(rule))
    example = shutil.copytree(ROOT / "examples" / "support", tmp_path / "support")
    run(BIN / "adk", "telemetry", "disable")
    result = run(BIN / "adk", "run", example, input="Where is order 42?\nHello\nexit\n")
    assert "It has shipped." in result.stdout, result.stderr
    steps = model.calls_to("reflector")[0].quoted("steps")
    assert "ERROR find_order returns" in steps
    assert "desk lamp" in steps
    assert contents("--playbook", "support") == [rule]
    assert rule in json.dumps(model.calls_to("other")[-1].body["messages"][-1])
