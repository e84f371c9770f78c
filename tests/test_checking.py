"""Lessons are replayed before they are trusted."""

import pytest

from tests.support.chat import Chat
from tests.support.model_server import Http, add, answer, delta, lesson, reflection, remove, update

TRUE, FALSE = lesson("Which form?", "R-17"), lesson("Which form?", "X-1")


@pytest.fixture
def evidence(stored):
    return lambda: {bullet["content"]: bullet["evidence"] for bullet in stored().values()}


def test_a_lesson_that_turns_the_answer_right_is_verified(chat, model, evidence):
    chat.say("Which form?")
    assert "is verified" in chat.say("/correct R-17").text
    assert evidence() == {TRUE: "verified"}
    replay = model.calls[-1]
    assert replay.role == "generator"
    assert "R-17" not in (replay.system + replay.prompt).replace(TRUE, "")


def test_a_right_answer_that_stays_right_is_feedback(chat, model, evidence):
    model.always["generator"] = answer("It is R-17.")
    model.next("curator", delta(add("Read the form's title.")))
    chat.say("Which form?", ground_truth="R-17")
    assert evidence() == {"Read the form's title.": "feedback"}


def test_a_failed_replay_is_reflected_on(chat, model, evidence):
    model.next("reflector", reflection(FALSE))
    chat.say("Which form?", ground_truth="R-17")
    again = model.calls_to("reflector")[1]
    assert again.quoted("failed_lesson") == FALSE and "X-1" in again.quoted("failure")
    assert evidence() == {TRUE: "verified"}


def test_a_false_lesson_cannot_ride_on_a_true_one(teach, chat, model, evidence):
    teach("Something else.")
    model.next("curator", delta(add(FALSE), add(TRUE)))
    assert "Refused ADD: replayed" in chat.say("Which form?", ground_truth="R-17").text
    assert evidence() == {"Something else.": "self-judged", TRUE: "verified"}


@pytest.mark.parametrize("rounds", [1, 3])
def test_when_rounds_run_out_the_redacted_case_is_kept(teach, start, model, evidence, rounds):
    (old,) = teach("Keep me.")
    model.always["curator"] = delta(add("Think harder."), remove(old))
    model.always["reflector"] = reflection("Keep thinking.")
    reply = Chat(start(ACE_CHECK_ROUNDS=rounds)).say("Form for a@example.com?", ground_truth="R-17")
    assert "worked example" in reply.text
    assert len(model.calls_to("reflector")) == rounds
    assert list(evidence()) == ["Keep me.", 'For "Form for [email]?", answer R-17']


@pytest.mark.parametrize(
    ("setting", "kept"),
    [({"ACE_WORKED_EXAMPLES": "false"}, {}), ({"ACE_CHECK_ROUNDS": 0}, {FALSE: "feedback"})],
)
def test_examples_and_checks_can_be_turned_off(start, model, evidence, setting, kept):
    model.always["curator"] = delta(add(FALSE))
    Chat(start(**setting)).say("Which form?", ground_truth="R-17")
    assert evidence() == kept


def test_a_replay_that_cannot_run_keeps_the_experience_and_no_lesson(chat, model, evidence):
    model.next("generator", answer("No idea."), Http(400))
    assert "Learning failed" in chat.say("Which form?", ground_truth="R-17").text
    assert evidence() == {}
    chat.say("/retry")
    assert evidence() == {TRUE: "verified"}


@pytest.fixture
def two_lessons(model, ace):
    """A Generator that is right if any bullet names the question."""

    def generator(call):
        return answer("yes" if call.question in " ".join(call.bullets.values()) else "no")

    model.always |= {"generator": generator, "reflector": reflection("Say yes to fruit.")}
    for fruit in ("apple", "pear"):
        model.next("curator", delta(add(f"Say yes to {fruit}.")))
        ace("ask", fruit, "--ground-truth", "yes")


def test_an_update_must_still_pass_its_earlier_cases(two_lessons, model, ace, contents):
    first = "general-00001"
    model.next(
        "curator",
        delta(update(first, "Say yes to plum.")),
        delta(update(first, "Say yes to apple and plum.")),
    )
    assert "fails a case" in ace("ask", "plum", "--ground-truth", "yes").out
    assert contents() == ["Say yes to apple and plum.", "Say yes to pear."]


def test_a_merge_must_pass_the_cases_of_both(two_lessons, model, ace, contents):
    merge = remove("general-00002", merged_into="general-00001")
    model.next("curator", delta(merge))
    assert "fails a case" in ace("playbook", "refine").err
    assert len(contents()) == 2
    model.next("curator", delta(update("general-00001", "Say yes to apple or pear."), merge))
    ace("playbook", "refine")
    assert contents() == ["Say yes to apple or pear."]


def test_a_new_label_for_the_same_question_overrules_the_old(chat, model, evidence):
    chat.say("Which form?", ground_truth="X-1")
    model.next("curator", delta(update("general-00001", TRUE)))
    chat.say("Which form?", ground_truth="R-17")
    assert evidence() == {TRUE: "verified"}


def test_a_long_correction_is_judged_by_the_model(chat, model, evidence):
    model.next("generator", answer("No idea."), answer("Send it back in the month after it came."))
    model.always["judge"] = lambda call: {"correct": "month" in call.quoted("attempt")}
    chat.say("Returns?", ground_truth="Items may be returned within thirty days of delivery.")
    assert list(evidence().values()) == ["verified"]


def test_junk_is_not_verified_by_leaving_a_misleading_bullet_out(load, model, ace, evidence):
    load(*(f"Harmless {number}." for number in range(8)), "Misleading.")
    model.always["generator"] = lambda call: answer("no" if "Misleading." in call.prompt else "yes")
    model.always["curator"] = delta(add("The moon is cheese."))
    ace("ask", "Well?", "--ground-truth", "yes")
    assert "The moon is cheese." not in evidence()


def test_a_removal_must_not_lose_a_fix(two_lessons, model, ace, contents):
    model.next("curator", delta(add("A plum deserves assent."), remove("general-00001")))
    assert "Refused REMOVE" in ace("ask", "plum", "--ground-truth", "yes").out
    assert len(contents()) == 3


def test_a_corrected_worked_example_is_replaced(chat, model, contents):
    model.always["curator"] = delta(add("Think harder."))
    for label in ("X-1", "R-17"):
        chat.say("Which form?", ground_truth=label)
    assert contents() == ['For "Which form?", answer R-17']
