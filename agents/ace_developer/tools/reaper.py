"""Ending the processes that the agent started, and no others.

Run as a program, it does so when its stdin closes, which happens however the agent ends.
"""

import sys
import time
from contextlib import suppress

import psutil

# Children inherit it, so it also finds one that has left its parent and its process group.
MARK = "ACE_DEVELOPER_PROCESS"
_GRACE_SECONDS = 2


def end_marked(mark: str) -> None:
    """Those whose mark starts with this one, and their descendants."""
    found = _marked(mark)
    for process in found:
        with suppress(psutil.Error):
            process.terminate()
    deadline = time.monotonic() + _GRACE_SECONDS
    while any(map(_is_alive, found)) and time.monotonic() < deadline:
        time.sleep(0.02)
    for process in (found | _marked(mark)) if found else ():
        with suppress(psutil.Error):
            process.kill()


def _marked(mark: str) -> set[psutil.Process]:
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(MARK, "").startswith(mark):
                found |= {process, *process.children(recursive=True)}
    return found


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


if __name__ == "__main__":
    sys.stdin.read()
    end_marked(sys.argv[1])
