import re

import pytest

from tests.support.chat import Chat
from tests.support.model_server import Http, add, answer, delta, lesson, reflection, update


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
        ("/playbook search refund", "Refunds take five days."),
        ("/playbook_show", "Refunds take five days."),
        ("/pb clear", "Reply `yes`"),
        ("/help", "`/correct TEXT`"),
        ("/help?", "`/correct TEXT`"),
        ("／help", "`/correct TEXT`"),  # noqa: RUF001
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
        ("/godo", "Did you mean /good?"),
        ("/correctParis", "Did you mean /correct?"),
        ("/wrong it is Paris", "Did you mean /bad?"),
        ("/playbook claer", "Did you mean /playbook-clear?"),
        ("/playbook refunds", "Did you mean /playbook-search refunds?"),
        ("/zzz", "Type /help"),
        ("/correct", "Usage: /correct TEXT"),
        ("/good", "no answer to give feedback on"),
        ("/pbs ghost-1", "no active bullet"),
    ],
)
def test_a_mistaken_command_says_what_to_type(chat, model, command, problem):
    assert problem in chat.say(command).error
    assert model.calls == []


@pytest.mark.parametrize(
    "question",
    [
        "/etc/hosts is what?",
        "/tmp is full, why?",
        "/help/faq is down",
        "/good.7z is gone",
        "/bad/*.log can go?",
        "/retry?id=3 fails",
        "/search returns 500, why?",
    ],
)
def test_a_question_may_start_with_a_path(chat, model, question):
    chat.say(question)
    assert model.calls[0].question == question


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("b-2", "b-2"),
        ("[B-2]", "b-2"),
        ("reimb", "b-1"),
        ("REIMB trav", "b-1"),
        ("kuber", "b-2"),
        ("burse", None),
        ("%", None),
    ],
)
def test_a_search_takes_an_id_or_the_start_of_a_word(load, chat, typed, found):
    load("Reimbursement of travel takes a week.", "Deploy with Kubernetes.")
    assert re.findall(r"b-\d", chat.say(f"/pbq {typed}").text) == ([found] if found else [])


def test_a_long_playbook_is_shown_in_pages(teach, chat):
    teach(*(f"Lesson number {number}." for number in range(60)))
    assert "Type `/pbs 2`" in chat.say("/pbs").text
    assert chat.say("/pbs 2").text.count("Lesson number") == 10
    assert "only 2 pages" in chat.say("/pbs 3").error


@pytest.mark.parametrize(
    ("command", "told"),
    [
        ("/correct two\nlines", "<correct_answer>two\nlines</correct_answer>"),
        ("/correct:Paris", "<correct_answer>Paris</correct_answer>"),
        ("/Correct : Paris", "<correct_answer>Paris</correct_answer>"),
        ("/correct -5", "<correct_answer>-5</correct_answer>"),
        ("/correct .5", "<correct_answer>.5</correct_answer>"),
        ("/correct :-)", "<correct_answer>:-)</correct_answer>"),
        ("/correct /var/log", "<correct_answer>/var/log</correct_answer>"),
        ("/good", "was rated good"),
        ("/good!", "was rated good"),
        ("/bad, too vague", "<feedback>too vague</feedback>"),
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


def test_a_wrong_answer_takes_its_rewrite_with_it(teach, chat, model, contents):
    (bullet,) = teach("Refunds take 5 days.")
    model.next("reflector", reflection("Refunds are slower."))
    model.next("curator", delta(update(bullet, "Refunds take 50 days.")))
    chat.say("How long?")
    chat.say("/bad wrong")
    assert contents() == ["Refunds take 5 days."]


@pytest.mark.parametrize(
    ("said", "right", "is_kept"),
    [
        ("It is **Paris**.", "paris", True),
        ("答えは東京です", "東京", True),
        ("About 4.5", "4", False),
    ],
)
def test_a_correction_that_agrees_retires_nothing(chat, model, contents, said, right, is_kept):
    model.next("generator", answer(said))
    model.next("curator", delta(add("A lesson.")), delta())
    model.next("judge", {"correct": is_kept})
    chat.say("Which?")
    chat.say(f"/correct {right}")
    assert contents() == ["A lesson." if is_kept else lesson("Which?", right)]


def test_feedback_after_a_failed_answer_is_not_given_to_the_one_before(chat, model, contents):
    chat.say("Capital of France?")
    model.next("generator", Http(400))
    chat.say("Two plus two?")
    assert "got no answer" in chat.say("/correct 4").error
    assert contents() == []


def test_clear_asks_first(teach, chat, model, ace, contents):
    teach("A lesson.")
    for messages in (["/pbc yes", "no"], ["/playbook-clear", "/pb", "yes"]):
        assert "Reply `yes`" in chat.say(messages[0]).text
        for message in messages[1:]:
            chat.say(message)
        assert contents() == ["A lesson."]
    model.calls.clear()
    chat.say("/pbc")
    assert "`/undo` brings them back" in chat.say("yes").text
    assert (contents(), chat.state["app:playbook"]["bullets"], model.calls) == ([], {}, [])
    ace("playbook", "rollback", 1)
    assert contents() == ["A lesson."]
