"""Rate limits, quotas, and what is said while a model is waited for."""

import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

import ace_agent
from ace_agent.models import pacing, waiting
from tests.support.chat import Chat
from tests.support.host import agent
from tests.support.model_server import Ended, Http, answer, lesson
from tests.support.processes import wait_until
from tests.support.providers import claude_error, openai_error, output_limit
from tests.support.quotas import (
    DAY_QUOTA,
    MINUTE_QUOTA,
    USED_UP,
    GeminiFreeTier,
    gemini_quota,
    openai_rate_limit,
)

GEMINI = "gemini-3.8-flash"
CASES = [(f"Which form is number {number}?", f"R-{number}") for number in range(20)]


@pytest.fixture
def cases(tmp_path):
    rows = (json.dumps({"question": question, "answer": label}) for question, label in CASES)
    (path := tmp_path / "cases.jsonl").write_text("\n".join(rows))
    return path


@pytest.fixture
def free_tier(hosted, model, monkeypatch):
    """Gemini's, with a minute that lasts a quarter of a second."""
    hosted(GEMINI)
    monkeypatch.setattr(pacing, "MINUTE", 0.3)
    model.rules.append(tier := GeminiFreeTier(minute=0.25))
    return tier


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(waiting, "QUIET_SECONDS", 0.1)


def _in(seconds):
    return datetime.now(UTC) + timedelta(seconds=seconds)


def _openrouter(seconds):
    headers = {
        "X-RateLimit-Remaining": "0",
        "X-RateLimit-Reset": int(_in(seconds).timestamp() * 1e3),
    }
    return openai_error("Rate limit exceeded", 429, metadata={"headers": headers})


WAITS = {
    "seconds": lambda s: Http(429, headers={"Retry-After": s}),
    "milliseconds": lambda s: Http(429, headers={"retry-after-ms": s * 1000}),
    "date": lambda s: Http(429, headers={"Retry-After": format_datetime(_in(s + 1), usegmt=True)}),
    "overloaded": lambda s: Http(503, headers={"Retry-After": s}),
    "gemini": lambda s: gemini_quota(MINUTE_QUOTA, 500, s),
    "openai": lambda s: openai_rate_limit("tokens per min (TPM): Limit 9", f"0m{s}s"),
    "openai-ms": lambda s: openai_rate_limit("tokens per min (TPM): Limit 9", f"{s * 1000}ms"),
    "openai-reset": lambda s: Http(
        429,
        headers={
            "x-ratelimit-remaining-tokens": 0,
            "x-ratelimit-reset-tokens": f"{s}s",
            "x-ratelimit-remaining-requests": 916,
            "x-ratelimit-reset-requests": "2h0m57.6s",
        },
    ),
    "azure": lambda s: openai_error(f"Please retry after {s} seconds.", 429),
    "claude": lambda s: claude_error(
        "This request would exceed the rate limit",
        429,
        headers={
            "anthropic-ratelimit-tokens-remaining": 0,
            "anthropic-ratelimit-tokens-reset": _in(s).isoformat(),
        },
    ),
    "openrouter": _openrouter,
}


@pytest.mark.parametrize("form", WAITS)
def test_a_wait_is_kept_wherever_it_is_stated(form, model, ace, env):
    env(ACE_LEARN="off", ACE_RETRIES=1)
    ready = []

    def busy_for_a_while(_):
        ready.append(time.monotonic() + 0.49)
        return WAITS[form](0.5) if len(ready) == 1 or time.monotonic() < ready[0] else answer("Now")

    model.always["generator"] = busy_for_a_while
    assert ace("ask", "Hello").out.strip() == "Now"


@pytest.mark.parametrize("form", sorted(WAITS.keys() - {"overloaded"}))
def test_a_wait_of_hours_is_reported_and_not_kept(form, model, ace):
    model.always["generator"] = lambda _: WAITS[form](86_400)
    assert "Try again in 24 hours" in ace("ask", "Hello").error
    assert len(model.calls) == 1


def test_training_finishes_at_five_requests_a_minute(free_tier, model, ace, cases, contents):
    result = ace("train", cases, "--json")
    assert result.json["failures"] == []
    assert contents() == [lesson(*case) for case in CASES]
    assert re.search(r"what is left: about [23]\d minutes, at the 5 requests a minute", result.err)
    assert len(model.refused) < len(model.calls) / 2


def test_a_limit_that_is_set_is_in_the_first_estimate(free_tier, model, ace, env, cases):
    env(ACE_CAPABILITIES="requests_per_minute=5")
    (estimate,) = [x for x in ace("train", cases, "--limit", 5).err.splitlines() if "Estimate" in x]
    assert "40 model calls" in estimate and "about 8 minutes" in estimate


