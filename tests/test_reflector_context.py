"""The Reflector is shown enough to find the cause of a mistake."""

import asyncio
import re

import pytest
from google.adk.agents import ParallelAgent
from google.adk.tools import AgentTool
from google.adk.workflow import Workflow

from ace_agent import AceError
from tests.support.host import agent, using
from tests.support.model_server import answer

QUESTIONS = ["What is the VAT rate in Spain?", "And in Italy?", "And in France?"]
FIND_ORDER = {
    "name": "find_order",
    "description": "Look up an order.",
    "parameters": {"type": "object", "properties": {"order_id": {"type": "string"}}},
}


def look_up(order: str):
    """Finds an order."""
    return {"order": order, "status": "shipped"}


def last_review(model):
    return model.calls_to("reflector")[-1]


def earlier_questions(model):
    return re.findall("<earlier_question>(.*?)</earlier_question>", last_review(model).prompt)


def test_the_chat_shows_the_conversation(chat, model):
    for question in QUESTIONS:
        chat.say(question)
    chat.say("/correct 20%")
    assert earlier_questions(model) == QUESTIONS[:2]


def test_the_plugin_shows_the_conversation(host, model):
    shop = host(agent(lambda _: "21%"))
    runs = [shop.run(question) for question in QUESTIONS]
    shop.drain()
    shop.feedback(runs[-1], score=0)
    shop.drain()
    assert earlier_questions(model) == QUESTIONS[:2]


@pytest.mark.parametrize("gives_messages", [False, True])
def test_a_session_of_any_agent_shows_the_conversation(new_ace, model, gives_messages):
    ace, messages = new_ace(), []
    for question in QUESTIONS:
        lessons = ace.select(question, session_id="chat")
        messages += [{"role": "user", "content": question}, {"role": "assistant", "content": "21%"}]
        ace.record(lessons.id, answer="21%", messages=messages if gives_messages else None)
    ace.drain()
    ace.feedback(session_id="chat", score=0)
    ace.drain()
    assert earlier_questions(model) == QUESTIONS[:2]


def test_the_plugin_shows_the_instruction_and_the_tools(host, load, model):
    load("Use euros.")
    told = "Help. Escalate to boss@example.com."
    shop = host(agent(using("look_up", "Shipped.", order="7"), tools=[look_up], instruction=told))
    shop.run("Where is order 7?")
    shop.drain()
    instruction = last_review(model).quoted("agent_instruction")
    assert instruction.startswith("Help. Escalate to [email].")
    assert "Use euros." not in instruction
    assert last_review(model).quoted("agent_tools") == "look_up(order): Finds an order."


@pytest.mark.parametrize(
    "tool", [{"type": "function", "function": FIND_ORDER}, {"type": "function", **FIND_ORDER}]
)
def test_a_record_shows_the_instruction_and_the_tools(new_ace, load, model, tool):
    load("Use euros.")
    ace = new_ace()
    lessons = ace.select("Where is it?")
    messages = [
        {"role": "system", "content": f"Be brief.\n{lessons.text}"},
        {"role": "user", "content": "Where is it?"},
        {"role": "assistant", "content": "Shipped."},
    ]
    ace.record(lessons.id, messages=messages, tools=[tool])
    ace.drain()
    assert last_review(model).quoted("agent_instruction").strip() == "Be brief."
    assert last_review(model).quoted("agent_tools") == "find_order(order_id): Look up an order."


@pytest.mark.parametrize("tools", ["find_order", [look_up], [{"description": "No name."}]])
def test_tools_in_another_form_are_refused(new_ace, tools):
    ace = new_ace()
    with pytest.raises(AceError, match="Give tools in OpenAI's form"):
        ace.record(ace.select("Hello").id, answer="Hello.", tools=tools)


def test_a_long_result_has_the_room_that_other_steps_leave(host, model):
    rows = " ".join(f"row{number}" for number in range(1_200))

    def read():
        """Reads the table."""
        return rows

    shop = host(agent(using("read", "Read."), tools=[read]))
    shop.run("What is in the table?")
    shop.drain()
    assert rows in last_review(model).quoted("steps")


