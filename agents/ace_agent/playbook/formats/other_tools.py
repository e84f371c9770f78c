"""Other tools' JSON entries as the fields of a bullet. None brings evidence or a pin."""

from typing import Any

from ace_agent.playbook.formats.entries import MAX_COUNT
from ace_agent.playbook.playbook import TAGS

Entry = dict[str, Any]

_HARMFUL_WEIGHT = 3


def ace_adk(entry: Entry) -> Entry:
    """Kayba's first format has the same fields, and adds a status."""
    names = ("id", "section", "content", *TAGS, "created_at", "updated_at")
    fields = {name: entry[name] for name in names if entry.get(name) is not None}
    if entry.get("active") in (False, "false") or entry.get("status") not in (None, "active"):
        fields |= {"status": "removed", "note": "inactive in the imported file"}
    return fields


def kayba(entry: Entry) -> Entry:
    # Version 2 may record an issue that has no insight yet.
    content = entry.get("insight") or entry.get("content") or entry.get("issue")
    counters = {tag: entry.get(f"{tag}_count", entry.get(tag)) for tag in TAGS}
    cases = entry.get("occurrences") or entry.get("sources")
    questions = [entry.get("issue")]
    if isinstance(cases, list):
        questions += (case.get("sample_question") for case in cases if isinstance(case, dict))
    distinct = dict.fromkeys(q for q in questions if isinstance(q, str) and q not in ("", content))
    sources = [{"question": question} for question in distinct]
    return {**ace_adk({**entry, **counters, "content": content}), "sources": sources}


def key_point(entry: Entry) -> Entry:
    try:
        score = round(float(entry.get("score") or 0))
    except (TypeError, ValueError, OverflowError):
        raise ValueError("score is not a number") from None
    if abs(score) > MAX_COUNT:
        raise ValueError(f"score is beyond ±{MAX_COUNT:,}")
    # The nearest count of harmful tags: rounding up would retire a point that scores only -4.
    harmful = max(1, round(-score / _HARMFUL_WEIGHT)) if score < 0 else 0
    fields = {"id": entry.get("name"), "content": entry.get("text", entry.get("content"))}
    return ace_adk({**entry, **fields, "helpful": max(0, score), "harmful": harmful})
