"""Models that fail, through each provider's real client."""

import json

import pytest

from tests.support.chat import Chat
from tests.support.model_server import Ended, Http, add, answer, delta, lesson
from tests.support.processes import free_port

KEY = "sk-test-0123456789"


@pytest.fixture(params=["openai", "gemini", "anthropic"])
def provider(request, model, env):
    variables = {
        "openai": {"ACE_MODEL_API_KEY": KEY},
        "gemini": {
            "ACE_MODEL": None,
            "ACE_BASE_URL": None,
            "GOOGLE_API_KEY": KEY,
            "GOOGLE_GEMINI_BASE_URL": model.url,
        },
        "anthropic": {
            "ACE_MODEL": "anthropic/claude-scripted",
            "ACE_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": KEY,
        },
    }
    env(**variables[request.param])
    return request.param


def test_a_whole_cycle(provider, chat, model, contents):
    chat.say("Which form?", ground_truth="R-17")
    assert contents() == [lesson("Which form?", "R-17")]
    assert {call.api for call in model.calls} == {provider}
    assert all(call.schema and KEY in str(call.headers) for call in model.calls)


def test_overload_is_retried(provider, chat, model):
    model.next("generator", Http(429, headers={"Retry-After": 0}), Http(500), Http(503))
    assert chat.say("Hello").by("Generator") == "I do not know."
    assert len(model.calls_to("generator")) == 4


def test_retries_are_bounded(provider, chat, model):
    model.always["generator"] = Http(503)
    assert "HTTP 503" in chat.say("Hello").error
    assert len(model.calls) == 5


def test_a_time_out_is_retried(provider, start, model):
    model.next("generator", model.hang)
    chat = Chat(start(ACE_TIMEOUT_SECONDS=1))
    assert chat.say("Hello").by("Generator") == "I do not know."


def test_a_wrong_key_gets_one_line_without_the_key(provider, chat, model):
    model.always["generator"] = Http(401, f"Incorrect API key: {KEY}")
    reply = chat.say("Hello")
    assert "rejected the API key" in reply.error
    assert KEY not in json.dumps(reply.events)
    assert len(model.calls) == len(reply.messages) == 1


@pytest.mark.parametrize("bad", ["", Ended("blocked")], ids=["empty", "blocked"])
def test_no_reply_never_reuses_the_last_turn(provider, chat, model, stored, bad):
    chat.say("Which form?", ground_truth="R-17")
    before = stored()
    model.always["generator"] = bad
    model.calls.clear()
    assert "no usable reply" in chat.say("Something else?").error
    assert [call.role for call in model.calls] == ["generator"] * 3
    assert chat.state["generator_output"] is chat.state["curator_output"] is None
    assert stored() == before


def test_a_cut_reply_is_asked_for_again(provider, chat, model):
    model.next("generator", Ended("cut", '{"final_answer": "Half an ans'), answer("Whole"))
    assert chat.say("Hello").by("Generator") == "Whole"
    assert "cut off" in model.calls[1].prompt


@pytest.mark.parametrize(
    "form",
    [
        "```json\nOBJECT\n```",
        '<think>Maybe {"final_answer": "No"}?</think>\nOBJECT',
        "Hmm.</think>```\nOBJECT\n```",
        'Format: {"final_answer": "..."}\n```json\nOBJECT\n```',
        "Here it is, {as asked}: OBJECT Anything else?",
    ],
)
def test_a_wrapped_reply_is_accepted(chat, model, form):
    text = "Use ``` and </think> and } freely"
    model.next("generator", form.replace("OBJECT", json.dumps(answer(text))))
    assert chat.say("Hello").by("Generator") == text
    assert len(model.calls_to("generator")) == 1


@pytest.mark.parametrize(
    "bad", ["Sorry.", "[]", '{"wrong": 1}', json.dumps(delta(add("Never use form X unless")))[:-25]]
)
def test_an_invalid_reply_is_never_half_applied(chat, model, contents, bad):
    model.next("curator", bad, delta(add("The whole lesson.")))
    chat.say("Hello")
    assert contents() == ["The whole lesson."]


@pytest.mark.parametrize(
    "garbled",
    ['{"final_answer": "Set {"a": "b", "c": "d"} there"}', r'{"final_answer": "\(2 \times"}'],
)
def test_a_repair_never_guesses_at_text(chat, model, garbled):
    model.next("generator", garbled, "{'final_answer': 'Whole',}")
    assert chat.say("Hello").by("Generator") == "Whole"


def test_a_server_without_schemas_gets_plain_json_mode(chat, model):
    model.next("generator", Http(400, "response_format json_schema is unavailable"))
    assert chat.say("Hello").error is None
    assert [call.schema is None for call in model.calls] == [False, True, True]


def test_an_unreachable_server_is_named(start):
    url = f"http://127.0.0.1:{free_port()}/v1"
    assert f"Cannot reach openai/scripted at {url}" in Chat(start(ACE_BASE_URL=url)).say("Hi").error


@pytest.mark.parametrize("role", ["reflector", "curator"])
@pytest.mark.parametrize("failure", [Http(500), "Not JSON", ""], ids=["500", "prose", "empty"])
def test_failed_learning_keeps_the_answer_and_the_experience(chat, model, stored, role, failure):
    working, model.always[role] = model.always[role], failure
    reply = chat.say("Which form?", ground_truth="R-17")
    assert (reply.by("Generator"), reply.error) == ("I do not know.", None)
    assert reply.text.count("Learning failed") == 1
    assert "1 experience waiting" in chat.say("/pb").text

    model.always[role] = working
    assert lesson("Which form?", "R-17") in chat.say("/retry").text
    assert "Nothing is waiting" in chat.say("/retry").text
    assert [bullet["helpful"] for bullet in stored().values()] == [0]


def test_ace_retry_goes_on_from_the_stored_reflection(ace, model, contents):
    model.next("curator", Http(400), Http(400))
    assert ace("ask", "Which form?", "--ground-truth", "R-17", "--json").json["learning_failed"]
    assert ace("retry").code == 1
    assert ace("retry").code == 0
    assert contents() == [lesson("Which form?", "R-17")]
    assert len(model.calls_to("reflector")) == 1


def test_a_broken_store_does_not_stop_the_answer(start, home):
    home.mkdir()
    (home / "ace.db").write_text("This is not a database. " * 100)
    reply = Chat(start()).say("Hello")
    assert reply.by("Generator") == "I do not know."
    assert "Cannot use the store" in reply.by("DeltaApplier")
    assert (home / "ace.db").read_text().startswith("This is not")


def test_a_damaged_index_is_rebuilt(teach, ace, model, home):
    teach("Refunds take five days.")
    ace("ask", "Hello")
    for path in (home / "index").iterdir():
        path.unlink()
        if path.suffix == ".db":
            path.write_text("garbage " * 1000)
    ace("ask", "Refunds?")
    assert len(model.calls_to("generator")[-1].bullets) == 1
