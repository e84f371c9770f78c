"""Telling from a tool's event whether a command failed, and with what words."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_TAIL_BYTES = 300_000  # of Codex's transcript
_OUTPUT_CHARS = 1_000  # from each end
_SOUNDS_FAILED = (
    r"(?i)\b(?:error|failed|fatal|traceback|not found|no such file|denied"
    r"|exit(?:ed with)? code:? [1-9])"
)
# Any failure has these, so they tell nothing about which lesson it needs.
_USUAL_WORDS = r"(?i)\b(?:exit(?:ed)?|code|errors?|fail(?:s|ed|ure)?|run|line|\d{1,2})\b"


def failure_in(event: Mapping[str, str]) -> str:
    """Returns the command and its output, or an empty text if it did not fail."""
    output = event.get("error") or event.get("tool_response", "")
    if len(output) > 2 * _OUTPUT_CHARS:
        output = f"{output[:_OUTPUT_CHARS]} {output[-_OUTPUT_CHARS:]}"
    if event["hook_event_name"] == "PostToolUseFailure":
        has_failed = not event.get("is_interrupt")
    elif (code := _exit_code(event)) is not None:
        has_failed = code != 0
    else:
        has_failed = bool(re.search(_SOUNDS_FAILED, output))
    command = event.get("command", "")[:_OUTPUT_CHARS]
    return re.sub(_USUAL_WORDS, " ", f"{command}\n{output}") if has_failed else ""


def _exit_code(event: Mapping[str, str]) -> int | None:
    """Codex's event lacks it, but its transcript has just got a row with it."""
    path, call = Path(event.get("transcript_path", "")), event.get("tool_use_id", "").encode()
    if not (call and path.is_file()):
        return None
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        lines = file.read(_TAIL_BYTES).split(b"\n")
    for line in reversed(lines):
        if call in line and b'"exit_code"' in line:
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                payload = json.loads(line)["payload"]
                return int(payload.get("item", payload)["exit_code"])
    return None
