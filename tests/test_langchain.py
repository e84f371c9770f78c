"""`AceMiddleware` gives a LangChain agent a playbook."""

import asyncio
import json
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import pairwise

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelRetryMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    ToolRetryMiddleware,
    before_agent,
    dynamic_prompt,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_anthropic import ChatAnthropic
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import SystemMessage, convert_to_openai_messages
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.types import Command
from pydantic import BaseModel

from ace_agent import Ace, AceError
from ace_agent.langchain import AceMiddleware
from ace_agent.store.tables import experiences
from tests.support.model_server import Http, ToolCall, lesson
from tests.support.processes import run, wait_until

REFUNDS, PARCELS = "Refunds take 14 days.", "Parcels go by rail."
THREAD = {"configurable": {"thread_id": "chat-1"}}
LOOK_UP = ToolCall("look_up", {"order": "7"})


def look_up(order: str):
    """Finds an order."""
    if order == "lost":
        raise ValueError("The shelf is empty.")
    return {"order": order, "status": "shipped"}


def said(content):
    return {"messages": [{"role": "user", "content": content}]}


def invoke(agent, *arguments):
    return agent.invoke(*arguments)


def ainvoke(agent, *arguments):
    return asyncio.run(agent.ainvoke(*arguments))


def stream(agent, *arguments):
    return list(agent.stream(*arguments, stream_mode="values"))[-1]


def astream(agent, *arguments):
    async def read():
        return [state async for state in agent.astream(*arguments, stream_mode="values")][-1]

    return asyncio.run(read())


@pytest.fixture
def learner(model, env):
    """Nothing is learned before `drain`."""
    env(ACE_IN_PROCESS_WORKER="false", LANGSMITH_TRACING="false")
    with Ace() as made:
        yield made


@pytest.fixture
def build(model, learner):
    """Each agent has an `Ace` of its own, as another replica would."""

    def agent(*others, llm=None, ace=None, **options):
        # LangChain shares one async client between event loops, which its connections outlive.
        client = {"api_key": "none", "max_retries": 0, "default_headers": {"Connection": "close"}}
        llm = llm or ChatOpenAI(model="scripted", base_url=f"{model.url}/v1", **client)
        options = {"system_prompt": "Help.", "tools": [look_up]} | options
        return create_agent(llm, middleware=[*others, AceMiddleware(ace)], **options)

    return agent


@pytest.fixture
def runs(home):
    """The recorded turns, oldest first."""

    def read():
        with closing(sqlite3.connect(home / "ace.db")) as store:
            rows = store.execute(f"SELECT data FROM {experiences.name} ORDER BY created_at")
            return [json.loads(data) for (data,) in rows]

    return read


def requests(model):
    return [call.body["messages"] for call in model.calls_to("other")]


def only_grow(sent):
    return len(sent) > 1 and all(new[: len(old)] == old for old, new in pairwise(sent))


@pytest.mark.parametrize("call", [invoke, ainvoke, stream, astream])
def test_a_turn_is_served_and_recorded_and_its_messages_stay_clean(build, load, model, runs, call):
    load(REFUNDS)
    model.next("other", LOOK_UP, "It has shipped.")
    result = call(build(), said("Where is order 7?"))
    assert only_grow(requests(model))
    assert model.calls[0].system.startswith("Help.")
    assert f"[b-1] {REFUNDS}" in model.calls[0].system
    assert REFUNDS not in str(result)
    (turn,) = runs()
    assert (turn["id"], turn["served"]) == (result["ace_id"], ["b-1"])
    assert (turn["task"], turn["answer"]) == ("Where is order 7?", "It has shipped.")
    assert turn["steps"] == [
        'assistant calls look_up: {"order": "7"}',
        'look_up returns: {"order": "7", "status": "shipped"}',
    ]


def test_streamed_tokens_hold_no_lesson_and_make_up_the_recorded_answer(build, load, runs):
    load(REFUNDS)
    agent = build(llm=FakeListChatModel(responses=["Soon."]), tools=[])
    chunks = [chunk.text for chunk, _ in agent.stream(said("When?"), stream_mode="messages")]
    assert chunks == list("Soon.")
    assert [(turn["answer"], turn["served"]) for turn in runs()] == [("Soon.", ["b-1"])]


