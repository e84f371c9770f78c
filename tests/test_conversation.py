"""A conversation only grows: each request starts with the one before it."""

import itertools
import json

import pytest
from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.apps.app import EventsCompactionConfig
from google.adk.apps.llm_event_summarizer import LlmEventSummarizer
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins import BasePlugin
from google.adk.plugins.context_filter_plugin import ContextFilterPlugin
from google.genai import types

from ace_agent import AceLlm, AcePlugin
from ace_agent.base.text import estimate_tokens
from tests.support.host import Scripted, agent, call, using
from tests.support.model_server import ToolCall

CLAUDE = "anthropic/claude-sonnet-5-6"
EUROS, POLITE = "Quote every price in euros.", "Thank the customer."
REFUND = "A refund above 50 euros needs a manager's approval."
FILLERS = [f"About topic{number}: " + "take good care. " * 8 for number in range(200)]


def look_up(order: str):
    """Finds an order."""
    return {"order": order, "status": "shipped"}


def clerk(**fields):
    return agent(using("look_up", "Shipped.", order="7"), tools=[look_up], **fields)


def as_sent(request):
    contents = [content.model_dump_json() for content in request.contents]
    return "\n".join([json.dumps(request.config.system_instruction), *contents])


def assert_grows(*roots):
    sent = [as_sent(request) for root in roots for request in root.model.requests]
    assert len(sent) > 1
    for earlier, later in itertools.pairwise(sent):
        assert later.startswith(earlier)


def newest_message(root):
    contents = root.model.requests[-1].contents
    asked = [c for c in contents if c.role == "user" and not c.parts[0].function_response]
    return "\n".join(part.text for part in asked[-1].parts)


def elsewhere(host, first, root):
    """The same sessions behind another plugin, as after a restart or on another replica."""
    other = host(root)
    other.runner.session_service = first.runner.session_service
    return other


def test_new_bullets_join_the_newest_turn_on_any_replica(database, host, load):
    load(EUROS)
    first = host(clerk())
    first.run("One")
    load(POLITE)
    first.run("Two")
    assert POLITE in newest_message(first.root)
    assert newest_message(first.root).endswith("Two")
    load(REFUND)
    second = elsewhere(host, first, clerk())
    second.run("Three")
    second.run("Four")
    assert newest_message(second.root) == "Four"
    assert_grows(first.root, second.root)
    assert [second.root.model.prompts[-1].count(t) for t in (EUROS, POLITE, REFUND)] == [1, 1, 1]


def test_a_bullet_learned_in_the_middle_of_a_turn_waits_for_the_next(host, load):
    def look_up(order: str):
        """Finds an order."""
        return {"loaded": load(POLITE)}

    shop = host(agent(using("look_up", "Shipped.", order="7"), tools=[look_up]))
    shop.run("One")
    assert POLITE not in shop.root.model.prompts[-1]
    shop.root.model.reply = lambda _: "Done."
    shop.run("Two")
    assert POLITE in newest_message(shop.root)
    assert_grows(shop.root)


def test_each_agent_of_a_tree_has_a_conversation_that_grows(host, load):
    agents = [clerk(name="first"), clerk(name="second")]
    shop = host(SequentialAgent(name="both", sub_agents=agents))
    for text in (EUROS, POLITE, REFUND):
        load(text)
        shop.run("Go on")
    for each in agents:
        assert_grows(each)
        assert [each.model.prompts[-1].count(t) for t in (EUROS, POLITE, REFUND)] == [1, 1, 1]


def test_two_plugins_both_grow(host, ace):
    shop = host(clerk(), AcePlugin(playbook="shared"), playbook="own")
    for number in range(3):
        for playbook in ("shared", "own"):
            ace("playbook", "add", f"Rule {number} of {playbook}.", "--playbook", playbook)
        shop.run("Go on")
    assert_grows(shop.root)
    assert shop.root.model.prompts[-1].count("] Rule ") == 6


def test_yes_please_keeps_the_refund_rule(host, load, model):
    load(REFUND, *FILLERS)
    shop = host(agent(lambda _: "Shall I go ahead?"))
    shop.run("I want a refund.")
    shop.run("yes please")
    assert all(REFUND in prompt for prompt in shop.root.model.prompts)
    shop.drain()
    assert all("b-1" in call.bullets for call in model.calls_to("reflector"))


