"""A correction is read for what it means, counts once, and is never dropped."""

import re

import pytest

from tests.support.believer import believe
from tests.support.chat import Chat
from tests.support.model_server import add, answer, delta, lesson, reflection, remove, update
from tests.support.processes import wait_until

FORM = "Which form?"
SMALL = {"ACE_CAPABILITIES": "size=small"}


def last_run(chat):
    return chat.client.get("/ace/api/answers").json()["items"][0]


def verdict(chat):
    return last_run(chat)["outcome"]


@pytest.mark.parametrize("settings", [{}, SMALL], ids=["large", "small"])
def test_the_value_and_the_verdict_come_from_what_was_meant(settings, start, model, stored):
    believe(model)
    client = start(**settings)
    for question, said, typed, value in [
        ("Which plan?", "Enterprise Plus", "Enterprise", "Enterprise"),
        ("Refunds?", "No refunds after 30 days, but yes here", "No", "No"),
        ("Who leads?", "Tom", "Actually, it's Priya now", "Priya"),
        ("How long?", "30 days", "nope - 14 days, not 30", "14 days"),
        ("Which floor?", "I do not know.", "No, the answer is 4.", "4"),
        ("Which reply?", "Fine", "No worries", "No worries"),
        ("Is parking free?", "Yes", "No, after six", "No, after six"),
        ("Which flag?", "-r", "No, it's -R", "-R"),
        ("Which app?", "Plex", "No, Apple TV Now", "Apple TV Now"),
        ("Can I get the time?", "9 am", "No, it's 8 am", "8 am"),
        ("Which status?", "Shipped", "Not Shipped", "Not Shipped"),
        ("Grade 2+2=5", "correct", "incorrect", "incorrect"),
        ("Which hour?", "9 am!", "9AM", None),
        ("Which phone?", "iPhone", "iphone", None),
        ("Which city?", "The city is **Paris**.", "It's paris", None),
    ]:
        chat = Chat(client)
        model.next("generator", answer(said))
        chat.say(question)
        chat.say(f"/correct {typed}")
        found = [
            (b["content"], b["evidence"]) for b in stored().values() if question in b["content"]
        ]
        verified = [content for content, evidence in found if evidence == "verified"]
        assert verified == ([lesson(question, value)] if value else [])
        assert verdict(chat) == ("wrong" if value else "right")


@pytest.mark.parametrize(
    ("reading", "value"),
    [
        ({"value": "8 am"}, "8 am"),
        ({"value": "noon"}, "it opens at 8 am"),
        ({}, "it opens at 8 am"),
    ],
)
def test_a_model_picks_the_value_out_of_prose_and_can_invent_none(
    reading, value, chat, model, contents
):
    model.next("judge", reading | {"correct": False})
    chat.say("When does it open?")
    assert "is verified" in chat.say("/correct No, it opens at 8 am").text
    assert contents() == [lesson("When does it open?", value)]
    assert model.calls_to("reflector")[-1].quoted("feedback") == "No, it opens at 8 am"


def test_a_model_cannot_drop_the_condition_of_a_no(chat, model, contents):
    model.next("judge", {"value": "No", "correct": False})
    chat.say(question := "Can I return a laptop?")
    chat.say("/correct No, unless it is unopened")
    assert contents() == [lesson(question, "No, unless it is unopened")]


@pytest.mark.parametrize("typed", ["That's wrong.", "No, not 9 pm", "incorrect"])
def test_a_denial_is_a_bad_rating_and_no_value(typed, chat, model, contents):
    believe(model)
    model.next("generator", answer("9 pm"))
    chat.say("When do we close?")
    assert "Giving the right answer teaches more" in chat.say(f"/correct {typed}").text
    assert (contents(), verdict(chat)) == ([], "wrong")


@pytest.mark.parametrize("curator", ["rewrites", "adds"])
def test_a_flag_in_the_other_case_replaces_the_bullet(curator, chat, model, contents):
    believe(model, curator)
    for flag in ("ls -r", "ls -R"):
        chat.say("Which command?")
        chat.say(f"/correct {flag}")
    assert contents() == [lesson("Which command?", "ls -R")]


def test_a_program_learns_why_a_redacted_value_taught_nothing(new_ace, model):
    ace = new_ace()
    ace.record(turn := ace.select("Who helps?").id, answer="Nobody")
    ace.feedback(turn, correct_answer="help@example.org")
    ace.drain()
    receipt = ace.feedback(turn, correct_answer="help@example.org")
    assert receipt.duplicate and "cannot be taught" in receipt.taught