@pytest.mark.parametrize("kept_as", ["checkpoint", "messages", "dicts", "dicts of a thread"])
def test_a_conversation_only_grows_even_on_another_replica(build, load, model, ace, runs, kept_as):
    saver = InMemorySaver() if kept_as == "checkpoint" else None
    config, history = THREAD if saver or "thread" in kept_as else None, []

    def ask(question):
        model.next("other", LOOK_UP, "Done.")
        messages = [*history, {"role": "user", "content": question}]
        result = build(checkpointer=saver).invoke({"messages": messages}, config)
        assert "ace_playbook" not in str(result)
        if not saver:
            as_kept = convert_to_openai_messages if "dicts" in kept_as else list
            history[:] = as_kept(result["messages"])
        return requests(model)[-2][-1]["content"]

    load(REFUNDS)
    assert ask("How long does a refund take?") == "How long does a refund take?"
    load(PARCELS)
    second = ask("And my parcel?")
    assert PARCELS in second
    assert REFUNDS not in second
    assert second.endswith("And my parcel?")
    assert ace("playbook", "remove", "b-1").code == 0
    assert "withdrawn" in ask("Yes please")
    assert only_grow(requests(model))
    assert [turn["served"] for turn in runs()] == [["b-1"], ["b-1", "b-2"], ["b-2"]]
    assert runs()[-1]["history"] == [["And my parcel?", "Done."]]


@pytest.mark.parametrize(
    ("as_kept", "replies"), [(list, ["Hi.", "Hi."]), (convert_to_openai_messages, ["Hi.", "Hey."])]
)
def test_nameless_conversations_that_open_alike_stay_apart(build, load, model, as_kept, replies):
    agent, histories = build(), []
    for rule, reply in zip([REFUNDS, PARCELS], replies, strict=True):
        load(rule)
        model.next("other", reply)
        histories.append(as_kept(agent.invoke(said("Hello"))["messages"]))
    for history in histories:
        agent.invoke({"messages": [*history, ("user", "Go on")]})
    sent = requests(model)
    assert [PARCELS in request[0]["content"] for request in sent] == [False, True, False, True]
    assert only_grow(sent[0::2])
    assert only_grow(sent[1::2])


def test_an_agent_inside_a_tool_leaves_its_callers_conversation_alone(build, load, model, runs):
    inner = build()

    def delegate(task: str):
        """Asks a colleague."""
        load(PARCELS)
        return inner.invoke(said(task))["messages"][-1].text

    load(REFUNDS)
    model.next("other", ToolCall("delegate", {"task": "Find it"}), "Found.", "Here it is.")
    build(tools=[delegate], checkpointer=InMemorySaver()).invoke(said("Where is it?"), THREAD)
    first, delegated, last = requests(model)
    assert only_grow([first, last])
    assert PARCELS in delegated[0]["content"]
    assert [turn["answer"] for turn in runs()] == ["Found.", "Here it is."]


def test_one_agent_serves_many_threads_at_once(build, load, model, runs):
    load(REFUNDS)
    model.always["other"] = lambda call: f"Re: {call.body['messages'][-1]['content']}"
    agent = build(checkpointer=InMemorySaver())

    def chat(number):
        for turn in "ab":
            ids = {"thread_id": number, "user_id": f"user-{number}"}
            agent.invoke(said(f"{number}{turn}"), {"configurable": ids})

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(chat, range(6)))
    assert sorted((r["session_id"], r["user_id"], r["task"], r["answer"]) for r in runs()) == [
        (f"{n}", f"user-{n}", f"{n}{turn}", f"Re: {n}{turn}") for n in range(6) for turn in "ab"
    ]
    for number in range(6):
        assert only_grow([sent for sent in requests(model) if sent[1]["content"] == f"{number}a"])


def test_lessons_start_afresh_after_a_summary_even_in_the_middle_of_a_turn(
    build, load, model, runs
):
    writer = FakeListChatModel(responses=["They talked."])
    summary = SummarizationMiddleware(writer, trigger=("messages", 5), keep=("messages", 2))
    agent = build(summary, checkpointer=InMemorySaver())
    load(REFUNDS)
    agent.invoke(said("Hello"), THREAD)
    load(PARCELS)
    model.next("other", LOOK_UP, "By rail.")
    agent.invoke(said("Where is my parcel?"), THREAD)
    last = model.calls[-1]
    assert "They talked." in last.prompt
    assert [last.system.count(rule) for rule in (REFUNDS, PARCELS)] == [1, 1]
    turn = runs()[-1]
    assert (turn["task"], turn["answer"]) == ("Where is my parcel?", "By rail.")
    assert len(turn["steps"]) == 2


def test_claude_accepts_a_growing_conversation_and_one_begun_without_ace(build, load, model):
    claude = ChatAnthropic(model="claude-scripted", base_url=model.url, api_key="none")
    options = {"system_prompt": "Help.", "tools": [look_up], "checkpointer": InMemorySaver()}
    create_agent(claude, **options).invoke(said("Hello"), THREAD)
    for rule in (REFUNDS, PARCELS):
        load(rule)
        model.next("other", LOOK_UP, "Done.")
        build(llm=claude, **options).invoke(said("And now?"), THREAD)
    assert model.refused == []
    last = json.dumps(model.calls[-1].body)
    assert (last.count(REFUNDS), last.count(PARCELS), last.count('"signature"')) == (1, 1, 3)


