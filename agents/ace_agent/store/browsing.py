"""Finding playbooks, bullets and runs, a page at a time."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import AwareDatetime, BaseModel, Field

from ace_agent.base.text import storable
from ace_agent.errors import InputError
from ace_agent.schemas.bullet import Bullet, Evidence, Status
from ace_agent.schemas.experience import Experience, Feedback
from ace_agent.schemas.text import Text
from ace_agent.store.database import Database
from ace_agent.store.experiences import KEPT
from ace_agent.store.head import playbook_id
from ace_agent.store.tables import bullets, experiences, held, playbooks

_MOST_WORDS = 12
_MOST_RATINGS = 40_000  # of each kind
_TERM = re.compile(r'(?<!\S)["“„]([^"“”]+)["“”]|(\S+)')
_NEWEST = bullets.c.position.desc()
_ORDERS: dict[str, list[sa.ColumnElement[Any]]] = {
    "newest": [_NEWEST],
    "oldest": [bullets.c.position],
    "helpful": [bullets.c.data["helpful"].as_float().desc(), _NEWEST],
    "harmful": [bullets.c.data["harmful"].as_float().desc(), _NEWEST],
}
Outcome = Literal["right", "wrong", "failed", "unjudged"]
_sibling = experiences.alias("sibling")
_SAME_RUN = sa.and_(
    _sibling.c.invocation_id == experiences.c.invocation_id,
    # `+ 0` keeps the planner off the indexes that start with the playbook.
    _sibling.c.playbook_id + 0 == experiences.c.playbook_id,
)
_IS_FIRST = ~sa.exists().where(_SAME_RUN, _sibling.c.created_at < experiences.c.created_at)
_LATEST = experiences.c.created_at.desc()
_SEARCHED = (
    *((name,) for name in ("task", "answer", "error", "served")),
    *(("feedback", name) for name in ("correct_answer", "comment")),
)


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
    query = sa.select(bullets.c.data).where(*_matching(playbook, wanted))
    query = query.order_by(*_ORDERS[wanted.order]).slice(rows.start, rows.stop)
    with database.reading() as connection:
        return [Bullet.model_validate(data) for data in connection.scalars(query)]


def count_bullets(database: Database, playbook: str, wanted: BulletFilter) -> int:
    query = sa.select(sa.func.count()).where(*_matching(playbook, wanted))
    with database.reading() as connection:
        return connection.scalar(query) or 0


def _matching(playbook: str, wanted: BulletFilter) -> list[sa.ColumnElement[bool]]:
    content = bullets.c.data["content"].as_string()
    found = [bullets.c.playbook_id == playbook_id(playbook), _with_status(wanted.status)]
    found += _holding(bullets.c.id + " " + bullets.c.section + " " + content, wanted.q)
    if wanted.section:
        found.append(bullets.c.section == wanted.section)
    if wanted.evidence:
        found.append(bullets.c.data["evidence"].as_string() == wanted.evidence)
    return found


def find_playbooks(database: Database, words: str, rows: slice) -> list[PlaybookSummary]:
    """Those with lessons to review first, then by name."""
    waiting = sa.select(sa.func.count()).where(held.c.playbook_id == playbooks.c.id)
    to_review = waiting.scalar_subquery().label("held")
    query = sa.select(playbooks.c.name, playbooks.c.version, playbooks.c.active, to_review)
    query = query.where(*_holding(playbooks.c.name, storable(words)))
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


def _holding(text: sa.ColumnElement[str], words: str) -> list[sa.ColumnElement[bool]]:
    """SQLite folds only ASCII, so other words are tried in each of their usual cases."""

    def cases(word: str) -> set[str]:
        return {word} if word.isascii() else {word, word.lower(), word.upper(), word.title()}

    return [
        sa.or_(*(text.icontains(case, autoescape=True) for case in cases(word)))
        for word in search_terms(words)
    ]


def search_terms(typed: str) -> list[str]:
    """A quoted phrase is one term, and an id may keep the brackets that it is served in."""
    terms = (" ".join(p.split()) or word.strip('[]"“”') or word for p, word in _TERM.findall(typed))
    return [term for term in terms if term][:_MOST_WORDS]


@dataclass(frozen=True)
class RecordedRun:
    invocation_id: str
    created_at: str
    outcome: Outcome
    experience: Experience  # its last part, which feedback is about
    feedback: list[Feedback]  # oldest first
    feedback_ids: list[str] = field(default_factory=list)  # the experience that each one is
    taught: list[str] = field(default_factory=list)  # by each of the last five


def _deciding(column: str) -> sa.ScalarSelect[Any]:
    """Of the row with the run's latest verdict: a comment that comes after changes nothing."""
    verdicts_first = sa.case((_sibling.c.outcome.in_(["right", "wrong"]), 0), else_=1)
    query = sa.select(_sibling.c[column]).where(_SAME_RUN)
    return query.order_by(verdicts_first, _sibling.c.created_at.desc()).limit(1).scalar_subquery()


