"""`ace` in a process of its own, forked from one that has imported the libraries already.

Importing them takes seconds, which would be most of such a test's time. ACE itself is imported
afresh, with the test's environment.
"""

import atexit
import multiprocessing
import os
import signal
import subprocess
import sys

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "alembic.command",
        "google.adk.agents.llm_agent",
        "google.adk.cli.fast_api",
        "google.adk.workflow._workflow",
        "mcp.server.mcpserver",
        "numpy",
        "openai.resources",
        "prompt_toolkit",
        "sqlalchemy.dialects.postgresql",
    ]
)


class ForkedAce:
    """The part of `subprocess.Popen` that tests use. `terminal` is the path of a pty."""

    def __init__(self, *arguments, env=None, terminal=None):
        given = list(map(str, arguments)), dict(env or os.environ), terminal
        self._process = _FORKS.Process(target=_run, args=given)
        self._process.start()
        self.pid, self.kill = self._process.pid, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("ace", timeout)
        return self.poll()


def _run(arguments, variables, terminal):
    os.environ.clear()
    os.environ.update(variables)
    if terminal:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        os.login_tty(os.open(terminal, os.O_RDWR))
        sys.stdin, sys.stdout, sys.stderr = (
            open(number, mode, 1, "utf-8", closefd=False)  # noqa: SIM115
            for number, mode in enumerate("rww")
        )
    from ace_agent.cli.main import main

    try:
        main(arguments)
    finally:
        atexit._run_exitfuncs()  # which `multiprocessing` leaves out