def test_the_instruction_and_the_tools_are_recorded(build, load, runs):
    load(REFUNDS)
    bare = StructuredTool(name="ping", description="Pings.", args_schema={"type": "object"})
    build(tools=[look_up, bare]).invoke(said("Hello"))
    (run,) = runs()
    assert (run["instruction"], run["served"]) == ("Help.", ["b-1"])
    assert run["tools"][0].startswith("look_up(order")
    assert run["tools"][1] == "ping(): Pings."


def test_content_blocks_and_images_survive(build, load, model, runs):
    rules = [{"type": "text", "text": "Help."}, {"type": "text", "text": "Be brief."}]
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    question = [{"type": "text", "text": "What is this?"}, image]
    agent = build(system_prompt=SystemMessage(rules), checkpointer=InMemorySaver())
    for rule in (REFUNDS, PARCELS):
        load(rule)
        agent.invoke(said(question), THREAD)
    system, first, _, second = (message["content"] for message in requests(model)[-1])
    assert (system[:2], first, second[1:]) == (rules, question, question)
    assert REFUNDS in system[2]["text"]
    assert PARCELS in second[0]["text"]
    assert runs()[-1]["task"] == "What is this?\n[attachment: image]"


@pytest.mark.parametrize("source", ["nowhere", "messages", "middleware"])
def test_lessons_follow_the_instruction_wherever_it_comes_from(build, load, model, source):
    load(REFUNDS)
    others = [dynamic_prompt(lambda _: "Be kind.")] * (source == "middleware")
    own = [("system", "Be kind.")] * (source == "messages")
    build(*others, system_prompt=None).invoke({"messages": [*own, ("user", "Hello")]})
    ((system, question),) = requests(model)
    assert system["content"].startswith("<ace_playbook>" if source == "nowhere" else "Be kind.")
    assert REFUNDS in system["content"]
    assert question["content"] == "Hello"


@pytest.mark.parametrize("by", ["id", "thread"])
def test_feedback_becomes_a_lesson_for_the_next_request(build, model, learner, by):
    agent = build(ace=learner, checkpointer=InMemorySaver())
    agent.invoke(said("Hello"), THREAD)
    result = agent.invoke(said("Is delivery free?"), THREAD)
    turn = {"id": result["ace_id"]} if by == "id" else {"session_id": "chat-1"}
    assert learner.feedback(**turn, correct_answer="Over 50.").invocation_id == result["ace_id"]
    assert learner.drain() == 0
    agent.invoke(said("Is delivery free?"), THREAD)
    assert lesson("Is delivery free?", "Over 50.") in requests(model)[-1][-1]["content"]


@pytest.mark.parametrize("call", [invoke, ainvoke])
def test_inline_learning_is_done_when_the_turn_returns(build, model, call):
    call(build(ace=Ace(learn="inline")), said("Hello"))
    assert [reflection.question for reflection in model.calls_to("reflector")] == ["Hello"]


def test_by_default_it_learns_in_the_background(build, model, env):
    env(ACE_IN_PROCESS_WORKER=None)
    with Ace() as working:
        build(ace=working).invoke(said("Hello"))
        assert wait_until(lambda: model.calls_to("reflector"))[0].question == "Hello"


def test_with_learning_off_it_serves_and_records_nothing(build, load, model, runs):
    load(REFUNDS)
    build(ace=Ace(learn="off")).invoke(said("Hello"))
    assert REFUNDS in model.calls[0].system
    assert runs() == []


@pytest.mark.parametrize("call", [invoke, ainvoke])
@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Http(400, "Too long."), "Too long."),
        (ToolCall("look_up", {"order": "lost"}), "The shelf is empty."),
        (LOOK_UP, GraphRecursionError.__name__),
    ],
)
def test_a_turn_that_raises_is_recorded_once(build, model, runs, call, reply, message):
    model.next("other", LOOK_UP)
    model.always["other"] = reply
    with pytest.raises(Exception) as raised:
        call(build(), said("Where is it?"), {"recursion_limit": 6})
    assert message in repr(raised.value)
    (turn,) = runs()
    assert message in turn["error"]
    assert turn["answer"] == ""
    assert "shipped" in turn["steps"][1]


def test_errors_that_other_middleware_mends_do_not_end_the_turn(build, model, runs):
    model.next("other", Http(500), ToolCall("look_up", {"order": "lost"}), "It is lost.")
    retries = ModelRetryMiddleware(initial_delay=0), ToolRetryMiddleware(initial_delay=0)
    build(*retries).invoke(said("Where is it?"))
    (turn,) = runs()
    assert (turn.get("error"), turn["answer"]) == (None, "It is lost.")
    assert turn["steps"][1].startswith("ERROR")
    assert "The shelf is empty." in turn["steps"][1]


