"""The process that a hook detaches. Its one argument is the host's name."""

import asyncio
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ace_agent.base.collector import collect_rarely
from ace_agent.base.files import make_private
from ace_agent.base.paths import find_home, unfinished_mark
from ace_agent.errors import AceError
from ace_agent.hooks.journal import log_error


class _HookLog(logging.Handler):
    def __init__(self, home: Path) -> None:
        super().__init__(logging.WARNING)
        self._home = home

    def emit(self, record: logging.LogRecord) -> None:
        log_error(self._home, f"worker: {self.format(record)}")


def main(host: str) -> None:
    collect_rarely()
    home = find_home()
    logging.getLogger().addHandler(_HookLog(home))
    # Hooks serve by keywords, so a missing embedding model is no fault of theirs.
    logging.getLogger("ace_agent.models.embeddings").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    os.environ.pop("ACE_PLAYBOOK", None)  # each job names its own
    try:
        with _in_turn(make_private(home / "hooks"), host):
            _work(home, host)
    except Timeout:
        pass  # the one that is waiting will see our work
    except AceError as error:
        log_error(home, f"worker: {error}")
    except Exception:
        logging.exception("It crashed.")


@contextmanager
def _in_turn(folder: Path, host: str) -> Iterator[None]:
    """One worker runs, and at most one waits behind it."""
    running = FileLock(folder / f"{host}.running")
    with FileLock(folder / f"{host}.waiting", timeout=0):
        running.acquire()
    try:
        yield
    finally:
        running.release()


def _work(home: Path, host: str) -> None:
    # Imported only now, so that a worker that waits, or finds nothing to learn, stays small.
    from ace_agent.integrations.coding_agents.intake import Intake
    from ace_agent.integrations.coding_agents.mirror import Mirror
    from ace_agent.settings import load_settings
    from ace_agent.store.database import Database
    from ace_agent.store.queue import Queue

    settings = load_settings()
    database, mark = Database(settings), unfinished_mark(home, host)
    mark.touch()
    Intake(settings, database).take_spool(host)
    Mirror(settings, database).refresh()
    queue = Queue(database).of_sessions(host)
    if settings.learns and any(queue.counts(settings.learn_attempts).values()):
        from ace_agent.integrations.coding_agents.model import transcript_core

        asyncio.run(transcript_core(settings, host).worker.drain(queue))
    if not queue.count_waiting():
        mark.unlink()


if __name__ == "__main__":
    main(sys.argv[1])
