"""One named playbook in the database."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import sqlalchemy as sa

from ace_agent.playbook.playbook import Playbook
from ace_agent.playbook.rules import text_key
from ace_agent.schemas.bullet import Bullet
from ace_agent.store.commit import Commit, write_commit
from ace_agent.store.database import Database
from ace_agent.store.experiences import Experiences, Progress, advance
from ace_agent.store.head import Head, ensure_head, playbook_id, read_head
from ace_agent.store.tables import bullets, changes, commits

_IDS_PER_QUERY = 500


@dataclass
class Draft:
    """The bullets being edited. `commit` is filled in when the edit ends."""

    playbook: Playbook
    commit: Commit


@dataclass(frozen=True)
class Updates:
    """What brings a copy up to `head`: changed bullets, or all of them if `from_scratch`."""

    head: Head
    from_scratch: bool
    bullets: Iterator[tuple[int, Bullet]]  # with their positions


class StoredPlaybook:
    def __init__(self, database: Database, name: str) -> None:
        self.database = database
        self.name = name
        self.experiences = Experiences(database, name)

    def head(self) -> Head:
        with self.database.reading() as connection:
            return read_head(connection, self.name)

    def load(self) -> Playbook:
        """The whole playbook, inactive bullets included."""
        with self.database.reading() as connection:
            head = read_head(connection, self.name)
            found = _read(connection, _of(head).order_by(bullets.c.position))
        return Playbook(found, next_id=head.next_id, version=head.version)

    def get(self, ids: Collection[str]) -> list[Bullet]:
        """Those of the bullets that are active, in the order asked."""
        if not ids:
            return []
        with self.database.reading() as connection:
            found = _lookup(connection, read_head(connection, self.name), bullets.c.id, ids)
        return [found[i] for i in ids if i in found and found[i].status == "active"]

    def newest(self, limit: int, *, skip: int = 0) -> tuple[Head, list[Bullet]]:
        """Active bullets, newest first."""
        with self.database.reading() as connection:
            head = read_head(connection, self.name)
            query = _of(head).where(bullets.c.status == "active")
            query = query.order_by(bullets.c.position.desc()).limit(limit).offset(skip)
            return head, _read(connection, query)

    def section_sizes(self) -> dict[str, int]:
        """Active bullets per section, largest first."""
        query = (
            sa.select(bullets.c.section, sa.func.count())
            .where(bullets.c.playbook_id == playbook_id(self.name), bullets.c.status == "active")
            .group_by(bullets.c.section)
            .order_by(sa.func.count().desc(), bullets.c.section)
        )
        with self.database.reading() as connection:
            return {row[0]: row[1] for row in connection.execute(query)}

    def added_by(self, experience_id: str) -> list[str]:
        """The ids of the bullets that an experience added."""
        query = sa.select(changes.c.bullet_id).join(
            commits,
            (commits.c.playbook_id == changes.c.playbook_id)
            & (commits.c.version == changes.c.version),
        )
        query = query.where(
            commits.c.playbook_id == playbook_id(self.name),
            commits.c.experience_id == experience_id,
            changes.c.kind == "add",
        )
        with self.database.reading() as connection:
            return list(connection.scalars(query))

    @contextmanager
    def updates_since(self, version: int, stamp: str) -> Iterator[Updates]:
        """For a copy that was made at the commit with this version and stamp."""
        with self.database.reading() as connection:
            head = read_head(connection, self.name)
            ours = sa.select(commits.c.stamp).filter_by(playbook_id=head.id, version=version)
            from_scratch = connection.scalar(ours) != stamp
            query = sa.select(bullets.c.position, bullets.c.data).where(
                bullets.c.playbook_id == head.id,
                bullets.c.version > (0 if from_scratch else version),
            )
            rows = connection.execute(query)
            yield Updates(head, from_scratch, ((r[0], Bullet.model_validate(r[1])) for r in rows))

    @contextmanager
    def editing(
        self,
        reason: str,
        *,
        ids: Collection[str] = (),
        texts: Iterable[str] = (),
        progress: Progress | None = None,
    ) -> Iterator[Draft]:
        """Edit in one transaction; an exception undoes it all.

        The draft holds only the bullets with these `ids` or `texts`, so an edit costs the same at
        any size. Name every text that the edit may write, or a repeat goes unnoticed.

        `progress` moves an experience on in the same transaction. `AlreadyLearned` is raised if
        it has passed that stage.
        """
        keys = [text_key(text) for text in texts]
        with self.database.writing() as connection:
            head = ensure_head(connection, self.name)
            if progress:
                advance(connection, head, progress)
            before = _lookup(connection, head, bullets.c.id, ids)
            before |= _lookup(connection, head, bullets.c.text_key, keys)
            playbook = Playbook(before.values(), next_id=head.next_id, version=head.version)
            draft = Draft(playbook, Commit(head.version))
            yield draft
            draft.commit = write_commit(
                connection,
                head,
                before,
                playbook,
                reason=reason,
                experience_id=progress.experience_id if progress else None,
                stage=progress.stage if progress else None,
            )


def _of(head: Head) -> sa.Select[object]:
    return sa.select(bullets.c.data).where(bullets.c.playbook_id == head.id)


def _read(connection: sa.Connection, query: sa.Select[object]) -> list[Bullet]:
    return [Bullet.model_validate(data) for data in connection.scalars(query)]


def _lookup(
    connection: sa.Connection, head: Head, column: sa.ColumnElement[str], values: Collection[str]
) -> dict[str, Bullet]:
    wanted, found = list(values), []
    for start in range(0, len(wanted), _IDS_PER_QUERY):
        batch = wanted[start : start + _IDS_PER_QUERY]
        found += _read(connection, _of(head).where(column.in_(batch)))
    return {bullet.id: bullet for bullet in found}
