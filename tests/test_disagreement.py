"""Whose correction changes a bullet, and when."""

import threading

import pytest

from tests.support import believer
from tests.support.believer import CURATORS, believe
from tests.support.chat import Chat
from tests.support.model_server import add, answer, delta, lesson, reflection, remove, update

OPENS = "When does the shop open?"
NINE, EIGHT = lesson(OPENS, "9 am"), lesson(OPENS, "8 am")


@pytest.fixture
def tell(start, model):
    """A user asks in a new conversation, and then types this. Returns the reply's text."""
    believe(model)

    def ask_and_tell(user, typed, question=OPENS):
        ask_and_tell.client = ask_and_tell.client or start()
        chat = Chat(ask_and_tell.client, user)
        chat.say(question)
        return chat.say(typed).text

    ask_and_tell.client = None
    return ask_and_tell


@pytest.fixture
def held(ace):
    return lambda: ace("review", "list", "--json").json


@pytest.mark.parametrize("curator", CURATORS)
def test_many_stand_against_one_and_two_change_it(
    curator, database, tell, model, ace, stored, held
):
    believe(model, curator)
    for user in ("ann", "bo", "cy"):
        tell(user, "/correct 9 am")
    for _ in range(3):
        assert "marked contested" in tell("di", "/correct 8 am")
    assert [bullet["content"] for bullet in stored().values()] == [NINE]
    assert len(held()) == 1
    listed = ace("review", "list").out
    assert f"Backed by 3 people, it says: {NINE}" in listed and EIGHT in listed
    assert "contested" in ace("playbook", "show").out
    assert all(word in tell.client.get("/ace/review").text for word in ("9 am", "8 am", "3 people"))
    assert "contested" in tell.client.get("/ace/bullets").text

    tell("ed", "/correct No, it's 8 am now")
    (bullet,) = stored().values()
    assert (bullet["content"], bullet["helpful"], bullet["harmful"]) == (EIGHT, 1, 0)
    assert held() == []
    assert "marked contested" in tell("ed", "/correct 7 am")  # since di backs it too


def test_two_who_give_different_values_are_not_a_second_for_each_other(tell, contents, ace, load):
    load({"content": NINE, "helpful": 5})
    tell("ann", "/correct 8 am")
    tell("bo", "/correct 7 am")
    assert contents() == [NINE]


@pytest.mark.parametrize("curator", CURATORS)
def test_a_person_overrules_at_once_what_they_alone_taught(curator, tell, model, contents):
    believe(model, curator)
    tell("ann", "/correct 9 am")
    tell("ann", "/correct 8 am")
    assert contents() == [EIGHT]


@pytest.mark.parametrize(
    ("settings", "is_owner"), [({}, True), ({"ACE_API_TOKEN": "t" * 16}, False)]
)
def test_one_person_with_no_user_id_is_the_owner(
    settings, is_owner, new_ace, env, model, load, contents
):
    believe(model)
    env(**settings)
    load(NINE)
    ace = new_ace()
    for session, expected in [("one", EIGHT if is_owner else NINE), ("two", EIGHT)]:
        turn = ace.select(OPENS, session_id=session).id
        ace.record(turn, answer="9 am")
        ace.feedback(turn, correct_answer="8 am")
        ace.drain()
        assert contents() == [expected]


def test_corrections_that_are_learned_side_by_side_find_each_other(new_ace, model, load, contents):
    believe(model)
    load(NINE)
    ace = new_ace()
    for user in ("ann", "bo"):
        turn = ace.select(OPENS, user_id=user).id
        ace.record(turn, answer="9 am")
        ace.feedback(turn, correct_answer="8 am")
    ace.drain()
    assert contents() == [EIGHT]


def test_the_later_of_two_queued_corrections_stands(new_ace, model, contents):
    believe(model)
    has_passed = threading.Event()

    def slow_at_first(call):
        has_passed.wait(1) if "9 am" in call.quoted("correct_answer") else has_passed.set()
        return believer.reflector(call)

    model.always["reflector"] = slow_at_first
    ace = new_ace()
    for value in ("9 am", "8 am"):
        turn = ace.select(OPENS).id
        ace.record(turn, answer="Noon")
        ace.feedback(turn, correct_answer=value)
    ace.drain()
    assert contents() == [EIGHT]


def test_a_retried_correction_does_not_replace_a_later_one(new_ace, model, contents):
    believe(model)
    model.next("curator", *["Junk"] * 3)
    ace = new_ace()
    for value in ("9 am", "8 am"):
        turn = ace.select(OPENS).id
        ace.record(turn, answer="Noon")
        ace.feedback(turn, correct_answer=value)
    assert (ace.drain(), ace.drain()) == (1, 0)
    assert contents() == [EIGHT]


