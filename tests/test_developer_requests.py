"""Each request of the developer agent starts with the one before it, as Claude demands."""

import asyncio
import json
import runpy
import sqlite3
from contextlib import closing
from itertools import pairwise

import pytest
from google.adk.runners import Runner
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai import types

from tests.support.developer import python, tool
from tests.support.model_server import reflection
from tests.support.wire import claude_prefix, claude_thoughts
from tests.test_developer_skills import write_skill

RULE = "Before a deployment, run the migrations."
STOPPED = "It may have run"


class Server:
    """The app that `adk web` loads. Each message is for a new app, on the same stored session."""

    def __init__(self, folder, loop):
        self._sessions, self._loop = folder / "sessions.db", loop

    def say(self, message, stop_when=lambda: False):
        """Returns the events. `stop_when` stands in for Ctrl-C."""
        return self._loop.run(self._say(message, stop_when))

    def die_during(self, message, when):
        """Leaves the session as it was at that moment, as a killed process would."""
        with (
            closing(sqlite3.connect(self._sessions)) as stored,
            closing(sqlite3.connect("")) as then,
        ):
            self.say(message, stop_when=lambda: when() and not stored.backup(then))
            then.backup(stored)

    async def _say(self, message, stop_when):
        app = runpy.run_module("ace_developer.agent")["app"]
        sessions, events = SqliteSessionService(str(self._sessions)), []

        async def read(runner):
            content = types.UserContent(message)
            async for event in runner.run_async(user_id="u", session_id="s", new_message=content):
                events.append(event)

        async with Runner(app=app, session_service=sessions, auto_create_session=True) as runner:
            reading = asyncio.create_task(read(runner))
            while not reading.done():
                if not reading.cancelling() and stop_when():
                    reading.cancel()
                await asyncio.wait([reading], timeout=0.02)
            assert reading.cancelled() or reading.result() is None
        assert [event.error_message for event in events if event.error_code] == []
        return events


def answer(events):
    return [event for event in events if event.content][-1].content.parts[-1].text


def confirmation(events):
    asking = [call for event in events for call in event.get_function_calls()][-1]
    yes = types.FunctionResponse(id=asking.id, name=asking.name, response={"confirmed": True})
    return types.Part(function_response=yes)


@pytest.fixture
def server(workspace, model, env, tmp_path):
    env(ACE_MODEL="anthropic/scripted", ACE_BASE_URL=model.url, ACE_MODEL_API_KEY="key")
    env(ACE_WORKSPACE_DIR=workspace, ACE_LEARN="off")
    with asyncio.Runner() as loop:
        yield Server(tmp_path, loop)
    assert model.refused == []


@pytest.fixture
def skills(workspace, tmp_path):
    return tmp_path / "agents" / "skills"


def requests(model):
    return [call for call in model.calls_to("other") if call.body.get("tools")]


def fresh_starts(model):
    """The requests that do not start with the one before, its thinking included."""

    def extends(before, after):
        thoughts = claude_thoughts(before)
        is_same = claude_prefix(before) == claude_prefix(after, len(before["messages"]))
        return is_same and claude_thoughts(after)[: len(thoughts)] == thoughts

    return [b for a, b in pairwise(requests(model)) if not extends(a.body, b.body)]


def newest(call):
    return json.dumps(call.body["messages"][-1])


def test_skills_a_goal_and_a_lesson_only_add_to_the_conversation(server, model, env, skills, ace):
    env(ACE_LEARN="inline")
    write_skill(skills, "audit", "Read every line.")
    deploy = write_skill(skills, "deploy", "Ship on weekdays.")
    model.next("reflector", reflection(RULE, error="The schema was old."))
    model.next("other", tool("set_goal", goal="Ship it", next_step="Check"))
    model.next("other", tool("load_skill", name="deploy"), python("raise SystemExit(1)"))
    server.say(confirmation(server.say("/audit the deployment")))
    first, _, loaded, _ = requests(model)
    assert "Read every line." in first.system
    assert "Ship on weekdays." in newest(loaded)

    assert ace("playbook", "add", "Never deploy on Fridays.", "--playbook", "global").code == 0
    server.say("And the next deployment?")
    assert "[global/general-00001] Never deploy" in newest(requests(model)[-1])
    assert RULE in newest(requests(model)[-1])
    assert "Skills in use, from now on:\\nNone." in newest(requests(model)[-1])

    env(ACE_LEARN="off")
    assert "no skill" in answer(server.say("/skill absent"))
    (deploy / "SKILL.md").write_text("---\ndescription: Releases.\n---\nShip on Mondays.")
    server.say("/deploy now")
    assert "- deploy: Releases." in newest(requests(model)[-1])
    assert "Ship on Mondays." in newest(requests(model)[-1])
    assert len(claude_thoughts(requests(model)[-1].body)) == 5
    assert fresh_starts(model) == []


