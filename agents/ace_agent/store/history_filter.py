"""Narrowing a long history to the versions that someone is looking for."""

from datetime import date
from typing import Annotated, Literal

import sqlalchemy as sa
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from ace_agent.schemas.text import Text
from ace_agent.store.head import playbook_id
from ace_agent.store.tables import changes, commits

_REASON = commits.c.reason
_IS_EDIT = (changes.c.kind != "tag") | changes.c.after["pinned"].as_string().is_not(None)
HAS_EDIT = sa.exists().where(
    changes.c.playbook_id == commits.c.playbook_id, changes.c.version == commits.c.version, _IS_EDIT
)
_SOURCES = {
    "learning": _REASON.in_(["reflection", "curation", "retrial", "narrowing", "refine"]),
    "review": _REASON == "approval",
    "training": _REASON == "train",
    "file": _REASON.in_(["import", "sync"]),
    "person": _REASON.in_(["add", "edit", "remove", "restore", "pin", "unpin", "clear"])
    | _REASON.startswith("undo ")
    | _REASON.startswith("rollback "),
}
Day = Annotated[date | None, BeforeValidator(lambda day: day or None)]  # a form sends ""


class HistoryFilter(BaseModel):
    bullet: Annotated[Text, AfterValidator(lambda typed: typed.strip("[] \t"))] = Field(
        default="", max_length=500, description="An id."
    )
    source: Literal["", "learning", "review", "training", "file", "person"] = ""
    since: Day = Field(default=None, description="The first day, in UTC.")
    until: Day = Field(default=None, description="The last day, in UTC.")
    edits_only: bool = Field(default=False, description="Leave out what only counted votes.")

    def conditions(self, playbook: str) -> list[sa.ColumnElement[bool]]:
        found: list[sa.ColumnElement[bool]] = []
        day = sa.func.substr(commits.c.created_at, 1, 10)
        if self.bullet:
            touched = sa.select(changes.c.version).where(
                changes.c.playbook_id == playbook_id(playbook), changes.c.bullet_id == self.bullet
            )
            found.append(commits.c.version.in_(touched.correlate(None)))
        if self.edits_only:
            of_bullet = [changes.c.bullet_id == self.bullet] if self.bullet else []
            found.append(HAS_EDIT.where(*of_bullet))
        if self.source:
            found.append(_SOURCES[self.source])
        if self.since:
            found.append(day >= self.since.isoformat())
        if self.until:
            found.append(day <= self.until.isoformat())
        return found