def test_a_verdict_is_decided_once(chat, model, ace):
    model.next("generator", answer("You have 14 days to send it back."))
    model.next("judge", {"correct": True})
    model.next("curator", delta(), *["Junk"] * 3)
    chat.say("How long?")
    assert "Learning failed" in chat.say("/correct 14 days").text
    chat.say("/retry")
    assert (verdict(chat), len(model.calls_to("judge"))) == ("right", 1)


def test_holding_the_labels_words_verifies_nothing(start, model, stored):
    model.always["generator"] = lambda c: answer("R-17 or X-1" if c.bullets else "No idea")
    Chat(start(**SMALL)).say(FORM, ground_truth="R-17")
    assert [bullet["evidence"] for bullet in stored().values()] == ["feedback"]


def test_choices_decide_what_a_correction_means(chat, model, ace, tmp_path, contents):
    (path := tmp_path / "task.json").write_text(
        '{"bullets": {"b-1": {"id": "b-1", "section": "s", "content": "Be brief."}},'
        ' "task": {"choices": ["billing", "lost_parcel"]}}'
    )
    ace("playbook", "import", path)
    model.next("generator", answer("billing"))
    chat.say("Where is it?")
    chat.say("/correct that one is not billing, send it to lost parcel")
    assert contents()[1:] == [lesson("Where is it?", "lost_parcel")]


@pytest.mark.parametrize("detail", ["help@example.org", "call +44 20 7946 0958"])
def test_a_redacted_value_is_explained_and_changes_nothing(detail, chat, model, ace, contents):
    ace("playbook", "add", rule := "For help, write to desk@example.org.")
    chat.say("Who helps?")
    model.always["curator"] = delta(update("general-00001", "For help, write to [email]."))
    for _ in range(2):
        assert "cannot be taught" in chat.say(f"/correct {detail}").text
    assert contents() == [rule]


@pytest.mark.parametrize(
    "text", ["For help, ask a@example.org.", "If lost ask a@example.org, now."]
)
def test_no_placeholder_replaces_a_bullet(text, chat, model, ace, contents):
    ace("playbook", "add", rule := "For help, write to desk@example.org.")
    chat.say("Who helps?")
    model.next("curator", delta(add(text), remove("general-00001")))
    assert "redacted detail" in chat.say("/bad it is a@example.org").text
    assert contents() == [rule]


def test_praise_does_not_take_a_correction_back(chat, contents):
    run = chat.say(FORM).invocation_id
    chat.say("/correct R-17")
    assert "does not take a correction back" in chat.say("/good thanks").text
    thumb = chat.client.post("/ace/do/feedback", data={"invocation_id": run, "score": 1})
    assert "does not take a correction back" in thumb.text
    assert (contents(), verdict(chat)) == ([lesson(FORM, "R-17")], "wrong")


def test_feedback_on_one_answer_is_one_vote(chat, model, load, stored):
    believe(model)
    load(lesson(FORM, "R-17"))
    chat.say(FORM)
    votes = set()
    for typed in ("/good", "/good", "/good very", "/correct R-17", "/correct it's r-17."):
        chat.say(typed)
        votes.add(stored()["b-1"]["helpful"])
    assert votes == {2}  # the model's own, and the person's


@pytest.mark.parametrize(("typed", "bullets"), [("/good", 1), ("/good but name the desk too", 2)])
def test_bare_praise_has_a_small_model_repeat_no_bullet(
    typed, bullets, start, model, load, contents
):
    load(lesson(FORM, "R-17"))
    model.always["generator"] = answer("R-17", "b-1")
    model.always["reflector"] = reflection("R-17 was right.", tags={"b-1": "helpful"})
    (chat := Chat(start(**SMALL))).say(FORM)
    model.always["curator"] = delta(add("When asked for a form, name R-17 and its desk."))
    chat.say(typed)
    assert len(contents()) == bullets


@pytest.mark.parametrize(("length", "is_cut"), [(240, True), (239, False)])
def test_a_small_models_lesson_does_not_end_mid_word(length, is_cut, start, model, contents):
    written = (
        "When asked for a form, " + ("name the desk. " + "And so on " * 30)[: length - 1] + "x"
    )
    (chat := Chat(start(**SMALL))).say(FORM)
    model.next("curator", delta(add(written)))
    chat.say("/bad name the desk")
    assert contents() == ["When asked for a form, name the desk." if is_cut else written]


