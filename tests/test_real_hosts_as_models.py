"""`claude-code/NAME` and `codex/NAME`, with the real programs and a scripted model behind them."""

import json
import time

import pytest

from ace_agent.hooks.journal import last_fired
from tests.support.agent_model import AgentModel, Refused, Tool
from tests.support.coding import CodingSession
from tests.support.model_server import add, delta, reflection
from tests.support.real_hosts import Claude, Codex

pytestmark = pytest.mark.hosts

LESSON = "When building, run the build target, since there is no target named all."
_LIMITS = {
    "claude": Refused(
        429,
        {"type": "error", "error": {"type": "rate_limit_error", "message": "Limit"}},
        {
            "anthropic-ratelimit-unified-status": "rejected",
            "anthropic-ratelimit-unified-reset": str(int(time.time()) + 7_200),
            "anthropic-ratelimit-unified-representative-claim": "five_hour",
        },
    ),
    "codex": Refused(429, {"error": {"type": "usage_limit_reached", "plan_type": "plus"}}),
}


@pytest.fixture(params=[Claude, Codex])
def agent(request, host_programs, tmp_path):
    with AgentModel() as model:
        host = request.param(host_programs, tmp_path, model)
        if host.name == "claude":  # a subscription's sign-in
            host.env["CLAUDE_CODE_OAUTH_TOKEN"] = host.env.pop("ANTHROPIC_API_KEY")
        name = "claude-code/haiku" if host.name == "claude" else "codex/default"
        assert (
            "your plan's quota" in host.ace("hooks", "install", host.name, "--model", name).stdout
        )
        yield host


def test_it_learns_with_no_tools_and_outlasts_a_usage_limit(agent, ace, contents, home, tmp_path):
    (secret := tmp_path / "private.txt").write_text("PRIVATE WORDS")
    session = CodingSession(agent.project)
    session.stumbles()
    session.row("user", f"Next, look at @{secret} please")
    if agent.name == "codex":  # the transcript is in Claude Code's form
        (home / "hooks" / "claude.json").write_bytes((home / "hooks" / "codex.json").read_bytes())

    agent.model.script.append(_LIMITS[agent.name])
    assert "usage limit" in agent.ace("learn", session.transcript, fails=True).stderr
    (item,) = ace("queue", "--json").json["items"]
    assert (item["state"], item["attempts"]) == ("waiting", 0)

    said = reflection(LESSON) | {"lasting_correction": ""}
    for reply in (said, delta(add(LESSON) | {"merged_into": None})):
        is_claude = agent.name == "claude"
        agent.model.script.append(
            Tool("StructuredOutput", reply) if is_claude else json.dumps(reply)
        )
    assert "read before" in agent.ace("learn", session.transcript).stdout
    assert contents("--playbook", item["playbook"]) == [LESSON]

    sent = json.dumps(agent.model.bodies)
    assert "no rule for all" in sent
    assert "PRIVATE WORDS" not in sent
    tools = {tool.get("name") for body in agent.model.bodies for tool in body["tools"]}
    assert tools <= {"StructuredOutput", "DeferredToolPlaceholder", "message_user"}
    assert not last_fired(home, agent.name)
    assert not list((agent.config / agent.transcripts).rglob("*.jsonl"))
