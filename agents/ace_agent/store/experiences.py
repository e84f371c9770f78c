"""Experiences, which are also the queue of what is still to be learned."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from ace_agent.schemas.bullet import now
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.replies import Reflection
from ace_agent.schemas.text import storable
from ace_agent.store.database import Database
from ace_agent.store.head import Head, ensure_head, playbook_id
from ace_agent.store.tables import experiences

Stage = Literal["recorded", "reflected", "done"]
_UNFINISHED = experiences.c.stage.in_(["recorded", "reflected"])


class AlreadyLearned(Exception):
    """Someone else took the experience through this stage first."""


@dataclass(frozen=True)
class Progress:
    experience_id: str
    stage: Literal["reflected", "done"]
    reflection: Reflection | None = None


@dataclass(frozen=True)
class Work:
    """A leased experience, with the reflection if an earlier attempt got that far."""

    experience: Experience
    reflection: Reflection | None = None


class Experiences:
    def __init__(self, database: Database, playbook: str) -> None:
        self._database = database
        self._playbook = playbook
        self._ours = experiences.c.playbook_id == playbook_id(playbook)
        self.inherited: Experiences | None = None  # a fork reads its original's too

    def record(self, experience: Experience, lease_seconds: float) -> Work | None:
        """Store an experience and lease it. None if it is learned, or being learned, already."""
        with self._database.writing() as connection:
            head = ensure_head(connection, self._playbook)
            same = experiences.c.id == experience.id
            if connection.scalar(sa.select(experiences.c.id).where(self._ours, same)):
                return self._claim(connection, same, lease_seconds)
            row = _row(head, experience, "recorded", time.time() + lease_seconds)
            connection.execute(experiences.insert(), row)
        return Work(experience)

    def get(self, experience_id: str) -> Experience | None:
        query = sa.select(experiences.c.data).where(self._ours, experiences.c.id == experience_id)
        with self._database.reading() as connection:
            data = connection.scalar(query)
        if data is None:
            return self.inherited.get(experience_id) if self.inherited else None
        return Experience.model_validate(data)

    def learned(self) -> list[Experience]:
        query = sa.select(experiences.c.data).where(self._ours, experiences.c.stage == "done")
        with self._database.reading() as connection:
            return [Experience.model_validate(data) for data in connection.scalars(query)]

    def adopt(self, learned: list[Experience]) -> None:
        """Keep experiences that a fork has learned from, unless they are here already."""
        with self._database.writing() as connection:
            head = ensure_head(connection, self._playbook)
            for experience in learned:
                same = sa.select(experiences.c.id).filter_by(playbook_id=head.id, id=experience.id)
                if not connection.scalar(same):
                    connection.execute(experiences.insert(), _row(head, experience, "done", 0))

    def recent_tasks(self, limit: int) -> list[str]:
        """Oldest first."""
        query = sa.select(experiences.c.data["task"].as_string()).where(self._ours)
        with self._database.reading() as connection:
            newest = connection.scalars(
                query.order_by(experiences.c.created_at.desc()).limit(limit)
            )
            return list(newest)[::-1]

    def seconds_held(self, experience_id: str | None = None) -> list[float]:
        """The rest of each lease on unfinished work, whose holder may be alive or dead."""
        query = sa.select(experiences.c.leased_until).where(self._ours, _UNFINISHED, ~_unleased())
        if experience_id:
            query = query.where(experiences.c.id == experience_id)
        with self._database.reading() as connection:
            return [until - time.time() for until in connection.scalars(query)]

    def claim(self, lease_seconds: float, *, skip: Collection[str] = ()) -> Work | None:
        """Lease the oldest unfinished experience that nobody holds."""
        with self._database.writing() as connection:
            return self._claim(connection, experiences.c.id.not_in(skip), lease_seconds)

    def release(self, experience_id: str, error: str) -> None:
        """Give up a lease after a failure, keeping the experience for a retry."""
        with self._database.writing() as connection:
            connection.execute(
                experiences.update().where(
                    self._ours, _UNFINISHED, experiences.c.id == experience_id
                ),
                {"leased_until": 0, "error": storable(error)},
            )

    def count_waiting(self) -> int:
        """How many experiences failed, or were left by a process that died."""
        query = sa.select(sa.func.count()).where(self._ours, _UNFINISHED, _unleased())
        with self._database.reading() as connection:
            return connection.scalar(query) or 0

    def _claim(
        self, connection: sa.Connection, which: sa.ColumnElement[bool], lease_seconds: float
    ) -> Work | None:
        query = experiences.select().where(self._ours, _UNFINISHED, _unleased(), which)
        row = connection.execute(query.order_by(experiences.c.created_at).limit(1)).first()
        if row is None:
            return None
        connection.execute(
            experiences.update().where(self._ours, experiences.c.id == row.id),
            {"leased_until": time.time() + lease_seconds, "attempts": row.attempts + 1},
        )
        reflection = Reflection.model_validate(row.reflection) if row.reflection else None
        return Work(Experience.model_validate(row.data), reflection)


def advance(connection: sa.Connection, head: Head, progress: Progress) -> None:
    """Move an experience on, inside the transaction that commits what it taught."""
    update = experiences.update().where(
        experiences.c.playbook_id == head.id,
        experiences.c.id == progress.experience_id,
        _UNFINISHED if progress.stage == "done" else experiences.c.stage == "recorded",
    )
    update = update.values(stage=progress.stage, error=None)
    if progress.reflection:
        update = update.values(reflection=progress.reflection.model_dump(mode="json"))
    if connection.execute(update).rowcount != 1:
        raise AlreadyLearned(progress.experience_id)


def _row(head: Head, experience: Experience, stage: Stage, until: float) -> dict[str, object]:
    return {
        "playbook_id": head.id,
        "id": experience.id,
        "created_at": now(),
        "session_id": experience.session_id,
        "user_id": experience.user_id,
        "data": experience.model_dump(mode="json", exclude_defaults=True),
        "stage": stage,
        "attempts": 1,
        "leased_until": until,
    }


def _unleased() -> sa.ColumnElement[bool]:
    return experiences.c.leased_until < time.time()
