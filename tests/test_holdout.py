"""ACE_HOLDOUT, ACE_LEARN=record and ACE_PLAYBOOK_VERSION, on every way in."""

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel

from ace_agent import AceError
from ace_agent.langchain import AceMiddleware
from tests.support.chat import Chat
from tests.support.host import agent, using
from tests.support.model_server import reflection

LEARNED, PINNED = "Refunds take 14 days.", "Never quote a fee."


@pytest.fixture
def playbook(load):
    load(LEARNED, {"content": PINNED, "pinned": True})


@pytest.fixture
def totals(ace):
    def both(*names):
        found = ace("impact", "--json").json
        return [[found[group][name] for name in names] for group in ("served", "held_out")]

    return both


def test_a_stable_share_of_sessions_gets_only_pins(database, playbook, env, new_ace, totals):
    env(ACE_HOLDOUT=0.3)
    first, second, held_out = new_ace(), new_ace(), 0
    for session in range(60):
        lessons = first.select("Refunds?", session_id=session)
        assert second.select("Refunds?", session_id=session, afresh=True).text == lessons.text
        assert PINNED in lessons.text and len(lessons.bullets) == 1 + (LEARNED in lessons.text)
        held_out += LEARNED not in lessons.text
        first.record(lessons.id, answer="Soon.", tokens=50)
        first.feedback(lessons.id, score=int(LEARNED in lessons.text))
    assert 10 <= held_out <= 26
    assert totals("sessions", "score", "tokens") == [[60 - held_out, 1, 50], [held_out, 0, 50]]


def test_a_held_out_run_records_what_it_would_have_been_served(playbook, env, start, ace):
    client = start(ACE_HOLDOUT=0.5, ACE_LEARN="record")
    for session in range(50):
        asked = {"task": "Refunds?", "session_id": session}
        turn = client.post("/ace/api/select", json=asked).json()
        client.post("/ace/api/record", json={"id": turn["id"], "answer": "Soon."})
        rating = {"invocation_id": turn["id"], "score": int(LEARNED not in turn["text"])}
        client.post("/ace/feedback", json=rating).raise_for_status()
    (bullet,) = ace("impact", "--json").json["bullets"]
    assert (bullet["id"], bullet["verdict"], bullet["difference"]) == ("b-1", "hurts", -1)


def test_a_held_out_conversation_hears_of_pins_and_of_nothing_else(playbook, env, new_ace, ace):
    env(ACE_HOLDOUT=1)
    ours = new_ace()

    def added(by=ours):
        return by.select("Refunds?", session_id="s").added

    added()
    ace("playbook", "edit", "b-1", "Refunds take a week.")
    ace("playbook", "add", "Parcels go by rail.")
    assert added() == ""
    ace("playbook", "pin", "b-1")
    assert "a week" in added() and added() == ""
    env(ACE_HOLDOUT=None)
    assert "by rail" in added(new_ace())


def test_a_conversation_that_began_before_the_holdout_stays_out(playbook, env, new_ace):
    new_ace().select("Refunds?", session_id="s")
    env(ACE_HOLDOUT=1)
    assert len(new_ace().select("Refunds?", session_id="s").bullets) == 2


def test_the_chat_is_held_out_and_its_opinion_of_itself_never_counts(
    playbook, model, start, totals
):
    model.always["reflector"] = reflection(error="That was wrong.")
    chat = Chat(start(ACE_HOLDOUT=0.999999))
    chat.say("Refunds?")
    assert [*model.calls_to("generator")[0].bullets] == ["b-2"]
    assert totals("runs", "rated", "tokens")[1] == [1, 0, 120]
    chat.say("/good")
    assert totals("rated", "score")[1] == [1, 1]
    chat.say("/correct 14 days")
    assert totals("rated", "score")[1] == [1, 0]


def test_the_plugin_counts_its_judge_steps_tokens_and_tool_errors(playbook, env, host, totals):
    def look_up():
        return {"error": "down"}

    env(ACE_HOLDOUT=0.999999)
    shop = host(agent(using("look_up"), tools=[look_up]), judge=lambda events: {"score": 0.25})
    shop.run("Refunds?")
    assert all(PINNED in p and LEARNED not in p for p in shop.root.model.prompts)
    assert totals("score", "steps", "tool_errors", "tokens")[1] == [0.25, 2, 1, 20]