def test_an_answer_that_is_taught_during_the_check_is_contested(tell, model, contents):
    def meanwhile(call):
        tell("ann", "/correct 9 am")
        return believer.generator(call)

    tell("bo", "/pbs")
    model.next("generator", answer("Noon"), meanwhile)
    assert "marked contested" in tell("bo", "/correct 8 am")
    assert contents() == [NINE]


def test_of_two_rivals_in_review_the_last_approved_stands(tell, env, ace, held, contents):
    env(ACE_REVIEW="true")
    tell("ann", "/correct 9 am")
    tell("bo", "/correct 8 am")
    ace("review", "approve", *(waiting["id"] for waiting in held()))
    assert contents() == [EIGHT]


def test_a_contest_outlasts_a_rewording(tell, model, load, contents):
    load(NINE)
    tell("di", "/correct 8 am")
    (chat := Chat(tell.client, "ann")).say(OPENS)
    model.next("curator", delta(update("b-1", f"{NINE} local time")))
    chat.say("/good but say local time")
    assert contents() == [f"{NINE} local time"]
    tell("ed", "/correct 8 am")
    assert contents() == [EIGHT]


def test_questions_that_differ_in_a_small_word_keep_their_own_answers(tell, contents):
    taught = {"When is standup?": "3 pm", "Who is at standup?": "Priya"}
    taught |= {"Fare to Paris?": "40", "Fare from Paris?": "55", "Plan A?": "10", "Plan S?": "99"}
    for question, value in taught.items():
        tell("ann", f"/correct {value}", question)
    assert contents() == [lesson(*pair) for pair in taught.items()]


@pytest.mark.parametrize("curator", ["rewrites", "adds"])
@pytest.mark.parametrize("typed", ["/correct 3 am", "/undo"])
def test_nobody_takes_back_alone_what_others_have_since_taught(
    curator, typed, tell, model, contents
):
    believe(model, curator)
    tell("ann", "/correct 9 am")
    (chat := Chat(tell.client, "ann")).say(OPENS)
    chat.say("/correct 8 am")
    tell("bo", "/correct 8 am")
    chat.say(typed)
    assert contents() == [EIGHT]


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_the_owner_decides_a_contest(decision, tell, load, ace, held, contents):
    load(NINE)
    tell("ann", "/correct 8 am")
    assert ace("review", decision, held()[0]["id"]).code == 0
    assert contents() == [EIGHT if decision == "approve" else NINE]
    assert "contested" not in ace("playbook", "show").out
    (taught,) = tell.client.get("/ace/api/answers").json()["items"][0]["taught"]
    assert ("rewrote b-1" if decision == "approve" else "turned down") in taught


@pytest.mark.parametrize("typed", ["/pbs", "/correct 8 am"])
def test_a_correction_on_the_page_is_the_owners(typed, tell, ace, contents):
    tell("ann", "/correct 9 am")
    run = (chat := Chat(tell.client, "bo")).say(OPENS).invocation_id
    chat.say(typed)
    tell.client.post("/ace/do/feedback", data={"invocation_id": run, "correct_answer": "8 am"})
    ace("worker", "--drain")
    assert "marked contested" in chat.say("/correct 3 am").text
    assert contents() == [EIGHT]


def test_a_pinned_bullet_is_only_ever_contested(tell, load, ace, held, contents):
    load({"content": NINE, "pinned": True})
    for user in ("ann", "bo", "user"):
        assert "pinned" in tell(user, "/correct 8 am")
    assert "pinned" in ace("review", "approve", held()[0]["id"]).error
    assert contents() == [NINE]
    ace("playbook", "unpin", "b-1")
    ace("review", "approve", held()[0]["id"])
    assert (contents(), held()) == ([EIGHT], [])


def test_old_cases_stop_vetoing_and_other_wordings_go_too(tell, model, load, contents):
    def generator(call):
        said = next((text for text in call.bullets.values() if " am" in text), "at no idea")
        return answer(said[-4:].strip())

    def reflector(call):
        right = call.quoted("correct_answer")
        is_wrong = "rated bad" in call.prompt
        tags = dict.fromkeys(list(call.bullets)[:1], "harmful" if is_wrong else "helpful")
        return reflection(f"Doors open at {right}" if is_wrong else "", tags if right else {})

    def curator(call):
        insight, known = call.quoted("insight"), "general-00001" in call.bullets
        return delta(*[update("general-00001", insight) if known else add(insight)] * bool(insight))

    model.always |= {"generator": generator, "reflector": reflector, "curator": curator}
    for user, question in [("ann", "When do doors open?"), ("bo", "How early?"), ("cy", OPENS)]:
        tell(user, "/correct 9 am", question)
    load("Is it open yet? Only from 9 am")
    for user in ("di", "ed"):
        tell(user, "/correct 8 am", "Is it open yet?")
    assert contents() == ["Doors open at 8 am"]


