"""At temperature 0, a rerun of `train` or `eval` pays only for what changed."""

import pytest
from google.adk.agents import LlmAgent
from google.genai import types

import ace_agent
from tests.support.host import agent, using
from tests.support.model_server import lesson

PAIRS = [("Tax form?", "R-17"), ("Visa desk?", "Nine")]
COLD = types.GenerateContentConfig(temperature=0)


@pytest.fixture(autouse=True)
def cold(model, env):
    env(ACE_TEMPERATURE=0)


@pytest.fixture
def cases(tmp_path):
    (path := tmp_path / "cases.csv").write_text("question,answer\nTax form?,R-17\n")
    return path


def test_a_rerun_pays_only_for_what_changed(model, load):
    first = ace_agent.evaluate(PAIRS[:1]).arms["playbook"]
    again = ace_agent.evaluate(PAIRS).arms["playbook"]
    assert [call.question for call in model.calls] == [question for question, _ in PAIRS]
    assert (again.calls, again.cached_calls, again.tokens) == (1, 1, 2 * first.tokens)
    load(lesson(*PAIRS[0]))
    assert ace_agent.evaluate(PAIRS).arms["playbook"].accuracy == 0.5


@pytest.mark.parametrize(
    ("setting", "flags", "calls"),
    [
        ({}, [], 1),
        ({}, ["--no-cache"], 2),
        ({"ACE_TEMPERATURE": 0.5}, [], 2),
        ({"ACE_TEMPERATURE": None}, [], 2),
        ({"ACE_MODEL": "openai/another"}, [], 2),
    ],
)
def test_only_the_same_request_at_temperature_0_is_reused(
    setting, flags, calls, model, env, ace, cases
):
    ace("eval", cases)
    env(**setting)
    assert ("saved by the cache" in ace("eval", cases, *flags).out) == (calls == 1)
    assert len(model.calls) == calls


def test_a_control_always_reaches_the_model(model, ace, cases):
    ace("train", cases)
    assert [call.bullets for call in model.calls_to("generator")].count({}) == 2
    model.calls.clear()
    result = ace("train", cases, "--playbook", "again", "--json").json
    assert [(call.role, call.bullets) for call in model.calls] == [("generator", {})]
    assert (result["calls"], result["cached_calls"], result["verified"]) == (1, 4, 1)


def test_the_chat_is_never_cached(model, ace, cases, chat):
    ace("eval", cases)
    chat.say("Tax form?")
    assert len(model.calls_to("generator")) == 2


def test_a_bad_reply_or_a_damaged_file_does_not_stay(model, home):
    model.next("generator", *["Not JSON."] * 3)
    with pytest.raises(ace_agent.AceError):
        ace_agent.evaluate(PAIRS[:1])
    assert ace_agent.evaluate(PAIRS[:1]).arms["playbook"].attempts[0].error is None
    for path in home.glob("cache/replies/*"):
        path.write_text("{")
    assert ace_agent.evaluate(PAIRS[:1]).arms["playbook"].calls == 1


def test_the_users_own_model_is_cached_and_its_tools_still_run():
    looked = []

    def look_up():
        looked.append(1)

    own = agent(using("look_up"), tools=[look_up], generate_content_config=COLD)
    arms = [ace_agent.evaluate(PAIRS[:1], agent=own).arms["playbook"] for _ in range(2)]
    assert [(arm.calls, arm.cached_calls) for arm in arms] == [(2, 0), (0, 2)]
    assert (len(own.model.requests), len(looked)) == (2, 2)


def test_an_agents_own_callback_is_never_skipped():
    seen = []
    own = agent(generate_content_config=COLD, after_model_callback=lambda **_: seen.append(1))
    for _ in range(2):
        ace_agent.evaluate(PAIRS[:1], agent=own)
    assert len(seen) == 2


def test_an_ace_llm_is_cached_and_counted_once(model):
    own = LlmAgent(name="own", model=ace_agent.AceLlm())
    arms = [ace_agent.evaluate(PAIRS[:1], agent=own).arms["playbook"] for _ in range(2)]
    assert [(arm.calls, arm.cached_calls) for arm in arms] == [(1, 0), (0, 1)]
    assert len(model.calls) == 1