def test_yes_please_finds_the_rule_for_what_the_agent_offered(host, new_ace, load):
    load(REFUND, *FILLERS)
    offer = "I can give you a refund. Shall I?"
    shop = host(agent(lambda _: offer))
    shop.run("My kettle leaks.")
    shop.run("yes please")
    assert [REFUND in prompt for prompt in shop.root.model.prompts] == [False, True]
    ace = new_ace()
    first = ace.select("My kettle leaks.", session_id="s")
    ace.record(first.id, answer=offer)
    assert REFUND not in first.text
    assert REFUND in ace.select("yes please", session_id="s").added


def test_a_sessions_text_only_grows_on_any_replica(database, new_ace, load):
    selections = []
    for text in (EUROS, POLITE, None, REFUND):
        load(text or EUROS)
        selections.append(new_ace().select("Go on", session_id="s", user_id="ann"))
    for earlier, later in itertools.pairwise(selections):
        assert later.text == earlier.text + later.added
    assert [len(lessons.bullets) for lessons in selections] == [1, 2, 2, 3]
    assert selections[2].added == ""
    others = new_ace().select("Go on", session_id="s", user_id="bob")
    afresh = new_ace().select("Go on", session_id="s", user_id="ann", afresh=True)
    assert others.added == afresh.added == afresh.text
    assert afresh.text.count("<ace_playbook>") == 1


def test_a_withdrawn_or_rewritten_bullet_gets_one_notice(host, new_ace, load, ace):
    load(EUROS, POLITE, REFUND)
    shop, other = host(clerk()), new_ace()
    shop.run("One")
    first = other.select("One", session_id="s")
    ace("playbook", "remove", "b-1")
    ace("playbook", "edit", "b-2", "Thank the customer by name.")
    shop.run("Two")
    second = other.select("Two", session_id="s")
    assert newest_message(shop.root) == f"{second.added.rstrip()}\nTwo"
    notice, _, rest = second.added.partition("</ace_playbook>")
    assert "withdrawn" in notice
    assert [i for i in ("b-1", "b-2", "b-3") if i in notice] == ["b-1", "b-2"]
    assert "[b-2] Thank the customer by name." in rest
    assert second.text.startswith(first.text)
    assert sorted(bullet.id for bullet in second.bullets) == ["b-2", "b-3"]
    assert other.select("Three", session_id="s").added == ""
    ace("playbook", "restore", "b-1")
    assert EUROS in other.select("Four", session_id="s").added
    assert_grows(shop.root)


def test_what_a_conversation_gathers_is_bounded(new_ace, load, env, ace, caplog):
    env(ACE_TOKEN_BUDGET=400)
    load(*FILLERS)
    agent = new_ace()
    selections = [agent.select(f"Tell me of topic{n}.", session_id="s") for n in range(60)]
    assert all(f"topic{n}:" in selections[n].text for n in range(16))
    assert estimate_tokens(selections[-1].text) <= 6 * 400 + 60  # and one block's heading
    assert "too full for new lessons" in caplog.text
    ace("playbook", "remove", "b-1")
    assert "- b-1\n" in agent.select("Go on", session_id="s").added
    ace("playbook", "edit", "b-2", POLITE)
    ace("playbook", "pin", "b-200")
    beyond = agent.select("Go on", session_id="s").added
    assert [text in beyond for text in (POLITE, "topic199:")] == [True, True]
    assert "topic59:" in agent.select("Tell me of topic59.", session_id="s", afresh=True).text


def test_yes_please_still_works_late_in_a_long_conversation(new_ace, load):
    load(REFUND, *FILLERS)
    ace = new_ace()
    for number in range(40):
        lessons = ace.select(f"Take good care of topic{number}.", session_id="s")
    ace.record(lessons.id, answer="I can give you a refund. Shall I?")
    assert REFUND not in lessons.text
    assert REFUND in ace.select("yes please", session_id="s").added


def test_messages_that_adk_moves_along_leave_the_lessons_in_place(host, load):
    replies = itertools.cycle([call("look_up", order="7"), "Shipped."])
    # Beside a static instruction, the other one becomes such a message.
    shop = host(agent(lambda _: next(replies), tools=[look_up], static_instruction="Policy."))
    for number, text in enumerate((EUROS, POLITE, REFUND)):
        load(text)
        shop.run(f"Question {number}")
    model = shop.root.model
    assert len({request.config.system_instruction for request in model.requests}) == 1
    assert [model.prompts[-1].count(text) for text in (EUROS, POLITE, REFUND)] == [1, 1, 1]


