"""Codex's transcript formats: items in an envelope beside events, or, before those, bare items."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

from ace_agent.integrations.coding_agents.transcript_entries import (
    CallStatus,
    JsonRow,
    PendingCalls,
    Speaker,
    TranscriptEntry,
    as_row,
    as_text,
    call_text,
    message_entry,
    parse_row,
    read_rows,
    texts,
)

_ENVELOPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_SPEAKERS: dict[str, Speaker] = {
    "user": "user",
    "user_message": "user",
    "UserMessage": "user",
    "assistant": "assistant",
    "agent_message": "assistant",
    "AgentMessage": "assistant",
}
_NOT_TYPED = re.compile(
    r"\s*(?:<(?:[a-z]+_[a-z_]+|skill|heartbeat|/?image|INSTRUCTIONS)[ >]|# AGENTS\.md instructions"
    r"|Another language model started|Warning: (?:apply_patch|The maximum number))"
)
_EDITOR_STATE = re.compile(r"(?s)\A\s*# (?:Context from|Files mentioned).*?## My request[^\n]*:")
_REFUSAL = re.compile(
    r"(?:Wall time.*\n)?[\w :(\"]{0,60}?"
    r"(?:(?:rejected|aborted) by user(?! approval)|user (?:rejected|cancelled) MCP)|aborted$"
)
_HEADER = re.compile(
    r"(?:Command: (?s:.*?)\n(?=Chunk ID|Wall time))?"  # which may have several lines
    r"((?:(?:Chunk ID|Wall time|Exit code|Process|Original|Total).*\n)+)Output:\n?"
)
_EXIT_CODE = re.compile(r"(?m)^(?:Exit code:|Process exited with code) (-?\d+)")
_FAILURE = re.compile(
    r"(?i)(?:\w+ ){0,2}(?:failed|error|rejected)(?::| to | for | in sandbox|\n)"
    r"|unsupported (?:custom tool )?call|command timed out"
)
_UUID7 = re.compile(r"[\da-f]{8}-[\da-f]{4}-7")  # these sort by time
_UNIQUE_ID_CHARS = 32  # a shorter id may be a counter
_COPYING_GAP_SECONDS = 0.5


def identify(row: JsonRow) -> tuple[str, str] | None:
    """Returns the session's id and folder, which may be empty, if this host wrote the row."""
    item = _item(row)
    is_bare_header = (
        "type" not in row
        and {"id", "timestamp"} <= row.keys()
        and ("instructions" in row or row.keys() <= {"id", "timestamp", "git"})
    )
    if is_bare_header or row.get("type") == "session_meta":
        return as_text(item.get("id")), as_text(item.get("cwd"))
    if row.get("type") in (*_ENVELOPES, *_CALLS) or row.get("record_type") == "state":
        return "", as_text(item.get("cwd"))
    if row.get("type") == "message" and "input_text" in str(row.get("content")):
        folder = re.search(r"(?:<cwd>|working directory: )([^<\n]+)", _words(item))
        return "", folder[1] if folder else ""
    return None


def is_sub_agent(first: JsonRow) -> bool:
    """Tells from the header. Codex's own helpers, as for reviews and memories, do not count."""
    return "thread_spawn" in as_row(as_row(_item(first).get("source")).get("subagent"))


def entries(path: Path, session: str, *, of_sub_agent: bool) -> Iterator[TranscriptEntry]:
    calls, announced, last = PendingCalls(), _speakers_with_events(path), ("", "", "")
    for number, row in enumerate(_own_rows(read_rows(path), of_sub_agent)):
        item = _item(row)
        kind, own_id = as_text(item.get("type")), as_text(item.get("id"))
        stamp = as_text(row.get("timestamp")) or f"{session}:{number}"
        if speaker := _SPEAKERS.get(as_text(item.get("role")) or kind):
            is_copy = row.get("type") == "response_item" and speaker in announced
            if is_copy or as_row(row.get("metadata")).get("compaction_output"):
                continue
            text = _typed(item) if speaker == "user" else _words(item)
            if (speaker, text) != last[:2] or kind == last[
                2
            ]:  # otherwise it is the same event again
                unique = own_id if len(own_id) >= _UNIQUE_ID_CHARS else stamp
                yield from message_entry(speaker, text, unique)
            last = (speaker, text, kind)
        elif kind in _CALLS:
            calls.start(as_text(item.get("call_id")) or own_id, _call(item))
        elif kind in _OUTPUTS:
            result, status = _outcome(item.get("output"))
            yield from calls.finish(
                as_text(item.get("call_id")), result, status, _turn(row) or stamp
            )
        elif kind == "CommandExecution":
            yield from _command(item, calls, _turn(row) or stamp)


