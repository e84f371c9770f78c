"""The bound on the queue: runs that only the model would judge give way to newer ones."""

from itertools import groupby

import sqlalchemy as sa

from ace_agent.schemas.experience import NOTE_PREFIX, SESSION_PREFIX, Priority
from ace_agent.store.database import Database, batches
from ace_agent.store.queue import UNFINISHED, is_named, unleased
from ace_agent.store.tables import experiences, playbooks

_runs = experiences.c
_WITHOUT_PEOPLE = UNFINISHED, _runs.priority > Priority.FEEDBACK.value
_SELF_JUDGED = (
    *_WITHOUT_PEOPLE,
    _runs.data["feedback"].as_string().is_(None),
    ~_runs.id.startswith(SESSION_PREFIX),
    ~_runs.id.startswith(NOTE_PREFIX),
)


def skip_excess(database: Database, most: int) -> dict[str, int]:
    """Leave so many self-judged runs waiting. Returns how many each playbook has lost.

    Failures stay before clean runs, and the playbook with the most loses its oldest first. A
    skipped run is still stored, and can get feedback.
    """
    place = sa.func.row_number().over(
        partition_by=[_runs.priority, _runs.playbook_id], order_by=_runs.created_at.desc()
    )
    waiting = sa.select(playbooks.c.name, _runs.playbook_id, _runs.id)
    waiting = waiting.join_from(experiences, playbooks).where(*_SELF_JUDGED, unleased())
    with database.reading() as connection:
        if (connection.scalar(sa.select(sa.func.count()).where(*_WITHOUT_PEOPLE)) or 0) <= most:
            return {}
        in_order = waiting.order_by(_runs.priority, place, _runs.created_at.desc())
        excess = sorted(map(tuple, connection.execute(in_order.offset(most))))
    return {
        name: _skip(database, playbook, [row[2] for row in rows])
        for (name, playbook), rows in groupby(excess, key=lambda row: row[:2])
    }


def count_skipped(database: Database, playbook: str | None = None) -> int:
    """Ever, in a playbook with those of its agents and users, or else in the whole store."""
    query = sa.select(sa.func.sum(playbooks.c.skipped))
    if playbook:
        query = query.where(is_named(playbook, with_children=True))
    with database.reading() as connection:
        return int(connection.scalar(query) or 0)


def _skip(database: Database, playbook: int, ids: list[str]) -> int:
    skip = experiences.update().where(_runs.playbook_id == playbook, UNFINISHED, unleased())
    skipped, ours = 0, playbooks.c.id == playbook
    for batch in batches(ids):
        with database.writing() as connection:
            # The playbook first, which is the order in which a commit takes its locks.
            connection.execute(
                sa.select(playbooks.c.id).where(ours).with_for_update(key_share=True)
            )
            done = skip.where(_runs.id.in_(batch)).values(stage="done", error=None)
            number = connection.execute(done).rowcount
            counted = playbooks.update().where(ours).values(skipped=playbooks.c.skipped + number)
            connection.execute(counted)
        skipped += number
    return skipped
