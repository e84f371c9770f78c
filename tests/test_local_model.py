"""Local models. SmolLM2-135M is too small to be right: only the plumbing is checked."""

import json
import os
import subprocess
import sys

import gguf
import numpy as np
import pytest
from huggingface_hub import snapshot_download
from safetensors.numpy import save_file

from tests.support.processes import BIN, run, wait_until

FILLERS = [f"Shelf {number} holds part number {number * 37}." for number in range(60)]


@pytest.fixture
def one_core():
    """Beside other tests, llama.cpp's threads spend most of their time waiting for each other."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(cores)])
    yield
    os.sched_setaffinity(0, cores)


@pytest.mark.local_model
@pytest.mark.usefixtures("one_core")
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


@pytest.mark.local_model
@pytest.mark.usefixtures("one_core")
def test_smollm3_converts_with_its_tool_tokens_and_template(env, home, tmp_path):
    """Its own tokenizer and template, on a few random weights."""
    names = ["config.json", "tokenizer*.json", "special_tokens_map.json", "chat_template.jinja"]
    folder = tmp_path / "tiny"
    snapshot_download("HuggingFaceTB/SmolLM3-3B", allow_patterns=names, local_dir=folder)
    config = json.loads((folder / "config.json").read_text())
    config |= {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
    config |= {"num_attention_heads": 1, "num_key_value_heads": 1}
    (folder / "config.json").write_text(json.dumps(config))
    matrices = [f"self_attn.{n}_proj" for n in "qkvo"] + [
        f"mlp.{n}_proj" for n in ("gate", "up", "down")
    ]
    shapes = {f"layers.0.{name}": (64, 64) for name in matrices}
    shapes |= {f"layers.0.{name}_layernorm": (64,) for name in ("input", "post_attention")}
    shapes |= {"norm": (64,), "embed_tokens": (config["vocab_size"], 64)}
    random = np.random.default_rng(0)
    weights = {f"model.{n}.weight": random.random(shape, np.float32) for n, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors")

    env(ACE_MODEL=f"local/{folder}", ACE_LEARN="off", ACE_MAX_OUTPUT_TOKENS=64)
    result = run(BIN / "ace", "ask", "Hello")
    assert result.returncode == 0 or "no usable reply" in result.stderr, result.stderr
    fields = gguf.GGUFReader(next(home.rglob("model.gguf"))).fields
    tokens = fields["tokenizer.ggml.tokens"].contents()
    kind = fields["tokenizer.ggml.token_type"].contents(tokens.index("<tool_call>"))
    assert (len(tokens), kind) == (config["vocab_size"], gguf.TokenType.USER_DEFINED)
    assert "enable_thinking" in fields["tokenizer.chat_template"].contents()


def test_a_file_that_is_no_model_gets_one_line(ace, env, tmp_path):
    (path := tmp_path / "model.gguf").write_text("<html>Not found</html>")
    env(ACE_MODEL=f"local/{path}")
    assert "not a GGUF file" in ace("ask", "Hello").error


@pytest.mark.local_model
def test_a_forked_child_selects_by_meaning_and_exits(env, load):
    env(ACE_EMBEDDINGS="local", ACE_TOKEN_BUDGET=300)
    load("Give customers their money back within a fortnight.", *FILLERS)
    script = """
import os, signal, time
from ace_agent import Ace
ace = Ace(learn="off")
while "fortnight" not in ace.select("Refund deadline?").text:
    time.sleep(0.1)
if child := os.fork():
    print(os.waitpid(child, 0)[1], os.environ["ORT_DISABLE_TELEMETRY"])
else:
    signal.alarm(30)
    print("fortnight" in ace.select("When is a reimbursement due?").text)
"""
    done = run(sys.executable, "-c", script)
    assert (done.stdout, done.returncode) == ("True\n0 1\n", 0), done.stderr
