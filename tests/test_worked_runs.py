"""When no rule wins, a run that reached the label is kept."""

import json
import re

import pytest

import ace_agent
from tests.support.host import agent, call, prompt_of, question_in
from tests.support.model_server import add, answer, delta, reflection

STOCK = {"lamp": "4", "sofa": "2", "desk": "9"}
CASES = [(f"stock of {item}", amount) for item, amount in STOCK.items()]
SHOWN = 'For "stock of lamp", call count with {"item": "lamp"}'


def count(item: str):
    """Count an item."""
    return STOCK.get(item, "none")


def counter(spell):
    """An agent that looks up whatever `spell` makes of the item and the request."""

    def reply(request):
        if result := request.contents[-1].parts[0].function_response:
            return result.response["result"]
        return call("count", item=spell(question_in(request).split()[-1], request))

    return agent(reply, tools=[count])


def train(own, cases=CASES, **options):
    return ace_agent.train(cases, agent=own, replay=True, concurrency=1, **options)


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


def test_a_rule_that_passed_without_tools_gives_way_to_a_run(small, contents):
    def reply(request):
        if result := request.contents[-1].parts[0].function_response:
            return result.response["result"]
        if "count it" in prompt_of(request):
            return "4"
        return call("count", item="lamp" if SHOWN in prompt_of(request) else "Lamp")

    train(agent(reply, tools=[count]), CASES[:1])
    assert contents() == [SHOWN]


def test_a_rule_stays_where_the_right_answer_needs_no_tool(small, model, contents):
    def reply(request):
        if request.contents[-1].parts[0].function_response:
            return "none"
        return "4" if "count it" in prompt_of(request) else call("count", item="vase")

    model.always["other"] = {"plan": "", "call": {"name": "count", "args": {"item": "vase"}}}
    train(agent(reply, tools=[count]), CASES[:1])
    assert contents() == ["When asked for stock, count it"]


DISTANT = "for the spring catalogue tell me the stock of sofa"


def served_for(question, host):
    shop = host()
    shop.run(question)
    prompt = shop.root.model.prompts[-1]
    return {name for name, text in [("rule", "count it"), ("run", SHOWN)] if text in prompt}


def test_a_run_is_served_more_widely_than_its_rule(small, host):
    own = counter(lambda item, request: item if "ace_playbook" in prompt_of(request) else "?")
    train(own, CASES[:1])
    assert served_for("stock of desk", host) == {"rule", "run"}
    assert served_for(DISTANT, host) == {"run"}


def copier(item, request):
    """Needs an example for a lamp, and copies that example for anything else."""
    return "lamp" if SHOWN in prompt_of(request) else "Lamp" if item == "lamp" else item


def test_a_run_that_misleads_a_distant_case_is_narrowed(small, host, stored, ace):
    train(counter(copier), [CASES[0], (DISTANT, "2")])
    (run,) = stored().values()
    assert (run["content"], run["evidence"], run["trial"]["broken"]) == (SHOWN, "verified", 0)
    assert "for close questions" in ace("playbook", "why", run["id"]).out
    assert (served_for("stock of lamp", host), served_for(DISTANT, host)) == ({"run"}, set())


def test_a_run_that_helps_a_distant_case_stays_wide(small, host):
    own = counter(lambda item, request: item if SHOWN in prompt_of(request) else item.title())
    assert train(own, [CASES[0], (DISTANT, "2")]).accuracy == 0.5
    assert served_for(DISTANT, host) == {"run"}


def test_a_bullet_does_not_spread_to_the_questions_that_it_fixed(small, stored):
    own = counter(lambda item, request: item if SHOWN in prompt_of(request) else item.title())
    train(own, CASES[:2])
    (run,) = stored().values()
    assert (run["trial"]["fixed"], [s["question"] for s in run["sources"]]) == (2, [CASES[0][0]])


def test_a_new_run_that_breaks_a_distant_case_is_narrowed_and_not_refused(
    small, model, env, stored
):
    env(ACE_EMBEDDINGS="openai/scripted")
    model.embed = lambda text: [1.0, 0.0] if "lamp" in text else [0.5, 0.866]
    train(counter(copier), [CASES[1], CASES[0]])
    (run,) = stored().values()
    assert (run["content"], run["trial"]["is_narrow"], run["trial"]["broken"]) == (SHOWN, True, 0)