def test_a_correction_in_other_words_counts_once(chat, model, stored):
    chat.say(FORM)
    chat.say("/correct R-17")
    for typed in ("/correct No, it's R-17", "/bad"):
        assert "already been counted. It added general-00001" in chat.say(typed).text
    model.next("curator", delta(add(lesson(FORM, "R-17"))))
    chat.say("/bad as I said")
    assert [bullet["helpful"] for bullet in stored().values()] == [0]


def test_a_double_click_acts_once(start, stored):
    client = start()
    drawn = re.search(r'name="drawn" value="(\w+)"', client.get("/ace/bullets").text)[1]
    for action, form, notice in [
        ("add", {"content": "Be brief."}, "Added."),
        ("edit", {"id": "general-00001", "revision": 1, "content": "Be kind."}, "Saved."),
        ("remove", {"id": "general-00001"}, "Removed."),
    ]:
        for _ in range(2):
            assert notice in client.post(f"/ace/do/{action}", data=form | {"drawn": drawn}).text
        assert all(bullet["helpful"] == 0 for bullet in stored().values())


@pytest.mark.parametrize(
    ("insight", "kept"),
    [(lesson(FORM, "R-17"), lesson(FORM, "R-17")), ("", 'For "Which form?", answer R-17')],
)
def test_a_correction_is_kept_when_the_curator_proposes_nothing(
    insight, kept, chat, model, contents
):
    chat.say(FORM)
    model.always |= {"reflector": reflection(insight), "curator": delta()}
    chat.say("/correct R-17")
    assert contents() == [kept]


def test_a_false_bullet_goes_while_the_example_that_replaces_it_waits(start, model, ace, contents):
    client = start(ACE_WORKED_EXAMPLES="false")
    for value in ("R-16", "R-17"):
        (chat := Chat(client)).say(FORM)
        chat.say(f"/correct {value}")
        model.always |= {"reflector": reflection(), "curator": delta()}
    assert contents() == []
    ace("review", "approve", ace("review", "list", "--json").json[0]["id"])
    assert contents() == ['For "Which form?", answer R-17']


def test_a_users_question_waits_for_the_owner_and_never_reaches_the_view(start, model, ace):
    client = start()
    ann, bob = Chat(client, "ann"), Chat(client, "bob")
    model.always |= {"reflector": reflection(), "curator": delta()}
    ann.say("I am Ann Lee of 12 Elm Street. Which form?")
    assert "waits for the owner's approval" in ann.say("/correct R-17").text
    ann.say("I am Ann Lee. Which desk?", ground_truth="Desk 4")
    assert "Ann" not in bob.say(FORM).text + bob.say("/pbs").text
    assert "Ann" not in model.calls_to("generator")[-1].prompt
    (held,) = ace("review", "list", "--json").json
    ace("review", "approve", held["id"])
    bob.say("Hello")
    (entry,) = bob.state["app:playbook"]["bullets"].values()
    assert entry["content"] == 'For "…", answer R-17'


@pytest.mark.parametrize(
    ("asked", "names_it"),
    [("And in France?", True), ("And in France?", False), ("In France?", False)],
)
def test_a_follow_up_is_learned_with_its_subject(asked, names_it, chat, model, stored):
    whole = "When asked for the VAT rate in France, answer 20%"
    model.always["generator"] = lambda c: answer("20%" if c.bullets else "19%")
    chat.say("What is the VAT rate in Germany?")
    chat.say(asked)
    model.next(
        "reflector",
        *[reflection(lesson(asked, "20%")), reflection(whole)][: 1 + names_it],
    )
    chat.say("/correct 20%")
    question = f"What is the VAT rate in Germany? {asked}"
    (bullet,) = stored().values()
    assert bullet["content"] == (whole if names_it else f'For "{question}", answer 20%')
    assert bullet["sources"][0]["question"] == question
    assert "VAT" in model.calls_to("curator")[-1].quoted("earlier_question")


def test_the_card_the_receipt_and_the_next_reply_say_what_it_taught(start, contents):
    chat = Chat(start(ACE_LEARN="background"))
    run = chat.say(FORM).invocation_id
    chat.say("/correct R-17")
    wait_until(contents)
    told = "It added general-00001"
    assert told in chat.client.get("/ace/answers").text
    body = {"invocation_id": run, "correct_answer": "R-17"}
    assert told in chat.client.post("/ace/feedback", json=body).json()["taught"]
    answered, news = chat.say(FORM).messages
    assert answered.startswith("R-17") and told in news
    assert len(chat.say(FORM).messages) == 1


def test_a_rating_that_teaches_nothing_says_so(chat):
    chat.say(FORM)
    assert "Giving the right answer teaches more" in chat.say("/bad").text
    assert "Giving the right answer teaches more" in last_run(chat)["taught"][0]
