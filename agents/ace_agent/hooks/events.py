"""`ace-hook claude|codex [--home FOLDER]` reads one event on stdin and acts on it."""

import json
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from ace_agent.base.files import read_small, read_up_to
from ace_agent.base.paths import HOOKS_SWITCH, HOSTS, find_home, host_folder
from ace_agent.base.projects import Project, hooks_playbook, is_off
from ace_agent.hooks import pointer_notices
from ace_agent.hooks.handover import Handover, host_pid
from ace_agent.hooks.journal import Journal, log_error, logging_errors, sub_agent_id
from ace_agent.hooks.preferences import read_preferences
from ace_agent.hooks.serving import BulletPicker, byte_size

_USAGE = "Usage: ace-hook claude|codex [--home FOLDER] < EVENT. `ace hooks install` sets it up."
_MAX_EVENT_BYTES = 32_000_000
_SHARED_EVENTS = ("SessionStart", "UserPromptSubmit", "PreCompact", "SessionEnd", "Stop")
_SUB_AGENT_EVENTS = ("SubagentStart", "SubagentStop")
# Codex has no event for a failure, so its hook runs after every command.
TOOL_EVENTS = {"claude": "PostToolUseFailure", "codex": "PostToolUse"}
EVENTS = {host: (*_SHARED_EVENTS, *_SUB_AGENT_EVENTS, TOOL_EVENTS[host]) for host in HOSTS}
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
    data = read_up_to(sys.stdin.buffer, _MAX_EVENT_BYTES)
    event = _texts_of(json.loads(data.decode("utf-8-sig", "replace")))
    name = event.get("hook_event_name")
    if name not in EVENTS[host] or os.environ.get(HOOKS_SWITCH) == "off":
        return
    if not event.get("session_id"):
        raise ValueError(f"{name} came with no session_id")
    project = Project(home, Path(event.get("cwd") or "."))
    with closing(Journal(home)) as journal:
        if host == "codex" and _is_installed_twice(project) and journal.is_second_copy(data):
            return
        reply = EventHandler(home, host, event, project, journal).run()
    if reply:
        # Flush now, since a closed pipe that is found at exit would change the exit code.
        with os.fdopen(sys.stdout.fileno(), "wb", closefd=False) as out:
            out.write(json.dumps(reply, ensure_ascii=False).encode(errors="replace") + b"\n")


def _texts_of(fields: dict[str, Any]) -> dict[str, str]:
    """The event's texts, with a tool's command among them, and its flags that are set."""
    if isinstance(given := fields.get("tool_input"), dict):
        fields["command"] = given.get("command")
    return {
        name: str(value).encode(errors="replace").decode()
        for name, value in fields.items()
        if isinstance(value, str) or (name == "is_interrupt" and value)
    }


def _is_installed_twice(project: Project) -> bool:
    """Codex runs the user's hook and the project's, even if they are the same command."""
    folders = {project.top / ".codex", host_folder("codex")}
    files = (read_small(folder / "hooks.json", 1_000_000) or b"" for folder in folders)
    return sum(b"ace-hook" in content for content in files) == 2


