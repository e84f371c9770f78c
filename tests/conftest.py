import gc
import itertools
import json
import logging
import os
import re
import socket
from contextlib import ExitStack
from dataclasses import dataclass

import google.auth
import httpx
import httpx2
import pytest
import sqlalchemy as sa
from dotenv import dotenv_values
from fastapi.testclient import TestClient
from hypothesis import settings

from ace_agent import Ace, AcePlugin
from ace_agent.cli.main import main
from ace_agent.redaction import AllowList, use_allow_list
from ace_agent.server.app import create_app
from ace_agent.settings import load_settings
from tests.support.chat import Chat
from tests.support.developer import results
from tests.support.host import Host, agent
from tests.support.model_server import ModelServer, add, delta, reflection
from tests.support.postgres import PostgresServer, find_programs
from tests.support.processes import ROOT
from tests.support.providers import KEY_VARIABLES, divert
from tests.support.real_hosts import start_loopback

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_OURS = re.compile(
    r"(ACE|GOOGLE|GEMINI|OPENAI|OLLAMA|ANTHROPIC|CLAUDE_CODE)_.*|(?i:(https?|all)_proxy)"
)


def pytest_collection_finish():
    """Collecting garbage would otherwise walk all that was imported, again and again."""
    gc.freeze()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty ACE_HOME, and none of the developer's own settings or keys."""
    before = dict(os.environ)
    for name in filter(_OURS.fullmatch, before):
        del os.environ[name]
    os.environ.update(dict.fromkeys(dotenv_values(ROOT / ".env"), ""))
    (tmp_path / "config.py").touch()
    os.environ.update(
        ACE_HOME=str(tmp_path / "home"),
        ACE_CONFIG=str(tmp_path / "config.py"),
        ACE_EMBEDDINGS="none",
        ACE_RETRY_WAIT_SECONDS="0",
        NO_GCE_CHECK="true",
    )

    def no_credentials(*_, **__):
        raise google.auth.exceptions.DefaultCredentialsError("none in tests")

    monkeypatch.setattr(google.auth, "default", no_credentials)
    yield tmp_path / "home"
    monkeypatch.undo()
    os.environ.clear()
    os.environ.update(before)
    use_allow_list(AllowList())
    # Commands that ran in this process have silenced the loggers whose news they print.
    for name in ("ace_agent.learning", "ace_agent.models.embeddings"):
        logging.getLogger(name).setLevel(logging.NOTSET)


@pytest.fixture
def env(home):
    """Sets variables for this test; None unsets one."""

    def change(**variables):
        for name, value in variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = str(value)

    return change


@pytest.fixture(scope="session")
def postgres_server():
    if not find_programs():
        pytest.skip("PostgreSQL's server is not installed")
    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="session")
def host_programs():
    """The folder with the real `claude` and `codex`."""
    if not (folder := os.environ.get("TEST_HOSTS_BIN")):
        pytest.skip("TEST_HOSTS_BIN names no folder with claude and codex; .ci/run installs them")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.fail("Run these under `unshare --net --map-root-user`, so that nothing gets out.")
    start_loopback()
    return folder


@pytest.fixture
def postgres(postgres_server, env):
    """Makes an empty PostgreSQL database the store, and returns its URL."""
    url = postgres_server.new_database()
    env(ACE_DATABASE_URL=url)
    yield url
    gc.collect()  # closes the connections of commands that ran in this process


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def database(request, home):
    """Runs the test on each database, and returns an engine for looking inside it."""
    url = f"sqlite:///{home / 'ace.db'}"
    if request.param == "postgres":
        url = request.getfixturevalue("postgres").replace("://", "+psycopg://")
    return sa.create_engine(url, poolclass=sa.NullPool)


@pytest.fixture
def model(env):
    with ModelServer() as server:
        env(ACE_MODEL="openai/scripted", ACE_BASE_URL=f"{server.url}/v1")
        yield server


