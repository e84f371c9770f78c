"""`ace-hook claude|codex [--home FOLDER]` reads one event on stdin and acts on it."""

import json
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from ace_agent.base.files import read_up_to
from ace_agent.base.paths import HOSTS, find_home, playbook_for, unfinished_mark
from ace_agent.hooks import handover, pointer_notices
from ace_agent.hooks.journal import HookSession, Journal, log_error
from ace_agent.hooks.preferences import read_preferences
from ace_agent.hooks.serving import BulletPicker, byte_size

_USAGE = "Usage: ace-hook claude|codex [--home FOLDER] < EVENT. `ace hooks install` sets it up."
_MAX_EVENT_BYTES = 32_000_000
EVENTS = ("SessionStart", "UserPromptSubmit", "PreCompact", "SessionEnd")
MAX_CONTEXT_BYTES = 9_400  # both hosts cut context that is over 9,500 characters
_POINTER_BYTES = 7_000  # the rest is left for pinned bullets


def respond() -> None:
    """Handles the event. It logs any error and returns, so that the hook always exits 0."""
    # argparse would exit 2 on a mistake, and that blocks the user's prompt.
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
    fields = json.loads(
        read_up_to(sys.stdin.buffer, _MAX_EVENT_BYTES).decode("utf-8-sig", "replace")
    )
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
    if context := EventHandler(home, host, event).run():
        reply = {"hookSpecificOutput": {"hookEventName": name, "additionalContext": context}}
        # Flush now, since a closed pipe that is found at exit would change the exit code.
        with os.fdopen(sys.stdout.fileno(), "wb", closefd=False) as out:
            out.write(json.dumps(reply, ensure_ascii=False).encode(errors="replace") + b"\n")


class EventHandler:
    """Serves bullets and the task pointer for one event, or spools its transcript."""

    def __init__(self, home: Path, host: str, event: Mapping[str, str]) -> None:
        self._home, self._host, self._event = home, host, event
        self._journal = Journal(home)
        playbook = playbook_for(Path(event.get("cwd") or "."))
        self._session = self._journal.note_event(
            host,
            event["hook_event_name"],
            event["session_id"],
            playbook,
            event.get("transcript_path") or None,
        )
        self._picker = BulletPicker(home, self._session.playbook)
        self._needs_worker = False

    def run(self) -> str:
        """Handles the event, and returns the text to add to the agent's context."""
        context = {
            "SessionStart": self._start,
            "UserPromptSubmit": self._prompt,
            "PreCompact": self._before_compaction,
            "SessionEnd": self._end,
        }[self._event["hook_event_name"]]()
        self._journal.close()
        if self._needs_worker or self._picker.is_index_broken:
            self._logging_errors(lambda: handover.detach_worker(self._home, self._host))
        return context

    def _start(self) -> str:
        home, session, source = self._home, self._session, self._event.get("source", "")
        pid = handover.host_pid(self._host)
        self._journal.note_start(session, pid, has_context=source == "resume")
        self._logging_errors(partial(self._spool_ended_sessions, pid))
        pointer = self._logging_errors(
            lambda: pointer_notices.at_start(home, session.id, source, _POINTER_BYTES)
        )
        bullets, served = self._picker.at_start(MAX_CONTEXT_BYTES - byte_size(pointer))
        self._journal.note_served(session, served)
        return f"{pointer}\n\n{bullets}".strip()

    def _prompt(self) -> str:
        if self._event.get("prompt", "").startswith("<task-notification>"):
            return ""  # Claude Code wrote this, and the user did not
        pointer = self._logging_errors(
            lambda: pointer_notices.at_prompt(self._home, self._session.id)
        )
        bullets, served = self._picker.at_prompt(
            self._event.get("prompt", ""),
            set(self._journal.served(self._session)),
            MAX_CONTEXT_BYTES - byte_size(pointer),
        )
        self._journal.note_served(self._session, served)
        return f"{pointer}\n\n{bullets}".strip()

    def _before_compaction(self) -> str:
        self._logging_errors(lambda: pointer_notices.check(self._home, self._session.id))
        self._spool(self._session, is_wanted=True, is_open=True)
        return ""

    def _end(self) -> str:
        preferences = read_preferences(self._home, self._host)
        is_clear = self._event.get("reason") == "clear"
        if is_clear:
            self._logging_errors(lambda: pointer_notices.clear(self._home, self._session.id))
        is_wanted = preferences.learn_on_clear if is_clear else preferences.learn_on_exit
        self._spool(self._session, is_wanted=is_wanted, is_open=False)
        return ""

    def _spool_ended_sessions(self, pid: int | None) -> None:
        """Spools the sessions that ended with no SessionEnd, and notes if a worker is needed."""
        home, host, preferences = self._home, self._host, read_preferences(self._home, self._host)
        for other in self._journal.open_sessions():
            if other.host != host or other.id == self._session.id:
                continue
            # Codex sends no event for a session that /clear ends, until the next one starts.
            is_cleared = self._event.get("source") == "clear" and pid and other.pid == pid
            if is_cleared:
                self._logging_errors(partial(pointer_notices.clear, home, other.id))
            if is_cleared or handover.may_have_died(other):
                is_wanted = preferences.learn_on_clear if is_cleared else preferences.learn_on_exit
                self._logging_errors(
                    partial(self._spool, other, is_wanted=is_wanted, is_open=False)
                )
        is_remote = os.environ.get("ACE_DATABASE_URL", "").startswith("postgres")
        self._needs_worker |= (
            is_remote
            or preferences.store_is_remote
            or bool(handover.spooled_jobs(home, host))
            or unfinished_mark(home, host).exists()
            or ((home / "ace.db").exists() and not (home / "index").exists())
        )

    def _spool(self, session: HookSession, *, is_wanted: bool, is_open: bool) -> None:
        if is_wanted and os.environ.get("ACE_LEARN", "").strip() not in ("off", "record"):
            spooled = handover.spool(self._home, session, self._journal.served(session))
            self._needs_worker |= bool(handover.spooled_jobs(self._home, self._host))
        else:
            spooled = handover.transcript_size(session)  # so that this part is never spooled
        self._journal.note_spooled(session, spooled, is_open=is_open)

    def _logging_errors(self, act: Callable[[], str | None]) -> str:
        """Runs `act` and logs any error, so that the other parts of the event still run."""
        try:
            return act() or ""
        except Exception as error:
            event = self._event["hook_event_name"]
            log_error(self._home, f"{self._host} {event}: {type(error).__name__}: {error}")
            return ""
