"""Each provider's rules, through its real client. `support/providers.py` names their sources."""

import json

import pytest

from tests.support import providers
from tests.support.chat import Chat
from tests.support.developer import tool
from tests.support.model_server import Ended, Http, ToolCall, answer, bag_of_words, lesson
from tests.support.providers import output_limit

CLAUDE, GPT, GEMINI = "anthropic/claude-sonnet-5-6", "openai/gpt-6.1-terra", "gemini-3.8-flash"
each_api = pytest.mark.parametrize("name", [CLAUDE, GPT, GEMINI, "openai/compatible"])
OTHER = "https://models.example.com/v1"


@pytest.fixture
def use(hosted):
    return lambda name: hosted(name, OTHER if name == "openai/compatible" else None)


@pytest.fixture
def learn(ace, contents):
    def one_lesson(question="Which form?"):
        result = ace("ask", question, "--ground-truth", "R-17", "--json")
        assert result.json["learning_failed"] is None
        assert lesson(question, "R-17") in contents()

    return one_lesson


@pytest.fixture
def work(workspace, model, ace):
    def make_two_folders():
        model.next("other", *(tool("create_folder", path=path) for path in "ab"), "Done.")
        result = ace("dev", "-p", "Work", "--yes")
        assert (result.code, result.out) == (0, "Done.\n"), result.err
        assert sorted(path.name for path in workspace.iterdir()) == ["a", "b"]

    return make_two_folders


@pytest.mark.parametrize(
    ("name", "api"), [(CLAUDE, "anthropic"), (GPT, "responses"), (GEMINI, "gemini")]
)
def test_no_request_to_a_current_model_is_refused(name, api, hosted, env, model, learn, work, ace):
    hosted(name)
    env(ACE_TEMPERATURE=0.2)
    learn()
    work()
    assert ace("doctor").code == 0
    assert model.refused == []
    assert {call.api for call in model.calls} == {api}
    assert all(call.schema for call in model.calls if call.role != "other")


def test_openai_is_told_to_store_nothing(hosted, model, learn):
    hosted(GPT)
    learn()
    assert {(c.headers["x-meant-for"], c.body["store"]) for c in model.calls} == {
        ("https://api.openai.com", False)
    }


def test_openai_behind_a_gateway_moves_to_responses_when_told(hosted, model, work):
    hosted(GPT, OTHER)
    work()
    assert [call.api for call in model.refused] == ["openai"]


@pytest.mark.parametrize("name", [CLAUDE, GPT, "openai/anthropic/claude-sonnet-5-6"])
def test_the_stable_start_is_marked_for_caching(name, hosted, model, ace, env, load):
    hosted(name, "https://openrouter.ai/api/v1" if name.count("/") == 2 else None)
    load({"content": "Be polite.", "pinned": True}, "Refunds take five days.", "Cats purr.")

    def marked(question):
        ace("ask", question)
        body = model.calls_to("generator")[-1].body
        messages = body.get("messages") or body["input"]
        blocks = body.get("system", []) + [block for m in messages for block in m["content"]]
        assert question in blocks[-1]["text"]
        return [b["text"] for b in blocks if {"cache_control", "prompt_cache_breakpoint"} & {*b}]

    instruction, playbook = marked("Refunds?")
    assert "Cats purr." in playbook and "Question" not in playbook
    assert marked("Do cats purr?") == [instruction, playbook]
    env(ACE_TOKEN_BUDGET=14)  # now the bullets depend on the question, but for the pinned one
    assert marked("Refunds?") == [instruction, "Playbook:\n[b-1] Be polite.\n"]


def test_a_conversation_with_claude_is_marked_at_its_end(hosted, model, work):
    hosted(CLAUDE)
    work()
    for call in model.calls_to("other"):
        assert "cache_control" in call.body["messages"][-1]["content"][-1]


def test_claude_is_asked_again_when_its_schema_failed(hosted, model, ace):
    """platform.claude.com/docs/en/build-with-claude/structured-outputs/output-that-never-matches"""
    hosted(CLAUDE)
    failed = [{"stop_reason": "schema_enforcement_failed"}]
    model.edit = lambda reply, _: reply | (failed.pop() if failed else {})
    model.next("generator", answer("Unchecked"), answer("Whole"))
    assert ace("ask", "Hello").out.startswith("Whole")


