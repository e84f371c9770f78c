"""Claude Code's transcript format."""

import re
from collections.abc import Iterator
from pathlib import Path

from ace_agent.integrations.coding_agents.host_commands import is_playbook_command
from ace_agent.integrations.coding_agents.transcript_entries import (
    CallStatus,
    JsonRow,
    PendingCalls,
    TranscriptEntry,
    as_row,
    as_text,
    blocks,
    call_text,
    message_entry,
    read_rows,
    texts,
)

_NOT_CONVERSATION = (
    "isMeta",
    "isCompactSummary",
    "isVisibleInTranscriptOnly",
    "isApiErrorMessage",
)
# The host writes these in the user's name. Older versions do not flag them.
_NOT_TYPED = re.compile(
    r"\s*(?:<(?:(?:local-)?command-\w+|bash-\w+|[\w-]+-(?:notification|hook)|teammate-message)[ >]"
    r"|\[Request interrupted by user|This session is being continued from|Caveat: The messages)"
)
_SLASH_COMMAND = re.compile(
    r"(?s)\s*(?=<command-).*?<command-name>/?(.*?)</command-name>(?:.*?<command-args>(.*)</command-args>)?"
)
# Their arguments set the host up, and ask nothing of the agent.
_HOSTS_OWN = re.compile(
    r"add-dir|agents|color|compact|config|context|copy|effort|export|fast|hooks|ide|log(?:in|out)"
    r"|mcp|memory|model|output-style|permissions|plugins?|rename|resume|rewind|sandbox|theme|usage"
)
_EDITOR_STATE = re.compile(r"\A\s*(?:<(ide_\w+)>.*?</\1>\s*)+", re.DOTALL)
_REFUSAL = re.compile(
    r"The user doesn't want to|Permission .{0,40} The tool use was rejected"
    r"|(?:Exit code \d+\n)?\[Request interrupted by user"
)
_REASON = re.compile(r"(?is)(?:user said|reason for the rejection):(.*?)(?:\n\nNote: The user|\Z)")


def identify(row: JsonRow) -> tuple[str, str] | None:
    """Returns the session's id and folder, which may be empty, if this host wrote the row."""
    is_message = row.get("type") in ("user", "assistant") and "content" in as_row(
        row.get("message")
    )
    if is_message or ("type" in row and ("sessionId" in row or "leafUuid" in row)):
        return as_text(row.get("sessionId")), as_text(row.get("cwd"))
    return None


def is_sub_agent(first: JsonRow) -> bool:
    """Tells from the first row that names the session's folder."""
    return bool(first.get("isSidechain") and first.get("agentId"))


def entries(path: Path, session: str, *, of_sub_agent: bool) -> Iterator[TranscriptEntry]:
    calls = PendingCalls()
    for number, row in enumerate(read_rows(path)):
        is_anothers = row.get("isSidechain") and not of_sub_agent
        if is_anothers or any(row.get(flag) for flag in _NOT_CONVERSATION):
            continue
        stamp = as_text(row.get("uuid")) + as_text(row.get("timestamp")) or f"{session}:{number}"
        said, attached = as_row(row.get("message")), as_row(row.get("attachment"))
        if row.get("type") == "assistant" and said.get("model") != "<synthetic>":
            yield from message_entry("assistant", "\n".join(texts(said.get("content"))), stamp)
            for block in blocks(said.get("content")):
                if block.get("type") == "tool_use":
                    text = call_text(as_text(block.get("name")), block.get("input"))
                    calls.start(as_text(block.get("id")), text)
        elif row.get("type") == "user":
            for block in blocks(said.get("content")):
                if block.get("type") == "tool_result":
                    yield from _result(block, row, calls, stamp)
            yield from _prompt(said.get("content"), row, stamp)
        elif attached.get("type") == "queued_command":  # typed while the agent was working
            yield from _prompt(attached.get("prompt"), attached, stamp)


def _prompt(content: object, row: JsonRow, stamp: str) -> Iterator[TranscriptEntry]:
    if as_row(row.get("origin")).get("kind", "human") == "human" and not row.get("isMeta"):
        yield from message_entry(
            "user", "\n".join(filter(None, map(_typed, texts(content)))), stamp
        )


def _typed(text: str) -> str:
    if command := _SLASH_COMMAND.match(text):
        line = f"/{command[1]} {command[2] or ''}".strip()
        # Only a command that becomes a prompt starts with its message.
        has_task = (command[2] or "").strip() or text.lstrip().startswith("<command-message>")
        is_request = has_task and not _HOSTS_OWN.fullmatch(command[1])
        return line if is_request or is_playbook_command(line) else ""
    return "" if _NOT_TYPED.match(text) else _EDITOR_STATE.sub("", text)


def _result(
    block: JsonRow, row: JsonRow, calls: PendingCalls, stamp: str
) -> Iterator[TranscriptEntry]:
    text, reason = "\n".join(texts(block.get("content"))), None
    status: CallStatus = "failed" if block.get("is_error") else "ok"
    if status == "failed" and _REFUSAL.match(text):
        text, status, reason = "", "denied", _REASON.search(text)
    elif as_row(row.get("toolUseResult")).get("interrupted"):
        status = "denied"
    text = re.sub("</?tool_use_error>", "", text)
    yield from calls.finish(as_text(block.get("tool_use_id")), text, status, stamp)
    if reason:
        yield from message_entry("user", reason[1], stamp)
