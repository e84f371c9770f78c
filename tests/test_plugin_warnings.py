"""`AcePlugin` says so when it cannot serve an agent, and names what can."""

import pytest
from google.adk.agents import BaseAgent, SequentialAgent
from google.adk.agents.langgraph_agent import LangGraphAgent
from google.adk.events import Event
from google.genai import types
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel

from tests.support.host import agent


class Canned(BaseAgent):
    """Stands for an agent that calls a model through some other library."""

    async def _run_async_impl(self, ctx):
        content = types.ModelContent("Hi.")
        yield Event(invocation_id=ctx.invocation_id, author=self.name, content=content)


class Delegating(BaseAgent):
    inner: BaseAgent

    async def _run_async_impl(self, ctx):
        async for event in self.inner.run_async(ctx):
            yield event


def graph_agent():
    return LangGraphAgent(name="graph", graph=create_agent(FakeListChatModel(responses=["Hi."])))


@pytest.fixture
def warnings_of(host, caplog):
    """What ACE logs in two turns of an agent."""

    def run(root):
        shop = host(root)
        for question in ("Hello", "Again"):
            shop.run(question)
            assert shop.answer
        return [r.getMessage() for r in caplog.records if r.name.startswith("ace_agent")]

    return run


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_langgraph_agent_gets_one_warning_that_names_the_middleware(warnings_of, is_nested):
    root = graph_agent()
    root = SequentialAgent(name="team", sub_agents=[agent(), root]) if is_nested else root
    (warning,) = warnings_of(root)
    assert "cannot serve lessons to graph" in warning
    assert "ace_agent.langchain.AceMiddleware" in warning


def test_a_custom_agent_that_calls_no_model_through_adk_gets_one_warning(warnings_of):
    (warning,) = warnings_of(Canned(name="canned"))
    assert "cannot serve lessons to canned" in warning
    assert "`Ace.select` and `Ace.record`" in warning


@pytest.mark.parametrize(
    "make",
    [
        agent,
        lambda: SequentialAgent(name="team", sub_agents=[agent(), Canned(name="formatter")]),
        lambda: Delegating(name="custom", inner=agent()),
        lambda: agent(before_agent_callback=lambda **_: types.ModelContent("From a cache.")),
    ],
)
def test_ordinary_agents_get_none(warnings_of, make):
    assert warnings_of(make()) == []