@each_api
def test_a_refusal_is_shown_in_the_models_words(name, use, model, ace, workspace):
    use(name)
    model.always = dict.fromkeys(model.always, Ended("refused", "I won't help pick locks."))
    assert ace("ask", "How?").error.endswith(f"{name} refused: I won't help pick locks.")
    assert len(model.calls) == 1
    result = ace("dev", "-p", "Pick a lock")
    assert (result.code, result.out) == (1, "")
    assert "refused: I won't help pick locks." in result.err


def test_a_refusal_in_prose_is_quoted(model, ace):
    model.always["generator"] = "I can't help with that."
    assert "It said: I can't help with that." in ace("ask", "How?").error


def test_azures_filter_is_a_refusal(model, ace):
    """github.com/microsoft/TinyTroupe/issues/85"""
    words = "The response was filtered due to the prompt triggering the content management policy."
    model.next("generator", providers.openai_error(words, code="content_filter"))
    assert ace("ask", "How?").error.endswith(f"refused: {words}")


@each_api
def test_thinking_that_fills_the_limit_gets_more_room(name, use, model, ace, env):
    """ai.google.dev/gemini-api/docs/thinking"""
    use(name)
    model.always["generator"] = lambda c: answer("42") if output_limit(c) > 9000 else Ended("cut")
    env(ACE_LEARN="off")
    assert [ace("ask", "Hard?").out.strip() for _ in range(2)] == ["42", "42"]
    assert len(model.calls) == 3

    env(ACE_MAX_OUTPUT_TOKENS=500)
    error = ace("ask", "Hard?").error
    assert "500 tokens" in error and "ACE_MAX_OUTPUT_TOKENS" in error
    assert [output_limit(call) for call in model.calls[3:]] == [500, 500]


@each_api
@pytest.mark.parametrize(
    "cut", [Ended("cut", "First, delete"), ToolCall("create_folder", {"path": "abcdef"}, True)]
)
def test_a_cut_reply_is_neither_shown_nor_run(name, cut, use, model, ace, workspace):
    use(name)
    model.always["other"] = cut
    result = ace("dev", "-p", "Work", "--yes")
    assert (result.code, result.out) == (1, "")
    assert "cut off" in result.err and "ACE_MAX_OUTPUT_TOKENS" in result.err
    assert "create_folder" not in result.err


@pytest.mark.parametrize("name", [GPT, "openai/compatible"])
def test_a_call_with_unreadable_arguments_is_not_run(name, use, model, ace, workspace):
    use(name)
    model.always["other"] = tool("create_folder", path="a")
    model.edit = lambda reply, _: json.loads(json.dumps(reply).replace('\\"a\\"}', '\\"a'))
    result = ace("dev", "-p", "Work", "--yes")
    assert result.code == 1
    assert "malformed" in result.err and "create_folder" not in result.err


def test_geminis_malformed_call_is_asked_for_again(hosted, model, work):
    hosted(GEMINI)
    model.next("other", Ended("malformed", "Malformed function call: call:default_api:create"))
    work()


def test_choices_that_gemini_refuses_are_left_to_the_prompt(hosted, model, ace, tmp_path):
    hosted(GEMINI)
    (cases := tmp_path / "cases.csv").write_text("question,answer\nTax?,c7\nVisa?,c9\n")
    choices = ",".join(f"c{number}" for number in range(100))
    trained = ace("train", cases, "--choices", choices, "--concurrency", 1, "--json")
    assert trained.json["verified"] == 2
    assert len(model.refused) == 1
    assert "c99" in model.calls[0].system


@pytest.mark.parametrize(
    ("name", "document", "query"),
    [
        ("gemini-embedding-001", '"RETRIEVAL_DOCUMENT"', '"RETRIEVAL_QUERY"'),
        ("gemini-embedding-2", "title: none | text: Dogs", "task: search result | query: hound"),
    ],
)
def test_gemini_embeddings_get_their_task_and_a_retry(
    name, document, query, hosted, model, env, load, ace
):
    """ai.google.dev/gemini-api/docs/embeddings"""
    hosted(GEMINI)
    env(ACE_EMBEDDINGS=name)
    failures = [Http(503)]
    model.embed = lambda text: failures.pop() if failures else bag_of_words(text.split(": ")[-1])
    load("Dogs need a dog leash, and a dog bowl.")
    assert "leash" in ace("playbook", "search", "hound").out
    sent = json.dumps(model.embedding_bodies)
    assert document in sent and query in sent