@pytest.fixture
def hosted(model, env, monkeypatch):
    """Names a model at its provider's real address. Every request is diverted to `model`."""
    for library in (httpx, httpx2):
        divert(monkeypatch, library, model.server_port)

    def use(name, address=None):
        variable = KEY_VARIABLES[name.replace("-", "/").partition("/")[0]]
        if variable == "GOOGLE_API_KEY":  # its client may use another HTTP library
            env(GOOGLE_GEMINI_BASE_URL=model.url)
        env(ACE_MODEL=name, ACE_BASE_URL=address, **{variable: "sk-test-0123456789"})

    return use


@pytest.fixture
def start(model, env):
    """Starts the server in this process, with these variables, and returns a client."""
    with ExitStack() as stack:

        def start_server(**variables):
            env(**variables)
            app = create_app(load_settings(), host="127.0.0.1", port=8000, web=False)
            return stack.enter_context(TestClient(app, base_url="http://127.0.0.1:8000"))

        yield start_server


@pytest.fixture
def chat(start):
    return Chat(start())


@pytest.fixture
def host(model, env):
    """Puts an AcePlugin on an agent. Nothing is learned before `drain`, unless a test says so."""
    env(ACE_IN_PROCESS_WORKER="false")
    with ExitStack() as stack:

        def attach(root=None, *others, app=None, **options):
            made = Host(root or agent(), *others, AcePlugin(**options), **app or {})
            stack.callback(made.close)
            return made

        yield attach


@pytest.fixture
def new_ace(model, env):
    """Makes an `Ace`. Nothing is learned before `drain`, unless a test says so."""
    env(ACE_IN_PROCESS_WORKER="false")
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Ace(*arguments, **options))


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The one line that a user's mistake gets."""
        assert self.code != 0
        assert "Traceback" not in self.err
        (line,) = [line for line in self.err.splitlines() if line.startswith("Error: ")]
        assert self.err.endswith(line + "\n")
        return line


@pytest.fixture
def ace(capsys):
    """Runs the `ace` command in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main(list(map(str, arguments)))
        return Result(stopped.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def workspace(tmp_path, monkeypatch, env):
    """The developer agent's default folder, with no skills of the person who runs the tests."""
    env(HOME=tmp_path, USERPROFILE=tmp_path, TAVILY_API_KEY=None)
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "workspace").mkdir()
    handlers = logging.root.handlers[:]
    yield folder
    logging.root.handlers[:] = handlers
    logging.captureWarnings(False)


@pytest.fixture
def dev(workspace, model, ace):
    """Has the developer agent make these calls, and returns their results."""

    def work(*calls, flags=("--yes",), task="Work"):
        model.next("other", *calls, "Done.")
        work.result = ace("dev", "-p", task, *flags)
        assert (work.result.code, work.result.out) == (0, "Done.\n"), work.result.err
        return results(model)

    return work


@pytest.fixture
def stored(ace):
    """Reads the active bullets, as {id: bullet}."""
    return lambda *flags: ace("playbook", "export", "--format", "json", *flags).json["bullets"]


@pytest.fixture
def contents(stored):
    return lambda *flags: [bullet["content"] for bullet in stored(*flags).values()]


@pytest.fixture
def teach(model, ace, stored):
    """Has the Curator add self-judged bullets, and returns their ids."""

    def add_bullets(*texts):
        for first in range(0, len(texts), 20):
            model.next("reflector", reflection("Warm up."))
            model.next("curator", delta(*map(add, texts[first : first + 20])))
            assert ace("ask", "Warm up").code == 0
        model.calls.clear()
        return list(stored())[-len(texts) :]

    return add_bullets


@pytest.fixture
def load(ace, tmp_path):
    """Imports bullets, each a text or a dict of fields. Their ids are b-1, b-2 and so on."""
    numbers = itertools.count(1)

    def import_bullets(*bullets):
        fields = [{"content": b} if isinstance(b, str) else b for b in bullets]
        entries = [{"id": f"b-{next(numbers)}", "section": "general"} | f for f in fields]
        path = tmp_path / "bullets.jsonl"
        path.write_text("\n".join(map(json.dumps, entries)))
        result = ace("playbook", "import", path)
        assert result.code == 0, result.err
        return [entry["id"] for entry in entries]

    return import_bullets
