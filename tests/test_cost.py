"""What models use, in tokens and in money, and the budget that a playbook is served with."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from genai_prices import Usage, calc_price
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from tests.support.host import agent
from tests.support.model_server import Http, add, delta
from tests.support.processes import BIN, run

# The scripted server reports this for every call.
A_CALL = float(calc_price(Usage(input_tokens=100, output_tokens=20), "gpt-4o").total_price)


@pytest.fixture
def cost(ace):
    return lambda: ace("playbook", "status", "--json").json["cost"]


def test_each_role_is_billed_for_what_it_really_used(database, model, env, ace, cost, start):
    env(ACE_MODEL="openai/gpt-4o", ACE_CURATOR_MODEL="openai/unheard-of")
    ace("ask", "Which form?", "--ground-truth", "R-17")
    found = cost()
    calls = {role: bill["calls"] for role, bill in found["roles"].items()}
    assert calls == {"generator": 1, "reflector": len(model.calls) - 4, "curator": 1, "replays": 2}
    assert found["roles"]["curator"] == {
        "calls": 1,
        "tokens": 120,
        "dollars": None,
        "unpriced_tokens": 120,
    }
    assert found["today"]["dollars"] == pytest.approx(A_CALL * (len(model.calls) - 1))
    assert found["learning"]["calls"] == len(model.calls) - 1
    amount = f"${found['today']['dollars']:.4f}"
    assert f"{amount} and 120 tokens" in ace("playbook", "status").out
    assert all(amount in start().get(view).text for view in ("/ace", "/ace/impact"))


@pytest.mark.parametrize("name", ["deepseek-r1", "gpt-oss-20b"])
def test_an_open_model_on_ones_own_server_has_no_price(model, env, ace, cost, name):
    env(ACE_MODEL=f"openai/{name}")
    ace("ask", "Anything?")
    assert cost()["today"]["tokens"] and cost()["today"]["dollars"] is None


@pytest.mark.parametrize("name", ["anthropic/claude-sonnet-4-5", "gemini-2.5-flash"])
def test_a_providers_own_model_has_one(hosted, ace, cost, name):
    hosted(name)
    ace("ask", "Anything?")
    assert cost()["today"]["dollars"] > 0 == cost()["today"]["unpriced_tokens"]


def test_replays_of_an_agent_are_billed_under_its_parent(host, cost):
    shop = host(agent(), per_user=True)
    shop.feedback(shop.run("Which form?"), correct_answer="R-17")
    shop.drain()
    assert cost()["roles"]["replays"]["tokens"] == 10 * (len(shop.root.model.requests) - 1) > 0


def test_learning_stops_at_the_daily_cap_in_money_and_answers_go_on(model, env, ace, cost):
    env(ACE_MODEL="openai/gpt-4o", ACE_LEARN_DOLLARS_PER_DAY=0.01)
    asked = [ace("ask", f"Question {number}?") for number in range(20)]
    assert all(result.out.startswith("I do not know") for result in asked)
    assert 0 < cost()["learning"]["dollars"] <= 0.01
    assert "ACE_LEARN_DOLLARS_PER_DAY" in ace("queue").out
    env(ACE_LEARN_DOLLARS_PER_DAY=None)
    assert ace("worker", "--drain").code == 0


def test_a_server_that_reports_no_usage_is_billed_by_an_estimate(model, env, ace, cost):
    env(ACE_MODEL="openai/gpt-4o", ACE_LEARN="record")
    model.edit = lambda reply, _: reply | {"usage": None}
    ace("ask", "Anything?")
    [call], today = model.calls, cost()["today"]
    assert today["tokens"] == pytest.approx(len(call.system + call.prompt) / 4, rel=0.5)
    assert today["dollars"] > 0


def test_a_cap_that_cannot_see_a_price_says_so(model, env, ace, caplog):
    env(ACE_MODEL="openai/never-priced", ACE_LEARN_DOLLARS_PER_DAY=1)
    ace("ask", "Anything?")
    assert "openai/never-priced has no known price" in caplog.text


@pytest.mark.parametrize("name", ["gpt-4o", "scripted"])
def test_training_estimates_and_reports_money_where_it_is_known(
    model, env, ace, cost, tmp_path, name
):
    env(ACE_MODEL=f"openai/{name}", ACE_LEARN_DOLLARS_PER_DAY=0)
    (tmp_path / "cases.csv").write_text("question,answer\nWhich form?,R-17\n")
    trained = ace("train", tmp_path / "cases.csv")
    assert ("tokens, or $" in trained.err) == ("that cost $" in trained.out) == (name == "gpt-4o")
    assert {role: bill["tokens"] for role, bill in cost()["roles"].items()} == {
        "training": 120 * len(model.calls)
    }


def test_pins_beyond_an_agents_budget_are_named_everywhere(env, host, ace, load, start):
    load("Short.")
    env(ACE_TOKEN_BUDGET=60)
    host().run("Anything?")
    env(ACE_TOKEN_BUDGET=None)
    assert ace("playbook", "status", "--json").json["token_budget"] == 60
    assert "Not served" not in ace("playbook", "add", "one " * 35, "--pin").err
    warning = "Not served: general-00003."
    assert warning in ace("playbook", "add", "two " * 35, "--pin").err
    assert warning in ace("playbook", "status").err
    assert warning in start().get("/ace/bullets").text


_WITH_A_READER = """
import json
from opentelemetry import metrics
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from ace_agent import Ace

