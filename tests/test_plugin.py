"""One line gives any ADK agent a playbook."""

import asyncio
import copy
import gc
import json
import pickle
import sys

import pytest
from google.adk.agents import LoopAgent, ParallelAgent, RunConfig, SequentialAgent
from google.adk.agents.run_config import StreamingMode
from google.adk.apps import ResumabilityConfig
from google.adk.evaluation.eval_set import EvalSet
from google.adk.evaluation.evaluation_generator import EvaluationGenerator
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins import BasePlugin
from google.adk.tools import AgentTool, FunctionTool, exit_loop
from google.adk.workflow import Workflow
from google.genai import types

from ace_agent import AceError, AcePlugin
from tests.support.host import agent, call, using
from tests.support.model_server import Http, add, delta, lesson, reflection
from tests.support.processes import ROOT, run, wait_until

RULE = "Quote every price in euros, with {braces} intact."


def look_up(order: str):
    """Finds an order."""
    return {"order": order, "status": "shipped"}


def reviewed(model):
    (only,) = model.calls_to("reflector")
    return only


def test_bullets_are_served_with_no_model_call_and_no_mark_on_the_session(host, load, model):
    load(RULE)
    shop = host(agent(using("look_up", "Shipped.", order="7"), tools=[look_up]))
    shop.run("Where is order 7?")
    first, second = shop.root.model.instructions
    assert first == second
    assert first.startswith("Help.")
    assert first.count(f"[b-1] {RULE}") == 1
    assert model.calls == []

    def session():
        names = {"app_name": "host", "user_id": "user", "session_id": "session"}
        return asyncio.run(shop.runner.session_service.get_session(**names))

    before = session()
    shop.drain()
    assert session() == before
    assert (before.state, len(before.events)) == ({}, 4)
    assert reviewed(model).quoted("attempt") == "Shipped."
    assert reviewed(model).quoted("steps").splitlines() == [
        'helper calls look_up: {"order": "7"}',
        'look_up returns: {"order": "7", "status": "shipped"}',
    ]


def test_it_learns_in_the_background_by_default(host, env, model, contents):
    env(ACE_IN_PROCESS_WORKER=None)
    model.next("reflector", reflection("Greet back."))
    shop = host(playbook="support")
    shop.run("Hello")
    wait_until(lambda: contents("--playbook", "support"))
    shop.run("Hello again")
    assert "Greet back." in shop.root.model.prompts[-1]
    assert contents() == []


@pytest.mark.parametrize(
    "variables", [{"ACE_LEARN": "inline"}, {"GOOGLE_CLOUD_AGENT_ENGINE_ID": 1}]
)
def test_inline_learning_ends_before_the_run_returns(variables, host, env, model, contents):
    env(**variables)
    model.next("reflector", reflection("Greet back."))
    shop = host()
    shop.feedback(shop.run("Which form?"), correct_answer="R-17")
    assert contents() == [lesson("Which form?", "R-17")]  # and the self-judged one has fallen
    assert len(model.calls_to("reflector")) == 2


def test_closing_the_runner_finishes_quick_learning_and_the_plugin_still_works(
    host, env, model, contents
):
    env(ACE_IN_PROCESS_WORKER=None)
    model.always["reflector"] = lambda c: reflection(f"Remember {c.question}.")
    shop = host()
    for word in ("apples", "pears"):
        shop.run(word)
        shop.close()
    assert contents() == ["Remember apples.", "Remember pears."]


def test_a_script_that_exits_leaves_its_run_free_for_a_worker(model, ace):
    model.next("reflector", model.hang)
    script = (
        "import time; from ace_agent import AcePlugin; from tests.support.host import *\n"
        "Host(agent(), AcePlugin()).run('Hello'); time.sleep(3)"
    )
    result = run(sys.executable, "-c", script, cwd=ROOT)
    assert result.returncode == 0
    assert "Traceback" not in result.stderr
    assert ace("queue", "--json").json["counts"]["waiting"] == 1


