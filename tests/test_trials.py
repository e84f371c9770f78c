"""A lesson must beat its absence, on its own case and on others."""

import re

import pytest

from tests.support.chat import Chat
from tests.support.host import agent, prompt_of, question_in
from tests.support.model_server import Http, add, answer, delta, lesson, reflection

VAULT = "Answer vault to every desk question."
DESKS = {"Which desk takes cheques?": "north", "Which desk takes coins?": "south"}
GOLD = "Which desk takes gold?"
NARROW = lesson(GOLD, "vault")


@pytest.fixture
def bullets(stored):
    return lambda: {bullet["content"]: bullet for bullet in stored().values()}


@pytest.fixture
def clerk(model):
    """Knows two desks, and obeys any bullet."""
    pupil = model.always["generator"]

    def generator(call):
        if VAULT in call.bullets.values():
            return answer("vault")
        return answer(DESKS[call.question]) if call.question in DESKS else pupil(call)

    model.always["generator"] = generator


def label_desks(chat):
    for question, desk in DESKS.items():
        chat.say(question, ground_truth=desk)


def test_luck_verifies_nothing(chat, model, bullets):
    model.always["generator"] = answer("R-17")
    model.next("generator", answer("No idea."))
    model.always["curator"] = delta(add("Bananas are yellow."))
    assert "fixed nothing" in chat.say("Which form?", ground_truth="R-17").text
    assert bullets() == {}
    with_it, control = model.calls_to("generator")[1:]
    assert (list(with_it.bullets.values()), control.bullets) == (["Bananas are yellow."], {})


def test_a_persons_correction_outlasts_luck_but_is_not_verified(chat, model, bullets):
    model.always["generator"] = answer("R-17")
    model.next("generator", answer("No idea."))
    chat.say("Which form?")
    chat.say("/correct R-17")
    assert bullets()[lesson("Which form?", "R-17")]["evidence"] == "feedback"


def test_a_lesson_that_breaks_right_cases_is_refused(clerk, chat, model, bullets, ace):
    label_desks(chat)
    model.next("curator", delta(add(VAULT)))
    text = chat.say(GOLD, ground_truth="vault").text
    assert "tried on 3 cases, it fixed 1 and broke 2" in text
    assert not any(question in text for question in DESKS)
    assert list(bullets()) == [NARROW]
    assert "verified (tried on 3 cases, it fixed 1 and broke 0)" in ace("playbook", "show").out


def test_a_praised_answer_is_a_labelled_case(clerk, chat, model, bullets):
    chat.say(next(iter(DESKS)))
    chat.say("/good")
    model.next("curator", delta(add(VAULT)))
    assert "fixed 1 and broke 1" in chat.say(GOLD, ground_truth="vault").text


def test_the_sample_is_bounded_and_has_a_right_case(clerk, chat, model):
    chat.say("Which desk takes coins?", ground_truth="south")
    for number in range(6):
        chat.say(f"Which desk takes gold bar {number}?", ground_truth=f"safe {number}")
    model.calls.clear()
    chat.say(GOLD, ground_truth="vault")
    others = {call.question for call in model.calls_to("generator")} - {GOLD}
    assert len(others) == 3 and "Which desk takes coins?" in others


def test_one_case_is_said_to_be_one_and_neighbours_try_it_again(clerk, chat, model, bullets, ace):
    model.next("curator", delta(add(VAULT)))
    assert "one case only" in chat.say(GOLD, ground_truth="vault").text
    assert "one case only" in ace("playbook", "why", "general-00001").out
    model.always["curator"] = delta()
    first, second = DESKS.items()
    chat.say(first[0], ground_truth=first[1])
    assert bullets()[VAULT]["evidence"] == "feedback"
    assert "fixed 1 and broke 2" in chat.say(second[0], ground_truth=second[1]).text
    assert bullets() == {}


def test_an_edit_ends_the_old_texts_trial(chat, ace, bullets):
    chat.say(GOLD, ground_truth="vault")
    ace("playbook", "edit", "general-00001", "Gold goes downstairs.")
    assert bullets()["Gold goes downstairs."]["trial"] is None


RULE, FUDGE = "To price a crate, double its size.", "To price a crate, add 5 to its size."


@pytest.fixture
def crates(model, chat):
    """Two crates that were priced wrongly, and from which nothing was learned."""

    def generator(call):
        size, served = int(re.search(r"\d+", call.question)[0]), call.bullets.values()
        return answer(str(2 * size if RULE in served else size + 5 if FUDGE in served else size))

    model.always |= {"generator": generator, "curator": delta()}
    for size in (7, 9):
        chat.say(f"Price a crate of size {size}", ground_truth=str(2 * size))


def test_a_fudge_factor_fails_on_other_cases(crates, chat, model, bullets):
    model.next("curator", delta(add(FUDGE)), delta(add(RULE)))
    assert "led 2 to another wrong" in chat.say("Price a crate of size 5", ground_truth="10").text
    assert {text: b["trial"]["fixed"] for text, b in bullets().items()} == {RULE: 3}


