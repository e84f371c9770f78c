"""One playbook's runs, each counted once.

A run has a row for each of its parts and for each piece of feedback, all with one `invocation_id`.
"""

from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from ace_agent.schemas.experience import Experience, Feedback
from ace_agent.store.database import Database
from ace_agent.store.experiences import KEPT
from ace_agent.store.head import playbook_id
from ace_agent.store.tables import experiences

Outcome = Literal["right", "wrong", "failed", "unjudged"]


@dataclass(frozen=True)
class Run:
    invocation_id: str
    created_at: str
    outcome: Outcome
    experience: Experience  # its last part, which feedback is about
    feedback: list[Feedback]  # oldest first


_sibling = experiences.alias("sibling")
_SAME_RUN = sa.and_(
    _sibling.c.invocation_id == experiences.c.invocation_id,
    # `+ 0` keeps the planner off the indexes that start with the playbook.
    _sibling.c.playbook_id + 0 == experiences.c.playbook_id,
)
_IS_FIRST = ~sa.exists().where(_SAME_RUN, _sibling.c.created_at < experiences.c.created_at)
_LATEST = experiences.c.created_at.desc()


def _deciding(column: str) -> sa.ScalarSelect[Any]:
    """Of the row with the run's latest verdict: a comment that comes after changes nothing."""
    verdicts_first = sa.case((_sibling.c.outcome.in_(["right", "wrong"]), 0), else_=1)
    query = sa.select(_sibling.c[column]).where(_SAME_RUN)
    return query.order_by(verdicts_first, _sibling.c.created_at.desc()).limit(1).scalar_subquery()


_OUTCOME = sa.func.coalesce(_deciding("outcome"), "unjudged")
_IS_DECIDING = experiences.c.id == _deciding("id")


def latest_runs(
    database: Database, playbook: str, outcome: Outcome | None, rows: slice
) -> list[Run]:
    """Newest first; with an `outcome`, by when they got it."""
    ours = playbook_id(playbook)
    which = (experiences.c.outcome == outcome) & _IS_DECIDING if outcome else _IS_FIRST
    chosen = sa.select(experiences.c.invocation_id, _OUTCOME)
    chosen = chosen.where(experiences.c.playbook_id == ours, KEPT, which).order_by(_LATEST)
    with database.reading() as connection:
        page = connection.execute(chosen.slice(rows.start, rows.stop))
        outcomes = {row[0]: row[1] for row in page}
        parts = sa.select(experiences.c.created_at, experiences.c.data).where(
            experiences.c.invocation_id.in_(outcomes), experiences.c.playbook_id + 0 == ours, KEPT
        )
        found = connection.execute(parts.order_by(experiences.c.created_at)).all()
    runs: dict[str, Run] = {}
    for created_at, data in found:
        part = Experience.model_validate(data)
        # Feedback holds a copy of its run, which stands in if the run itself has expired.
        if part.run_id not in runs or not part.follows:
            runs[part.run_id] = Run(part.run_id, created_at, outcomes[part.run_id], part, [])
        if part.feedback:
            runs[part.run_id].feedback.append(part.feedback)
    return [runs[invocation_id] for invocation_id in outcomes]


def latest_outcomes(database: Database, playbook: str, limit: int) -> list[tuple[str, Outcome]]:
    """When each run began and how it went, oldest first. Expired runs count too."""
    query = sa.select(experiences.c.created_at, _OUTCOME)
    query = query.where(experiences.c.playbook_id == playbook_id(playbook), _IS_FIRST)
    with database.reading() as connection:
        found = connection.execute(query.order_by(_LATEST).limit(limit))
        return [(row[0], row[1]) for row in found][::-1]
