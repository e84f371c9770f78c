"""`ace deploy`, against a stand-in for Agent Engine."""

import json
import shutil

import pytest

from ace_agent.deploy import bundle
from tests.support.agent_engine import ENGINES, AgentEngine
from tests.support.processes import ROOT

ACCOUNT = "ace@shop.iam.gserviceaccount.com"
CLOUD_SQL = "/ace?cloud_sql=shop:europe-west4:db"
IAM_URL = f"postgresql://ace%40shop.iam@{CLOUD_SQL}"
SECRET = "hunter2-" + "swordfish"


@pytest.fixture(autouse=True)
def ready(env):
    env(
        GOOGLE_CLOUD_PROJECT="shop",
        GOOGLE_CLOUD_LOCATION="europe-west4",
        GOOGLE_CLOUD_SERVICE_ACCOUNT=ACCOUNT,
        ACE_DATABASE_URL=IAM_URL,
    )


@pytest.fixture
def cloud(home):
    with AgentEngine() as stand_in:
        yield stand_in


def test_a_dry_run_shows_what_a_real_one_ships(cloud, ace):
    text = ace("deploy", "--dry-run").out
    plan = ace("deploy", "--dry-run", "--json").json
    assert not cloud.requests
    for shown in ("europe-west4", ACCOUNT, "ACE_DESTRUCTIVE_COMMANDS=false", "psycopg", "store/"):
        assert shown in text

    assert ace("deploy").out == f"{ENGINES}/1\n"
    assert cloud.files.keys() == {"Dockerfile", *(f"agents/ace_agent/{f}" for f in plan["files"])}
    assert plan["variables"].items() <= cloud.variables.items()
    assert cloud.update["spec"]["service_account"] == ACCOUNT


def test_settings_travel_but_this_machines_do_not(cloud, ace, env, home, tmp_path):
    (tmp_path / "config.py").write_text("TOKEN_BUDGET = 900\nRETRIES = 1\nLOG_MODEL_CALLS = True")
    home.mkdir()
    (home / ".env").write_text(f"ACE_RETRIES=2\nACE_API_TOKEN={SECRET}\nACE_WORKED_EXAMPLES=no")
    (tmp_path / "generator.md").write_text("Answer like a pirate.")
    env(ACE_AGENT_TOKEN=SECRET[::-1])
    env(ACE_PROMPTS_DIR=tmp_path, ACE_DESTRUCTIVE_COMMANDS="true", ACE_RETRY_WAIT_SECONDS=None)

    assert ace("deploy", "--playbook", "tickets").code == 0
    assert {k: v for k, v in cloud.variables.items() if k.startswith("ACE_")} == {
        "ACE_DATABASE_URL": IAM_URL,
        "ACE_PLAYBOOK": "tickets",
        "ACE_TOKEN_BUDGET": "900",
        "ACE_RETRIES": "2",
        "ACE_WORKED_EXAMPLES": "false",
        "ACE_EMBEDDINGS": "none",
        "ACE_DESTRUCTIVE_COMMANDS": "false",
        "ACE_IN_PROCESS_WORKER": "false",
    }
    assert cloud.files["agents/ace_agent/prompts/generator.md"] == b"Answer like a pirate."


def test_no_secret_or_stray_file_leaves(cloud, ace, env, tmp_path, monkeypatch):
    package = shutil.copytree(ROOT / "agents/ace_agent", tmp_path / "agents/ace_agent")
    monkeypatch.setattr(bundle, "_PACKAGE", package)
    for stray in (".env", "key.json", "m.gguf", "notes.md", ".adk/a.py", "../ace_developer/a.py"):
        (package / stray).parent.mkdir(exist_ok=True)
        (package / stray).write_text(SECRET)
    env(
        ACE_DATABASE_URL=f"postgresql://ace:{SECRET}@{CLOUD_SQL}",
        ACE_REFLECTOR_MODEL="anthropic/claude",
        **dict.fromkeys(["ANTHROPIC_API_KEY", "GOOGLE_API_KEY", "ACE_API_TOKEN"], SECRET),
    )

    result = ace("deploy", "--secret", "ACE_DATABASE_URL=db", "--secret", "ANTHROPIC_API_KEY=key:3")
    assert cloud.secrets == {
        "ACE_DATABASE_URL": {"secret": "db", "version": "latest"},
        "ANTHROPIC_API_KEY": {"secret": "key", "version": "3"},
    }
    assert SECRET not in f"{result} {cloud.requests} {cloud.files}"
    requirements = cloud.files["agents/ace_agent/requirements.txt"].decode()
    assert "anthropic" in requirements
    assert not any(name in requirements for name in ("xllamacpp", "onnx", "cloud-aiplatform"))