_OUTCOME = sa.func.coalesce(_deciding("outcome"), "unjudged")
_IS_DECIDING = experiences.c.id == _deciding("id")


class RunFilter(BaseModel):
    outcome: Outcome | Literal[""] | None = None
    q: Text = Field(
        default="",
        max_length=500,
        description='Words or "phrases" in the question, the answer, the error or the feedback; '
        "or the id of the run, or of a bullet that it was served.",
    )
    as_of: AwareDatetime | None = Field(
        default=None, description="Leave out what came later, so that pages do not shift."
    )


def _runs(playbook: str, wanted: RunFilter) -> list[sa.ColumnElement[bool]]:
    """They hold for one row of each run."""
    which = (experiences.c.outcome == wanted.outcome) & _IS_DECIDING
    ours = playbook_id(playbook)
    found = [experiences.c.playbook_id == ours, KEPT, which if wanted.outcome else _IS_FIRST]
    if wanted.as_of:
        found.append(experiences.c.created_at <= _stamp(wanted.as_of))
    if wanted.q.strip():
        part = experiences.alias("part")
        text: sa.ColumnElement[str] = part.c.invocation_id
        for path in _SEARCHED:
            text = text + " " + sa.func.coalesce(part.c.data[path].as_string(), "")
        holding = sa.select(part.c.invocation_id).where(
            part.c.playbook_id + 0 == ours, *_holding(text, wanted.q)
        )
        found.append(experiences.c.invocation_id.in_(holding))
    return found


def _stamp(moment: datetime) -> str:
    try:
        return moment.astimezone(UTC).isoformat(timespec="microseconds")
    except OverflowError:
        raise InputError("That time is out of range.") from None


def count_runs(database: Database, playbook: str, wanted: RunFilter) -> int:
    query = sa.select(sa.func.count()).select_from(experiences).where(*_runs(playbook, wanted))
    with database.reading() as connection:
        return connection.scalar(query) or 0


def latest_runs(
    database: Database, playbook: str, wanted: RunFilter, rows: slice
) -> list[RecordedRun]:
    """Newest first; with an `outcome`, by when they got it."""
    ours = playbook_id(playbook)
    chosen = sa.select(experiences.c.invocation_id, _OUTCOME)
    chosen = chosen.where(*_runs(playbook, wanted)).order_by(_LATEST)
    with database.reading() as connection:
        page = connection.execute(chosen.slice(rows.start, rows.stop))
        outcomes = {row[0]: row[1] for row in page}
        parts = sa.select(experiences.c.created_at, experiences.c.data).where(
            experiences.c.invocation_id.in_(outcomes), experiences.c.playbook_id + 0 == ours, KEPT
        )
        found = connection.execute(parts.order_by(experiences.c.created_at)).all()
    runs: dict[str, RecordedRun] = {}
    for created_at, data in found:
        part = Experience.model_validate(data)
        # Feedback holds a copy of its run, which stands in if the run itself has expired.
        if part.run_id not in runs or not part.follows:
            runs[part.run_id] = RecordedRun(
                part.run_id, created_at, outcomes[part.run_id], part, []
            )
        if part.feedback:
            runs[part.run_id].feedback.append(part.feedback)
            runs[part.run_id].feedback_ids.append(part.id)
    return [runs[invocation_id] for invocation_id in outcomes]


def latest_outcomes(database: Database, playbook: str, limit: int) -> list[tuple[str, Outcome]]:
    """When each run began and how it went, oldest first. Expired runs count too."""
    query = sa.select(experiences.c.created_at, _OUTCOME)
    query = query.where(experiences.c.playbook_id == playbook_id(playbook), _IS_FIRST)
    with database.reading() as connection:
        found = connection.execute(query.order_by(_LATEST).limit(limit))
        return [(row[0], row[1]) for row in found][::-1]


def ratings(database: Database, playbook: str) -> list[tuple[str, Outcome]]:
    """Each judged run's latest verdict and its time, oldest first, without training's cases."""
    table = experiences.c
    query = sa.select(table.invocation_id, table.created_at, table.outcome).where(
        table.playbook_id == playbook_id(playbook),
        table.session_id.is_not(None) | (table.id != table.invocation_id),
    )
    query = query.order_by(_LATEST).limit(_MOST_RATINGS)
    with database.reading() as connection:
        right, wrong = (
            connection.execute(query.where(table.outcome == outcome)).all()
            for outcome in ("right", "wrong")
        )
    # Where one kind was cut off, the other must start there too.
    start = max((rows[-1][1] for rows in (right, wrong) if len(rows) == _MOST_RATINGS), default="")
    in_order = sorted([*right, *wrong], key=itemgetter(1))
    return sorted({run: (at, outcome) for run, at, outcome in in_order if at >= start}.values())
