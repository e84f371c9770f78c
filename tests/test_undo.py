"""One change is taken back, and all that came after it stays."""

import re
import shlex

import pytest

from tests.support.chat import Chat
from tests.support.model_server import delta, lesson, reflection, remove, update

FORM, DESK = lesson("Which form?", "R-17"), lesson("Which desk?", "Four")


def correct(chat, question, right):
    chat.say(question)
    return chat.say(f"/correct {right}")


def test_each_undo_takes_back_one_more_of_the_chats_changes(database, chat, model, contents):
    correct(chat, "Which form?", "R-17")
    correct(chat, "Which desk?", "Four")
    model.calls.clear()
    assert DESK in chat.say("/undo").text
    assert contents() == [FORM]
    chat.say("/undo")
    assert contents() == []
    assert "no change left" in chat.say("/undo").text
    assert (model.calls, chat.state["app:playbook"]["bullets"]) == ([], {})


def test_another_persons_later_lesson_stays(start, contents):
    client = start()
    ours, theirs = Chat(client, "ann"), Chat(client, "bob")
    correct(ours, "Which form?", "R-17")
    correct(theirs, "Which desk?", "Four")
    ours.say("/undo")
    assert contents() == [DESK]


def test_a_clearing_is_undone_with_its_pins_and_votes_and_later_lessons_stay(load, start, stored):
    load({"content": "Be brief.", "pinned": True}, {"content": "Use euros.", "helpful": 4})
    client = start()
    ours, theirs = Chat(client, "ann"), Chat(client, "bob")
    ours.say("/playbook clear")
    ours.say("yes")
    correct(theirs, "Which desk?", "Four")
    ours.say("/undo")
    bullets = stored()
    assert [b["content"] for b in bullets.values()] == ["Be brief.", "Use euros.", DESK]
    assert (bullets["b-1"]["pinned"], bullets["b-2"]["helpful"]) == (True, 4)


def test_the_hint_after_a_clearing_works_later_on(load, chat, contents):
    load("Be brief.")
    chat.say("/pbc")
    (hint,) = re.findall(r"/undo \d+", chat.say("yes").text)
    correct(chat, "Which desk?", "Four")
    chat.say(hint)
    assert contents() == ["Be brief.", DESK]


@pytest.mark.parametrize("operation", [update("b-1", "Refunds take 50 days."), remove("b-1")])
def test_a_rewrite_or_a_removal_is_undone(load, chat, model, contents, operation):
    load("Refunds take 5 days.")
    chat.say("How long do refunds take?")
    model.next("reflector", reflection("Refunds are slower.", error="Too short."))
    model.next("curator", delta(operation))
    chat.say("/bad they are slower")
    assert "Refunds take 5 days." not in contents()
    chat.say("/undo")
    assert contents() == ["Refunds take 5 days."]


def test_an_undo_can_be_undone(chat, contents):
    correct(chat, "Which form?", "R-17")
    (hint,) = re.findall(r"/undo \d+", chat.say("/undo").text)
    chat.say(hint)
    assert contents() == [FORM]


def test_an_undone_lesson_can_be_taught_again(chat, contents):
    correct(chat, "Which form?", "R-17")
    chat.say("/undo")
    correct(chat, "Which form?", "R-17")
    assert contents() == [FORM]


def test_a_bullet_that_was_edited_since_is_left(chat, ace, stored, contents):
    correct(chat, "Which form?", "R-17")
    (bullet,) = stored()
    ace("playbook", "edit", bullet, "The form is R-18.")
    assert f"so left: `{bullet}`" in chat.say("/undo").text
    assert contents() == ["The form is R-18."]


def test_a_change_from_elsewhere_is_shown_before_it_is_undone(ace, chat, contents):
    ace("playbook", "add", "Be brief.")
    for reply, left in (("no", ["Be brief."]), ("yes", [])):
        assert "Be brief." in chat.say("/undo").text
        assert contents() == ["Be brief."]
        chat.say(reply)
        assert contents() == left


