"""What each of a host's events does."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from ace_agent.base.paths import playbook_for, unfinished_mark
from ace_agent.hooks import pointer_notices, processes, spooling
from ace_agent.hooks.journal import Journal, Session
from ace_agent.hooks.log import log_error
from ace_agent.hooks.profile import read_profile
from ace_agent.hooks.serving import Server, size

EVENTS = ("SessionStart", "UserPromptSubmit", "PreCompact", "SessionEnd")
MAX_CONTEXT_BYTES = 9_400  # both hosts pass 9,500 characters on whole
_POINTER_BYTES = 7_000  # which leaves room for pinned bullets


class Hook:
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
        self._server = Server(home, self._session.playbook)
        self._needs_worker = False

    def run(self) -> str:
        """Returns the context for the agent."""
        context = {
            "SessionStart": self._start,
            "UserPromptSubmit": self._prompt,
            "PreCompact": self._before_compaction,
            "SessionEnd": self._end,
        }[self._event["hook_event_name"]]()
        self._journal.close()
        if self._needs_worker or self._server.is_index_broken:
            self._safely(lambda: processes.detach_worker(self._home, self._host))
        return context

    def _start(self) -> str:
        home, session, source = self._home, self._session, self._event.get("source", "")
        pid = processes.host_pid(self._host)
        self._journal.note_start(session, pid, has_context=source == "resume")
        self._safely(partial(self._pick_up_leftovers, pid))
        pointer = self._safely(
            lambda: pointer_notices.at_start(home, session.id, source, _POINTER_BYTES)
        )
        bullets, served = self._server.at_start(MAX_CONTEXT_BYTES - size(pointer))
        self._journal.note_served(session, served)
        return f"{pointer}\n\n{bullets}".strip()

    def _prompt(self) -> str:
        if self._event.get("prompt", "").startswith("<task-notification>"):
            return ""  # Claude Code's own note, and no word of the user's
        pointer = self._safely(lambda: pointer_notices.at_prompt(self._home, self._session.id))
        bullets, served = self._server.at_prompt(
            self._event.get("prompt", ""),
            set(self._journal.served(self._session)),
            MAX_CONTEXT_BYTES - size(pointer),
        )
        self._journal.note_served(self._session, served)
        return f"{pointer}\n\n{bullets}".strip()

    def _before_compaction(self) -> str:
        self._safely(lambda: pointer_notices.check(self._home, self._session.id))
        self._spool(self._session, is_wanted=True, is_open=True)
        return ""

    def _end(self) -> str:
        profile, is_clear = (
            read_profile(self._home, self._host),
            self._event.get("reason") == "clear",
        )
        if is_clear:
            self._safely(lambda: pointer_notices.fence(self._home, self._session.id))
        is_wanted = profile.learn_on_clear if is_clear else profile.learn_on_exit
        self._spool(self._session, is_wanted=is_wanted, is_open=False)
        return ""

    def _pick_up_leftovers(self, pid: int | None) -> None:
        home, host, profile = self._home, self._host, read_profile(self._home, self._host)
        for other in self._journal.open_sessions():
            if other.host != host or other.id == self._session.id:
                continue
            # Codex says nothing of a session that /clear ends, until the next one starts.
            is_cleared = self._event.get("source") == "clear" and pid and other.pid == pid
            if is_cleared:
                self._safely(partial(pointer_notices.fence, home, other.id))
            if is_cleared or processes.may_have_died(other):
                is_wanted = profile.learn_on_clear if is_cleared else profile.learn_on_exit
                self._safely(partial(self._spool, other, is_wanted=is_wanted, is_open=False))
        is_remote = os.environ.get("ACE_DATABASE_URL", "").startswith("postgres")
        self._needs_worker |= (
            is_remote
            or profile.store_is_remote
            or bool(spooling.jobs(home, host))
            or unfinished_mark(home, host).exists()
            or ((home / "ace.db").exists() and not (home / "index").exists())
        )

    def _spool(self, session: Session, *, is_wanted: bool, is_open: bool) -> None:
        if is_wanted and os.environ.get("ACE_LEARN", "").strip() != "off":
            spooled = spooling.spool(self._home, session, self._journal.served(session))
            self._needs_worker |= bool(spooling.jobs(self._home, self._host))
        else:
            spooled = spooling.transcript_size(session)  # passed over for good
        self._journal.note_spooled(session, spooled, is_open=is_open)

    def _safely(self, act: Callable[[], str | None]) -> str:
        """One part's failure does not cost the agent the other parts."""
        try:
            return act() or ""
        except Exception as error:
            event = self._event["hook_event_name"]
            log_error(self._home, f"{self._host} {event}: {type(error).__name__}: {error}")
            return ""
