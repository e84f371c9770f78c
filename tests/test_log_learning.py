"""Which runs of a log `ace learn` learns from, in what order, and with what feedback."""

import asyncio
import json

import pytest

from ace_agent.schemas.bullet import now
from ace_agent.settings import load_settings
from ace_agent.store.database import Database
from ace_agent.store.experiences import expire
from tests.support import logs
from tests.support.logs import counts, exchange, langfuse_score, langfuse_trace, stored_runs, write
from tests.support.model_server import Http, reflection


@pytest.fixture
def learn(ace, model, env, tmp_path):
    """Learns from these rows, in a file with a new name. Returns the questions reflected on."""
    env(ACE_WORKER_CONCURRENCY=1)

    def run(*rows, flags=()):
        model.calls.clear()
        path = write(tmp_path / f"{len([*tmp_path.iterdir()])}.jsonl", *rows)
        run.result = ace("learn", path, "--json", *flags)
        (run.report,) = json.loads(run.result.out)
        return [call.question for call in model.calls_to("reflector")]

    return run


def trace(name, day=1, **fields):
    return langfuse_trace(name, name, "An answer", timestamp=f"2026-03-0{day}T10:00:00Z", **fields)


MIXED = [
    trace("old"),
    trace("new", 2),
    trace("failed", observations=[{"id": "o", "type": "GENERATION", "level": "ERROR"}]),
    trace("liked", scores=[{"name": "user-feedback", "value": 1}]),
    trace("disliked", scores=[{"name": "user-feedback", "value": 0}]),
]


def test_rated_and_failed_runs_come_first_and_a_limit_leaves_the_rest_for_later(learn):
    assert learn(*MIXED, flags=["--limit", 4]) == ["disliked", "liked", "failed", "new"]
    assert learn(*MIXED) == ["old"]
    assert (learn(*MIXED), counts(learn.report)) == ([], {"known": 5})


def test_a_dry_run_counts_and_prices_and_writes_nothing(ace, model, env, home, tmp_path):
    env(ACE_MODEL="openai/gpt-4o")
    said = ace("learn", write(tmp_path / "log", *MIXED, b"{"), "--dry-run").out
    assert "5 runs to learn from (2 rated, 1 failed, 2 unrated), 0 known, 1 bad row" in said
    assert "about 10 model calls" in said and "tokens, or $" in said
    assert "about 4 model calls" in ace("learn", tmp_path / "log", "--dry-run", "--limit", 2).out
    assert (model.calls, home.exists()) == ([], False)


def test_a_conversation_that_has_grown_gives_only_its_new_turn(learn):
    call = {"id": "c", "function": {"name": "find", "arguments": "{}"}}
    start = [*exchange("A", "a"), *exchange("B", None, tool_calls=[call])]
    rest = [{"role": "tool", "tool_call_id": "c", "content": "7"}, exchange("B", "b")[1]]
    assert learn({"messages": start}) == ["A", "B"]
    assert learn({"messages": [*start, *rest, *exchange("C", "c")]}) == ["C"]
    assert learn({"messages": exchange("A", "Another answer")}) == ["A"]
    assert learn(logs.adk_session(("D", "d"), ["E"])) == ["D"]
    assert learn(logs.adk_session(("D", "d"), ("E", "e"))) == ["E"]


@pytest.mark.parametrize("per_user", [False, True])
def test_what_the_plugin_recorded_is_known(per_user, host, learn):
    app = host(per_user=per_user)
    app.run("Where is order 7?")
    sessions = app.runner.session_service
    session = asyncio.run(
        sessions.get_session(app_name="host", user_id="user", session_id="session")
    )
    assert learn(session.model_dump(mode="json", by_alias=True)) == []
    assert counts(learn.report) == {"known": 1}


