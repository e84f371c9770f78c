"""Claude Code and Codex themselves, with the hooks installed and every model scripted."""

import json
import os
import re
import socket

import pytest

from ace_agent.base.paths import unfinished_mark
from ace_agent.hooks.handover import spooled_jobs
from ace_agent.hooks.journal import last_error
from tests.support.agent_model import AgentModel
from tests.support.model_server import reflection
from tests.support.processes import wait_until
from tests.support.real_hosts import Claude, Codex, start_loopback

pytestmark = pytest.mark.hosts

LESSON = "When listing the checks, look in qa/; there is no spec folder."
GOAL, NEXT_STEP = "Move the shop's invoices to `ledger`", 'Backfill "March" into $TABLE (all rows)'


@pytest.fixture(scope="module", autouse=True)
def programs():
    if not (folder := os.environ.get("TEST_HOSTS_BIN")):
        pytest.skip("TEST_HOSTS_BIN names no folder with claude and codex; .ci/run installs them")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.fail("Run these under `unshare --net --map-root-user`, so that nothing gets out.")
    start_loopback()
    return folder


@pytest.fixture(params=[Claude, Codex])
def agent(request, programs, model, home, tmp_path):
    with AgentModel() as agent_model:
        host = request.param(programs, tmp_path, agent_model)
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
