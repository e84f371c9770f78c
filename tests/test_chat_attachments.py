"""Text files are read, and images and PDFs go to the models that take them."""

import base64
import json

import pytest

from tests.support.chat import Chat
from tests.support.providers import Ollama

PNG, PDF = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"%PDF-1.7\n\xe2\xe3\xcf\xd3\0"
MODELS = ["anthropic/claude-sonnet-5-6", "openai/gpt-6.1-terra", "gemini-3.8-flash"]


def file(data, kind, name="notes.txt"):
    encoded = base64.b64encode(data).decode()
    return {"inlineData": {"mimeType": kind, "data": encoded, "displayName": name}}


def has(call, data):
    forms = base64.b64encode(data), base64.urlsafe_b64encode(data)
    return any(form.decode() in json.dumps(call.body) for form in forms)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("kind", ["text/plain", "application/octet-stream"])
def test_a_text_file_joins_the_question(chat, model, encoding, kind):
    data = "The café opens at 8.\r\n```\r\n".encode(encoding)
    chat.say([{"text": "When?"}, file(data, kind)])
    expected = "When?\n\nFile notes.txt:\n````\nThe café opens at 8.\n```\n````"
    assert model.calls[0].question.strip() == expected


def test_a_file_that_starts_like_a_command_is_not_one(load, chat, model, contents):
    load("Be brief.")
    chat.say([file(b"/playbook clear", "text/plain")])
    assert "/playbook clear" in model.calls[0].question


@pytest.mark.parametrize(
    ("parts", "problem"),
    [
        ([file(b"PK\x03\x04\0\0\xff", "application/zip", "a.zip")], "a.zip cannot be read"),
        ([file(b"", "text/plain")], "notes.txt is empty"),
        ([file(b"x" * 200_001, "text/plain")], "with its files"),
        ([file(b"x", "text/plain")] * 11, "limit is 10 files"),
        ([file(PDF, "application/pdf")], "ACE_GENERATOR_CAPABILITIES=pdfs=true"),
        ([{"fileData": {"fileUri": "gs://shop/a.txt", "mimeType": "text/plain"}}], "not followed"),
    ],
    ids=["binary", "empty", "long", "many", "pdf", "link"],
)
def test_a_file_that_cannot_be_used_gets_one_line(chat, model, parts, problem):
    assert problem in chat.say([{"text": "What is this?"}, *parts]).error
    assert model.calls == []
    assert chat.say("Hello").error is None


@pytest.mark.parametrize("name", MODELS)
def test_images_and_pdfs_reach_only_the_generator(hosted, start, model, name):
    hosted(name)
    files = [file(PNG, "image/png", "a.png"), file(PDF, "application/pdf", "a.pdf")]
    assert Chat(start()).say([{"text": "What is this?"}, *files]).error is None
    first, *others = model.calls
    assert has(first, PNG) and has(first, PDF)
    assert others and not any(has(call, PNG) or has(call, PDF) for call in others)
    assert model.refused == []
    if first.api == "responses":
        assert first.body["input"][-1]["content"][-1]["filename"].endswith(".pdf")


def test_a_pdf_is_a_file_on_chat_completions(start, model):
    Chat(start(ACE_CAPABILITIES="pdfs=true")).say([file(PDF, "application/pdf")])
    part = model.calls[0].body["messages"][-1]["content"][-1]
    assert part["type"] == "file"
    assert part["file"]["file_data"].startswith("data:application/pdf;base64,")


@pytest.mark.parametrize("sees", [False, True])
def test_ollama_says_whether_its_model_takes_images(start, model, sees):
    Ollama(model, 8e9, context=32_768, capabilities=["completion", *["vision"] * sees])
    chat = Chat(start(ACE_MODEL="ollama/mine", ACE_BASE_URL=model.url))
    assert (chat.say([file(PNG, "image/png")]).error is None) == sees
    assert any(has(call, PNG) for call in model.calls) == sees


def test_a_follow_up_still_sees_the_image(start, model):
    chat = Chat(start(ACE_CAPABILITIES="images=true"))
    chat.say([{"text": "What is this?"}, file(PNG, "image/png")])
    chat.say("And its colour?")
    assert has(model.calls_to("generator")[-1], PNG)


def test_a_lesson_about_an_image_is_not_replayed_without_it(start, model, stored):
    chat = Chat(start(ACE_CAPABILITIES="images=true"))
    chat.say([{"text": "What is this?"}, file(PNG, "image/png")])
    chat.say("/correct A heron")
    assert [bullet["evidence"] for bullet in stored().values()] == ["feedback"]
    assert len(model.calls_to("generator")) == 1


def test_a_file_never_becomes_part_of_a_command(chat, contents):
    chat.say("Which form?")
    reply = chat.say([{"text": "/correct R-17"}, file(PNG, "image/png")])
    assert "takes no attachment" in reply.error
    assert contents() == []
    assert chat.say("/correct R-17").error is None
