"""The developer agent's replies, streamed through each API."""

import asyncio
import json
import runpy
import threading

import pytest
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.runners import InMemoryRunner
from google.genai import types

from tests.support import providers
from tests.support.developer import tool
from tests.support.model_server import Ended, Http

ANSWER = "The folder is there, and 1 < 2."
each_api = pytest.mark.parametrize("api", ["openai", "responses", "gemini", "anthropic"])


@pytest.fixture
def stream(workspace, model, env):
    """Runs the app that `adk web` loads, with streaming on, and returns its events."""
    env(ACE_WORKSPACE_DIR=workspace, ACE_LEARN="off", ACE_MODEL_API_KEY="key")

    async def read(on_event):
        events, config = [], RunConfig(streaming_mode=StreamingMode.SSE)
        async with InMemoryRunner(app=runpy.run_module("ace_developer.agent")["app"]) as runner:
            runner.auto_create_session = True
            async for event in runner.run_async(
                user_id="u", session_id="s", new_message=types.UserContent("Go"), run_config=config
            ):
                events.append(event)
                on_event(event)
        return events

    def run(api="openai", on_event=lambda event: None):
        if api == "responses":
            env(ACE_CAPABILITIES="api=responses")
        elif api != "openai":
            name = {"gemini": "gemini-scripted", "anthropic": "anthropic/scripted"}[api]
            env(ACE_MODEL=name, ACE_BASE_URL=model.url)
        return asyncio.run(read(on_event))

    return run


def said(event):
    return (
        "".join(p.text or "" for p in event.content.parts if not p.thought) if event.content else ""
    )


def drafts(events):
    """The text that was streamed in each try."""
    found = []
    for event in (event for event in events if event.partial and said(event)):
        found += [""] * ("starts_reply" in (event.custom_metadata or {}))
        found[-1] += said(event)
    return found


def answers(events):
    return [said(event) for event in events if not event.partial and said(event)]


@each_api
def test_text_comes_before_the_reply_has_ended_and_nothing_is_lost(api, stream, model, workspace):
    has_come, waits = threading.Event(), []

    def end_late(events, call):
        yield from events[:-1]
        if len(model.calls) == 2:
            waits.append(has_come.wait(20))
        yield events[-1]

    model.edit_stream = end_late
    model.next("other", tool("create_folder", path="some/folder"), ANSWER)
    events = stream(api, lambda event: said(event) and has_come.set())
    assert waits == [True]
    assert drafts(events) == answers(events) == [ANSWER]
    assert sum(bool(event.partial) for event in events) > 5
    assert (workspace / "some" / "folder").is_dir()
    assert sum(e.usage_metadata.total_token_count or 0 for e in events if e.usage_metadata) == 240
    assert model.refused == []
    if api in ("gemini", "anthropic"):  # their thinking went back with its signature
        assert "ignature" in json.dumps(model.calls[-1].body)


@each_api
@pytest.mark.parametrize("has_error", [False, True])
def test_a_stream_that_breaks_is_tried_again(api, has_error, stream, model):
    def break_off(events, call):
        if len(model.calls) > 1:
            return events
        error = {"error": {"code": 503, "message": "Overloaded"}}
        error |= {"type": "error"} if api in ("responses", "anthropic") else {}
        return events[:-4] + [error] * has_error

    model.edit_stream = break_off
    model.next("other", "This one will never be finished.", ANSWER)
    events = stream(api)
    assert answers(events) == [ANSWER]
    assert drafts(events)[0].startswith("This one")
    assert drafts(events)[1:] == [ANSWER] * has_error  # after a silent break it comes whole


@each_api
@pytest.mark.parametrize(
    ("reply", "problem"), [(Ended("cut", "Half of"), "cut off"), (Ended("refused", "No."), "No.")]
)
def test_a_cut_or_refused_stream_is_no_answer(api, reply, problem, stream, model):
    model.always["other"] = reply
    events = stream(api)
    assert answers(events) == []
    assert problem in events[-1].error_message


def test_no_part_of_a_thought_or_a_call_in_the_text_is_shown(stream, model, env, workspace):
    env(ACE_CAPABILITIES="tool_calls=tagged")
    call = json.dumps({"name": "create_folder", "arguments": {"path": "a"}})
    model.next("other", f"\n<think>A <tool_call>?</think>\nOn it.<tool_call>{call}</tool_call>Done")
    model.next("other", "Use <table> or <t")
    events = stream()
    assert drafts(events) == ["On it.", "Use <table> or "]
    assert answers(events) == ["On it.", "Use <table> or <t"]
    assert (workspace / "a").is_dir()


def test_several_calls_and_their_reasoning_are_joined(stream, model, workspace):
    detail = {"type": "reasoning.text", "index": 0, "text": "Two folders.", "signature": "c2ln"}
    reasoning = {"reasoning_content": "Two folders.", "reasoning_details": [detail]}

    def think(reply, _):
        reply["choices"][0]["message"] |= reasoning
        return reply

    model.edit = think
    # Some servers number every call 0.
    model.edit_stream = lambda e, _: json.loads(json.dumps(e).replace('"index": 1', '"index": 0'))
    model.next("other", tuple(tool("create_folder", path=path) for path in "ab"))
    assert drafts(stream()) == ["Done."]
    assert sorted(path.name for path in workspace.iterdir()) == ["a", "b"]
    assert reasoning.items() <= model.calls[-1].body["messages"][2].items()


@pytest.mark.parametrize(("field", "streamed"), [("stream_options", ["Done."]), ("stream", [])])
def test_a_server_that_refuses_a_field_is_sent_it_once(field, streamed, stream, model):
    refusal = providers.openai_error(f"Unsupported parameter: '{field}'.", param=field)
    model.rules = [lambda call: refusal if field in call.body else None]
    model.next("other", tool("list_folder"))
    events = stream()
    assert (drafts(events), answers(events), len(model.refused)) == (streamed, ["Done."], 1)


def test_a_server_may_answer_whole_and_json_is_never_streamed(stream, model, env):
    whole = {"choices": [{"message": {"content": ANSWER}, "finish_reason": "stop"}]}
    model.next("other", Http(200, body=whole))
    assert answers(stream()) == [ANSWER]

    env(ACE_CAPABILITIES="tool_calls=grammar")
    model.next("generator", {"tool": "final_answer", "text": ANSWER})
    events = stream()
    assert (drafts(events), answers(events)) == ([], [ANSWER])


def test_a_server_that_never_ends_a_stream_is_asked_for_one_once(stream, model):
    model.edit_stream = lambda events, _: events[:-4]
    model.next("other", tool("list_folder"), tool("list_folder"), ANSWER, ANSWER)
    assert answers(stream()) == [ANSWER]
    assert [bool(call.body.get("stream")) for call in model.calls] == [True, False, False]


def test_an_emoji_may_be_split_between_chunks(stream, model, workspace):
    # Wherever the server cuts its chunks, some cut falls between the halves.
    halves = "".join("^~" + "." * gap for gap in range(8))
    whole = halves.replace("^~", "\U0001f600")
    model.edit_stream = lambda events, _: json.loads(
        json.dumps(events).replace("^", r"\ud83d").replace("~", r"\ude00")
    )
    model.next("other", tool("create_file", path="a", content=halves), f"{halves}^.")
    events = stream()
    assert drafts(events) == answers(events) == [f"{whole}\ufffd."]
    assert (workspace / "a").read_text(encoding="utf-8") == whole
