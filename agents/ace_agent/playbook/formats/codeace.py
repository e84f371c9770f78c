"""Reads the entries of CodeACE's playbooks: its bullets, and the turns of its earlier versions."""

from typing import Any

from ace_agent.base.text import fenced
from ace_agent.playbook.formats.entries import PlaybookFile, Remark, checked_bullet, file_scope
from ace_agent.playbook.rules import MAX_CONTENT_CHARS
from ace_agent.text_files import LineError

NAME = "a CodeACE playbook"
LESSON_KEYS = ("insights", "learned_strategies")
Entry = dict[str, Any]


def is_entry(entry: Any) -> bool:
    return isinstance(entry, dict) and (_is_turn(entry) or "source_session_id" in entry)


def add(entry: Entry, line: int, file: PlaybookFile) -> None:
    """Adds an entry's bullets to `file`. CodeACE allows longer texts, which are left out."""
    found = _turn(entry, line) if _is_turn(entry) else [_bullet(entry, line, file)]
    if not found:
        file.skipped.append(Remark(line, line, "a turn with no insight or strategy"))
    for fields in found:
        content = fields["content"] or ""
        if isinstance(content, str) and not 0 < len(content.strip()) <= MAX_CONTENT_CHARS:
            reason = f"a lesson that is empty, or over {MAX_CONTENT_CHARS:,} characters"
            file.skipped.append(Remark(line, line, reason))
        else:
            given = {name: value for name, value in fields.items() if value is not None}
            file.bullets.append(checked_bullet(given, line))


def _is_turn(entry: Entry) -> bool:
    return "content" not in entry and any(key in entry for key in LESSON_KEYS)


def _bullet(entry: Entry, line: int, file: PlaybookFile) -> Entry:
    """A bullet's file patterns and code are kept apart from its text, and here they join it."""
    record, content = _object(entry.get("metadata")), entry.get("content")
    if isinstance(content, str) and content.strip():
        if patterns := _list(record, "related_file_patterns", line):
            content = f"{file_scope(patterns)}: {content}"
        whole = _with_code(content, _object(entry.get("code_content")))
        if len(whole) <= MAX_CONTENT_CHARS:
            content = whole
        elif whole != content:
            file.skipped.append(Remark(line, line, "a bullet's code, which is too long"))
    fields = {name: entry.get(name) for name in ("id", "section", "created_at", "updated_at")}
    counters = {"helpful": record.get("success_count"), "harmful": record.get("failure_count")}
    return fields | counters | {"content": content}


def _turn(entry: Entry, line: int) -> list[Entry]:
    """Each insight and strategy is a lesson. `patterns` only names what the turn did."""
    question = entry.get("user_query") or entry.get("context")
    shared = {
        "sources": [{"question": question}] if question and isinstance(question, str) else None,
        "created_at": entry.get("timestamp"),
        "updated_at": entry.get("timestamp"),
    }
    return [
        shared | {"content": lesson.get("content"), "section": lesson.get("category")}
        if isinstance(lesson, dict)
        else shared | {"content": lesson}
        for key in LESSON_KEYS
        for lesson in _list(entry, key, line)
    ]


def _with_code(content: str, code: Entry) -> str:
    kept = _object(code.get("Full") or code.get("Summary"))
    text = str(kept.get("code") or kept.get("summary") or "").strip()
    if text in content:
        return content
    path = f"`{kept['file_path']}`:\n" if kept.get("file_path") else ""
    return f"{content}\n\n{path}{fenced(text, str(kept.get('language') or ''))}"


def _object(value: Any) -> Entry:
    return value if isinstance(value, dict) else {}


def _list(entry: Entry, name: str, line: int) -> list[Any]:
    if not isinstance(value := entry.get(name) or [], list):
        raise LineError(line, f"{name} must be a list")
    return value