def _item(row: JsonRow) -> JsonRow:
    payload = as_row(row.get("payload")) or row
    return as_row(payload.get("item")) if payload.get("type") == "item_completed" else payload


def _turn(row: JsonRow) -> str:
    payload = as_row(row.get("payload"))
    notes = as_row(payload.get("internal_chat_message_metadata_passthrough"))
    return as_text(payload.get("turn_id") or notes.get("turn_id"))


def _speakers_with_events(path: Path) -> set[Speaker]:
    """Finds the speakers whose messages are also events, which lack the model's boilerplate."""
    found = set()
    for row in read_rows(path):
        speaker = _SPEAKERS.get(as_text(_item(row).get("type")))
        if speaker and row.get("type") == "event_msg":
            found.add(speaker)
        if len(found) == 2:
            break
    return found


def _own_rows(rows: Iterable[JsonRow], of_sub_agent: bool) -> Iterator[JsonRow]:
    """Skips the rows of Codex's own helpers, and the copied rows with which a fork may start."""
    session, copied_at = "", None
    for row in rows:
        if row.get("type") == "session_meta":
            header = _item(row)
            if "subagent" in as_row(header.get("source")) and not of_sub_agent:
                return
            session = session or as_text(header.get("id"))
            if header.get("forked_from_id") or header.get("id") != session:
                copied_at = _seconds(row)
        elif copied_at:
            turn, now = _turn(row), _seconds(row)
            is_new_turn = _UUID7.match(turn) and turn[:13] >= session[:13]
            is_burst = 0 <= now - copied_at < _COPYING_GAP_SECONDS
            copied_at = now if is_burst and not is_new_turn else None
        if not copied_at:
            yield row


def _seconds(row: JsonRow) -> float:
    try:
        return datetime.fromisoformat(as_text(row.get("timestamp"))).timestamp()
    except (ValueError, OverflowError, OSError):
        return 0


def _words(item: JsonRow) -> str:
    return "\n".join(texts(item.get("message") or item.get("content")))


def _typed(item: JsonRow) -> str:
    parts = texts(item.get("message") or item.get("content"))
    return "\n".join(_EDITOR_STATE.sub("", part) for part in parts if not _NOT_TYPED.match(part))


def _call(item: JsonRow) -> str:
    given = item.get("arguments") or item.get("action") or item.get("input")
    name = as_text(item.get("name")) or "shell"
    if (namespace := as_text(item.get("namespace"))).startswith("mcp__"):
        name = f"{namespace.rstrip('_')}__{name}"
    # The input of `exec` is a script, which runs commands.
    return call_text(name, {"cmd": given} if name == "exec" else parse_row(as_text(given)) or given)


def _outcome(output: object) -> tuple[str, CallStatus]:
    text = "\n".join(texts(as_row(output).get("content", output)))
    if _REFUSAL.match(text):
        return "", "denied"
    if header := _HEADER.match(text):
        code = _EXIT_CODE.search(header[1])
        return _ended(text[header.end() :], code and code[1])
    fields = parse_row(text)
    if "exit_code" in (metadata := as_row(fields.get("metadata"))):
        return _ended(as_text(fields.get("output")), metadata["exit_code"])
    has_failed = _FAILURE.match(text) or as_row(output).get("success") is False
    return text, "failed" if has_failed or fields.get("isError") else "ok"


def _ended(text: str, code: object) -> tuple[str, CallStatus]:
    return (text, "ok") if code in (None, 0, "0") else (f"Exit code {code}\n{text}", "failed")


def _command(item: JsonRow, calls: PendingCalls, stamp: str) -> Iterator[TranscriptEntry]:
    """Reads the only event that has the exit code of a script's command, or a poll's command."""
    call_id = as_text(item.get("id"))
    if call_id in calls.waiting:
        return  # its output follows
    for other, text in calls.waiting.items():
        if text.startswith(("exec: ", "write_stdin: ")):
            calls.waiting[other] = ""
    result, status = _ended(as_text(item.get("aggregated_output")), item.get("exit_code"))
    calls.start(call_id, call_text("exec_command", item))
    yield from calls.finish(
        call_id, result, "denied" if item.get("status") == "declined" else status, stamp
    )