class EventHandler:
    """Serves bullets and the task pointer for one event, or hands its transcript over."""

    def __init__(
        self, home: Path, host: str, event: Mapping[str, str], project: Project, journal: Journal
    ) -> None:
        self._home, self._event, self._project, self._journal = home, event, project, journal
        self._name, self._preferences = event["hook_event_name"], read_preferences(home, host)
        self._agent = agent = event.get("agent_id")
        # A sub-agent's events may name its parent's transcript, or its own.
        own = None if agent else event.get("transcript_path") or None
        names: tuple[str, str | None] = hooks_playbook(project), project.playbook
        self._session = journal.note_event(host, self._name, event["session_id"], *names, own)
        if agent:  # it shares the session's id, but neither its context nor its goal
            own = event.get("agent_transcript_path") or None
            id_ = sub_agent_id(self._session.id, agent)
            names = self._session.playbook, self._session.project
            self._session = journal.note_event(host, self._name, id_, *names, own)
        self._picker = BulletPicker(home, journal, self._session)
        self._handover = Handover(home, host, journal, self._preferences)
        self._to_person = ""

    def run(self) -> dict[str, Any]:
        """Handles the event, and returns the hook's reply, which is empty if there is none."""
        if self._project.is_off or is_off(self._home, self._session.project or ""):
            self._handover.spool(self._session, is_wanted=False, is_open=False)
            return {}
        acts: dict[str, Callable[[], str | None]] = dict.fromkeys(TOOL_EVENTS.values(), self._tool)
        if self._agent:
            acts |= {"SubagentStart": self._start_sub_agent, "UserPromptSubmit": self._prompt}
        else:
            acts |= {
                "SessionStart": self._start,
                "UserPromptSubmit": self._prompt,
                "Stop": self._stop,
                "PreCompact": self._before_compaction,
                "SessionEnd": self._end,
            }
        reply: dict[str, Any] = {}
        if self._name in acts and (context := acts[self._name]()):
            reply["hookSpecificOutput"] = {
                "hookEventName": self._name,
                "additionalContext": context,
            }
        if self._to_person:  # the hosts show this one, and do not send it to the model
            reply["systemMessage"] = f"ACE: {self._to_person}"
        self._picker.close()
        self._handover.needs_worker |= self._picker.is_index_broken
        self._logging_errors(self._handover.start_worker_if_needed)
        return reply

    def _start(self) -> str:
        from ace_agent.hooks.shared_lessons import offer

        home, session, source = self._home, self._session, self._event.get("source", "")
        pid = host_pid(session.host)
        self._journal.note_start(session, pid, has_context=source == "resume")
        self._project.remember()
        self._logging_errors(lambda: self._pick_up_ended_sessions(pid, source))
        self._to_person = self._logging_errors(lambda: offer(home, self._project, once=True))
        pointer = self._pointer(
            lambda: pointer_notices.at_start(home, self._journal, session, source, _POINTER_BYTES)
        )
        bullets = self._picker.at_start(MAX_CONTEXT_BYTES - byte_size(pointer))
        return f"{pointer}\n\n{bullets}".strip()

    def _start_sub_agent(self) -> str:
        return self._picker.at_start(MAX_CONTEXT_BYTES)

    def _prompt(self) -> str:
        if (prompt := self._event.get("prompt", "")).startswith("<task-notification>"):
            return ""  # Claude Code wrote this, and the user did not
        pointer = self._pointer(
            lambda: pointer_notices.at_prompt(self._home, self._journal, self._session, prompt)
        )
        bullets = self._picker.at_prompt(prompt, MAX_CONTEXT_BYTES - byte_size(pointer))
        return f"{pointer}\n\n{bullets}".strip()

    def _tool(self) -> str:
        from ace_agent.hooks.failures import failure_in

        failure = failure_in(self._event)
        return self._picker.at_failure(failure, MAX_CONTEXT_BYTES) if failure else ""

    def _stop(self) -> None:
        if self._preferences.learns_each_turn:
            self._handover.spool(self._session, is_wanted=True, is_open=True, ends_turn=True)

    def _before_compaction(self) -> None:
        self._pointer(lambda: pointer_notices.check(self._home, self._session.id))
        self._handover.spool(self._session, is_wanted=True, is_open=True)

    def _end(self) -> None:
        is_clear = self._event.get("reason") == "clear"
        if is_clear:
            self._pointer(lambda: pointer_notices.clear(self._home, self._session.id))
        self._journal.forget_requests(self._session)
        self._handover.end(self._session, is_clear=is_clear)

    def _pick_up_ended_sessions(self, pid: int | None, source: str) -> None:
        for other in self._handover.pick_up(self._session, pid if source == "clear" else None):
            self._journal.forget_requests(other)
            self._pointer(lambda: pointer_notices.clear(self._home, other.id))  # noqa: B023

    def _pointer(self, act: Callable[[], str | None]) -> str:
        return self._logging_errors(act) if self._preferences.pointer and not self._agent else ""

    def _logging_errors(self, act: Callable[[], str | None]) -> str:
        return logging_errors(self._home, f"{self._session.host} {self._name}", act)