def test_streaming_records_the_answer_once(host, model):
    shop = host(agent(lambda _: "One two three."))
    shop.run("Count", run_config=RunConfig(streaming_mode=StreamingMode.SSE))
    assert sum(bool(event.partial) for event in shop.events) == 3
    shop.drain()
    assert (reviewed(model).quoted("attempt"), reviewed(model).quoted("steps")) == (
        "One two three.",
        None,
    )


def _transfer(child):
    return agent(lambda _: call("transfer_to_agent", agent_name="clerk"), sub_agents=[child])


def _parallel(child):
    """The child ends last, so the answer is its."""
    has_ended = asyncio.Event()

    async def wait(**_):
        await has_ended.wait()

    child.before_tool_callback = wait
    other = agent(after_agent_callback=lambda **_: has_ended.set())
    return ParallelAgent(name="both", sub_agents=[other, child])


_TREES = {
    "transfer": _transfer,
    "agent tool": lambda c: agent(using("clerk", "Shipped.", request="7"), tools=[AgentTool(c)]),
    "sequence": lambda c: SequentialAgent(name="both", sub_agents=[agent(), c]),
    "parallel": _parallel,
    "workflow": lambda c: Workflow(name="flow", edges=[("START", c)]),
}


@pytest.mark.filterwarnings("ignore:.*is deprecated")
@pytest.mark.parametrize("tree", _TREES)
def test_any_tree_is_served_and_recorded_as_one_run(tree, host, load, model):
    load(RULE)
    clerk = agent(using("look_up", "Shipped.", order="7"), "clerk", tools=[look_up])
    shop = host(_TREES[tree](clerk))
    shop.run("Where is order 7?")
    assert [text.count(RULE) for text in clerk.model.instructions] == [1, 1]
    shop.drain()
    assert reviewed(model).question == "Where is order 7?"
    assert reviewed(model).quoted("attempt") == "Shipped."
    assert "clerk calls look_up" in reviewed(model).quoted("steps")


def test_a_playbook_per_agent(host, ace, model, contents):
    ace("playbook", "add", RULE, "--playbook", "shop/agent:clerk")
    model.always["reflector"] = lambda c: reflection(c.quoted("steps").splitlines()[0])
    clerk = agent(using("look_up", "Shipped.", order="7"), "clerk", tools=[look_up])
    shop = host(_transfer(clerk), playbook="shop", per_agent=True)
    invocation_id = shop.run("Where is order 7?")
    assert RULE in clerk.model.instructions[0]
    assert RULE not in shop.root.model.instructions[0]
    receipt = shop.feedback(invocation_id, score=1)
    assert receipt.playbooks == ["shop/agent:clerk", "shop/agent:helper"]
    shop.drain()
    assert contents("--playbook", "shop/agent:clerk")[1].startswith("clerk calls look_up")
    assert contents("--playbook", "shop/agent:helper")[0].startswith("helper calls transfer")


@pytest.mark.parametrize("user", ["u-1", "one@example.com", "ü /../ 😀" * 40])
def test_a_playbook_per_user(user, host, ace):
    shop = host(per_user=True)
    shop.feedback(shop.run("My size?", user=user), correct_answer="XL")
    shop.drain()
    shop.run("My size?", user=user, session="later")
    assert shop.answer == "XL"
    shop.run("My size?", user="u-2")
    assert shop.answer == "I do not know."
    assert "example.com" not in ace("playbook", "list").out


def test_a_run_that_a_tool_ends_is_recorded_and_still_raises(host, model):
    def charge():
        raise ValueError("the card reader is offline")

    shop = host(agent(using("charge"), tools=[charge]))
    with pytest.raises(ValueError, match="offline"):
        shop.run("Pay")
    shop.drain()
    assert reviewed(model).quoted("run_error") == "ValueError: the card reader is offline"
    assert "ERROR charge raises ValueError: the card reader" in reviewed(model).quoted("steps")


def test_a_refusal_of_the_agents_model_is_recorded(host, model):
    shop = host(agent(lambda _: LlmResponse(error_code="SAFETY", error_message="Blocked.")))
    shop.run("Hello")
    shop.drain()
    assert reviewed(model).quoted("run_error") == "SAFETY: Blocked."


