"""Cases with earlier turns, an initial state and expected tool calls."""

import json

import pytest

import ace_agent
from tests.support.host import agent, call, prompt_of, pupil, question_in
from tests.support.model_server import add, delta

FIND = {"name": "find", "args": {"order": "A-17"}}
TURNS = [("Find order A-17", "It is in Leeds."), ("Who signs for parcels in that depot?", "Dana")]


def find(order: str):
    """Find an order."""
    return order


def said(text):
    return {"parts": [{"text": text}]}


def current(between):
    turns = [{"userContent": said(q), "finalResponse": said(a)} for q, a in TURNS]
    turns[0]["intermediateData"] = between
    return {"evalCases": [{"conversation": turns, "sessionInput": {"state": {"tier": "gold"}}}]}


OLDER = [{"query": q, "reference": a, "expected_tool_use": []} for q, a in TURNS]
OLDER[0]["expected_tool_use"] = [{"tool_name": "find", "tool_input": FIND["args"]}]
STATE = {"initial_state": {"tier": "gold"}}
FORMS = {
    "written": current({"toolUses": [FIND]}),
    "saved": current({"invocationEvents": [{"content": {"parts": [{"functionCall": FIND}]}}, {}]}),
    "older": [{"name": "a", "data": OLDER, "initial_session": {"state": {"tier": "gold"}}}],
    "records": [
        dict(question=q, answer=a, earlier_turns=TURNS[:n], expected_tool_calls=[FIND][n:], **STATE)
        for n, (q, a) in enumerate(TURNS)
    ],
}
FORMS["typed"] = [
    {
        "Question": q,
        "Answer": a,
        "Earlier Turns": TURNS[:n],
        "expectedToolCalls": [FIND | {"name": " find "}][n:],
        "initial-state": {"tier": "gold"},
    }
    for n, (q, a) in enumerate(TURNS)
]


@pytest.fixture
def file(tmp_path):
    def write(content):
        (path := tmp_path / "cases.json").write_text(json.dumps(content))
        return path

    return write


@pytest.mark.parametrize("form", FORMS)
def test_every_attempt_and_replay_has_the_turns_and_the_state(form, file, model):
    own = agent(instruction="The tier is {tier}.")
    assert ace_agent.train(file(FORMS[form]), agent=own, replay=True, concurrency=1).verified == 2
    later = [prompt_of(r) for r in own.model.requests if question_in(r) == TURNS[1][0]]
    assert len(later) >= 3 and all("\n".join(TURNS[0]) in prompt for prompt in later)
    assert all("The tier is gold." in prompt for prompt in own.model.prompts)


def test_the_generator_gets_the_turns_and_refuses_a_state(file, model, ace):
    ace("eval", file(OLDER), "--concurrency", 1)
    assert [call.quoted("you") for call in model.calls] == [None, TURNS[0][1]]
    assert "initial state, so it needs --agent" in ace("train", file(FORMS["older"])).error
    assert "needs --agent" in ace("eval", file(OLDER), "--metric", "tools").error
    assert 'earlier_turns: [["Find order A-17"' in ace("data", "show", file(OLDER)).out


def calling(*orders):
    def reply(request):
        made = sum(bool(c.parts[0].function_response) for c in request.contents)
        is_due = question_in(request) == TURNS[0][0] and made < len(orders)
        return call("find", order=orders[made]) if is_due else "Whatever."

    return agent(reply, tools=[find])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("orders", "metric", "score"),
    [(["A-17"], "tools", 1), (["B", "A-17"], "tools", 0), (["B", "A-17"], "tools:in_order", 1)],
)
def test_a_metric_may_judge_the_tool_calls(form, orders, metric, score, file, model):
    result = ace_agent.evaluate(file(FORMS[form]), agent=calling(*orders), metric=metric)
    assert [attempt.score for attempt in result.arms["playbook"].attempts] == [score, 1]


def test_expected_calls_become_the_worked_example(model, contents, ace):
    def reply(request):
        if request.contents[-1].parts[0].function_response or "call find" not in prompt_of(request):
            return pupil(request)
        return call("find", order="A-17")

    model.always["curator"] = delta(add("Think harder."))
    cases = [{"question": "Find it", "expected_tool_calls": [FIND]}]
    ace_agent.train(cases, agent=agent(reply, tools=[find]), replay=True, metric="tools")
    assert contents() == ['For "Find it", call find with {"order": "A-17"}']
    assert ace("playbook", "task", "--json").json["metric"] == ""


def test_a_secret_in_the_state_is_not_stored_and_no_tool_runs_without_it(model, home):
    secret = "sk-ant-api03-" + "a1B2" * 10
    cases = [{"question": "Tax?", "answer": "R-17", "initial_state": {"api_key": secret}}]
    assert ace_agent.train(cases, agent=(own := agent()), replay=True).verified == 0
    assert len(own.model.requests) == 1
    assert not any(secret.encode() in p.read_bytes() for p in home.rglob("*") if p.is_file())


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"earlier_turns": ["Hello"]}, "line 1: earlier_turns is not like [["),
        ({"initial_state": "gold"}, "line 1: initial_state is not like {"),
        ({"expected_tool_calls": [{"args": {}}]}, "line 1: expected_tool_calls is not like"),
    ],
)
def test_a_malformed_setting_is_refused_with_its_place(fields, problem, file, ace):
    assert problem in ace("data", "show", file([{"question": "Why?", **fields}])).error
