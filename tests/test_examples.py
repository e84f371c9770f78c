"""The examples for agents outside ADK, as programs, with the real libraries."""

import subprocess
import sys
from itertools import pairwise

import pytest

from ace_agent import Ace
from tests.support.model_server import ToolCall, lesson
from tests.support.processes import ROOT

pytestmark = pytest.mark.parametrize("example", ["openai_sdk", "langchain_agent"])
MODELS = {"openai_sdk": "scripted", "langchain_agent": "openai:scripted"}


def test_a_correction_reaches_a_later_request_and_requests_only_grow(example, model, env, capfd):
    env(MODEL=MODELS[example], OPENAI_BASE_URL=f"{model.url}/v1", OPENAI_API_KEY="none")
    env(ACE_IN_PROCESS_WORKER="false", LANGSMITH_TRACING="false")
    question, right = "When will order A-17 come?", "Within two days."
    model.next("other", ToolCall("find_order", {"order_id": "A-17"}), "Some day.", right, "Bye.")
    command = [sys.executable, "-X", "importtime", ROOT / "examples" / example / "main.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as program, Ace("shop") as ace:

        def say(line):
            print(line, file=program.stdin, flush=True)
            return program.stdout.readline().strip()

        chat_id = program.stdout.readline().split()[-1]
        assert say(question) == "Some day."
        ace.feedback(session_id=chat_id, correct_answer=right)
        assert ace.drain() == 0
        assert [say(question), say("Thanks")] == [right, "Bye."]
    assert program.returncode == 0
    imports = capfd.readouterr().err
    assert ("ace_agent.core" in imports, "google.adk" in imports) == (True, False)

    reflection = model.calls_to("reflector")[0]
    assert 'find_order returns: {"status": "shipped"}' in reflection.quoted("steps")
    sent = [call.body["messages"] for call in model.calls_to("other")]
    assert [str(request).count(lesson(question, right)) for request in sent] == [0, 0, 1, 1]
    assert all(new[: len(old)] == old for old, new in pairwise(sent))


def test_at_most_five_lines_are_added_and_the_agent_runs_without_them(
    example, model, env, monkeypatch, capsys, home
):
    lines = (ROOT / "examples" / example / "main.py").read_text().splitlines()
    own = [line for line in lines if not line.endswith("  # ACE")]
    assert 0 < len(lines) - len(own) <= 5
    env(MODEL=MODELS[example], OPENAI_BASE_URL=f"{model.url}/v1", OPENAI_API_KEY="none")
    monkeypatch.setattr(sys, "stdin", ["Hello\n"])
    exec("\n".join(own), {"__name__": "__main__"})
    assert capsys.readouterr().out.endswith("Done.\n")
    assert not home.exists()
