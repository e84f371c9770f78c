"""Learning away from the turn."""

import signal
import subprocess
import threading

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import ace_agent
from ace_agent.store import tables
from tests.support.chat import Chat
from tests.support.model_server import Http, add, delta, lesson, reflection
from tests.support.processes import BIN, wait_until

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture
def counts(ace):
    return lambda: {k: n for k, n in ace("queue", "--json").json["counts"].items() if n}


@pytest.fixture(autouse=True)
def every_run_teaches(model):
    usual = model.always["reflector"]
    model.always["reflector"] = lambda c: (
        usual(c) if c.quoted("correct_answer") else reflection(f"Remember {c.question}.")
    )


def test_in_the_background_the_app_answers_after_one_call(start, model, contents):
    may_reflect = threading.Event()
    model.always["reflector"] = lambda c: (
        may_reflect.wait(60)
        and reflection(lesson(c.question, "R-17") if c.quoted("correct_answer") else "")
    )
    chat = Chat(start(ACE_LEARN="background"))
    assert chat.say("Which form?").messages == ["I do not know."]
    assert len(model.calls_to("generator")) == 1
    may_reflect.set()
    assert "background" in chat.say("/correct R-17").text
    assert "already" in chat.say("/correct R-17").text
    assert wait_until(contents) == [lesson("Which form?", "R-17")]
    assert chat.say("Which form?").text.startswith("R-17")
    assert chat.state["app:playbook"]["total_bullets"] >= 1


def test_a_worker_takes_every_playbook_unless_one_is_named(host, ace, contents, counts):
    host(playbook="shop", per_user=True).run("apples")
    host(playbook="shop_two").run("pears")
    host(playbook="SHOP").run("plums")
    assert ace("worker", "--drain", "--playbook", "shop").code == 0
    assert contents("--playbook", "shop/user:user") == ["Remember apples."]
    assert counts() == {"waiting": 2}
    assert ace("worker", "--drain").out.count("learned from") == 2
    assert counts() == {}


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_stopped_workers_experience_is_applied_once(how, host, env, model, load, ace, stored):
    env(ACE_LEASE_SECONDS=1 if how == signal.SIGKILL else 600)
    load("Be brief.")
    model.next("reflector", reflection("Greet back.", tags={"b-1": "helpful"}))
    model.next("curator", model.hang)
    host().run("Hello")
    with subprocess.Popen([BIN / "ace", "worker"], stderr=subprocess.PIPE, text=True) as worker:
        try:
            wait_until(lambda: model.calls_to("curator"))
        finally:
            worker.send_signal(how)
        assert "Traceback" not in worker.stderr.read()
    assert worker.returncode == (0 if how == signal.SIGTERM else -how)
    assert ace("worker", "--drain").code == 0
    found = [(bullet["content"], bullet["helpful"]) for bullet in stored().values()]
    assert found == [("Be brief.", 1), ("Greet back.", 0)]
    assert len(model.calls_to("reflector")) == 1


def test_slow_learning_keeps_its_lease(host, env, model, start, contents):
    host().run("Hello")
    model.delay = 2.5
    start(ACE_IN_PROCESS_WORKER=None, ACE_LEASE_SECONDS=1.5)
    wait_until(contents)
    assert [call.role for call in model.calls] == ["reflector", "curator"]


def test_work_that_keeps_failing_is_visible_and_can_be_retried(
    host, model, start, ace, counts, contents
):
    model.next("curator", *[Http(400, "no such model")] * 3)
    host().run("apples")
    start(ACE_IN_PROCESS_WORKER=None, ACE_LEARN_ATTEMPTS=3, ACE_LEARN_RETRY_SECONDS=0)
    wait_until(lambda: counts() == {"failed": 1})
    assert "failed, 3 attempts" in ace("queue").out
    assert "no such model" in ace("queue").out
    assert ace("worker", "--drain").code == 1
    assert len(model.calls_to("curator")) == 3
    ace("queue", "--retry")
    assert wait_until(contents) == ["Remember apples."]