ace = Ace("team/user:ann")
metrics.set_meter_provider(MeterProvider([reader := InMemoryMetricReader()]))
for question in ("Which form?", "Which team?"):
    turn = ace.select(question).id
    ace.record(turn, answer="Unsure.")
    ace.feedback(turn, correct_answer="R-17")
    ace.drain()
print(reader.get_metrics_data().to_json())
"""


def test_metrics_reach_any_opentelemetry_reader_without_users_ids(model, env):
    env(ACE_IN_PROCESS_WORKER="false", ACE_RETRIES=0)
    model.next("curator", delta(add("Form questions need R-17.")), Http(500))
    text = run(sys.executable, "-c", _WITH_A_READER).stdout
    scopes = json.loads(text)["resource_metrics"][0]["scope_metrics"]
    points = {m["name"]: m["data"]["data_points"] for scope in scopes for m in scope["metrics"]}

    def total(name, **wanted):
        wanted = {f"ace.{key}": value for key, value in wanted.items()}.items()
        return sum(p["value"] for p in points[name] if wanted <= p["attributes"].items())

    assert total("ace.lessons", outcome="added", playbook="team") == 1
    assert total("ace.tokens") == 120 * (len(model.calls) - 1)
    assert total("ace.failures", stage="model") == total("ace.failures", stage="learning") == 1
    assert total("ace.queue.depth", state="retrying") == 1 and total("ace.queue.age") > 0
    assert points["ace.selection.duration"][0]["count"] and "user:ann" not in text


def test_a_worker_that_exits_sends_its_last_metrics(model, env, new_ace):
    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.append(ExportMetricsServiceRequest.FromString(body))
            self.send_response(200)
            self.end_headers()

    env(ACE_IN_PROCESS_WORKER="false")
    ours = new_ace()
    ours.record(ours.select("Which form?").id, answer="Unsure.")
    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        env(OTEL_EXPORTER_OTLP_METRICS_ENDPOINT=f"http://127.0.0.1:{collector.server_port}")
        threading.Thread(target=collector.serve_forever, args=(0.01,), daemon=True).start()
        worker = run(BIN / "ace", "worker", "--drain")
        collector.shutdown()
    scopes = received[-1].resource_metrics[0].scope_metrics
    names = {metric.name for scope in scopes for metric in scope.metrics}
    assert {"ace.tokens", "ace.lessons"} <= names and "Traceback" not in worker.stderr