def test_after_a_mistake_a_bullet_that_shares_no_word_with_it_is_shown(new_ace, load, model):
    ids = load(*(f"Refunds of kind {kind} take a while." for kind in "ABCDEFGH"), "Write French.")
    ace = new_ace()
    lessons = ace.select("How long do refunds take?")
    ace.record(lessons.id, answer="Une semaine.")
    ace.drain()
    assert len(last_review(model).bullets) == 5
    ace.feedback(lessons.id, score=0)
    ace.drain()
    assert set(last_review(model).bullets) == set(ids)


def test_the_bullet_that_the_answer_echoes_is_among_the_few_shown(new_ace, load, model):
    *_, echoed = load(
        *(f"Refunds of kind {kind} take a while." for kind in "ABCDEFGH"), "Offer a voucher first."
    )
    ace = new_ace()
    ace.record(ace.select("How long do refunds take?").id, answer="Have a voucher.")
    ace.drain()
    assert echoed in last_review(model).bullets


def test_a_result_says_which_of_several_agents_got_it(host, model):
    team = [
        agent(using("look_up", "Done.", order=order), name, tools=[look_up])
        for name, order in (("north", "1"), ("south", "2"))
    ]
    shop = host(ParallelAgent(name="team", sub_agents=team))
    shop.run("Check both.")
    shop.drain()
    steps = last_review(model).quoted("steps")
    assert 'look_up returns (to north): {"order": "1"' in steps
    assert 'look_up returns (to south): {"order": "2"' in steps


def test_an_agent_tool_shows_its_own_steps_and_instruction(host, model):
    reply = using("look_up", "Shipped.", order="7")
    clerk = agent(reply, "clerk", tools=[look_up], instruction="Check orders.")
    shop = host(agent(using("clerk", "It left.", request="Order 7?"), tools=[AgentTool(clerk)]))
    shop.run("Where is order 7?")
    shop.drain()
    review = last_review(model)
    assert [step.partition(":")[0] for step in review.quoted("steps").splitlines()] == [
        "helper calls clerk",
        "clerk calls look_up",
        "look_up returns (to clerk)",
        "clerk says",
        "clerk returns (to helper)",
    ]
    assert "clerk: Check orders." in review.quoted("agent_instruction")


def test_a_workflows_function_is_named(host, model):
    def weigh(node_input):
        return {"grams": 950}

    shop = host(Workflow(name="flow", edges=[("START", weigh, agent(lambda _: "Light."))]))
    shop.run("Is it heavy?")
    shop.drain()
    assert 'weigh gives: {"grams": 950}' in last_review(model).quoted("steps")


def test_an_async_judge_runs(host, model):
    async def judge(events):
        await asyncio.sleep(0)
        return {"score": 0, "comment": f"It said {events[-1].content.parts[0].text}"}

    shop = host(agent(lambda _: "No."), judge=judge)
    shop.run("May I?")
    shop.drain()
    assert last_review(model).quoted("feedback") == "It said No."


@pytest.mark.parametrize("verdict", [False, 0.0, "bad", {"rating": 0}])
def test_a_judge_that_returns_something_else_is_told_what_to_return(host, model, caplog, verdict):
    shop = host(judge=lambda events: verdict)
    shop.run("May I?")
    shop.drain()
    assert "must return None, or a dict" in caplog.text
    assert last_review(model).question == "May I?"


@pytest.mark.parametrize("words", [140, 400])
def test_no_part_of_a_secret_survives_the_cutting_of_an_earlier_turn(chat, model, words):
    key = "sk-" + "Zq8Xw7Vu6Ts5" * 5
    model.always["generator"] = answer("word " * 150)
    for shift in range(0, 42, 6):
        before = words * 3 // 4 - 10 + shift
        chat.say(f"{'word ' * before}{key} {'word ' * (words + 10 - before)}")
    chat.say(f"{key} " * 100)
    chat.say("Thanks")
    assert not any("Xw7" in call.prompt for call in model.calls_to("reflector"))