@pytest.mark.parametrize(
    ("url", "hint"),
    [
        (None, "no shared or lasting disk"),
        ("sqlite:///ace.db", "no shared or lasting disk"),
        (f"mysql://ace:{SECRET}@db.example.com/ace", "not a PostgreSQL URL"),
        (f"postgresql://ace:{SECRET}@localhost/ace", "on this machine"),
        ("postgresql://ace@[::1]:5432/ace", "on this machine"),
        ("postgresql://ace@/ace?host=127.0.0.1:5432", "on this machine"),
        ("postgresql:///ace", "on this machine"),
        ("postgresql://ace@/ace?host=/cloudsql/shop:europe-west4:db", "no /cloudsql socket"),
        (f"postgresql://ace:{SECRET}@10.1.2.3/ace", "psc_interface_config"),
        (f"{IAM_URL}&ip_type=private", "psc_interface_config"),
        (f"{IAM_URL}&ip_type=near", "public, private or psc"),
        ("postgresql://ace@db.example.com/ace?sslrootcert=ca.pem", "a file of this machine"),
        (f"postgresql://ace:{SECRET}@db.example.com/ace", "--secret ACE_DATABASE_URL="),
        (f"postgresql://ace:a/?#{SECRET}@{CLOUD_SQL}", "--secret ACE_DATABASE_URL="),
        (f"{IAM_URL}&password={SECRET}", "--secret ACE_DATABASE_URL="),
        ("postgresql://ace@/ace?cloud_sql=db", "PROJECT:REGION:INSTANCE"),
        (f"postgresql://postgres@{CLOUD_SQL}", "must be ace%40shop.iam"),
    ],
)
def test_a_database_that_cannot_work_there_is_refused(cloud, ace, env, url, hint):
    env(ACE_DATABASE_URL=url)
    result = ace("deploy")
    assert hint in result.error
    assert SECRET not in result.err
    assert not cloud.requests


OPENAI = {"ACE_MODEL": "openai/gpt"}


@pytest.mark.parametrize(
    ("variables", "flags", "hint"),
    [
        ({"GOOGLE_CLOUD_PROJECT": None}, "", "--project"),
        ({"GOOGLE_CLOUD_LOCATION": None}, "", "--region"),
        ({"GOOGLE_CLOUD_LOCATION": "global"}, "", "global is not one"),
        ({"GOOGLE_CLOUD_SERVICE_ACCOUNT": None}, "", f"--service-account {ACCOUNT}"),
        ({}, "--service-account ace", "NAME@PROJECT"),
        ({}, "--engine a/b", "--engine takes"),
        ({}, f"--engine {ENGINES}/1 --region us-east1", "is in europe-west4"),
        ({}, "--engine-config missing.json", "Cannot read"),
        ({"ACE_CURATOR_MODEL": "local/tiny"}, "", "local/tiny is a local model"),
        ({"ACE_MODEL": "ollama/qwen"}, "", "ollama/qwen is on this machine"),
        ({"ACE_EMBEDDINGS": "ollama/nomic"}, "", "ollama/nomic is on this machine"),
        (OPENAI | {"ACE_BASE_URL": "http://127.0.0.1:1/v1"}, "", "on this machine"),
        (OPENAI | {"OPENAI_BASE_URL": "http://localhost:1/v1"}, "", "on this machine"),
        (OPENAI | {"ACE_BASE_URL": "http://192.168.0.9/v1"}, "", "private network"),
        (OPENAI | {"ACE_BASE_URL": f"https://example.com?k={SECRET}"}, "", "--secret ACE_BASE_URL"),
        (OPENAI, "", "needs a key"),
        (OPENAI | {"OPENAI_API_KEY": SECRET}, "", "--secret OPENAI_API_KEY="),
        (OPENAI | {"ACE_MODEL_API_KEY": SECRET}, "", "--secret ACE_MODEL_API_KEY="),
        ({}, "--secret ACE_CURATOR_API_KEY=key", "--secret GOOGLE_API_KEY="),
        ({"OPENAI_API_KEY": SECRET}, f"--secret OPENAI_API_KEY={SECRET}", "never the value"),
        ({}, f"--secret OPENAI_API_KEY=sk-{'a1' * 20}", "never the value"),
        ({}, f"--secret ACE_DATABASE_URL=postgresql://a:{SECRET}@b/c", "never the value"),
        ({}, f"--secret {SECRET}", "VARIABLE=NAME"),
        ({}, "--secret ACE_API_TOKEN=token", "VARIABLE=NAME"),
    ],
)
def test_a_mistake_gets_one_line_and_sends_nothing(cloud, ace, env, variables, flags, hint):
    env(**variables)
    result = ace("deploy", *flags.split())
    assert hint in result.error
    assert SECRET not in result.err
    assert not cloud.requests