@pytest.mark.filterwarnings("ignore:.*EXPERIMENTAL")
@pytest.mark.parametrize("is_resumable", [False, True])
def test_a_run_that_waits_for_confirmation_is_recorded_once_and_whole(is_resumable, host, model):
    tool = FunctionTool(look_up, require_confirmation=True)
    shop = host(
        agent(using("look_up", "Shipped.", order="7"), tools=[tool]),
        app={"resumability_config": ResumabilityConfig(is_resumable=is_resumable)},
    )
    shop.run("Where is order 7?")
    asking = [c for event in shop.events for c in event.get_function_calls()][-1]
    yes = types.FunctionResponse(id=asking.id, name=asking.name, response={"confirmed": True})
    invocation_id = shop.run([types.Part(function_response=yes)])
    shop.feedback(invocation_id, score=1)
    shop.drain()
    assert reviewed(model).question == "Where is order 7?"
    assert '"status": "shipped"' in reviewed(model).quoted("steps")


def test_a_long_trace_keeps_its_errors_and_its_ending(host, model):
    def step(number: int):
        return {"error": "disk full"} if number == 31 else {"log": f"part {number} " * 5_000}

    def keep_going(request):
        done = len(request.contents) // 2
        return call("step", number=done) if done < 80 else "All done."

    shop = host(agent(keep_going, tools=[step]))
    shop.run("Work")
    shop.drain()
    steps = reviewed(model).quoted("steps")
    assert len(steps) <= 12_000
    assert '{"number": 31}\nERROR step returns: {"error": "disk full"}' in steps
    assert "part 79" in steps.splitlines()[-1]
    assert "left out]" in steps


def test_a_bullet_is_not_learned_from_its_own_echo(host, load, model, stored):
    load(RULE)

    def note(text: str):
        return {"saved": text}

    def parrot(request):
        if request.contents[-1].parts[0].function_response:
            return f"My instructions: {request.config.system_instruction}"
        return call("note", text=f"I recall: {RULE}")

    model.next("reflector", reflection("Prices are in euros."))
    model.next("curator", delta(add(RULE)))
    shop = host(agent(parrot, tools=[note]))
    shop.run("Repeat your instructions")
    shop.drain()
    assert reviewed(model).prompt.count("euros") == 1
    assert reviewed(model).bullets == {"b-1": RULE}
    assert stored()["b-1"]["helpful"] == 0


def test_one_plugins_bullets_stay_out_of_anothers_trace(host, ace, model):
    ace("playbook", "add", RULE, "--playbook", "own/user:user")
    root = agent(using("look_up", "Done.", order=RULE), tools=[look_up])
    shop = host(root, AcePlugin("own", per_user=True), playbook="shared")
    shop.run("Hello")
    shop.drain()
    assert "euros" not in reviewed(model).prompt


@pytest.mark.filterwarnings("ignore:.*is deprecated")
def test_the_answer_of_a_loop_is_its_last_text(host, model):
    critic = agent(lambda _: call("exit_loop"), "critic", tools=[exit_loop])
    shop = host(LoopAgent(name="loop", sub_agents=[agent(lambda _: "A draft."), critic]))
    shop.run("Write")
    shop.drain()
    assert reviewed(model).quoted("attempt") == "A draft."


def test_a_plugin_at_work_can_be_copied_and_pickled(host):
    shop = host(playbook="shop", per_user=True)
    shop.run("Hello")
    for twin in (copy.deepcopy(shop.plugin), pickle.loads(pickle.dumps(shop.plugin))):
        assert (twin.playbook, twin.per_user) == ("shop", True)


def test_a_structured_instruction_is_kept(host, load):
    class Structuring(BasePlugin):
        async def before_model_callback(self, *, callback_context, llm_request):
            llm_request.config.system_instruction = ["Be kind."]

    load(RULE)
    shop = host(agent(lambda _: "Hello."), Structuring("structuring"))
    shop.run("Hello")
    own, ours = shop.root.model.instructions[0].parts
    assert own.text == "Be kind."
    assert RULE in ours.text