def test_a_true_bullet_that_was_misapplied_stays(tell, model, contents, held):
    tell("ann", "/correct 9 am")
    model.next("generator", answer("9 am", "general-00001"))
    model.next("judge", {"correct": True})
    tell("ann", "/correct 10 am", depot := "When does the depot open?")
    assert (contents(), held()) == ([NINE, lesson(depot, "10 am")], [])


def test_a_small_model_replaces_only_the_answer_to_the_same_question(tell, env, model, contents):
    env(ACE_CAPABILITIES="size=small")
    tell("ann", "/correct 9 am")
    model.next("generator", answer("9 am", "general-00001"))
    model.always["reflector"] = lambda c: reflection(lesson(c.question, c.quoted("correct_answer")))
    told = tell("ann", "/correct 10 am", depot := "When does the depot open?")
    assert "may have come from general-00001, which stays" in told
    tell("ann", "/correct 8 am")
    assert contents() == [lesson(depot, "10 am"), EIGHT]


def test_one_critic_retires_nothing_and_the_models_votes_save_nothing(tell, load, contents):
    load({"content": NINE, "evidence": "feedback"})
    for _ in range(3):
        tell("bo", "/bad")
    assert contents() == [NINE]
    for _ in range(10):
        Chat(tell.client, "bo").say(OPENS)
    tell("cy", "/bad")
    assert contents() == []


def test_a_complaint_cannot_remove_what_others_taught(tell, model, ace, contents):
    ace("playbook", "add", NINE)
    model.always["curator"] = lambda c: delta(
        *[remove("general-00001")] * bool(c.quoted("feedback"))
    )
    model.always["generator"] = answer("9 am")
    assert "other people back" in tell("bo", "/good but drop that rule")
    assert "contested" in tell("bo", "/bad drop that rule")
    assert contents() == [NINE]


def test_a_complaint_in_words_follows_the_same_rules(tell, model, contents):
    tell("ann", "/correct 9 am")
    rewrite = delta(update("general-00001", EIGHT))
    model.always["curator"] = lambda call: rewrite if call.quoted("feedback") else delta()
    assert "marked contested" in tell("bo", "/bad we open an hour earlier now")
    tell("ann", "/bad we open an hour earlier now")
    assert contents() == [EIGHT]


@pytest.mark.parametrize("write", [add, lambda text: update("general-00001", text)])
def test_complaints_that_differ_change_nothing(write, tell, model, contents):
    tell("ann", "/correct 9 am")
    model.always["curator"] = lambda call: delta(
        *[write(lesson(OPENS, value)) for value in filter(None, [call.quoted("feedback")])]
    )
    for user, value in [("bo", "9 am or later"), ("cy", "3 am")]:
        assert "marked contested" in tell(user, f"/bad {value}")
    assert contents() == [NINE]


def test_the_same_complaint_from_two_counts_however_the_curator_words_it(tell, model, contents):
    tell("ann", "/correct 9 am")
    for user, text in [("bo", f"{EIGHT} sharp"), ("cy", f"{EIGHT} daily")]:
        rewrite = delta(update("general-00001", text))
        model.always["curator"] = lambda call, r=rewrite: r if call.quoted("feedback") else delta()
        tell(user, "/bad it opens at 8 am")
    assert contents() == [f"{EIGHT} daily"]


def test_the_model_cannot_undo_what_a_person_has_confirmed(tell, model, teach, contents):
    (bullet,) = teach(NINE)
    tell("ann", "/good")
    model.next("curator", delta(update(bullet, EIGHT)))
    Chat(tell.client).say(OPENS)
    assert contents() == [NINE]


def test_a_rewrite_keeps_its_votes_only_with_its_meaning(load, model, ace, stored):
    load({"content": "Refunds take 5 days.", "helpful": 4})
    for text, votes in [("Refunds take 5 days by card.", 4), ("Refunds take 9 days by card.", 0)]:
        model.next("curator", delta(update("b-1", text)))
        ace("ask", "Refunds?")
        assert (stored()["b-1"]["content"], stored()["b-1"]["helpful"]) == (text, votes)


@pytest.mark.parametrize("curator", ["rewrites", "adds"])
@pytest.mark.parametrize("how", ["/undo", "/correct 9 am", "forget"])
def test_a_change_that_is_taken_back_restores_the_old_backers(
    how, curator, tell, model, ace, contents
):
    believe(model, curator)
    tell("ann", "/correct 9 am")
    chat = Chat(tell.client, "ann")
    chat.say(OPENS)
    chat.say("/correct 8 am")
    ace("forget", "--session", chat.id) if how == "forget" else chat.say(how)
    assert contents() == [NINE]
    assert "marked contested" in tell("bo", "/correct 7 am")
