"""What brings a copy of a playbook, such as a search index, up to date, a page at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from ace_agent.schemas.bullet import Bullet, parse_bullet
from ace_agent.store.head import Head
from ace_agent.store.tables import BULLET_JSON, bullets, commits, erased_positions

PAGE = 500  # bullets; about as many as a question can wait for
_MOST_SCANNED = 50_000

_OURS = bullets.c.playbook_id == sa.bindparam("playbook")
_ROWS = sa.select(bullets.c.position, BULLET_JSON).where(_OURS)
_IS_CHANGED = bullets.c.version > sa.bindparam("since")
_CHANGED = _ROWS.where(_IS_CHANGED).limit(PAGE + 1)
_CHANGED_COUNT = sa.select(sa.func.count()).where(_OURS, _IS_CHANGED)
_PAGE = _ROWS.where(bullets.c.position > sa.bindparam("after")).order_by("position").limit(PAGE)
_ACTIVE_PAGE = _PAGE.where(bullets.c.status == "active")
# Not by the index of versions, whose rows would all be sorted again for each page.
_CHANGED_PAGE = _PAGE.where(bullets.c.version + 0 > sa.bindparam("since"))
_STAMP = sa.select(commits.c.stamp).where(
    commits.c.playbook_id == sa.bindparam("playbook"), commits.c.version == sa.bindparam("version")
)
_ERASED = sa.select(erased_positions.c.position).where(
    erased_positions.c.playbook_id == sa.bindparam("playbook"),
    erased_positions.c.version > sa.bindparam("since"),
)


class Mark(NamedTuple):
    """How far a copy has come. While `after` is set, later positions are still as of `since`."""

    version: int = 0
    stamp: str = ""
    erasures: int = 0
    since: int = 0
    after: int | None = None

    def has_reached(self, head: Head) -> bool:
        return self.after is None and self.stamp == head.stamp


@dataclass(frozen=True)
class Page:
    """Empty the copy if `from_scratch`, drop what is `erased`, and then take the `bullets`."""

    mark: Mark  # where that leaves it
    bullets: Sequence[tuple[int, Bullet]] = ()  # by position; an inactive one is to go
    erased: Sequence[int] = ()
    from_scratch: bool = False


def next_page(connection: sa.Connection, head: Head, mark: Mark) -> Page:
    """A row may be newer than the page's mark. It then comes again with the next version."""
    ours = {"playbook": head.id}
    goal = Mark(head.version, head.stamp, head.erasures)
    if connection.scalar(_STAMP, ours | {"version": mark.version}) == mark.stamp:
        if mark.after is not None:
            query = _CHANGED_PAGE if mark.since else _ACTIVE_PAGE
            return _page(connection, query, head, mark)
        changed = ours | {"since": mark.version}
        has_erasures = head.erasures != mark.erasures
        erased = connection.scalars(_ERASED, changed).all() if has_erasures else []
        if len(rows := connection.execute(_CHANGED, changed).all()) <= PAGE:
            return Page(goal, [(row[0], parse_bullet(row[1])) for row in rows], erased)
        # After a large rollback, what is left is quicker to copy than what has gone.
        if head.active > (connection.scalar(_CHANGED_COUNT, changed) or 0) // 2:
            return Page(goal._replace(since=mark.version, after=0), erased=erased)
    if head.active >= PAGE:
        return Page(goal._replace(after=0), from_scratch=True)
    first = _page(connection, _ACTIVE_PAGE, head, goal._replace(after=0))
    return Page(first.mark, first.bullets, from_scratch=True)


def page_of_all(connection: sa.Connection, head: Head, mark: Mark) -> Page:
    """The next bullets by position, inactive ones included."""
    return _page(connection, _PAGE, head, mark)


def holding_words(
    connection: sa.Connection, head: Head, words: Sequence[str], limit: int, *, since: int
) -> list[Bullet]:
    """A rough search of the newest bullets, for while no index is ready.

    They are active, or else changed after the version `since`. A longer word counts for more.
    """
    last = sa.select(sa.func.max(bullets.c.position)).where(_OURS).scalar_subquery()
    held = (sa.case((_holds(connection, word), len(word)), else_=0) for word in words)
    score = sum(held, sa.literal_column("0", sa.Integer)).label("score")
    query = sa.select(BULLET_JSON, score).where(
        _OURS,
        bullets.c.position > last - _MOST_SCANNED,
        (bullets.c.status + "" == "active") | (bullets.c.version + 0 > since),
    )
    rows = connection.execute(query.order_by(score.desc()).limit(limit), {"playbook": head.id})
    return [parse_bullet(data) for data, found in rows if found]


def _holds(connection: sa.Connection, word: str) -> sa.ColumnElement[bool]:
    """SQLite's LIKE ignores case by itself, and is several times quicker without lower()."""
    pattern = f"%{word}%"
    is_sqlite = connection.dialect.name == "sqlite"
    return BULLET_JSON.like(pattern) if is_sqlite else BULLET_JSON.ilike(pattern)


def _page(connection: sa.Connection, query: sa.Select[int, str], head: Head, mark: Mark) -> Page:
    place = {"playbook": head.id, "since": mark.since, "after": mark.after}
    rows = [(row[0], parse_bullet(row[1])) for row in connection.execute(query, place)]
    return Page(mark._replace(after=rows[-1][0] if len(rows) == PAGE else None), rows)
