"""What ACE knows of a model, where that comes from, and how a setting overrides it."""

import copy
import json
import os
import pickle
import re
import time

import pytest
from google.adk.agents import LlmAgent
from google.genai import types
from pydantic import BaseModel

import ace_agent
from ace_agent import AceError, AceLlm
from tests.support import providers
from tests.support.model_server import Ended, Http, ToolCall, answer
from tests.support.processes import BIN, run
from tests.support.providers import Ollama, output_limit


@pytest.fixture
def ollama(model, env):
    def serve(parameters, **options):
        env(ACE_MODEL="ollama/mine", ACE_BASE_URL=model.url)
        return Ollama(model, parameters, **options)

    return serve


@pytest.fixture
def is_small(model, ace):
    """Whether the Generator's answer is bounded."""

    def ask():
        assert ace("ask", "Hello").code == 0
        return "maxLength" in json.dumps(model.calls_to("generator")[-1].schema)

    return ask


@pytest.fixture
def profile(ace):
    def from_doctor():
        (line,) = [f["detail"] for f in ace("doctor", "--json").json if f["check"] == "profile"]
        return dict(entry.split("=") for entry in line.split())

    return from_doctor


@pytest.mark.parametrize(
    ("name", "small"),
    [
        ("smollm2:1.7b", True),
        ("SmolLM2-360M-Instruct", True),
        ("llama3.2:3b-instruct-q4_K_M", True),
        ("Qwen3-30B-A3B", False),
        ("mixtral:8x7b", False),
        ("glm-4-1m", False),
        ("mistral-large-4bit", False),
        ("gemma3n:e2b", True),
        ("support-b2b", False),
        ("support-v2b", False),
        ("qwen3.5-a3b", False),
        ("anything", False),
    ],
)
def test_a_models_size_is_read_from_its_name(name, small, env, is_small):
    env(ACE_MODEL=f"openai/{name}")
    assert is_small() == small


@pytest.mark.parametrize(
    ("name", "budget"), [("Qwen3-30B-A3B-Q4_K_M.gguf", 2457), ("SmolLM3-3B", 220)]
)
def test_running_in_this_process_does_not_make_a_model_small(name, budget, ace, env):
    env(ACE_MODEL=f"local/someone/{name}")
    assert ace("config", "--json").json["ACE_TOKEN_BUDGET"]["value"] == budget


def test_a_small_model_behind_ollama_is_treated_as_one(ollama, model, ace, contents):
    ollama(1_711_376_384)
    assert ace("ask", "Which form?", "--ground-truth", "R-17").code == 0
    assert [call.role for call in model.calls] == ["generator", "reflector", *["generator"] * 2]
    assert model.calls[1].schema["properties"]["key_insight"]["pattern"].endswith("answer R-17$")
    assert {(c.body["temperature"], c.body["reasoning_effort"]) for c in model.calls} == {
        (0, "none")
    }
    assert len(contents()) == 1


def test_a_large_model_behind_ollama_is_not(ollama, is_small, profile):
    ollama(30e9, context=32_768)
    assert not is_small()
    assert (profile()["context_tokens"], profile()["parallel_calls"]) == ("32768", "1")


@pytest.mark.parametrize(
    ("entry", "template", "expected"),
    [
        ({"max_model_len": 4096}, {}, {"context_tokens": "4096", "size": "large"}),
        (
            {"owned_by": "llamacpp", "meta": {"n_params": 3e9, "n_ctx": 2048}},
            {"supports_tools": True, "supports_tool_calls": False},
            {"context_tokens": "2048", "size": "small", "tool_calls": "tagged"},
        ),
        ({"max_model_len": "lots", "meta": []}, {}, {"size": "large"}),
    ],
)
def test_a_server_is_asked_about_its_model(entry, template, expected, model, profile):
    model.pages["/v1/models"] = {"data": [{"id": "other"}, {"id": "scripted", **entry}]}
    model.pages["/props"] = {"chat_template_caps": template}
    assert expected.items() <= profile().items()


