"""The product as separate processes."""

import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.forks import ForkedAce

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


def run(*command, **options):
    options = {"capture_output": True, "text": True, "timeout": 600} | options
    return subprocess.run(list(map(str, command)), **options)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def free_port():
    """Below those that the system hands out, which another test could get while a server starts."""
    while True:
        port = 10_000 + secrets.randbelow(20_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def launch(*command, **options):
    """A benchmark always gets a new process, since it may measure its start or its memory."""
    is_test = "PYTEST_CURRENT_TEST" in os.environ
    if is_test and command[0] == BIN / "ace" and options.keys() <= {"env", "stdout"}:
        return ForkedAce(*command[1:], env=options.get("env"))  # pytest captures what it prints
    return subprocess.Popen(list(map(str, command)), **options)


@contextmanager
def serving(*command, **options):
    """Yields a client of the server, with the server's `process` as an attribute."""
    port = free_port()
    command = command or (BIN / "ace", "serve", "--no-web")
    process = launch(*command, "--port", port, **options)

    def is_up():
        assert process.poll() is None, "the server stopped"
        try:
            return client.get("/list-apps")
        except httpx.TransportError:
            time.sleep(0.1)  # a start takes seconds, and needs the processor
            return None

    try:
        url = f"http://127.0.0.1:{port}"
        # No keep-alive: a busy server may close an idle connection just as it is reused.
        limits = httpx.Limits(max_keepalive_connections=0)
        with httpx.Client(base_url=url, timeout=300, trust_env=False, limits=limits) as client:
            wait_until(is_up)
            client.process = process
            yield client
    finally:
        process.kill()
        process.wait()
