"""Claude Code and Codex themselves, with the hooks installed and every model scripted."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from ace_agent.base.paths import unfinished_mark
from ace_agent.hooks.handover import spooled_jobs
from ace_agent.hooks.journal import last_error
from tests.support.agent_model import AgentModel, Tool
from tests.support.model_server import reflection
from tests.support.processes import BIN, wait_until
from tests.support.real_hosts import Claude, Codex

pytestmark = pytest.mark.hosts

LESSON = "When listing the checks, look in qa/; there is no spec folder."
GOAL, NEXT_STEP = "Move the shop's invoices to `ledger`", 'Backfill "March" into $TABLE (all rows)'


@pytest.fixture(params=[Claude, Codex])
def agent(request, host_programs, model, home, tmp_path):
    with AgentModel() as agent_model:
        host = request.param(host_programs, tmp_path, agent_model)
        yield host
        wait_for_worker(home, host)
    assert last_error(home) is None


def wait_for_worker(home, host):
    wait_until(
        lambda: (
            last_error(home)
            or not (spooled_jobs(home) or unfinished_mark(home, host.name).exists())
        )
    )


def publishing(agent):
    """The model's reply if it does what the hook said, knowing nothing else."""

    def reply(request):
        command = re.findall(r"(?m)^.* pointer set .*", request)[-1]
        for words in (GOAL, NEXT_STEP):
            command = command.replace('"..."', json.dumps(words).replace("'", "\\u0027"), 1)
        return agent.shell(command, fills_context=True)

    return reply


def test_a_failure_and_its_fix_reach_the_next_session(agent, model, home, ace):
    (agent.project / "qa").mkdir()
    (agent.project / "qa" / "smoke.txt").touch()
    for name in ("AGENTS.md", "CLAUDE.md"):
        (agent.project / name).write_text("Standing orders: be brief.")
    model.next("reflector", reflection(LESSON))

    first = agent.ask(
        "List the checks.", agent.shell("ls spec"), agent.shell("ls qa"), "One check."
    )
    wait_for_worker(home, agent)

    assert LESSON not in first[0]
    assert "Standing orders" in first[0]
    (review,) = model.calls_to("reflector")
    assert re.fullmatch(
        r"\s*USER List the checks\.\s+ERROR \w+: ls spec\s+-> Exit code 2\s+ls: .* No such file.*"
        r"\s+Ran \w+: ls qa\s+-> smoke\.txt\s*",
        review.quoted("steps"),
    )
    assert review.quoted("attempt") == "One check."
    (report,) = ace("learn", agent.config / agent.transcripts, "--json").json
    assert (report["pieces"], report["known_entries"]) == (0, 4)
    assert LESSON in ace("playbook", "show", "--playbook", report["playbook"]).out

    (second,) = agent.ask("Anything new?", "No.")
    assert second.count(LESSON) == 1


def test_a_published_pointer_outlasts_a_compaction(agent, model, home, ace):
    requests = agent.ask(
        "Start the migration.",
        agent.shell("ls ledger"),
        # The fix is not the last step: Claude Code may write that one only after PreCompact.
        agent.shell("ls ."),
        publishing(agent),
        "<summary>Some work was done.</summary>",
        agent.shell("ls invoices"),
        "Stopping here.",
    )
    wait_for_worker(home, agent)

    after = requests[4]
    assert "Some work was done." in after
    assert "ls ledger" not in after
    (pointer,) = re.findall(r"(?s)<ace_pointer>.*?</ace_pointer>", after)
    assert GOAL in pointer
    assert NEXT_STEP in pointer
    # What came before the compaction and what came after are each read once, without our own text.
    steps = "\n".join(call.quoted("steps") for call in model.calls_to("reflector"))
    assert re.findall(r"\w: (ls \S+)", steps) == ["ls ledger", "ls .", "ls invoices"]
    assert not re.search("pointer|Some work", "".join(call.prompt for call in model.calls))
    assert ace("learn", agent.config / agent.transcripts, "--json").json[0]["pieces"] == 0

    (resumed,) = agent.ask("Carry on.", "Will do.", resume=True)
    assert GOAL in resumed
    assert "DIRTY" in resumed.partition("Stopping here.")[2]


def test_a_sub_agent_is_served_at_its_failure_and_learned_from(agent, model, home):
    agent.ace("playbook", "add", LESSON, "--playbook", ".")
    seen = []

    def reply(request):
        if "Delegate it" not in request:
            seen.append(request.count(LESSON))
            return [agent.shell("ls spec"), agent.shell("ls ."), "Nothing there."][len(seen) - 1]
        if "Look around" not in request:
            return agent.delegate("Look around")
        if "Nothing there" in request:
            return "Done."
        waiting = {"targets": re.findall(r'"agent_id":"([^"]+)', request)[:1]}
        return Tool("wait_agent", waiting, namespace="multi_agent_v1")

    agent.ask("Delegate it", *[reply] * (5 if agent.name == "claude" else 6))
    wait_for_worker(home, agent)

    assert seen == [1, 2, 2]
    steps = "\n".join(call.quoted("steps") for call in model.calls_to("reflector"))
    assert re.findall(r"(ERROR|Ran) \w+: (ls \S+)", steps) == [
        ("ERROR", "ls spec"),
        ("Ran", "ls ."),
    ]
    assert "asked this sub-agent: Look around" in steps


def test_the_playbook_command_reaches_its_tools(agent, model, home):
    agent.ace("playbook", "add", LESSON, "--playbook", ".")
    typed = "/pbq checks" if agent.name == "claude" else "$pbq checks"
    asked, answered = agent.ask(
        typed, agent.playbook_tool("search_lessons", words="checks"), LESSON
    )
    wait_for_worker(home, agent)
    assert "Call `search_lessons`" in asked
    assert f"{LESSON} (feedback" in answered
    assert not model.calls


@pytest.mark.parametrize("agent", [Codex], indirect=True)
@pytest.mark.parametrize("is_in_use", [False, True])
def test_commands_that_only_read_work_in_a_read_only_sandbox(agent, is_in_use, home):
    with closing(sqlite3.connect(":memory:")) as other_process:
        agent.ace("playbook", "add", "First.", "--playbook", ".")
        if is_in_use:  # so that the next commit stays in the store's log
            other_process.execute("ATTACH ? AS store", [str(home / "ace.db")])
        agent.ace("playbook", "add", LESSON, "--playbook", ".")
        agent.sandbox = "read-only"
        own = [f"playbook {c} --playbook ." for c in ("show", "search checks", "status", "export")]
        commands = [*own, "playbook list", "queue", "hooks status", "pointer show --session s"]
        script = " && ".join(f"{BIN / 'ace'} {command}" for command in commands)
        _, after = agent.ask("Look", agent.shell(f"! touch {home}/x && {script}"), "Done.")
    output = after.partition("Process exited with code 0")[2]
    assert output.count(LESSON) == 3, after[-2000:]
    assert not re.search("(?m)^WARNING|^ +problem", output)
