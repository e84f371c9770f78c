"""What the hooks tell the agent about its task pointer."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from ace_agent.base.pointer import Pointer
from ace_agent.base.pointer_format import LISTS, DamagedError, Record, compact, render
from ace_agent.base.text import clip, inert
from ace_agent.hooks.journal import HookSession, Journal, log_error
from ace_agent.hooks.serving import byte_size

_NONE = "This session has no task pointer yet."
_LOST = "This session's task pointer was damaged, and is now empty."
_DIRTY = "Your task pointer is DIRTY: it predates the user's latest message."
_RESTORED = "The task pointer that you last published. The user's later messages come first."
_REQUESTS = "In its place, these were the user's last requests, oldest first:"
_BRIEFLY = "If your task changes, publish it as before, with"
_REQUEST_CHARS, _MERE_REPLY_CHARS = 1_500, 12
_WHEN = (
    "It carries your goal through compaction. In work of several steps, publish it when the goal"
    " or the next step changes; skip it for a quick question. Run, as a command of its own:"
)


def publish_command() -> str:
    """Returns the start of the command that publishes a pointer, quoted for a POSIX shell."""
    return shlex.join([_program(), "pointer", "set"])


def at_start(home: Path, journal: Journal, session: HookSession, source: str, room: int) -> str:
    if source == "clear":
        clear(home, session.id)
        journal.forget_requests(session)
    if source not in ("compact", "resume"):
        return ""
    pointer = Pointer(home, session.id)
    record, loss = _recovering(home, pointer, pointer.read)
    how = _how_to_publish(home, pointer, record)
    notice = _wrap(loss or _NONE, how)
    if record.task:
        opening = f"{_RESTORED} {_DIRTY}" if record.state == "DIRTY" else _RESTORED
        notice = _wrap(opening, render(record.task), how)
        if byte_size(notice) > room:
            show = shlex.join([_program(), "pointer", "show", *_options(home, pointer)])
            how = f"That was shortened. To see it whole, run: {show}\n{how}"
            notice = _wrap(
                opening, render(record.task, room - byte_size(_wrap(opening, "", how))), how
            )
    elif requests := journal.requests(session):
        items = [f"- {inert(request)}" for request in requests]
        while byte_size(notice := _wrap(loss or _NONE, _REQUESTS, *items, how)) > room and items:
            del items[0]
    if byte_size(notice) > room:
        return ""
    journal.note_told(session, record.generation)
    return notice


def at_prompt(home: Path, journal: Journal, session: HookSession, prompt: str) -> str:
    """Says how to publish once. After that, only the expected values change."""
    if len(prompt := prompt.strip()) > _MERE_REPLY_CHARS or not journal.requests(session):
        journal.note_request(session, clip(prompt, _REQUEST_CHARS))
    pointer = Pointer(home, session.id)
    record, loss = _recovering(home, pointer, pointer.mark_dirty)
    if session.told == record.generation:
        return _wrap(f"{'DIRTY. ' * bool(record.task)}{_BRIEFLY} {compact(_expected(record))}")
    journal.note_told(session, record.generation)
    return _wrap(_DIRTY if record.task else loss or _NONE, _how_to_publish(home, pointer, record))


def check(home: Path, session_id: str) -> None:
    """Raises `DamagedError` if the pointer cannot be read."""
    Pointer(home, session_id).read()


def clear(home: Path, session_id: str) -> None:
    Pointer(home, session_id).clear()


def _recovering(home: Path, pointer: Pointer, act: Callable[[], Record]) -> tuple[Record, str]:
    """Runs `act`. A damaged pointer is cleared, and then a notice of the loss is returned too."""
    try:
        return act(), ""
    except DamagedError as error:
        log_error(home, f"{error} It was cleared.")
        pointer.clear()
        return act(), _LOST


def _expected(record: Record) -> dict[str, object]:
    return {"expected_generation": record.generation, "expected_revision": record.revision}


def _how_to_publish(home: Path, pointer: Pointer, record: Record) -> str:
    request = compact(_expected(record) | {"goal": "...", "next_step": "..."})
    options = _options(home, pointer)
    # Claude Code asks about a here-document that holds JSON, whatever its rules allow.
    command = f"printf %s '{request}' | {publish_command()} {shlex.join(options)}"
    lines = [_WHEN, command, "Write an apostrophe as \\u0027."]
    if sys.platform == "win32":
        words = [_program(), "pointer", "set", *options]
        quoted = " ".join("'" + word.replace("'", "''") + "'" for word in words)
        lines.append(f"In PowerShell, pipe the JSON, in ASCII with \\u escapes, to: & {quoted}")
    lines.append(f"Optional lists of strings: {', '.join(LISTS)}. It prints the new revision.")
    return "\n".join(lines)


def _options(home: Path, pointer: Pointer) -> list[str]:
    return ["--home", home.as_posix(), "--session", pointer.name]


def _program() -> str:
    """Finds `ace`: beside Python in a virtual environment, or else beside the running script."""
    name = "ace.exe" if sys.platform == "win32" else "ace"
    places = (Path(sys.executable).parent / name, Path(sys.argv[0]).resolve().parent / name)
    return next((place.as_posix() for place in places if place.is_file()), name)


def _wrap(*parts: str) -> str:
    return "\n".join(["<ace_pointer>", *parts, "</ace_pointer>"])