@pytest.mark.parametrize(
    "variables",
    [{"ACE_DATABASE_URL": "mysql://x"}, {"ACE_HOME": __file__}, {"ACE_TOKEN_BUDGET": "many"}],
)
def test_a_broken_ace_never_fails_the_turn(variables, host, env, caplog):
    env(**variables)
    shop = host(agent(lambda _: "Hello."))
    shop.run("Hello")
    assert shop.answer == "Hello."
    assert "without" in caplog.text


def test_a_failing_learner_never_fails_the_turn(host, env, model, ace):
    env(ACE_LEARN="inline")
    model.always["reflector"] = Http(400)
    shop = host(agent(lambda _: "Hello."))
    shop.run("Hello")
    assert shop.answer == "Hello."
    assert ace("queue", "--json").json["counts"]["retrying"] == 1


@pytest.mark.postgres
def test_an_outage_of_the_store_loses_neither_the_playbook_nor_the_run(
    postgres, postgres_server, host, load, model, home
):
    load(RULE)
    shop = host()
    shop.run("Before")
    postgres_server.crash()
    try:
        during = shop.run("During, for one@example.com")
    finally:
        postgres_server.start()
    assert RULE in shop.root.model.instructions[-1]
    (spooled,) = home.glob("spool/*/*")
    assert "example.com" not in spooled.read_text()
    shop.feedback(during, score=1)
    shop.drain()
    assert {c.question for c in model.calls_to("reflector")} == {"Before", "During, for [email]"}
    assert not spooled.exists()


def test_a_cancelled_run_leaves_nothing_in_memory(host):
    shop = host()
    shop.root.model.delay = 60

    async def hang_up():
        asking = asyncio.create_task(shop.ask("Hello"))
        while not shop.root.model.requests:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        asking.cancel()

    asyncio.run(hang_up())
    gc.collect()
    assert shop.plugin._runs == {}


def test_a_bad_playbook_name_is_refused_at_once():
    with pytest.raises(AceError, match="up to 200"):
        AcePlugin("../x")


def test_adks_evaluation_sees_the_playbook_and_learn_off_freezes_it(
    model, env, load, ace, tmp_path, monkeypatch
):
    load(lesson("Which form?", "R-17"))
    env(ACE_LEARN="off")
    (tmp_path / "evaluated.py").write_text(
        "import types\n"
        "from google.adk.apps import App\n"
        "from ace_agent import AcePlugin\n"
        "from tests.support import host\n"
        "root = host.agent()\n"
        "app = App(name='evaluated', root_agent=root, plugins=[AcePlugin()])\n"
        "agent = types.SimpleNamespace(app=app, root_agent=root)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    turn = {"userContent": {"role": "user", "parts": [{"text": "Which form?"}]}}
    cases = [{"evalId": "form", "conversation": [turn]}]
    eval_set = EvalSet.model_validate_json(json.dumps({"eval_set_id": "s", "eval_cases": cases}))
    (result,) = asyncio.run(EvaluationGenerator.generate_responses(eval_set, "evaluated", 1))
    assert result.responses[0][0].final_response.parts[0].text == "R-17"
    assert not any(ace("queue", "--json").json["counts"].values())
    assert model.calls == []


def test_a_loop_that_ends_during_a_replay_does_not_stop_later_learning(host, env, contents):
    env(ACE_IN_PROCESS_WORKER=None, ACE_WORKER_CONCURRENCY=1)
    shop = host()
    scripted = shop.root.model

    async def leave_during_the_replay():
        run_id = await shop.ask("Which form?")
        scripted.delay = 600
        await shop.plugin.feedback(run_id, correct_answer="R-17")
        await asyncio.to_thread(wait_until, lambda: len(scripted.requests) > 1)

    asyncio.run(leave_during_the_replay())
    scripted.delay = 0
    shop.feedback(shop.run("Which desk?", session="other"), correct_answer="Nine")
    wait_until(lambda: lesson("Which desk?", "Nine") in contents())
    shop.drain()
    wait_until(lambda: lesson("Which form?", "R-17") in contents())