def test_embeddings_are_asked_for_again_after_a_lost_connection(model, env, ace):
    env(ACE_EMBEDDINGS="openai/vectors")
    losses = [RuntimeError("the stand-in drops the connection")]

    def embed(text):
        if losses:
            raise losses.pop()
        return bag_of_words(text)

    model.embed = embed
    assert "512 dimensions" in ace("doctor").out


@pytest.mark.parametrize("route", ["", "/chat/completions"])
def test_an_azure_deployment_of_any_name(route, hosted, model, env, learn):
    address = f"https://shop.openai.azure.com/openai/deployments/prod{route}?api-version=2026-06-01"
    hosted("openai/prod", address)
    env(ACE_TEMPERATURE=0)
    model.rules += [providers.azure_address, providers.azure_reasoning]
    learn()
    learn("And abroad?")
    assert len(model.refused) == 2  # once for each parameter


def test_azures_addresses_for_the_responses_api(hosted, model, ace, learn):
    hosted(GPT, "https://shop.openai.azure.com/openai/deployments/prod?api-version=1")
    assert "/openai/v1 address" in ace("doctor").out
    hosted("openai/prod-east-1b", "https://shop.openai.azure.com/openai/responses?api-version=1")
    model.calls.clear()
    learn()
    assert [call.path for call in model.calls] == ["/openai/responses?api-version=1"] * 6


def test_deepseek_gets_its_reasoning_back(model, work):
    def with_reasoning(reply, _):
        reply["choices"][0]["message"]["reasoning_content"] = f"Thought {len(model.calls)}"
        return reply

    model.rules, model.edit = [providers.deepseek], with_reasoning
    work()
    own = [m for m in model.calls_to("other")[-1].body["messages"] if m["role"] == "assistant"]
    assert [(m["reasoning_content"], m.get("content")) for m in own] == [
        ("Thought 1", None),
        ("Thought 2", None),
    ]
    assert [call.role for call in model.refused] == ["reflector"]  # its schema


@pytest.mark.parametrize("server", [providers.deepseek, providers.groq])
def test_reasoning_is_sent_or_held_back_as_the_server_demands(server, model, work):
    def with_reasoning(reply, _):
        reply["choices"][0]["message"]["reasoning_content"] = "Hm"
        return reply

    model.rules = [server]
    if server is providers.groq:
        model.edit = with_reasoning
    work()
    assert len(model.refused) == 2


@pytest.mark.parametrize("server", [providers.groq, providers.vllm])
def test_the_output_limit_is_fitted_once(server, model, learn, ace):
    model.rules = [server]
    learn()
    learn("And abroad?")
    assert len(model.refused) == 1
    error = ace("ask", "word " * 5000).error
    assert "too long" in error and "ACE_TOKEN_BUDGET" in error


@pytest.mark.parametrize("words", ["max_tokens may be 2048 at most", "Bad value for max_tokens"])
def test_an_output_limit_refused_in_other_words(words, model, learn):
    model.rules = [lambda call: Http(400, words) if output_limit(call) > 2048 else None]
    learn()
    assert len(model.refused) == 1


def test_a_server_without_tools_has_them_spelled(model, ace, workspace):
    model.rules = [providers.vllm]
    spelled = [{"tool": "create_folder", "path": "a"}, {"tool": "final_answer", "text": "Done."}]
    model.next("generator", *spelled)  # the stand-in takes any schema with final_answer for that
    assert ace("dev", "-p", "Work", "--yes").out == "Done.\n"
    assert (workspace / "a").is_dir()


@pytest.mark.parametrize("inside", ["body", "choice"])
def test_openrouters_error_inside_http_200(inside, hosted, model, ace):
    """openrouter.ai/docs/api_reference/errors"""
    hosted("openai/some/model", "https://openrouter.ai/api/v1")

    def failing(code, message):
        error = {"error": {"code": code, "message": message}}
        choice = {"message": {"content": json.dumps(answer("Half"))}, "finish_reason": "error"}
        return Http(200, body=error if inside == "body" else {"choices": [choice | error]})

    model.next("generator", failing(502, "Provider disconnected"), answer("Whole"))
    assert ace("ask", "Hello").out.startswith("Whole")
    assert "unusable" not in model.calls[1].prompt
    assert model.calls[0].body["plugins"] == [{"id": "context-compression", "enabled": False}]
    model.next("generator", failing(402, "Insufficient credits"))
    assert "Insufficient credits" in ace("ask", "Hello").error