def test_a_later_score_counts_once(learn, database, ace):
    assert learn(trace("A"), trace("B")) == ["A", "B"]
    learn(trace("A"), flags=["--playbook", "other"])
    late = langfuse_score("A", "correctness", 0, comment="Too short.")
    assert learn(late, langfuse_score("gone", "correctness", 0)) == ["A"]
    assert counts(learn.report) == {"rated": 1, "unmatched_scores": 1}
    assert learn(trace("A"), late, trace("B", correctness=[1])) == ["B"]
    assert learn(late, langfuse_score("B", "correctness", 1)) == []
    assert learn(trace("A"), flags=["--playbook", "other"]) == []


def test_a_score_counts_after_its_run_expired_and_not_after_it_was_forgotten(learn, ace):
    rows = [trace("A"), trace("B", userId="bo")]
    learn(*rows)
    assert ace("forget", "--user", "bo").code == 0
    expire(Database(load_settings()), "9999")
    scores = [langfuse_score(name, "quality", 0) for name in "AB"]
    assert learn(*rows, *scores) == ["A"]
    assert learn(*rows, *scores) == []


def test_it_goes_on_where_an_outage_stopped_it(learn, model, env):
    env(ACE_LEARN_BACKLOG=25)
    rows = [{"messages": exchange(f"Q{number}", "A")} for number in range(27)]
    model.next("reflector", reflection(), Http(401))
    assert learn(*rows) == ["Q0", "Q1"]
    assert "Run this command again" in learn.result.error
    assert learn(*rows, flags=["--limit", 2]) == ["Q1", "Q2"]
    assert learn(*rows) == [f"Q{number}" for number in range(3, 27)]


def test_a_scale_in_doubt_is_named_and_can_be_given(learn, home):
    given = {"stars": 2, "toxicity": 0.9, "tone": "curt", "latency": 0.2, "rating": 1}
    rows = [trace(name, scores=[{"name": name, "value": value}]) for name, value in given.items()]
    learn(*rows, flags=["--dry-run"])
    assert counts(learn.report) == {"unrated": 5}
    assert all(f"--score {name}=WORST..BEST" in learn.result.err for name in given)
    scales = [
        "stars=1..5",
        "toxicity=1..0",
        "tone=rude..curt..kind",
        "latency=ignore",
        "rating=2..3",
    ]
    learn(*rows, flags=[f"--score={scale}" for scale in [*scales, "typo=0..1"]])
    scores = {task: run.feedback.score for task, run in stored_runs(home).items() if run.feedback}
    assert scores == pytest.approx({"stars": 0.25, "toxicity": 0.1, "tone": 0.5})
    assert "latency" not in learn.result.err
    assert "rating: its values (1 to 1) are not all on the scale" in learn.result.err
    assert "--score names typo" in learn.result.err


@pytest.mark.parametrize("scale", ["stars", "stars=5", "=1..5", "stars=1..1.0", "stars=0..inf"])
def test_a_scale_that_cannot_be_read(scale, ace, tmp_path):
    assert "stars=1..5" in ace("learn", write(tmp_path / "log", *MIXED), "--score", scale).error


def test_a_persons_score_outweighs_a_judges_and_the_lowest_decides(learn, home):
    scores = [("quality", 0.1, "EVAL"), ("quality", 0.9, "ANNOTATION"), ("accuracy", 0.6, "API")]
    rows = [langfuse_score("A", name, value, source=source) for name, value, source in scores]
    assert learn(trace("A"), *rows) == ["A"]
    feedback = stored_runs(home)["A"].feedback
    assert (feedback.source, feedback.score) == ("user", 0.6)


def test_an_old_run_is_redacted_reviewed_and_judges_no_bullet(
    learn, ace, model, env, load, stored, home
):
    (bullet,) = load("Look up each order first.")
    env(ACE_REVIEW="true", ACE_HOLDOUT=0.5, ACE_LEARN_SAMPLE=0)
    model.always["reflector"] = reflection("Ask for the order's number.", {bullet: "harmful"})
    rated = {"messages": exchange("Mail bo@mail.org", "No."), "score": 0}
    (question,) = learn(rated, {"messages": exchange("Hi", "Hello")})
    assert "bo@" not in question
    run = stored_runs(home)[question]
    assert (run.served, run.exposure) == ([], None)
    assert [(name, each["harmful"]) for name, each in stored().items()] == [(bullet, 0)]
    hint = "1 lesson held for review: run `ace review list`."
    assert hint in learn.result.err and hint in ace("playbook", "show").err