def test_a_daily_quota_stops_training_and_loses_nothing(free_tier, model, ace, cases, contents):
    free_tier.per_minute, free_tier.per_day = 1000, 40
    error = ace("train", cases, "--concurrency", 2).error
    assert all(said in error for said in ("daily quota of 40", "in 20 hours", "--resume"))
    assert len(model.refused) <= 4  # each of two cases may pass over one optional call
    assert len(contents()) >= 4

    free_tier.per_day = 1000
    assert ace("train", cases, "--concurrency", 2, "--resume", "--json").json["failures"] == []
    assert contents() == [lesson(*case) for case in CASES]


def test_no_attempt_or_reflection_is_paid_for_twice(free_tier, model, ace, cases, contents):
    free_tier.per_minute, free_tier.per_day = 1000, 0
    for _ in range(14):
        free_tier.per_day += 20
        result = ace("train", cases, "--resume", "--json")
        assert result.out, result.err
        assert json.loads(result.out)["bullets"] == len(contents())
        if result.code == 0:
            break
    assert sorted(contents()) == sorted(lesson(*case) for case in CASES)
    assert len(model.calls_to("reflector")) == len(CASES)


def test_a_quota_at_the_start_keeps_the_last_trainings_curve(model, ace, cases, tmp_path):
    def report():
        ace("eval", cases, "--limit", 1, "--report", tmp_path / "report.html")
        return (tmp_path / "report.html").read_text().count("<svg")

    ace("train", cases, "--val", cases, "--limit", 2)
    charts = report()
    model.next("generator", USED_UP["openai-credit"][1])
    assert "--resume" in ace("train", cases, "--val", cases, "--concurrency", 1).error
    assert report() == charts


def test_a_short_stated_wait_does_not_use_up_the_retries(model, ace, env):
    env(ACE_LEARN="off", ACE_RETRY_WAIT_SECONDS=0.1)
    first = []

    def busy(_):
        first.append(time.monotonic())
        is_over = time.monotonic() > first[0] + 0.9
        return answer("Now") if is_over else openai_rate_limit("tokens per min", "1ms")

    model.always["generator"] = busy
    assert ace("ask", "Hello").out.strip() == "Now"


def test_calls_refused_while_a_slow_one_is_served_are_not_given_up(model, ace, env, cases):
    env(ACE_RETRIES=1)
    room, limited = (
        threading.Lock(),
        openai_rate_limit("requests per min (RPM): Limit 900", "0.35s"),
    )

    def one_at_a_time(_):
        if not room.acquire(blocking=False):
            return limited
        time.sleep(0.9)
        room.release()
        return answer("Slowly")

    model.always["generator"] = one_at_a_time
    assert ace("eval", cases, "--limit", 3, "--json").json["arms"]["playbook"]["failed"] == 0


def test_cut_replies_side_by_side_all_get_more_room(model):
    together = threading.Barrier(4, timeout=20)

    def thinker(call):
        if output_limit(call) > 9000:
            return "Done."
        together.wait()
        return Ended("cut")

    model.always["other"] = thinker
    own = agent().model_copy(update={"model": ace_agent.AceLlm()})
    attempts = ace_agent.evaluate(CASES[:4], agent=own).arms["playbook"].attempts
    assert [attempt.answer for attempt in attempts] == ["Done."] * 4


@pytest.mark.parametrize("kind", USED_UP)
def test_what_no_wait_mends_stops_at_once(kind, hosted, model, ace, cases):
    name, model.always["generator"], hint = USED_UP[kind]
    hosted(name)
    for command in (["ask", "Hello"], ["eval", cases, "--concurrency", 1]):
        model.calls.clear()
        error = ace(*command).error
        assert hint in error and "ACE_MODEL" in error
        assert len(model.calls) == 1


def test_a_quota_costs_waiting_lessons_no_attempt(hosted, model, ace, env, contents):
    hosted(GEMINI)
    reviewer, model.always["reflector"] = (
        model.always["reflector"],
        gemini_quota(DAY_QUOTA, 20, 9e4),
    )
    env(ACE_LEARN_ATTEMPTS=1, ACE_WORKER_CONCURRENCY=1)
    for question, label in CASES[:3]:
        assert (
            "daily quota"
            in ace("ask", question, "--ground-truth", label, "--json").json["learning_failed"]
        )
    for command in (["retry"], ["worker", "--drain"]):
        model.calls.clear()
        assert (ace(*command).code, len(model.calls)) == (1, 1)
    assert ace("queue", "--json").json["counts"]["waiting"] == 3

    model.always["reflector"] = reviewer
    assert ace("worker", "--drain").code == 0
    assert len(contents()) == 3