def test_a_setting_overrides_each_capability(ollama, env, profile, is_small, model):
    ollama(1.7e9)
    model.rules.clear()  # Ollama itself takes few of these
    before = profile()
    changed = {
        **{
            name: "false" if v == "true" else "true"
            for name, v in before.items()
            if v in ("true", "false")
        },
        **{name: str(int(v) * 2) for name, v in before.items() if v.isdigit()},
        "size": "large",
        "requests_per_minute": "999",
        "tokens_per_minute": "99999",
        "reply_format": "json",
        "tool_calls": "tagged",
        "api": "responses",
        "output_field": "max_completion_tokens",
        "send_reasoning": "never",
    }
    assert all(changed[name] != value for name, value in before.items())
    env(ACE_CAPABILITIES=", ".join(f"{name} = {value}" for name, value in changed.items()))
    assert profile() == changed

    env(ACE_CAPABILITIES="size=large", ACE_REFLECTOR_CAPABILITIES="size=small")
    assert not is_small()
    assert "maxLength" in json.dumps(model.calls_to("reflector")[-1].schema)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("sise=small", "size, can_judge"),
        ("small", "NAME=VALUE"),
        ("size=tiny", "'small' or 'large'"),
        ("context_tokens=32,768", "without commas"),
        ("context_tokens=8k", "integer"),
    ],
)
def test_a_mistyped_capability_gets_one_line(text, hint, model, env, ace):
    env(ACE_CURATOR_CAPABILITIES=text)
    error = ace("ask", "Hello").error
    assert "ACE_CURATOR_CAPABILITIES" in error and hint in error
    assert hint in ace("doctor").out
    assert model.calls == []


def test_an_adaptation_outlasts_the_process_but_not_the_day(model, home, ace, env):
    model.rules = [providers.azure_reasoning]
    env(ACE_LEARN="off")

    def refusals():
        assert run(BIN / "ace", "ask", "Hello").returncode == 0
        return len(model.refused)

    assert [refusals(), refusals()] == [1, 1]
    (path,) = (home / "models" / "adapted").iterdir()
    os.utime(path, (0, time.time() - 90_000))
    assert refusals() == 2
    model.rules = []
    assert "output_field=max_tokens" in ace("doctor").out


@pytest.mark.parametrize("damage", ["", "[1]", '{"api": "telex"}', '{"from_a_later_release": 1}'])
def test_a_damaged_memory_is_ignored(damage, model, home, ace):
    model.rules = [providers.azure_reasoning]
    assert run(BIN / "ace", "ask", "Hello").returncode == 0
    (path,) = (home / "models" / "adapted").iterdir()
    path.write_text(damage)
    assert ace("ask", "Hello").code == 0


