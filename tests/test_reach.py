"""Which questions a small model's rules and runs are served for."""

import itertools

import pytest

import ace_agent
from tests.support.host import agent, prompt_of
from tests.support.model_server import reflection
from tests.support.stock import CASES, SHOWN, count, counter, train

DISTANT = "for the spring catalogue tell me the stock of sofa"


@pytest.fixture(autouse=True)
def small(model, env):
    env(ACE_CAPABILITIES="size=small")
    model.always["reflector"] = reflection("When asked for stock, count it")


@pytest.fixture
def served_for(host):
    def served(question):
        shop = host()
        shop.run(question)
        prompt = shop.root.model.prompts[-1]
        return {name for name, text in [("rule", "count it"), ("run", SHOWN)] if text in prompt}

    return served


def run_of(question, item):
    return {
        "section": "worked examples",
        "content": f'For "{question}", call count with {{"item": "{item}"}}',
        "evidence": "verified",
        "sources": [{"question": question}],
        "trial": {"questions": ["a"], "fixed": 1},
    }


def follower(item, request):
    return item if "ace_playbook" in prompt_of(request) else "?"


def imitator(item, request):
    return item if SHOWN in prompt_of(request) else item.title()


def copier(item, request):
    """Needs an example for a lamp, and copies that example for anything else."""
    return "lamp" if SHOWN in prompt_of(request) else "Lamp" if item == "lamp" else item


def test_a_run_is_served_more_widely_than_its_rule(served_for):
    train(counter(follower), CASES[:1])
    assert (served_for("stock of desk"), served_for(DISTANT)) == ({"rule", "run"}, {"run"})


def test_a_rule_reaches_every_question_that_it_was_learned_from(served_for, env):
    env(ACE_WORKED_EXAMPLES="false")
    train(counter(follower), [CASES[0], (DISTANT, "2")])
    assert served_for(DISTANT) == {"rule"}


@pytest.mark.parametrize("reply", ["4", "no idea"])
def test_a_bare_answer_is_served_only_for_close_questions(host, stored, reply):
    guesser = agent(lambda r: reply if '", answer 4' in prompt_of(r) else "7", tools=[count])
    train(guesser, CASES[:1])
    assert [b["content"] for b in stored().values()] == ['For "stock of lamp", answer 4']
    for question, is_served in [("stock of desk", True), (DISTANT, False)]:
        shop = host()
        shop.run(question)
        assert ('", answer 4' in shop.root.model.prompts[-1]) == is_served


def test_a_run_that_misleads_a_distant_case_is_narrowed(served_for, stored, ace):
    train(counter(copier), [CASES[0], (DISTANT, "2")])
    (run,) = stored().values()
    assert (run["content"], run["evidence"], run["trial"]["broken"]) == (SHOWN, "verified", 0)
    assert "for close questions" in ace("playbook", "why", run["id"]).out
    assert (served_for("stock of lamp"), served_for(DISTANT)) == ({"run"}, set())


def test_a_persons_correction_narrows_it_too(host, load, stored):
    load(run_of("stock of lamp", "lamp"))
    shop = host(counter(copier), replay=True)
    shop.run(DISTANT)
    shop.feedback(shop.events[-1].invocation_id, correct_answer="2")
    shop.drain()
    assert stored()["b-1"]["trial"]["is_narrow"]


def test_a_failure_by_chance_narrows_nothing(load, served_for):
    load(run_of("stock of lamp", "lamp"))
    attempts = itertools.count()
    train(counter(lambda item, request: item if next(attempts) else "?"), [(DISTANT, "2")])
    assert served_for(DISTANT) == {"run"}


def test_a_run_that_helps_a_distant_case_stays_wide(served_for):
    assert train(counter(imitator), [CASES[0], (DISTANT, "2")]).accuracy == 0.5
    assert served_for(DISTANT) == {"run"}


def test_a_new_run_that_breaks_a_distant_case_is_narrowed_and_not_refused(model, env, stored):
    env(ACE_EMBEDDINGS="openai/scripted")
    model.embed = lambda text: [1.0, 0.0] if "lamp" in text else [0.5, 0.866]
    train(counter(copier), [CASES[1], CASES[0]])
    (run,) = stored().values()
    assert (run["content"], run["trial"]["is_narrow"], run["trial"]["broken"]) == (SHOWN, True, 0)


def test_a_rule_that_would_displace_a_helpful_run_is_refused(load, env, model):
    def spell(item, request):
        needed = "count it" if item == "lamp" else "spring catalogue"
        return item if needed in prompt_of(request) else "?"

    env(ACE_WORKED_EXAMPLES="false")
    load(run_of("for the spring catalogue tell me the stock of vase", "vase"))
    model.always["reflector"] = reflection("When asked for stock of lamp or sofa or desk, count it")
    train(counter(spell), CASES[::-1])
    result = ace_agent.evaluate(CASES, agent=counter(spell))
    assert result.arms["playbook"].accuracy == pytest.approx(2 / 3)


def test_a_bullet_does_not_spread_to_the_questions_that_it_fixed(stored):
    train(counter(imitator), CASES[:2])
    (run,) = stored().values()
    assert (run["trial"]["fixed"], [s["question"] for s in run["sources"]]) == (2, [CASES[0][0]])


def test_serving_a_narrow_bullet_embeds_only_the_question(model, env, served_for):
    env(ACE_EMBEDDINGS="openai/scripted")
    train(counter(follower), CASES[:1])
    served_for("stock of lamp")
    model.embedded.clear()
    assert (served_for("the stock of lamp"), model.embedded) == (
        {"rule", "run"},
        ["the stock of lamp"],
    )