@pytest.mark.parametrize("is_last", [True, False])
def test_a_plugin_that_trims_the_history_must_come_first(is_last, host, load, caplog):
    shop = host(agent(lambda _: "Done."), ContextFilterPlugin(num_invocations_to_keep=2))
    if not is_last:
        shop.runner.plugin_manager.plugins.reverse()
    for number in range(5):
        load(f"Rule {number}.")
        shop.run(f"Question {number}")
    assert (shop.root.model.prompts[-1].count("] Rule ") == 5) == is_last
    assert caplog.text.count("Put AcePlugin last") == (not is_last)


def compacting(**when):
    summary = LlmResponse(content=types.Content(parts=[types.Part(text="They talked.")]))
    summarizer = LlmEventSummarizer(Scripted(reply=lambda _: summary))
    when = when or {"compaction_interval": 2, "overlap_size": 0}
    return {"events_compaction_config": EventsCompactionConfig(summarizer=summarizer, **when)}


def test_a_compaction_starts_afresh(host, load, ace):
    load(EUROS)
    shop = host(clerk(), app=compacting())
    shop.run("One")
    load(POLITE)
    ace("playbook", "remove", "b-1")
    shop.run("Two")
    assert "withdrawn" in shop.root.model.prompts[-1]
    shop.root.model.requests.clear()
    shop.run("Three")
    load(REFUND)
    shop.run("Four")
    prompt = shop.root.model.prompts[-1]
    assert "They talked." in prompt
    assert [prompt.count(text) for text in (EUROS, "withdrawn", POLITE, REFUND)] == [0, 0, 1, 1]
    assert_grows(shop.root)


def test_an_agent_that_sees_no_history_is_served_afresh(host, load, ace):
    load(EUROS)
    shop = host(agent(lambda _: "Done.", include_contents="none"))
    shop.run("Hello")
    load(POLITE)
    ace("playbook", "remove", "b-1")
    shop.run("Hello")
    assert [text in shop.root.model.prompts[-1] for text in (EUROS, POLITE)] == [False, True]


@pytest.fixture
def on_claude(hosted, model):
    """Makes agents on a Claude that thinks, and calls a tool in each turn."""
    hosted(CLAUDE)

    def reply(call):
        has_result = "tool_result" in json.dumps(call.body["messages"][-1])
        return "Shipped." if has_result else ToolCall("look_up", {"order": "7"})

    model.always["other"] = reply
    return lambda: LlmAgent(name="clerk", model=AceLlm(), instruction="Help.", tools=[look_up])


def thoughts_in(call):
    return json.dumps(call.body["messages"]).count('"signature"')


def test_claude_keeps_its_thinking_while_the_playbook_changes(on_claude, host, load, ace, model):
    load(EUROS)
    shop = host(on_claude())
    shop.run("One")
    load(POLITE)
    shop.run("Two")
    ace("playbook", "remove", "b-1")
    elsewhere(host, shop, on_claude()).run("Three")
    assert model.refused == []
    assert list(map(thoughts_in, model.calls)) == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("when", [{}, {"token_threshold": 1, "event_retention_size": 5}])
def test_claude_takes_a_session_from_before_the_plugin_or_a_compaction(
    when, on_claude, host, load, model
):
    load(EUROS)
    before = host(on_claude(), playbook="empty")
    before.run("One")
    shop = host(on_claude(), app=compacting(**when))
    shop.runner.session_service = before.runner.session_service
    for text in (POLITE, REFUND, "Be brief."):
        load(text)
        shop.run("Go on")
        assert shop.events[-1].content.parts[-1].text == "Shipped."
    assert model.refused == []
    assert "They talked." in json.dumps(model.calls[-1].body)


def test_the_stand_in_for_claude_refuses_a_rewritten_instruction(on_claude, host, model):
    class Rewriting(BasePlugin):
        async def before_model_callback(self, *, callback_context, llm_request):
            llm_request.append_instructions([f"There are {len(llm_request.contents)} messages."])

    shop = host(on_claude(), Rewriting("rewriting"))
    shop.run("One")
    assert "bound to a different conversation" in shop.events[-1].error_message
    assert len(model.refused) == 1


def test_a_canned_reply_leaves_claudes_thinking_alone(on_claude, host, load, model):
    def greet(callback_context):
        is_greeting = callback_context.user_content.parts[0].text == "Hello"
        return types.ModelContent("Good day.") if is_greeting else None

    load(EUROS)
    root = on_claude()
    root.before_agent_callback = greet
    shop = host(root)
    for message in ("One", "Hello", "Two"):
        shop.run(message)
    assert list(map(thoughts_in, model.calls)) == [0, 1, 2, 3]
