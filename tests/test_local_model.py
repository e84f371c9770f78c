"""The embedded model. SmolLM2-135M is too small to be right: only the plumbing is checked."""

import json
import subprocess

import pytest

from tests.support.processes import BIN, run, wait_until


@pytest.mark.local_model
def test_a_cycle_after_an_interrupted_conversion(env, home, stored):
    env(ACE_MODEL="local/HuggingFaceTB/SmolLM2-135M-Instruct")
    question = "Which team handles a double charge?"
    with subprocess.Popen([BIN / "ace", "ask", question]) as first:
        try:
            wait_until(lambda: first.poll() is not None or any(home.rglob("model.*")), 600)
        finally:
            first.kill()

    result = run(BIN / "ace", "ask", question, "--ground-truth", "Billing-7", "--json")
    assert result.returncode == 0, result.stderr
    turn = json.loads(result.stdout)
    assert turn["generator_output"]["final_answer"] and turn["learning_failed"] is None
    assert any("Billing-7" in bullet["content"] for bullet in stored().values())

    (converted,) = home.rglob("model.gguf")
    env(ACE_MODEL=f"local/{converted}")
    assert "replied in" in run(BIN / "ace", "doctor").stdout

    env(ACE_LEARN="off", HOME=home)
    task = "dev", "--workspace", home / "work", "--max-steps", 1, "-p", "Create the folder src."
    result = run(BIN / "ace", *task)
    assert "Traceback" not in result.stderr
    assert result.stdout.strip()
    assert '"tool"' not in result.stdout  # the JSON became a call or an answer


def test_a_file_that_is_no_model_gets_one_line(ace, env, tmp_path):
    (path := tmp_path / "model.gguf").write_text("<html>Not found</html>")
    env(ACE_MODEL=f"local/{path}")
    assert "not a GGUF file" in ace("ask", "Hello").error
