"""A bullet's life as it would have been without some experiences."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from ace_agent.schemas.bullet import COUNTERS
from ace_agent.store.commit import replayed
from ace_agent.store.history import LogEntry

Fields = dict[str, Any]
_WORDING = ("content", "section")
# These only bring a text back or reword it: they are no second source for it.
_ECHOES = ("rollback", "refine", "reflection")


def life_without(
    log: Sequence[LogEntry], forgotten: Collection[str]
) -> Iterator[tuple[int, Fields]]:
    """Each version that still changes the bullet, and its fields then.

    A text stays if a person or another experience wrote it too. Having used it is not enough.
    """
    actual: Fields = {}
    kept: Fields = {}
    tainted: set[str] = set()
    for entry in log:
        earlier, actual = actual, replayed(actual, entry.after)
        is_reworded = "content" in entry.after
        if entry.experience_id in forgotten:
            if is_reworded and actual["content"] != kept.get("content"):
                tainted.add(actual["content"])
            continue
        if _teaches(entry):
            tainted.discard(actual["content"])
        elif is_reworded and entry.reason == "refine" and earlier.get("content") in tainted:
            tainted.add(actual["content"])
        is_clean = actual["content"] not in tainted
        if not (kept or is_clean):
            continue
        state = kept or actual | dict.fromkeys(COUNTERS, 0)
        state = state | {name: actual[name] for name in entry.after if name not in _WORDING}
        for name in COUNTERS:
            state[name] = max(0, kept.get(name, 0) + actual[name] - earlier.get(name, 0))
        if is_clean or (not is_reworded and "section" in entry.after):
            state["section"] = actual["section"]
        if is_clean:
            state["content"] = actual["content"]
        sources = actual["sources"] if is_clean else kept["sources"]
        state["sources"] = [s for s in sources if s["experience_id"] not in forgotten]
        if state != kept:
            kept = state
            yield entry.version, kept


def _teaches(entry: LogEntry) -> bool:
    if "content" in entry.after:
        return not entry.reason.startswith(_ECHOES)
    # Adding a text that is there already counts as a vote.
    return entry.reason in ("curation", "approval", "add") and "status" not in entry.after
