import pytest

from tests.support.chat import Chat
from tests.support.model_server import add, answer, delta, lesson, reflection


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("/playbook", "2 bullets in 1 section"),
        ("/pb", "2 bullets"),
        ("/PB", "2 bullets"),
        ("/playbook-show", "Refunds take five days."),
        ("/pbs general-00002", "返金"),
        ("/playbook-search refund", "Refunds take five days."),
        ("/pbq 返金", "general-00002"),
        ('/pbsearch zebra" OR * NEAR(', "No bullet matches."),
        ("/help", "`/correct TEXT`"),
    ],
)
def test_reading_commands_call_no_model(teach, chat, model, command, expected):
    teach("Refunds take five days.", "返金には五日かかります。")
    assert expected in chat.say(command).text
    assert model.calls == []


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ("/corect yes", "Did you mean /correct?"),
        ("/zzz", "Type /help"),
        ("/correct", "Usage: /correct TEXT"),
        ("/good", "no answer to give feedback on"),
        ("/pbs ghost-1", "no active bullet"),
    ],
)
def test_a_mistaken_command_says_what_to_type(chat, model, command, problem):
    assert problem in chat.say(command).error
    assert model.calls == []


@pytest.mark.parametrize("question", ["/etc/hosts is what?", "/tmp is full, why?"])
def test_a_question_may_start_with_a_path(chat, model, question):
    chat.say(question)
    assert model.calls[0].question == question


def test_a_long_playbook_is_shown_in_pages(teach, chat):
    teach(*(f"Lesson number {number}." for number in range(60)))
    assert "Type `/pbs 2`" in chat.say("/pbs").text
    assert chat.say("/pbs 2").text.count("Lesson number") == 10
    assert "only 2 pages" in chat.say("/pbs 3").error


@pytest.mark.parametrize(
    ("command", "told"),
    [
        ("/correct two\nlines", "<correct_answer>two\nlines</correct_answer>"),
        ("/good", "rated the attempt good"),
        ("/bad too vague", "<feedback>too vague</feedback>"),
    ],
)
def test_feedback_is_about_the_previous_answer(chat, model, command, told):
    chat.say("First?")
    model.next("generator", answer("The second answer"))
    chat.say("Second?")
    chat.say("/pb")
    model.calls.clear()
    chat.say(command)
    review = model.calls[0]
    assert (review.role, review.question) == ("reflector", "Second?")
    assert review.quoted("attempt") == "The second answer"
    assert told in review.prompt


def test_feedback_works_after_a_restart(start, contents):
    chat = Chat(start())
    chat.say("Which form?")
    chat.client = start()
    chat.say("/correct R-17")
    assert contents() == [lesson("Which form?", "R-17")]


def test_repeated_feedback_counts_once(teach, chat, model, stored):
    (bullet,) = teach("Be brief.")
    chat.say("Anything?")
    model.always["reflector"] = reflection(tags={bullet: "helpful"})
    chat.say("/good")
    assert "already been counted" in chat.say("/good").text
    assert stored()[bullet]["helpful"] == 1


def test_a_correction_retires_what_the_wrong_answer_taught(chat, model, contents):
    model.next("curator", delta(add("The form is X-1.")))
    chat.say("Which form?")
    assert "**Retired**" in chat.say("/correct R-17").text
    assert contents() == [lesson("Which form?", "R-17")]
