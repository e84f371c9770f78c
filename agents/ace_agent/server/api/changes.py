"""One shape for a change to a bullet, whether it is made, logged or only proposed."""

from dataclasses import replace
from typing import Self

from pydantic import BaseModel, Field

from ace_agent.learning.provenance import describe_entry
from ace_agent.playbook.changes import Change, ChangeKind
from ace_agent.store.commit import Commit, log_row
from ace_agent.store.history import LogEntry

_MOST_IN_RECEIPT = 25


class BulletChange(BaseModel):
    bullet_id: str
    kind: ChangeKind
    text: str
    old_text: str | None = Field(description="If the bullet was rewritten.")
    is_edit: bool = Field(description="It did more than count votes, so it can be undone.")
    summary: str = Field(description="What else changed, in words.")

    @classmethod
    def logged(cls, entry: LogEntry, text: str) -> Self:
        rest = {name: value for name, value in entry.after.items() if name != "content"}
        if entry.kind == "add":
            marks = [rest["evidence"], rest["section"], "pinned" if rest["pinned"] else ""]
            marks.append("" if rest["status"] == "active" else rest["status"])
            summary = ", ".join(filter(None, marks))
        elif rest.keys() <= {"revision", "updated_at", "sources"} and "content" in entry.after:
            summary = ""
        else:
            summary = describe_entry(replace(entry, after=rest))
        return cls(
            bullet_id=entry.bullet_id,
            kind=entry.kind,
            text=text,
            old_text=entry.before.get("content"),
            is_edit=entry.kind != "tag" or "pinned" in entry.after,
            summary=summary,
        )

    @classmethod
    def of(cls, change: Change) -> Self:
        return cls.logged(LogEntry(0, "", "", None, **log_row(change)), change.after.content)


class Committed(BaseModel):
    version: int = Field(description="The playbook's, after the action.")
    changed: int = Field(description="How many bullets. With 0, there is no new version.")
    changes: list[BulletChange] = Field(description=f"The first {_MOST_IN_RECEIPT}.")

    @classmethod
    def of(cls, commit: Commit) -> Self:
        first = [BulletChange.of(change) for change in commit.changes[:_MOST_IN_RECEIPT]]
        return cls(version=commit.version, changed=len(commit.changes), changes=first)