def test_without_destructive_commands_a_chat_undoes_only_its_own(ace, start, contents):
    ace("playbook", "add", "Be brief.")
    chat = Chat(start(ACE_DESTRUCTIVE_COMMANDS="false"))
    assert "Be brief." not in chat.say("/undo").text
    assert "only what it taught" in chat.say("/undo 1").error
    correct(chat, "Which form?", "R-17")
    chat.say("/undo")
    assert contents() == ["Be brief."]


def test_feedback_that_is_still_queued_is_not_passed_over(start, ace, contents):
    chat = Chat(start(ACE_LEARN="background", ACE_IN_PROCESS_WORKER="false"))
    correct(chat, "Which form?", "R-17")
    ace("worker", "--drain")
    correct(chat, "Which desk?", "Four")
    assert "still being learned" in chat.say("/undo").error
    assert contents() == [FORM]


@pytest.mark.parametrize(
    ("command", "problem"), [("/undo 9", "no version 9"), ("/undo that", "Usage: /undo")]
)
def test_a_mistaken_undo_says_why(chat, command, problem):
    assert problem in chat.say(command).error


def test_the_commands_hint_names_its_playbook_and_keeps_later_changes(database, ace, contents):
    other = ("--playbook", "team/a")
    ace("playbook", "add", "First.", *other)
    hint = ace("playbook", "clear", "--yes", *other).err.partition("Undo: ace ")[2]
    ace("playbook", "add", "Second.", *other)
    assert ace(*shlex.split(hint)).code == 0
    assert contents(*other) == ["First.", "Second."]


def test_the_command_undoes_the_last_change_by_default(ace, stored):
    assert "no change to undo" in ace("playbook", "undo").error
    ace("playbook", "add", "First.")
    (bullet,) = stored()
    ace("playbook", "pin", bullet)
    ace("playbook", "undo")
    assert not stored()[bullet].get("pinned")


def test_a_text_that_was_added_anew_is_not_brought_back_beside_itself(ace, contents):
    ace("playbook", "add", "First.")
    ace("playbook", "clear", "--yes")
    ace("playbook", "add", "First.")
    ace("playbook", "undo", 2)
    assert contents() == ["First."]


def test_what_was_forgotten_does_not_come_back(chat, ace):
    correct(chat, "Which form?", "R-17")
    chat.say("/undo")
    assert ace("forget", "--user", "user").code == 0
    for version in range(1, 5):
        ace("playbook", "undo", version)
    assert "R-17" not in ace("playbook", "show", "--all").out


def test_a_change_that_was_put_back_is_the_last_one_again(chat, contents):
    correct(chat, "Which form?", "R-17")
    correct(chat, "Which desk?", "Four")
    chat.say("/undo")
    (hint,) = re.findall(r"/undo \d+", chat.say("/correct Four").text)
    chat.say(hint)
    assert contents() == [FORM, DESK]
    chat.say("/undo")
    assert contents() == [FORM]


def test_a_change_that_cannot_be_undone_names_the_one_before(chat, ace, stored, contents):
    correct(chat, "Which form?", "R-17")
    correct(chat, "Which desk?", "Four")
    ace("playbook", "edit", [*stored()][-1], "It is desk five.")
    (hint,) = re.findall(r"/undo \d+", chat.say("/undo").text)
    chat.say(hint)
    assert contents() == ["It is desk five."]


def test_a_lesson_that_waits_for_review_is_not_passed_over(database, ace, start, contents):
    ace("playbook", "add", "Be brief.")
    chat = Chat(start(ACE_REVIEW="true"))
    correct(chat, "Which form?", "R-17")
    hint = chat.say("/undo").error.partition("run: ace ")[2]
    assert ace(*shlex.split(hint)).code == 0
    assert contents() == ["Be brief."]
