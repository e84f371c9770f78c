"""When no rule wins, a run that reached the label is kept."""

import json
import re

import pytest

from tests.support.host import agent, call, prompt_of
from tests.support.model_server import add, answer, delta, reflection
from tests.support.stock import CASES, SHOWN, count, counter, train


@pytest.fixture
def useless_rules(model):
    model.always["curator"] = delta(add("Think harder."))


@pytest.fixture
def small(model, env):
    env(ACE_CAPABILITIES="size=small")
    model.always["reflector"] = reflection("When asked for stock, count it")


def test_a_call_is_tried_in_the_users_own_spelling(useless_rules, stored):
    own = counter(lambda item, request: item if SHOWN in prompt_of(request) else item.title())
    assert train(own).accuracy == pytest.approx(2 / 3)
    (bullet,) = stored().values()
    assert (bullet["content"], bullet["evidence"]) == (SHOWN, "verified")
    assert (bullet["section"], bullet["trial"]["fixed"]) == ("worked examples", 3)


def test_a_run_that_breaks_other_cases_is_refused(useless_rules, contents):
    def spell(item, request):
        return "lamp" if SHOWN in prompt_of(request) else "Lamp" if item == "lamp" else item

    assert train(counter(spell), CASES[::-1]).accuracy == pytest.approx(2 / 3)
    assert SHOWN not in contents()


def test_a_run_is_kept_only_where_it_may_be_quoted(useless_rules, env, contents):
    env(ACE_WORKED_EXAMPLES="false")
    train(counter(lambda item, request: item if SHOWN in prompt_of(request) else item.title()))
    assert contents() == []


def test_the_generators_lucky_reasoning_is_kept_but_not_shown_to_all(useless_rules, model, chat):
    def generator(call):
        is_right = call.body.get("temperature") == 0.8 or "reason like this" in call.prompt
        return answer("42" if is_right else "7")

    model.always["generator"] = generator
    text = chat.say("Ann's total?", ground_truth="42").text
    assert "reason like this: Thought it over. Then answer 42" in text
    assert "Ann" not in json.dumps(chat.state["app:playbook"])


def test_a_small_models_draft_never_sees_the_label(small, model, contents):
    model.always["other"] = {"plan": "", "call": {"name": "count", "args": {"item": "lamp"}}}
    own = counter(lambda item, request: item if SHOWN in prompt_of(request) else "nothing")
    train(own, CASES[:1])
    assert contents() == [SHOWN]
    (method,), (draft,) = model.calls_to("reflector"), model.calls_to("other")
    assert method.quoted("correct_answer") == "4" and "nothing" not in method.prompt
    assert not re.search(r"\b4\b|nothing", draft.prompt)


def test_a_small_models_rule_comes_with_the_run_that_it_gave(small, contents):
    own = counter(lambda item, request: item if "ace_playbook" in prompt_of(request) else "?")
    train(own, CASES[:1])
    assert contents() == ["When asked for stock, count it", SHOWN]


def test_a_small_models_agent_is_served_only_what_applies(small, load, host):
    load("When asked for stock, count it.", "Greet people in French.")
    shop = host()
    shop.run("stock of lamps")
    prompt = shop.root.model.prompts[-1]
    assert ("count it" in prompt, "French" in prompt) == (True, False)


def test_a_rule_that_passed_without_tools_gains_a_run(small, contents):
    def reply(request):
        if result := request.contents[-1].parts[0].function_response:
            return result.response["result"]
        if "count it" in prompt_of(request):
            return "4"
        return call("count", item="lamp" if SHOWN in prompt_of(request) else "Lamp")

    train(agent(reply, tools=[count]), CASES[:1])
    assert contents() == ["When asked for stock, count it", SHOWN]


def test_a_rule_stays_where_the_right_answer_needs_no_tool(small, model, contents):
    def reply(request):
        if request.contents[-1].parts[0].function_response:
            return "none"
        return "4" if "count it" in prompt_of(request) else call("count", item="vase")

    model.always["other"] = {"plan": "", "call": {"name": "count", "args": {"item": "vase"}}}
    train(agent(reply, tools=[count]), CASES[:1])
    assert contents() == ["When asked for stock, count it"]