def test_a_broken_prompt_is_refused(ace, env, tmp_path):
    (tmp_path / "generator_task.md").write_text("{{ riddle }}")
    env(ACE_PROMPTS_DIR=tmp_path)
    assert "riddle" in ace("deploy", "--dry-run").error


def test_what_changes_on_the_way_is_said(ace, env):
    env(ACE_EMBEDDINGS="local", ACE_LEARN="background", GOOGLE_CLOUD_LOCATION="global")
    result = ace("deploy", "--dry-run", "--json", "--region", "us-east1")
    for said in ("keywords alone", "takes its place", "ace worker", "location global"):
        assert said in result.err
    assert result.json["models"] == ["gemini-3.8-flash"]
    assert result.json["variables"]["ACE_EMBEDDINGS"] == "none"
    assert result.json["variables"]["GOOGLE_CLOUD_LOCATION"] == "global"


def test_a_gemini_key_turns_vertex_off(ace):
    plan = ace("deploy", "--dry-run", "--json", "--secret", "GOOGLE_API_KEY=gemini").json
    assert plan["variables"]["GOOGLE_GENAI_USE_ENTERPRISE"] == "0"


def test_a_private_database_is_reached_through_a_network_attachment(cloud, ace, env, tmp_path):
    env(ACE_DATABASE_URL=f"{IAM_URL}&ip_type=private")
    config = tmp_path / "engine.json"
    network = {"network_attachment": "agents"}
    config.write_text(json.dumps({"psc_interface_config": network, "max_instances": 4}))
    assert ace("deploy", "--engine-config", config).code == 0
    assert cloud.update["spec"]["deployment_spec"]["psc_interface_config"] == network
    assert cloud.update["spec"]["deployment_spec"]["max_instances"] == 4

    config.write_text(json.dumps({"env_vars": {"KEY": SECRET}}))
    assert "no keys but" in ace("deploy", "--engine-config", config).error


def test_deploying_again_updates_the_same_engine(cloud, ace):
    def deployed(*flags):
        return ace("deploy", "--json", *flags).json["engine"].removeprefix(f"{ENGINES}/")

    assert [deployed(), deployed(), deployed("--display-name", "trial")] == ["1", "1", "2"]
    assert deployed("--engine", "2") == "2"
    assert "add --engine to pick one" in ace("deploy").error
    assert len(cloud.engines) == 2


def test_a_failed_deployment_is_an_error_and_leaves_no_engine(cloud, ace):
    cloud.failure = "failed to start"
    result = ace("deploy")
    assert "failed to start" in result.error
    assert not result.out
    assert not cloud.engines


def test_only_a_real_run_needs_credentials(ace):
    assert ace("deploy", "--dry-run").code == 0
    assert "gcloud auth application-default login" in ace("deploy").error


@pytest.mark.parametrize(
    ("region", "location"),
    [("europe-west4", "eu"), ("us-central1", "us")],
)
def test_gemini_is_called_where_it_is_served(region, location, cloud, ace, env):
    env(GOOGLE_CLOUD_LOCATION=region)
    result = ace("deploy")
    assert result.code == 0
    assert f"not served from {region}" in result.err
    assert cloud.variables["GOOGLE_CLOUD_LOCATION"] == location
    assert cloud.tried == [("gemini-3.8-flash", location)]


@pytest.mark.parametrize("variable", ["ACE_CURATOR_MODEL", "ACE_EMBEDDINGS"])
def test_a_model_that_is_not_served_there_stops_the_deployment(variable, cloud, ace, env):
    name = "gemini-embedding-2" if variable == "ACE_EMBEDDINGS" else "gemini-3.1-pro-preview"
    cloud.models[name] = ("global",)
    env(**{variable: name})
    error = ace("deploy").error
    assert name in error and "location eu" in error and "GOOGLE_CLOUD_LOCATION=global" in error
    assert not cloud.requests

    env(GOOGLE_CLOUD_LOCATION="global")
    result = ace("deploy", "--region", "europe-west4")
    assert result.code == 0
    assert f"{name} answers" in result.err


def test_a_model_that_cannot_be_tried_from_here_is_a_warning(cloud, ace):
    cloud.models["gemini-3.8-flash"] = PermissionError("aiplatform.endpoints.predict denied")
    result = ace("deploy")
    assert result.code == 0
    assert "could not be tried" in result.err


@pytest.mark.parametrize("region", ["asia-south1", "europe-west2"])
def test_a_named_location_never_becomes_global(region, cloud, ace, env):
    env(GOOGLE_CLOUD_LOCATION=region)
    assert f"at the location {region}" in ace("deploy").error
    env(GOOGLE_CLOUD_LOCATION=None)
    assert "at the location global" in ace("deploy", "--region", region).err
    assert cloud.variables["GOOGLE_CLOUD_LOCATION"] == "global"
