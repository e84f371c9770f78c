"""Many processes on one PostgreSQL database."""

import itertools
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from tests.support.chat import Chat
from tests.support.model_server import add, delta, reflection
from tests.support.processes import BIN, run, serving, wait_until

pytestmark = [pytest.mark.postgres, pytest.mark.usefixtures("postgres")]
TURNS = 500


def test_concurrent_first_starts_migrate_once(contents):
    with ThreadPoolExecutor(8) as pool:
        results = list(
            pool.map(lambda n: run(BIN / "ace", "playbook", "add", f"No. {n}"), range(8))
        )
    assert [result.stderr for result in results if result.returncode] == []
    assert sorted(contents()) == [f"No. {number}" for number in range(8)]


def test_an_unreachable_server_gets_one_line_without_the_password(postgres_server, ace):
    assert "not-to-be-shown" not in ace("playbook", "status").out
    postgres_server.crash()
    try:
        error = ace("playbook", "status").error
    finally:
        postgres_server.start()
    assert "ACE_DATABASE_URL" in error
    assert "not-to-be-shown" not in error


def test_every_acknowledged_turn_is_learned_exactly_once_through_kills_and_a_restart(
    postgres_server, model, env, load, ace, stored, tmp_path
):
    """Each turn adds a bullet of its own, where a repeat would count as a vote, and tags one."""
    env(
        ACE_LEARN="background", ACE_LEASE_SECONDS=4, ACE_LEARN_RETRY_SECONDS=0, ACE_TOKEN_BUDGET=200
    )
    load({"content": "Every turn tags this bullet.", "pinned": True})
    model.always["reflector"] = lambda c: reflection(c.question, tags={"b-1": "helpful"})
    model.always["curator"] = lambda c: delta(add(c.question))
    model.delay = 0.05
    numbers, homes, acknowledged = itertools.count(), itertools.count(), []

    with ExitStack() as stack, ThreadPoolExecutor(8) as pool:

        def machine():
            home = {"ACE_HOME": str(tmp_path / f"machine-{next(homes)}")}
            return {"env": os.environ | home, "stdout": subprocess.DEVNULL}

        def server():
            return stack.enter_context(serving(**machine()))

        def worker():
            process = stack.enter_context(subprocess.Popen([BIN / "ace", "worker"], **machine()))
            stack.callback(process.kill)
            return process

        def keep_asking():
            while len(acknowledged) < TURNS and not stopping:
                question = f"Turn {(number := next(numbers))}"
                try:
                    reply = Chat(servers[number % 3]).say(question)
                except httpx.TransportError:
                    reply = None
                if reply and reply.messages == ["I do not know."]:
                    acknowledged.append(question)
                else:
                    time.sleep(0.2)

        def reach(turns):
            wait_until(lambda: len(acknowledged) >= turns or any(u.done() for u in users), 300)

        stopping, workers, servers = False, [worker(), worker()], [server() for _ in range(3)]
        users = [pool.submit(keep_asking) for _ in range(8)]
        try:
            for turns, victim in ((80, 0), (330, 1)):
                reach(turns)
                servers[victim].process.kill()
                workers[victim].kill()
                workers[victim], servers[victim] = worker(), server()
                if not victim:
                    reach(250)
                    postgres_server.crash()
                    time.sleep(1)
                    postgres_server.start()
                    assert len(acknowledged) < TURNS
            for user in users:
                user.result(300)
        finally:
            stopping = True
        wait_until(lambda: not any(ace("queue", "--json").json["counts"].values()), 300)
        assert [process.poll() for process in workers] == [None, None]

    bullets = stored()
    assert bullets.pop("b-1")["helpful"] == len(bullets)
    assert {bullet["content"] for bullet in bullets.values()} >= set(acknowledged)
    assert {bullet["helpful"] for bullet in bullets.values()} == {0}
    print(f"{len(acknowledged)} acknowledged, {len(bullets)} learned, {next(numbers)} sent")