def test_old_runs_are_not_charted_as_a_gain(learn, start):
    learn(*MIXED)
    charts = start(ACE_IN_PROCESS_WORKER="false").get("/ace/api/charts").json()
    assert (charts["outcomes"], charts["ratings"]) == ([], [])


def test_a_folder_joins_its_files_and_teaches_a_correction(ace, model, contents, tmp_path):
    (folder := tmp_path / "export").mkdir()
    write(folder / "feedback.jsonl", {"key": "fix", "run_id": "r", "correction": "14 days"})
    write(folder / "runs.json", logs.langsmith_run("r", "How long for returns?", "30 days"))
    write(folder / "manifest.json", {"files": 2})
    result = ace("learn", folder)
    assert (result.code, "manifest.json" in result.err) == (0, True)
    assert contents() == ["When asked 'How long for returns?', answer 14 days"]


def test_a_run_that_was_recorded_live_is_known_and_takes_its_score(learn, new_ace, load, database):
    load("Look up each order first.")
    live, task = new_ace(), "Where is the order of bo@mail.org?"
    lessons = live.select(task)
    live.record(lessons.id, answer="An answer")
    live.drain()
    assert lessons.text
    same = langfuse_trace("same", f"{lessons.text}\n{task}", "An answer", timestamp=now())
    older = same | {"id": "older", "timestamp": "2020-01-01T00:00:00Z"}
    assert learn(older, same) == ["Where is the order of [email]?"]
    assert counts(learn.report) == {"unrated": 1, "known": 1}
    learn(same | {"quality": [0]}, same | {"id": "again"})
    assert counts(learn.report) == {"rated": 1, "unrated": 1}
    assert live.feedback(lessons.id, score=0).duplicate
    expire(Database(load_settings()), "9999")
    assert learn(same) == []


def test_runs_that_share_only_an_id_or_only_their_words_are_each_learned(learn):
    assert learn(logs.adk_session(("A", "a"))) == ["A"]
    session = logs.adk_session(("B", "b"), ("C", "c"))
    assert learn(session) == ["B", "C"]
    for event in session["events"]:  # as in a live session
        event["invocationId"] = "e-5b0e7c52-96f3-4b0a-8d0c-3f1f6a2e9c41"
    assert (learn(session), learn(session)) == (["B", "C"], [])

    def chat(text, *more):
        return {"messages": [{"role": "system", "content": text}, *exchange("Spam?", "No"), *more]}

    rows = [chat("Mail 1"), chat("Mail 2"), chat("Mail 2") | {"user": "bo"}]
    assert (learn(*rows), learn(*rows)) == (["Spam?"] * 3, [])
    assert learn(chat("Mail 1, an hour later", *exchange("Sure?", "Yes"))) == ["Sure?"]


def test_no_logged_run_is_dropped_for_the_backlog(learn, model, env):
    env(ACE_LEARN_BACKLOG=1)
    rows = [{"messages": exchange(question, "A")} for question in "ABC"]
    model.next("reflector", Http(401))
    assert learn(*rows) == ["A"]
    assert learn(*rows) == ["A", "B", "C"]


def test_scores_as_people_add_them_to_a_row(learn, home):
    given = {
        "thumbs": {"thumbs": "down", "success": True},
        "signed": {"user-feedback": -1},
        "nested": {"feedback": {"helpfulness": 0, "text": "Too long"}},
        "words": {"user_feedback": "wrong order"},
    }
    rows = [{"messages": exchange(name, "A"), **fields} for name, fields in given.items()]
    learn(*rows, {"messages": [*exchange("left", "A"), exchange("No!", "")[0]], "quality": 0})
    assert {q: (r.feedback.score, r.feedback.comment) for q, r in stored_runs(home).items()} == {
        **dict.fromkeys(("thumbs", "signed", "left"), (0, None)),
        "nested": (0, "Too long"),
        "words": (None, "wrong order"),
    }