def test_groqs_complaint_about_its_own_json_is_a_bad_reply(model, ace):
    """github.com/huggingface/smolagents/issues/1119"""
    failed = providers.openai_error(
        "Failed to generate JSON.", code="json_validate_failed", failed_generation='{"reas'
    )
    model.next("generator", failed, answer("Whole"))
    assert ace("ask", "Hello").out.startswith("Whole")
    assert model.calls[1].schema


def _in_reasoning(text):
    """github.com/lmstudio-ai/lmstudio-bug-tracker/issues/1773"""
    return {"content": "", "reasoning_content": text}


def _in_parts(text):
    """github.com/NousResearch/hermes-agent/issues/4748"""
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "{Hm"}]}
    return {"content": [thought, *({"type": "text", "text": t} for t in (text[:9], text[9:]))]}


@pytest.mark.parametrize(
    ("server", "form"), [(providers.lm_studio, _in_reasoning), (providers.mistral, _in_parts)]
)
def test_a_reply_in_an_odd_place_is_read(server, form, model, learn):
    def moved(reply, _):
        message = reply["choices"][0]["message"]
        message |= form(message["content"])
        return reply

    model.rules, model.edit = [server], moved
    learn()
    assert (len(model.calls), model.refused) == (6, [])


def test_a_server_that_takes_no_format_gets_none(model, learn):
    model.rules = [providers.deepseek, providers.lm_studio]
    learn()
    assert len(model.refused) == 2
    assert not any("response_format" in call.body for call in model.calls)


def test_a_guess_that_does_not_help_is_not_remembered(model, ace):
    model.next("generator", *[Http(400, "Bad request: {'response_format': …}")] * 3)
    assert "HTTP 400" in ace("ask", "Hello").error
    ace("ask", "Hello")
    assert model.calls[-1].schema


@pytest.mark.parametrize(
    ("name", "address", "is_sent"),
    [
        (CLAUDE, None, True),
        (CLAUDE, "https://models.example.com", False),
        (GPT, None, True),
        ("openai/compatible", OTHER, False),
        ("ollama/big", None, False),
    ],
)
def test_a_providers_headers_go_to_that_provider_alone(
    name, address, is_sent, hosted, model, env, learn
):
    hosted(name, address)
    custom = "X-Team: private\nauthorization: Bearer private\nx-api-key: private"
    env(ANTHROPIC_CUSTOM_HEADERS=custom, OPENAI_CUSTOM_HEADERS=custom)
    env(OPENAI_ORG_ID="private", OPENAI_PROJECT_ID="private")
    if name.startswith(("openai", "ollama")):
        env(ACE_EMBEDDINGS=name)
    learn()
    sent = [str(call.headers) for call in model.calls]
    sent += [body["headers"] for body in model.embedding_bodies]
    assert {"private" in headers for headers in sent} == {is_sent}
    assert is_sent or all("sk-test" in headers for headers in sent)


@pytest.mark.parametrize(
    ("host", "address"),
    [
        ("ollama.com", "https://ollama.com"),
        ("api.ollama.com", "https://api.ollama.com"),
        ("http://ollama.com/", "https://ollama.com"),
        ("'gpu.example'", "http://gpu.example:11434"),
        ("gpu.example/v1", "http://gpu.example:11434"),
        (":8000", "http://localhost:8000"),
        ("::1", "http://[::1]:11434"),
        ("https://gpu.example", "https://gpu.example"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(host, address, hosted, model, env, learn):
    """Ollama's `envconfig`."""
    hosted("ollama/big")
    env(OLLAMA_HOST=host)
    learn()
    assert {(c.headers["x-meant-for"], c.path) for c in model.calls} == {
        (address, "/v1/chat/completions")
    }


def test_an_address_that_is_no_api_is_named(model, start):
    model.next("generator", Http(200, body="<html>Welcome</html>"))
    assert "ACE_BASE_URL" in Chat(start()).say("Hello").error
