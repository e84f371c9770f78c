"""`ace-hook claude|codex [--home FOLDER]`: one event on stdin. It always exits 0."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from ace_agent.base.paths import HOSTS, find_home
from ace_agent.hooks.events import EVENTS, Hook
from ace_agent.hooks.log import log_error

_USAGE = "Usage: ace-hook claude|codex [--home FOLDER] < EVENT. `ace hooks install` sets it up."
_MAX_EVENT_BYTES = 32_000_000


def respond() -> None:
    # Not argparse: it exits 2 on a mistake, and that blocks the user's prompt.
    host, *options = sys.argv[1:] or [""]
    given = options[1] if options[:1] == ["--home"] and len(options) > 1 else None
    try:
        if host not in HOSTS or sys.stdin.isatty():
            print(_USAGE, file=sys.stderr)
            if host in ("-h", "--help") or sys.stdin.isatty():
                return
            raise ValueError(_USAGE)
        _answer(find_home(given), host)
    except BaseException as error:
        with suppress(Exception):
            log_error(find_home(given), f"{host}: {type(error).__name__}: {error}")


def _answer(home: Path, host: str) -> None:
    fields = json.loads(sys.stdin.buffer.read(_MAX_EVENT_BYTES).decode("utf-8-sig", "replace"))
    event = {
        name: value.encode(errors="replace").decode()
        for name, value in fields.items()
        if isinstance(value, str)
    }
    name = event.get("hook_event_name")
    # A sub-agent shares the session's id, but neither its context nor its goal.
    if name not in EVENTS or event.get("agent_id"):
        return
    if not event.get("session_id"):
        raise ValueError(f"{name} came with no session_id")
    if context := Hook(home, host, event).run():
        reply = {"hookSpecificOutput": {"hookEventName": name, "additionalContext": context}}
        # Unbuffered: a closed pipe found at exit would change the exit code.
        with os.fdopen(sys.stdout.fileno(), "wb", closefd=False) as out:
            out.write(json.dumps(reply, ensure_ascii=False).encode(errors="replace") + b"\n")