@pytest.mark.parametrize("own_model", [ace_agent.AceLlm, lambda: GEMINI])
def test_an_agents_quota_stops_its_training(own_model, hosted, model):
    hosted(GEMINI)
    model.always["other"] = gemini_quota(DAY_QUOTA, 20, 9e4)
    own = agent().model_copy(update={"model": own_model()})
    with pytest.raises(ace_agent.AceError, match=r"daily quota of 20.*--resume"):
        ace_agent.train(CASES, agent=own, concurrency=1)
    assert len(model.calls) == 1


@pytest.mark.parametrize("refusal", [Http(429), Http(429, headers={"Retry-After": 0.05})])
def test_one_429_does_not_put_users_in_single_file(refusal, start, model):
    client, together = start(ACE_LEARN="off"), threading.Barrier(6, timeout=20)
    model.next("generator", refusal)
    assert Chat(client).say("Hello").error is None

    def once_all_have_asked(_):
        together.wait()
        return answer("Hi")

    model.always["generator"] = once_all_have_asked
    with ThreadPoolExecutor(6) as users:
        replies = list(users.map(lambda _: Chat(client).say("Hello").text, range(6)))
    assert replies == ["Hi"] * 6


def test_one_models_limit_holds_up_no_other(start, model):
    client = start(ACE_LEARN="background", ACE_REFLECTOR_MODEL="openai/careful")
    model.always["reflector"] = Http(429, headers={"Retry-After": 500})
    Chat(client).say("Hello")
    wait_until(lambda: model.calls_to("reflector"))
    assert Chat(client).say("Hello again").by("Generator") == "I do not know."


def test_an_answer_goes_before_learning(start, model, env, ace, impatient, monkeypatch):
    env(ACE_LEARN="background")
    for question, _ in CASES[:3]:
        ace("ask", question)
    reviewer, go_on, queued = model.always["reflector"], threading.Event(), []
    model.always["reflector"] = lambda call: go_on.wait(20) and reviewer(call)
    because = waiting.Wait.because

    def watching(wait, cause, reason):
        if cause == "queue" and wait not in queued:
            queued.append(wait)
        because(wait, cause, reason)

    monkeypatch.setattr(waiting.Wait, "because", watching)
    model.calls.clear()
    client = start(ACE_CAPABILITIES="parallel_calls=1", ACE_WORKER_CONCURRENCY=3)
    wait_until(lambda: len(queued) == 2)
    with ThreadPoolExecutor(1) as user:
        asking = user.submit(Chat(client).say, "Hello")
        wait_until(lambda: len(queued) == 3)
        go_on.set()
    assert asking.result().error is None
    assert [call.role for call in model.calls[:2]] == ["reflector", "generator"]


def _slowly(reply, model):
    def slow(call):
        model.closing.wait(0.5)
        return reply(call) if callable(reply) else reply

    return slow


def test_the_chat_says_what_it_waits_for_and_stores_none_of_it(start, model, impatient):
    chat = Chat(start(ACE_TIMEOUT_SECONDS=2))
    limited = openai_rate_limit("requests per min (RPM): Limit 300", "0.5s")
    model.next("generator", model.hang, limited)
    reply = chat.watch("Which form?")
    assert reply.by("Generator") == "I do not know."
    said = reply.by("Waiting")
    assert "Waiting for openai/scripted" in said and "has not replied" in said
    assert "limit of 300 requests a minute" in said

    model.always["generator"] = _slowly(model.always["generator"], model)  # the replay
    assert "has not replied" in chat.watch("/correct R-17").by("Waiting")
    assert "Waiting" not in chat.say("Which form?").text  # on /run, it would come too late
    assert "Waiting" not in chat.client.get(chat.url).text


@pytest.mark.parametrize(
    "command",
    [["ask", "Hello"], ["dev", "-p", "Work"], ["doctor"], ["eval", "CASES", "--limit", 1]],
    ids=lambda command: command[0],
)
def test_the_terminal_says_what_it_waits_for(command, model, ace, workspace, cases, impatient):
    for role in ("generator", "other"):
        model.always[role] = _slowly(model.always[role], model)
    result = ace(*(cases if word == "CASES" else word for word in command))
    assert result.code == 0
    assert "Waiting for openai/scripted" in result.err and "has not replied" in result.err
    assert "Waiting" not in result.out
