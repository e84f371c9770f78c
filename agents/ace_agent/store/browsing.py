"""Finding playbooks and bullets, a page at a time."""

from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel, Field

from ace_agent.base.text import storable
from ace_agent.schemas.bullet import Bullet, Evidence, Status
from ace_agent.schemas.text import Text
from ace_agent.store.database import Database
from ace_agent.store.head import playbook_id
from ace_agent.store.queue import is_child_of
from ace_agent.store.search_terms import holding
from ace_agent.store.tables import bullets, held, playbooks

_NEWEST = bullets.c.position.desc()
_ORDERS: dict[str, list[sa.ColumnElement[Any]]] = {
    "newest": [_NEWEST],
    "oldest": [bullets.c.position],
    "helpful": [bullets.c.data["helpful"].as_float().desc(), _NEWEST],
    "harmful": [bullets.c.data["harmful"].as_float().desc(), _NEWEST],
}


class BulletFilter(BaseModel):
    q: Text = Field(
        default="", max_length=500, description='Words or "phrases" in the text, section or id.'
    )
    status: Status | Literal["pinned", "inactive", "any"] = "active"
    evidence: Evidence | Literal[""] = ""
    section: Text = ""
    order: Literal["newest", "oldest", "helpful", "harmful"] = "newest"


@dataclass(frozen=True)
class PlaybookSummary:
    name: str
    version: int
    bullets: int
    held: int


def find_bullets(
    database: Database, playbook: str, wanted: BulletFilter, rows: slice
) -> list[Bullet]:
    """In the store, and not the search index, which has only active bullets and cannot page."""
    order = _ORDERS[wanted.order]
    if wanted.status == "inactive" and wanted.order == "newest":
        order = [(bullets.c.position + 0).desc()]  # or SQLite reads every active bullet too
    # Positions first: sorting whole rows takes twice as long.
    positions = sa.select(bullets.c.position).where(*_matching(playbook, wanted)).correlate(None)
    query = sa.select(bullets.c.data).where(
        bullets.c.playbook_id == playbook_id(playbook),
        bullets.c.position.in_(positions.order_by(*order).slice(rows.start, rows.stop)),
    )
    query = query.order_by(*order)
    with database.reading() as connection:
        return [Bullet.model_validate(data) for data in connection.scalars(query)]


def count_bullets(database: Database, playbook: str, wanted: BulletFilter) -> int:
    query = sa.select(sa.func.count()).where(*_matching(playbook, wanted))
    with database.reading() as connection:
        return connection.scalar(query) or 0


def _matching(playbook: str, wanted: BulletFilter) -> list[sa.ColumnElement[bool]]:
    content = bullets.c.data["content"].as_string()
    found = [bullets.c.playbook_id == playbook_id(playbook), _with_status(wanted.status)]
    found += holding(bullets.c.id + " " + bullets.c.section + " " + content, wanted.q)
    if wanted.section:
        found.append(bullets.c.section == wanted.section)
    if wanted.evidence:
        found.append(bullets.c.data["evidence"].as_string() == wanted.evidence)
    return found


def count_children(database: Database, playbook: str) -> int:
    """The playbooks of its agents and users."""
    with database.reading() as connection:
        return connection.scalar(sa.select(sa.func.count()).where(is_child_of(playbook))) or 0


def find_playbooks(database: Database, words: str, rows: slice) -> list[PlaybookSummary]:
    """Those with lessons to review first, then by name."""
    waiting = sa.select(sa.func.count()).where(held.c.playbook_id == playbooks.c.id)
    to_review = waiting.scalar_subquery().label("held")
    query = sa.select(playbooks.c.name, playbooks.c.version, playbooks.c.active, to_review)
    query = query.where(*holding(playbooks.c.name, storable(words)))
    query = query.order_by(to_review.desc(), playbooks.c.name).slice(rows.start, rows.stop)
    with database.reading() as connection:
        return [PlaybookSummary(*row) for row in connection.execute(query)]


def _with_status(status: str) -> sa.ColumnElement[bool]:
    is_active = bullets.c.status == "active"
    return {
        "any": sa.true(),
        "inactive": bullets.c.status.in_(["removed", "retired", "archived"]),
        "pinned": is_active & bullets.c.standing.is_(None),  # see Scoring.standing
    }.get(status, bullets.c.status == status)