def test_an_interruption_only_adds_to_the_conversation(server, model, env, skills, workspace):
    env(ACE_DEV_ALLOW="run_command", ACE_DEV_MAX_STEPS=2)
    model.next("other", model.hang)
    server.say("Work", stop_when=lambda: model.calls)
    write_skill(skills, "late", "Hurry.")  # the first skill, which must not change the tools
    model.next("other", model.hang)
    server.say("/late again", stop_when=lambda: len(model.calls) == 2)

    slow = python("import time; open('begun', 'w'); time.sleep(600)")
    model.next("other", slow, slow, tool("delete_file", path="old"))
    server.say("Run it", stop_when=(workspace / "begun").exists)
    (workspace / "begun").unlink()
    server.die_during("Run it again", when=(workspace / "begun").exists)
    unanswered = server.say("Tidy up")
    assert json.dumps(requests(model)[-1].body).count(STOPPED) == 1
    model.next("other", tool("list_folder"), tool("list_folder"))
    assert "limit of 2 steps" in answer(server.say("Never mind"))
    server.say("continue")
    sent = json.dumps(requests(model)[-1].body)
    assert (sent.count(STOPPED), sent.count("did not run")) == (1, 1)
    assert "Hurry." in requests(model)[-1].prompt
    assert fresh_starts(model) == []

    server.say(confirmation(unanswered))  # too late, which ADK answers by reordering messages
    assert answer(server.say("Is all well?")) == "Done."


def test_a_compaction_starts_afresh_and_keeps_the_goal_and_the_skill(server, model, env, skills):
    write_skill(skills, "port", "Keep the old names.")
    steps = [tool("load_skill", name="port"), tool("set_goal", goal="Port it", next_step="Lexer")]
    looks = [tool("list_folder", depth=depth) for depth in range(1, 5)]
    model.next("other", *steps, *looks, tool("delete_file", path="old"))
    asking = server.say("Move the old code over")

    def summarise(call):
        assert not call.body.get("tools")
        return "A vague summary."

    def count_tokens(reply, call):
        is_long = call.body.get("tools") and "A vague summary." not in call.prompt
        return reply | {"usage": {"input_tokens": 900_000 if is_long else 9, "output_tokens": 9}}

    model.edit = count_tokens
    model.next("other", tool("list_folder"), summarise)
    model.next("other", tool("set_goal", goal="Port it", next_step="Parser"), "Done.")
    server.say(confirmation(asking))
    server.say("Now the tests")
    (fresh,) = fresh_starts(model)
    assert "A vague summary." in fresh.prompt
    for kept in ("Keep the old names.", "Next step: Lexer", "Move the old code over"):
        assert kept in fresh.system
    assert claude_thoughts(fresh.body) == []
    assert len(claude_thoughts(requests(model)[-1].body)) == 2


def test_a_restart_with_other_tools_starts_afresh_and_is_not_refused(server, model, env):
    server.say("One")
    env(TAVILY_API_KEY="key")
    server.say("Two")
    server.say("Three")
    assert fresh_starts(model) == [requests(model)[1]]


def test_the_command_passes_with_a_compaction_at_every_step(server, model, env, ace, skills):
    env(ACE_DEV_COMPACT_TOKENS=50)
    write_skill(skills, "port", "Keep the old names.")
    steps = [tool("load_skill", name="port")]
    steps += [step for n in range(3) for step in (tool("list_folder"), python(f"print({n})"))]
    model.always["other"] = lambda call: (
        (steps.pop(0) if steps else "Done.") if call.body.get("tools") else "A vague summary."
    )
    assert ace("dev", "-p", "Work").out == "Done.\n"
    assert fresh_starts(model)
    assert all("Keep the old names." in call.system for call in fresh_starts(model))


def test_an_address_or_a_temporary_name_hides_no_repeat(dev):
    noisy = python(
        "import os, tempfile; n = os.getpid();"
        "print(f'<A at 0x7f{n:010x}> pytest-of-me/pytest-{n}/x', tempfile.mktemp())"
    )
    counted = python("import os; print(hex(os.getpid()))")
    warned = ["next" in result for result in dev(noisy, noisy, counted, counted)]
    assert warned == [False, True, False, False]
