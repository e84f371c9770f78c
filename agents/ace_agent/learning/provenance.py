"""Why a bullet exists, and how it has fared."""

from ace_agent.base.text import one_line
from ace_agent.playbook.render import trial_in_words
from ace_agent.schemas.bullet import Bullet, Trial
from ace_agent.schemas.experience import Experience
from ace_agent.store.history import LogEntry
from ace_agent.store.playbooks import StoredPlaybook


def life_of(
    stored: StoredPlaybook, bullet: Bullet, limit: int
) -> list[tuple[LogEntry, Experience | None]]:
    """Its first change and its latest, each with the experience that caused it. Blocks."""
    entries = stored.history.of_bullet(bullet.id)
    if len(entries) > limit:
        del entries[1 : len(entries) - limit + 1]
    return [
        (entry, stored.experiences.get(entry.experience_id) if entry.experience_id else None)
        for entry in entries
    ]


def describe_entry(entry: LogEntry) -> str:
    before, after = entry.before, entry.after
    if entry.kind == "add":
        return f"added as {after['evidence']}: {one_line(after['content'])}"
    parts = [
        f"{tag} {after[tag] - before[tag]:+}"
        for tag in ("helpful", "harmful", "neutral")
        if tag in after
    ]
    if "content" in after:
        parts.append(f"rewritten: {one_line(after['content'])}")
    if "pinned" in after:
        parts.append("pinned" if after["pinned"] else "unpinned")
    parts += [f"now {after[name]}" for name in ("status", "evidence") if name in after]
    if after.get("trial"):
        parts.append(trial_in_words(Trial.model_validate(after["trial"])))
    if "section" in after:
        parts.append(f"moved to {after['section']}")
    if after.get("note"):
        parts.append(after["note"])
    return ", ".join(parts) or "sources changed"