@pytest.mark.parametrize(
    "question", ["word " * 4_000, "1234567890" * 500], ids=["words", "digits that count for more"]
)
@pytest.mark.parametrize("claim", [None, "context_tokens=100000"])
def test_ollama_never_cuts_a_prompt(question, claim, ollama, model, ace, env):
    server = ollama(8e9)
    env(ACE_CAPABILITIES=claim, ACE_LEARN="off")
    for _ in range(2):  # before the model is loaded, and after
        error = ace("ask", question).error
        assert "4,096" in error and "OLLAMA_CONTEXT_LENGTH" in error
    assert ace("ask", question[: len(question) * 2 // 3]).code == 0
    assert (len(model.calls), server.cut) == (1, [])

    server.context, server.loaded = 32_768, []  # restarted
    assert ace("ask", question).code == 0
    assert server.cut == []


def test_ollama_behind_a_proxy_is_held_to_its_default(ollama, model, ace):
    ollama(8e9)
    model.pages.clear()
    assert "OLLAMA_CONTEXT_LENGTH" in ace("ask", "word " * 4_000).error
    assert model.calls == []


@pytest.mark.parametrize("read", [4096, 2051])
def test_a_reply_to_a_cut_prompt_is_not_used(read, model, ace):
    model.edit = lambda reply, _: reply | {"usage": {"prompt_tokens": read}}
    assert f"cut the prompt to {read:,} tokens" in ace("ask", "word " * 9_000).error


def test_calls_to_ollama_wait_outside_the_time_limit(ollama, model, ace, env, tmp_path):
    ollama(8e9)
    running, most = [], []

    def reply(call):
        running.append(call)
        most.append(len(running))
        time.sleep(0.02)
        running.remove(call)
        return {"final_answer": "a"}

    model.always["generator"] = reply
    (cases := tmp_path / "cases.csv").write_text(
        "question,answer\n" + "".join(f"Q{n}?,a\n" for n in range(8))
    )
    assert ace("eval", cases, "--concurrency", 8, "--json").json["arms"]["playbook"]["right"] == 8
    assert max(most) == 1


def test_doctor_tries_every_role_and_a_tool_with_its_result(model, ace):
    assert ace("doctor").code == 0
    assert [c.role for c in model.calls] == ["generator", "reflector", "curator", "other", "other"]
    assert model.calls[-1].body["messages"][-1]["role"] == "tool"


@pytest.mark.parametrize(
    ("role", "reply", "variables", "hint"),
    [
        ("curator", "No.", {}, "As the Curator"),
        ("other", "It has probably shipped.", {}, "ACE_CAPABILITIES=tool_calls=grammar"),
        ("other", "<tool_call>{}</tool_call>", {}, "ACE_CAPABILITIES=tool_calls=tagged"),
        ("other", Http(400, "No functions."), {}, "ACE_GENERATOR_MODEL"),
        (
            None,
            None,
            {"ACE_TOKEN_BUDGET": 8000, "ACE_CAPABILITIES": "context_tokens=4096"},
            "ACE_TOKEN_BUDGET",
        ),
    ],
)
def test_doctor_names_the_setting_that_mends_a_model(role, reply, variables, hint, model, ace, env):
    model.always[role] = reply
    env(**variables)
    result = ace("doctor")
    (failure,) = [line for line in result.out.splitlines() if line.startswith("FAIL")]
    assert result.code == 1 and hint in failure


def test_doctor_warns_of_a_model_too_small_for_tools(ollama, model, ace):
    ollama(1.7e9, capabilities=["completion"])
    model.next("generator", {"final_answer": "Seven"}, {"tool": "final_answer", "text": "Hm"})
    result = ace("doctor")
    assert result.code == 0
    assert re.search("warn tools .*SmolLM3-3B", result.out)


def test_a_setting_that_the_server_refuses_is_named(model, ace, env):
    model.rules = [providers.azure_reasoning]
    env(ACE_CAPABILITIES="output_field=max_tokens")
    assert "ACE_CAPABILITIES sets output_field" in ace("ask", "Hello").error


def _calculator(llm, **options):
    def add(a: int, b: int, note: str = "") -> dict:
        """Add two numbers."""
        return {"sum": a + b, "note": note}

    return LlmAgent(name="sums", model=llm, tools=[add], **options)


def _answer(agent):
    (attempt,) = ace_agent.evaluate([("2 and 3?", "5")], agent=agent).arms["playbook"].attempts
    return attempt.answer


CALL = '{"name": "add", "arguments": {"a": 2, "b": 3, "note": "</tool_call>"}}'


@pytest.mark.parametrize(
    "written",
    [
        f"\n<tool_call>\n{CALL}\n</tool_call>",
        f"<think>\n<tool_call>?</think>Let me see. <tool_call>{CALL}</tool_call> It is 6.",
        f"<tool_call>\n{CALL[:-1]}\n</tool_call>",
    ],
    ids=["plain", "among text", "a brace short"],
)
def test_a_tagged_call_is_run_and_written_back(written, model, env):
    env(ACE_CAPABILITIES="tool_calls=tagged")
    model.next("other", f"<tool_call>{CALL[:30]}", written, "5")
    assert _answer(_calculator(AceLlm())) == "5"
    *_, call, result = model.calls[-1].body["messages"]
    assert (
        call["content"].endswith(f"<tool_call>\n{CALL}\n</tool_call>") and "tool_calls" not in call
    )
    assert re.search(r'"sum": 5, "note": "</tool_call>"', result["content"])


def test_a_tag_is_only_text_to_a_model_with_native_tools(model):
    model.next("other", text := f"The file says <tool_call>{CALL}</tool_call>")
    assert _answer(_calculator(AceLlm())) == text


def test_an_agent_keeps_its_own_sampling_and_limit(model):
    model.next("other", ToolCall("add", {"a": 2, "b": 3}), "5")
    config = types.GenerateContentConfig(temperature=0.7, max_output_tokens=99)
    assert _answer(_calculator(AceLlm("openai/other"), generate_content_config=config)) == "5"
    assert {(c.body["model"], c.body["temperature"], output_limit(c)) for c in model.calls} == {
        ("other", 0.7, 99)
    }


def test_an_agents_model_is_copied_without_its_key(model, env):
    env(ACE_MODEL_API_KEY="secret-key-123")
    agent = _calculator(AceLlm())
    assert _answer(agent) == "Done."
    pickled = pickle.dumps(agent.model)
    assert b"secret" not in pickled and "secret" not in repr(agent)
    assert _answer(_calculator(pickle.loads(pickled))) == _answer(copy.deepcopy(agent)) == "Done."
    with pytest.raises(AceError, match="openai/NAME"):
        AceLlm("gpt-6")


def test_the_shared_key_never_follows_an_agent_to_another_provider(hosted, model, env):
    hosted("anthropic/claude-sonnet-5-6")
    env(ACE_MODEL="openai/x", ACE_BASE_URL="https://models.example.com", ACE_MODEL_API_KEY="shared")
    assert _answer(_calculator(AceLlm("anthropic/claude-sonnet-5-6"))) == "Done."
    (call,) = model.calls
    assert call.headers["x-meant-for"] == "https://api.anthropic.com"
    assert "shared" not in str(call.headers)


@pytest.mark.parametrize(
    ("variables", "name", "address"),
    [
        ({"ACE_EMBEDDINGS": "openai/e"}, "anthropic/claude", "https://api.anthropic.com"),
        (
            {"ACE_MODEL": "openai/a", "ACE_CURATOR_MODEL": "anthropic/c"},
            "openai/b",
            "https://own.example",
        ),
    ],
)
def test_the_shared_address_stays_with_its_provider(variables, name, address, hosted, model, env):
    hosted(name, "https://own.example")
    env(**{"ACE_MODEL": None} | variables)
    assert _answer(_calculator(AceLlm(name))) == "Done."
    assert [call.headers["x-meant-for"] for call in model.calls] == [address]


def test_an_agents_model_takes_capabilities_of_its_own(model):
    llm = AceLlm("openai/other", capabilities="output_tokens=77")
    assert _answer(_calculator(pickle.loads(pickle.dumps(llm)))) == "Done."
    assert output_limit(model.calls[0]) == 77


class _Sum(BaseModel):
    total: int


@pytest.mark.parametrize(
    ("message", "is_remembered"),
    [
        ("This response_format type is unavailable now", True),
        ("Invalid schema for response_format '_Sum'", False),
    ],
)
def test_an_agents_refused_schema_moves_to_its_instruction(message, is_remembered, model, ace):
    model.next("other", Http(400, message), '{"total": 5}')
    assert _answer(LlmAgent(name="sums", model=AceLlm(), output_schema=_Sum)) == '{"total": 5}'
    assert '"total"' in model.calls[-1].system and "JSON" in model.calls[-1].system
    ace("ask", "Hello")
    assert (model.calls[-1].schema is None) == is_remembered


def test_a_temperature_out_of_range_is_the_users_to_mend(model, ace, env):
    env(ACE_TEMPERATURE=1.9)
    model.next("generator", Http(400, "temperature must be between 0 and 1.5"))
    assert "between 0 and 1.5" in ace("ask", "Hello").error


def test_low_credit_is_not_taken_for_the_models_limit(model, ace, env):
    env(ACE_LEARN="off")
    poor = Http(402, "You requested up to 4096 tokens, but can only afford 300.")
    model.rules = [lambda call: poor if output_limit(call) > 300 else None]
    assert ace("ask", "Hello").code == 0
    model.next("generator", Ended("cut"), Ended("cut"))
    assert "credit" in ace("ask", "Hello").error
    model.rules = []
    ace("ask", "Hello")
    assert output_limit(model.calls[-1]) > 300


def test_a_servers_word_today_beats_its_refusal_yesterday(model, ace):
    model.rules = [providers.vllm]
    assert run(BIN / "ace", "ask", "Hello").returncode == 0
    model.rules = []
    model.pages["/v1/models"] = {"data": [{"id": "scripted", "max_model_len": 131_072}]}
    ace("ask", "Hello")
    assert output_limit(model.calls[-1]) == 4096


def test_a_server_that_was_loading_is_asked_again(model, is_small):
    model.pages["/v1/models"] = Http(503, "Loading model")
    assert not is_small()
    model.pages["/v1/models"] = {"data": [{"owned_by": "llamacpp", "meta": {"n_params": 2e9}}]}
    assert is_small()


def test_a_small_model_that_may_think_gets_room_for_it(model, ace, env):
    env(ACE_MODEL="openai/qwen3-1.7b")
    model.always["generator"] = lambda c: answer("42") if output_limit(c) > 2000 else Ended("cut")
    assert ace("ask", "Hard?").out.startswith("42")


def test_a_reply_cut_by_ollamas_context_names_that(ollama, model, ace):
    ollama(8e9)
    model.always["generator"] = Ended("cut")
    error = ace("ask", "word " * 2_500).error
    assert f"{output_limit(model.calls[-1]):,} tokens" in error and "OLLAMA_CONTEXT_LENGTH" in error


def test_doctor_calls_a_small_curator_too(model, ace, env):
    env(ACE_CURATOR_MODEL="openai/tiny-1b")
    model.always["curator"] = Http(404)
    assert "As the Curator" in ace("doctor").out
