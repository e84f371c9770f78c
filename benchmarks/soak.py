"""A bad week on PostgreSQL: three servers and two workers, with kills, a restart and an outage.

Each run and each correction teaches a bullet of its own, where a repeat would count as a vote.
Linux only.

Four users send the turns, and every tenth is corrected late. Twice a server and a worker are
killed. PostgreSQL is crashed once, and the learning model is down for a tenth of the turns.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from benchmarks.support import descriptors, fresh_home, megabytes, print_row, prose
from tests.support.chat import Chat
from tests.support.model_server import Call, Http, ModelServer, add, delta, lesson, reflection
from tests.support.postgres import PostgresServer
from tests.support.processes import BIN, launch, run, serving, wait_until

USERS, CORRECTED_ONE_IN, RIGHT_ANSWER = 4, 10, "14 days"
SETTINGS = {
    "ACE_LEARN": "background",
    "ACE_LEASE_SECONDS": "6",
    "ACE_LEARN_RETRY_SECONDS": "0.25",
    "ACE_RETRY_WAIT_SECONDS": "0",
    "ACE_TOKEN_BUDGET": "500",
    "ACE_EMBEDDINGS": "none",
}


class Turn(NamedTuple):
    question: str
    invocation_id: str
    seconds: float


@dataclass
class Result:
    runs: int
    corrections: int
    lost: int
    repeated: int
    given_up: int
    was_degraded: bool
    tenths: list[list[object]]  # latency, and the descriptors and memory of two that live on


class Soak:
    def __init__(
        self, postgres: PostgresServer, model: ModelServer, folder: Path, turns: int
    ) -> None:
        """The environment names the database and the model."""
        self._postgres, self._model, self._folder, self._goal = postgres, model, folder, turns
        self._numbers, self._machines = itertools.count(), itertools.count()
        self._turns: list[Turn] = []
        self._to_correct: deque[Turn] = deque()
        self._corrected: list[str] = []
        self._stopping, self._was_degraded = threading.Event(), False
        self._tenths: list[list[object]] = []
        model.calls = model.refused = deque(maxlen=1)
        model.always["reflector"] = _reflect
        model.always["curator"] = lambda call: delta(add(call.quoted("insight")))

    def run(self) -> Result:
        with ExitStack() as self._stack, ThreadPoolExecutor(USERS + 1) as pool:
            self._workers = [self._worker() for _ in range(2)]
            self._servers = list(pool.map(lambda _: self._server(), range(3)))
            try:
                self._users = [pool.submit(self._keep_asking) for _ in range(USERS)]
                critic = pool.submit(self._keep_correcting)
                self._go_through_the_week()
                for user in [*self._users, critic]:
                    user.result(600)
            finally:
                self._stopping.set()
            waiting = "waiting", "learning", "retrying"
            wait_until(lambda: time.sleep(0.5) or not any(map(self._queue().get, waiting)), 3_600)
            assert [worker.poll() for worker in self._workers] == [None, None]
            return self._result(self._queue()["failed"])

    def _go_through_the_week(self) -> None:
        troubles: dict[int, Callable[[], None]] = {
            2: lambda: self._kill(server=1),
            4: self._restart_database,
            5: lambda: self._model.rules.append(
                lambda call: call.role != "generator" and Http(503)
            ),
            6: self._end_outage,
            7: lambda: self._kill(server=2),
        }
        for tenth in range(1, 11):
            start, end = (self._goal * n // 10 for n in (tenth - 1, tenth))
            wait_until(lambda end=end: len(self._turns) >= end or self._has_failed(), 3_600)
            seconds = [turn.seconds for turn in self._turns[start:end]]
            times = statistics.median(seconds), statistics.quantiles(seconds, n=20)[-1]
            pids = self._servers[0].process.pid, self._workers[0].pid
            used = [figure for pid in pids for figure in (descriptors(pid), round(megabytes(pid)))]
            self._tenths.append([f"{end:,}", *(round(1000 * each) for each in times), *used])
            troubles.get(tenth, lambda: None)()

    def _has_failed(self) -> bool:
        return any(user.done() and user.result() for user in self._users)

    def _kill(self, *, server: int) -> None:
        self._servers[server].process.kill()
        self._workers[1].kill()
        self._workers[1], self._servers[server] = self._worker(), self._server()

    def _restart_database(self) -> None:
        self._postgres.crash()
        time.sleep(1)
        self._postgres.start()

    def _end_outage(self) -> None:
        self._was_degraded = wait_until(lambda: self._health().get("status") == "degraded")
        self._model.rules.clear()

    def _keep_asking(self) -> None:
        # Until the week is over too, so that every trouble meets traffic.
        while len(self._tenths) < 10 and not self._stopping.is_set():
            number = next(self._numbers)
            # The number goes first: after the made-up word "pin", it would be redacted.
            question = f"{number} {prose(f'{number}', 80)}"
            try:
                chat, started = Chat(self._servers[number % 3]), time.perf_counter()
                reply = chat.say(question)
            except httpx.TransportError:
                reply = None
            if not (reply and reply.messages == ["I do not know."]):
                time.sleep(0.2)
                continue
            self._turns.append(
                turn := Turn(question, reply.invocation_id, time.perf_counter() - started)
            )
            if number % CORRECTED_ONE_IN == 0:
                self._to_correct.append(turn)

    def _keep_correcting(self) -> None:
        """Late, through any server, and again until it is acknowledged."""
        servers = itertools.cycle(range(3))
        while not self._stopping.wait(0.05):
            is_over = all(user.done() for user in self._users)
            if is_over and not self._to_correct:
                return
            if not (is_over or len(self._to_correct) > self._goal // 200):
                continue
            turn = self._to_correct[0]
            body = {"invocation_id": turn.invocation_id, "correct_answer": RIGHT_ANSWER}
            try:
                response = self._servers[next(servers)].post("/ace/feedback", json=body)
            except httpx.TransportError:
                continue
            assert response.is_success or response.status_code == 503, response.text
            if response.is_success:
                self._corrected.append(self._to_correct.popleft().question)

    def _result(self, given_up: int) -> Result:
        exported = run(BIN / "ace", "playbook", "export", "--format", "json", **self._machine())
        bullets = json.loads(exported.stdout)["bullets"].values()
        # A correction takes the place of what its run taught, or would have taught.
        corrected = set(self._corrected)
        due = {
            lesson(turn.question, RIGHT_ANSWER) if turn.question in corrected else turn.question
            for turn in self._turns
        }
        return Result(
            runs=len(self._turns),
            corrections=len(corrected),
            lost=len(due - {bullet["content"] for bullet in bullets}),
            repeated=sum(bullet["helpful"] for bullet in bullets),
            given_up=given_up,
            was_degraded=self._was_degraded,
            tenths=self._tenths,
        )

    def _health(self) -> dict[str, Any]:
        return dict(self._servers[0].get("/ace/health").json())

    def _queue(self) -> dict[str, int]:
        return dict(self._health()["queue"])

    def _machine(self) -> dict[str, Any]:
        home = self._folder / f"machine-{next(self._machines)}"
        return {"env": os.environ | SETTINGS | {"ACE_HOME": str(home)}}

    def _server(self) -> httpx.Client:
        return self._stack.enter_context(serving(**self._machine(), stdout=subprocess.DEVNULL))

    def _worker(self) -> Any:
        process = launch(BIN / "ace", "worker", **self._machine(), stdout=subprocess.DEVNULL)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process


def _reflect(call: Call) -> dict[str, object]:
    right = call.quoted("correct_answer")
    return reflection(lesson(call.question, right) if right else call.question)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--turns", type=int, default=10_000)
    turns = parser.parse_args().turns
    with (
        PostgresServer() as postgres,
        ModelServer() as model,
        tempfile.TemporaryDirectory() as folder,
    ):
        address = {"ACE_DATABASE_URL": postgres.new_database(), "ACE_BASE_URL": model.url}
        with fresh_home(ACE_MODEL="openai/x", **address):
            result = Soak(postgres, model, Path(folder), turns).run()
    print_row(
        ["Turns", "Median, ms", "95th", "Server: descriptors", "MB", "Worker: descriptors", "MB"]
    )
    for row in result.tenths:
        print_row(row)
    print({name: value for name, value in vars(result).items() if name != "tenths"})


if __name__ == "__main__":
    main()