def test_a_langchain_conversation_without_a_thread_is_one_session(playbook, env, new_ace, totals):
    env(ACE_HOLDOUT=0.5)
    ours, messages = new_ace(), []
    graph = create_agent(FakeListChatModel(responses=["Soon."]), middleware=[AceMiddleware(ours)])
    for number in range(8):
        result = graph.invoke({"messages": [*messages, ("user", f"Refund {number}?")]})
        messages = result["messages"]
        ours.feedback(result["ace_id"], score=1)
    assert sorted(totals("sessions", "rated")) == [[0, 0], [1, 8]]


def test_a_forgotten_user_leaves_the_figures(database, start, ace, totals):
    client = start(ACE_HOLDOUT=0.999999)
    for user in ("leaver", "stayer"):
        Chat(client, user=user).say("Refunds?")
    ace("forget", "--user", "leaver")
    assert totals("runs")[1] == [1]


def test_record_mode_serves_and_counts_but_learns_nothing(playbook, model, start, ace, env, totals):
    before = ace("playbook", "export").out
    client = start(ACE_LEARN="record", ACE_HOLDOUT=0.000001)
    chat = Chat(client)
    run = chat.say("Refunds?", ground_truth="14 days").invocation_id
    assert "nothing is learned" in chat.say("/correct 15 days").text
    rated = client.post("/ace/do/feedback", data={"invocation_id": run, "comment": "Curt."})
    assert "Feedback counted" in rated.text and "ACE_LEARN=record" in ace("worker").error
    env(ACE_LEARN=None)
    ace("worker", "--drain")
    assert [call.role for call in model.calls] == ["generator"]
    assert ace("playbook", "export").out == before and totals("rated", "score")[0] == [1, 0]


def test_a_pinned_version_is_served_while_learning_goes_on(
    database, playbook, model, start, ace, new_ace, host, contents
):
    ace("playbook", "edit", "b-1", "Refunds take a week.")
    client = start(ACE_PLAYBOOK_VERSION=1)
    Chat(client).say("Which form?", ground_truth="R-17")
    assert len(contents()) == 3
    assert Chat(client).say("Which form?").text.startswith("I do not know")
    ours, shop = new_ace(), host()
    shop.run("Refunds?")
    assert LEARNED in shop.root.model.prompts[0] and "R-17" not in shop.root.model.prompts[0]
    lessons = ours.select("Refunds?", session_id="s")
    assert ([b.content for b in lessons.bullets], lessons.version) == ([LEARNED, PINNED], 1)
    ace("playbook", "clear", "--yes")
    for replica in (ours, new_ace()):
        later = replica.select("Refunds?", session_id="s")
        assert (later.text, later.bullets) == (lessons.text, lessons.bullets)
    assert "answers with version 1" in client.get("/ace").text


def test_a_version_that_does_not_exist_is_an_error(playbook, env, new_ace, ace):
    env(ACE_PLAYBOOK_VERSION=7)
    with pytest.raises(AceError, match="the latest version of default is 1"):
        new_ace().select("Refunds?")
    assert "ACE_PLAYBOOK_VERSION is 7" in ace("ask", "Refunds?").error
    env(ACE_PLAYBOOK_VERSION=0)
    assert new_ace().select("Refunds?").text == ""


def test_a_pinned_version_forgets_too(start, env, ace, new_ace, home):
    Chat(start(), user="leaver").say("Which secret form?", ground_truth="R-17")
    env(ACE_PLAYBOOK_VERSION=1)
    ours = new_ace()
    assert "secret form" in ours.select("Which form?").text
    ours.select("Which form?", session_id="s")
    new_ace().select("And then?", session_id="s")
    assert ours.select("And after that?", session_id="s").bullets
    ace("forget", "--user", "leaver")
    later = ours.select("Which form?", session_id="s")
    assert not later.bullets and "secret form" not in later.text
    assert ours.select("Which form?").text == ""
    assert not any(b"secret form" in path.read_bytes() for path in home.glob("index/*.db*"))


def test_a_right_answer_in_more_words_is_right_with_no_model_to_say_so(env, new_ace, totals):
    env(ACE_HOLDOUT=0.000001)
    ours = new_ace(learn="record")
    for answer in ("You will need form R-17.", "R-17", "R-170", "Form R-18."):
        turn = ours.select("Which form?").id
        ours.record(turn, answer=answer)
        ours.feedback(turn, correct_answer="R-17")
    assert totals("rated", "score")[0] == [4, 0.5]