def test_the_best_of_several_candidates_is_kept(crates, chat, model, bullets):
    model.next("curator", delta(add("Think.")) | {"alternatives": [FUDGE, RULE]})
    chat.say("Price a crate of size 5", ground_truth="10")
    assert list(bullets()) == [RULE]
    assert len(model.calls_to("curator")) == 3


def test_the_reflector_reads_failures_together_and_beside_a_success(crates, chat, model):
    chat.say("Price a crate of size 0", ground_truth="0")
    chat.say("Price a crate of size 5", ground_truth="10")
    prompt = model.calls_to("reflector")[-1].prompt
    assert (prompt.count("failed too"), prompt.count("that succeeded")) == (2, 1)


def test_the_reflector_reads_no_strangers_case(start, model):
    server = start()
    Chat(server, user="ann").say("Which desk takes Ann's cheques?", ground_truth="north")
    Chat(server, user="bob").say("Which desk takes cheques?", ground_truth="north")
    assert model.calls_to("reflector")[-1].quoted("similar_question") is None


def test_the_curator_sees_the_reasoning_and_the_evidence(chat, model):
    chat.say(GOLD, ground_truth="vault")
    chat.say("Which desk takes silver?", ground_truth="safe")
    call = model.calls_to("curator")[-1]
    assert call.quoted("reasoning") == reflection()["reasoning"]
    assert "Evidence for general-00001: verified (tried on one case only)" in call.prompt


def test_every_replay_counts_against_the_daily_cap(start, model, bullets):
    # To reflect, to curate and to replay with the lesson leaves nothing for the control.
    reply = Chat(start(ACE_LEARN_CALLS_PER_DAY=3)).say(GOLD, ground_truth="vault")
    assert "Learning failed" in reply.text
    assert (len(model.calls), bullets()) == (4, {})


def test_validation_cases_are_never_neighbours(model, ace, tmp_path):
    (train := tmp_path / "train.csv").write_text(f"question,answer\n{GOLD},vault\n")
    (val := tmp_path / "val.csv").write_text("question,answer\nWhich desk takes tin?,shed\n")
    ace("train", train, "--val", val)
    assert [call.role for call in model.calls if "tin?" in call.prompt] == ["generator"] * 2


def test_the_plugin_gains_from_the_cases_that_it_gathers(host, model, contents):
    def clerk(request):
        return "vault" if VAULT in prompt_of(request) else DESKS.get(question_in(request), "?")

    shop = host(agent(clerk))
    for number, (question, desk) in enumerate([*DESKS.items(), (GOLD, "vault")]):
        model.always["curator"] = delta(*[add(VAULT)] * (question == GOLD))
        shop.feedback(shop.run(question, session=str(number)), correct_answer=desk)
        shop.drain()
    assert VAULT not in contents()
    tried = [question_in(r) for r in shop.root.model.requests if VAULT in prompt_of(r)]
    assert set(tried) == {GOLD, *DESKS}


def test_a_neighbour_that_fails_is_left_out_and_the_others_still_judge(clerk, chat, model, bullets):
    label_desks(chat)
    clerk = model.always["generator"]
    model.always["generator"] = lambda call: Http(400) if "coins" in call.question else clerk(call)
    model.next("curator", delta(add(VAULT)))
    assert "on 2 cases, it fixed 1 and broke 1" in chat.say(GOLD, ground_truth="vault").text
    assert list(bullets()) == [NARROW]


def test_a_lesson_with_no_label_of_its_own_must_not_break_labelled_cases(
    clerk, chat, model, bullets
):
    label_desks(chat)
    chat.say(GOLD)
    model.next("curator", delta(add(VAULT)))
    assert "fixed 0 and broke 2" in chat.say("/bad it goes to the vault").text
    assert bullets() == {}


def test_callers_with_no_ids_are_not_one_person(new_ace, model, env):
    env(ACE_API_TOKEN="t" * 32)
    ace = new_ace()
    for question in ("Which desk takes Ann's cheques?", "Which desk takes cheques?"):
        ace.record(run := ace.select(question).id, answer="No idea.")
        ace.feedback(run, correct_answer="north")
        ace.drain()
    assert model.calls_to("reflector")[-1].quoted("similar_question") is None


WINDOW = "The refund window for orders is 14 days."


@pytest.fixture
def believer(model):
    """Says 30 days, unless it is told otherwise."""
    model.always["generator"] = lambda c: answer("14 days" if WINDOW in c.prompt else "30 days")
    model.always["curator"] = lambda c: delta(
        *[add(WINDOW)] * (c.quoted("correct_answer") == "14 days")
    )


def test_old_praise_has_no_veto_over_a_correction(believer, start, contents):
    old, new = Chat(server := start(), user="mal"), Chat(server, user="ann")
    old.say("How long is the refund window for orders?")
    old.say("/good")
    new.say("What is the refund window for orders?")
    new.say("/correct 14 days")
    assert contents() == [WINDOW]


def test_a_fact_that_is_served_to_other_questions_is_no_fudge(believer, chat, bullets):
    for kind, days in (("refund", 14), ("exchange", 60), ("repair", 90)):
        chat.say(f"What is the {kind} window for orders?", ground_truth=f"{days} days")
    assert (bullets()[WINDOW]["evidence"], bullets()[WINDOW]["trial"]["misled"]) == ("verified", 0)