def test_a_damaged_row_is_reported_and_passed_over(host, database, ace, contents):
    shop = host()
    damaged = shop.run("apples")
    shop.run("pears")
    with database.begin() as connection:
        connection.execute(tables.experiences.update().filter_by(id=damaged).values(data={}))
    assert ace("worker", "--drain").code == 1
    assert contents() == ["Remember pears."]
    assert "damaged" in ace("queue").out


def test_one_failure_does_not_hold_up_a_drain(host, model, ace, contents, counts):
    model.always["curator"] = lambda c: Http(400) if c.question == "bad" else delta(add(c.question))
    shop = host()
    shop.run("bad")
    shop.run("good")
    assert ace("worker", "--drain").code == 1
    assert (contents(), counts()) == (["good"], {"retrying": 1})


@pytest.mark.parametrize(
    ("cap", "calls"), [({"ACE_LEARN_CALLS_PER_DAY": 3}, 3), ({"ACE_LEARN_TOKENS_PER_DAY": 10}, 0)]
)
def test_a_cap_holds_over_processes_and_loses_nothing(cap, calls, host, env, model, ace, contents):
    shop = host()
    for fruit in ("apples", "pears", "plums"):
        shop.run(fruit)
    env(**cap, ACE_LEARN_ATTEMPTS=1)
    for _ in range(2):
        ace("worker", "--drain")
    assert len(model.calls) == calls
    assert next(iter(cap)) in ace("queue").out
    env(**dict.fromkeys(cap))
    assert ace("worker", "--drain").code == 0
    assert len(contents()) == 3
    assert len(model.calls) == 6


def test_a_cap_stops_inline_learning_but_not_answers(start, model):
    reply = Chat(start(ACE_LEARN_CALLS_PER_DAY=0)).say("Hello")
    assert reply.messages[0] == "I do not know."
    assert "ACE_LEARN_CALLS_PER_DAY" in reply.text
    assert [call.role for call in model.calls] == ["generator"]


def test_runs_outside_the_sample_still_take_feedback(host, env, model, contents):
    env(ACE_LEARN_SAMPLE=0)
    shop = host()
    invocation_id = shop.run("Which form?")
    shop.drain()
    assert model.calls == []
    shop.feedback(invocation_id, correct_answer="R-17")
    shop.drain()
    assert contents() == [lesson("Which form?", "R-17")]


def test_old_experiences_expire_and_their_lessons_can_still_be_forgotten(
    host, env, ace, database, contents
):
    shop = host()
    old = shop.run("apples", session="old")
    shop.drain()
    shop.run("pears", session="unlearned")
    with database.begin() as connection:
        connection.execute(tables.experiences.update().values(created_at="2001-01-01"))
    env(ACE_RETENTION_DAYS=30)
    assert ace("worker", "--drain").code == 0
    with database.connect() as connection:
        row = connection.execute(tables.experiences.select().filter_by(id=old)).one()
    assert "apples" not in repr(row)
    with pytest.raises(LookupError):
        ace_agent.feedback(old, score=1)
    assert contents() == ["Remember apples.", "Remember pears."]
    ace("forget", "--session", "old")
    assert contents() == ["Remember pears."]


def test_learning_leaves_spans_without_text(host):
    if not isinstance(trace.get_tracer_provider(), TracerProvider):
        trace.set_tracer_provider(TracerProvider())
    exporter = InMemorySpanExporter()
    trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(exporter))
    shop = host()
    invocation_id = shop.run("apples")
    shop.drain()
    exporter.shutdown()
    spans = {s.name: s for s in exporter.get_finished_spans() if s.name.startswith("ace.")}
    assert spans.keys() == {"ace.learn", "ace.reflector", "ace.curator", "ace.settle", "ace.check"}
    assert spans["ace.learn"].attributes["ace.invocation_id"] == invocation_id
    assert spans["ace.settle"].attributes["ace.changes"] == 1
    assert len({span.context.trace_id for span in spans.values()}) == 1
    assert "apples" not in "".join(span.to_json() for span in spans.values())