def test_feedback_on_a_failed_turn_that_was_resumed_is_about_its_answer(
    build, model, learner, runs
):
    model.next("other", LOOK_UP, Http(400, "Too long."), "It has shipped.")
    agent = build(checkpointer=InMemorySaver())
    with pytest.raises(Exception, match="Too long"):
        agent.invoke(said("Where is it?"), THREAD)
    learner.feedback(agent.invoke(None, THREAD)["ace_id"], score=1)
    assert [turn["answer"] for turn in runs()] == ["", "It has shipped.", "It has shipped."]


@pytest.mark.parametrize("order", ["7", "lost"])
def test_an_interrupted_turn_is_recorded_after_any_replica_resumes_it(
    build, load, model, runs, order
):
    load(REFUNDS)
    model.next("other", ToolCall("look_up", {"order": order}), "It has shipped.")
    saver = InMemorySaver()
    first, second = (
        build(HumanInTheLoopMiddleware({"look_up": True}), checkpointer=saver) for _ in range(2)
    )
    paused = first.invoke(said("Where is it?"), THREAD)
    assert (bool(paused["__interrupt__"]), paused["ace_id"], runs()) == (True, None, [])
    assert REFUNDS not in str(first.get_state(THREAD).values)
    load(PARCELS)
    approval = Command(resume={"decisions": [{"type": "approve"}]})
    if order == "lost":
        with pytest.raises(ValueError, match="shelf"):
            second.invoke(approval, THREAD)
    else:
        assert second.invoke(approval, THREAD)["ace_id"] == runs()[0]["id"]
        assert only_grow(requests(model))
    assert [(turn["task"], turn["served"]) for turn in runs()] == [("Where is it?", ["b-1"])]


def test_a_cancelled_turn_is_not_recorded(build, load, model, runs):
    load(REFUNDS)
    model.next("other", LOOK_UP)
    updates = build().stream(said("Where is it?"))
    next(update for update in updates if "model" in update)
    updates.close()
    assert runs() == []


def test_a_structured_response_is_the_answer(build, model, runs):
    class Verdict(BaseModel):
        refund: bool

    model.next("other", ToolCall("Verdict", {"refund": True}))
    result = build(response_format=ToolStrategy(Verdict), tools=[]).invoke(said("Refund?"))
    assert result["structured_response"] == Verdict(refund=True)
    assert runs()[0]["answer"] == '{"refund": true}'


def test_what_a_guard_hides_or_refuses_is_not_recorded(build, runs):
    @before_agent(can_jump_to=["end"])
    def refuse(state, _runtime):
        is_rude = "fool" in state["messages"][-1].text
        return {"messages": [("ai", "No.")], "jump_to": "end"} if is_rude else None

    agent = build(refuse, PIIMiddleware("badge", detector=r"B\d+"), checkpointer=InMemorySaver())
    agent.invoke(said("I am B42"), THREAD)
    assert agent.invoke(said("You fool"), THREAD)["ace_id"] is None
    assert [turn["task"] for turn in runs()] == ["I am [REDACTED_BADGE]"]


@pytest.mark.parametrize("call", [invoke, ainvoke])
def test_a_store_that_is_down_fails_no_turn_and_loses_none(build, model, home, runs, caplog, call):
    (home / "ace.db").mkdir(parents=True)
    middleware = AceMiddleware()
    result = call(build(ace=middleware.ace), said("Hello"))
    assert result["messages"][-1].text == "Done."
    assert "kept on disk" in caplog.text
    (home / "ace.db").rmdir()
    middleware.ace.feedback(result["ace_id"], score=1)
    assert runs()[0]["task"] == "Hello"


def test_a_playbook_is_named_and_a_wrong_argument_is_refused(learner, model, load):
    load(REFUNDS)
    llm = ChatOpenAI(model="scripted", base_url=f"{model.url}/v1", api_key="none")
    middleware = AceMiddleware("support")
    result = create_agent(llm, middleware=[middleware]).invoke(said("Hello"))
    assert model.calls[0].system == ""
    assert middleware.ace.feedback(result["ace_id"], score=1).playbooks == ["support"]
    with pytest.raises(AceError, match="name or an Ace, not a list"):
        AceMiddleware(["support"])


def test_without_langchain_the_import_names_the_extra():
    program = "import sys; sys.modules['langchain'] = None; import ace_agent.langchain"
    assert "its `langchain` extra" in run(sys.executable, "-c", program).stderr.splitlines()[-1]
