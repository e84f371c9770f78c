"""`AceOptimizer`, and lessons for runners that leave an app's plugins out."""

import asyncio
import pickle

import pytest
from google.adk.agents import LlmAgent
from google.adk.optimization.data_types import UnstructuredSamplingResult
from google.adk.optimization.sampler import Sampler
from google.adk.runners import InMemoryRunner

import ace_agent
from ace_agent import AceOptimizer, AcePlugin
from tests.support.host import Host, agent, prompt_of
from tests.support.model_server import add, delta, lesson

RULE = "Answer every question with OK."
QUESTIONS = {"t1": "Tax form?", "t2": "Visa form?", "v1": "Toll form?"}


async def reply_of(root, question):
    events = await InMemoryRunner(agent=root).run_debug(question, quiet=True)
    return events[-1].content.parts[0].text


def plain(question, answer):
    return {"question": question, "answer": answer, "expected": "Any good answer"}


def as_local_eval(question, answer):
    status = "PASSED" if answer == "OK" else "FAILED"
    turn = {
        "actual_invocation": {"user_prompt": question, "agent_response": answer},
        "expected_invocation": {"user_prompt": question, "agent_response": "Any good answer"},
        "eval_metric_results": [{"metric_name": "manners", "eval_status": status}],
    }
    return {"invocations": [turn]}


class Forms(Sampler):
    """Its score is its own: no answer equals the expected text."""

    def __init__(self, describe):
        self.describe, self.validated = describe, 0

    def get_train_example_ids(self):
        return ["t1", "t2"]

    def get_validation_example_ids(self):
        return ["v1"]

    async def sample_and_score(self, candidate, example_set, batch, capture_full_eval_data):
        assert all(i[0] == example_set[0] for i in batch)
        self.validated += example_set == "validation"
        answers = {i: await reply_of(candidate, QUESTIONS[i]) for i in batch}
        return UnstructuredSamplingResult(
            scores={i: float(answer == "OK") for i, answer in answers.items()},
            data={i: self.describe(QUESTIONS[i], answer) for i, answer in answers.items()},
        )


@pytest.mark.parametrize("describe", [plain, as_local_eval])
def test_the_samplers_scores_decide_and_the_result_has_the_lessons(describe, model, stored):
    own, sampler = agent(lambda r: "OK" if RULE in prompt_of(r) else "No."), Forms(describe)
    model.always["curator"] = lambda c: delta(add(RULE if "failed" in c.prompt else "Think."))
    (best,) = asyncio.run(AceOptimizer("forms").optimize(own, sampler)).optimized_agents
    kept = [(b["content"], b["evidence"]) for b in stored("--playbook", "forms").values()]
    assert (kept, best.overall_score, sampler.validated) == ([(RULE, "verified")], 1, 2)
    answers = [asyncio.run(reply_of(root, "Any form?")) for root in (own, best.optimized_agent)]
    assert answers == ["No.", "OK"]


def test_data_that_cannot_be_read_is_named(model):
    with pytest.raises(ace_agent.AceError, match='"question", "answer" and "expected"'):
        asyncio.run(AceOptimizer().optimize(agent(), Forms(lambda *_: {"trace": []})))


def test_an_attached_agent_is_served_once_with_or_without_the_plugin(model, load, ace):
    load(taught := lesson("Which form?", "R-17"))
    plugin = AcePlugin().attach(own := agent()).attach(own)
    clone = own.clone(update={"instruction": "Help more."})  # as `adk optimize` makes
    assert asyncio.run(reply_of(clone, "Which form?")) == "R-17"
    assert not any(ace("queue", "--json").json["counts"].values())
    (shop := Host(own, plugin)).run("Which form?")
    shop.close()
    assert [prompt.count(taught) for prompt in own.model.prompts] == [1, 1]
    arms = ace_agent.evaluate([("Which form?", "R-17")], agent=own, compare=True).arms
    assert (arms["none"].accuracy, arms["playbook"].accuracy) == (0, 1)


def test_an_attached_agent_can_be_pickled():
    plugin = AcePlugin("forms").attach(own := LlmAgent(name="own"))
    copy, its_plugin = pickle.loads(pickle.dumps((own, plugin)))
    assert copy.before_model_callback[0].plugin is its_plugin
