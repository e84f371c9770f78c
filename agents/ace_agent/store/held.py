"""The lessons that wait for review."""

from collections.abc import Collection
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel

from ace_agent.base.text import one_line, storable
from ace_agent.errors import NotFoundError
from ace_agent.redaction import pseudonym
from ace_agent.schemas.bullet import Evidence, Source, Trial
from ace_agent.schemas.replies import DeltaOperation
from ace_agent.store.database import Database, insert_once
from ace_agent.store.experiences import Progress, advance, note_untaught
from ace_agent.store.head import lock_head, playbook_id
from ace_agent.store.queue import is_named
from ace_agent.store.tables import experiences, held, playbooks, seen

_MOST_CONTESTS = 2_000
Reason = Literal["review", "contested", "private", "conflict", "hurts"]


class HeldLesson(BaseModel):
    """One experience's checked delta."""

    id: str
    experience_id: str
    created_at: str
    operations: list[DeltaOperation]
    evidence: Evidence
    source: Source | None = None
    seen: dict[str, int] = {}  # the revisions that the Curator read
    verified: list[str] = []  # text keys
    trials: dict[str, Trial] = {}  # by text key
    outdated: dict[str, int] = {}  # see `Proposal`
    afresh: list[str] = []
    # Review mode holds it; it goes against other people; it quotes a user's question; a
    # synced file and the playbook both changed the bullet; or the holdout shows that it hurts.
    reason: Reason = "review"
    contests: dict[str, int] = {}  # the revision of each bullet that it goes against
    is_against_pinned: bool = False
    measured: str = ""  # how much it hurts, in words
    measured_text: str = ""  # the `text_mark` of the text that hurts

    def row(self) -> dict[str, Any]:
        keys = self.model_dump(include={"id", "experience_id", "created_at"})
        return keys | {"data": self.model_dump(mode="json")}


class HeldLessons:
    def __init__(self, database: Database, playbook: str) -> None:
        self._database, self._playbook = database, playbook
        self._ours = held.c.playbook_id == playbook_id(playbook)

    def hold(self, lesson: HeldLesson) -> None:
        """And mark its experience done, or raise `AlreadyLearned` and do neither."""
        with self._database.writing() as connection:
            head = lock_head(connection, self._playbook)
            advance(connection, head, Progress(lesson.experience_id, "done"))
            connection.execute(held.insert(), lesson.row() | {"playbook_id": head.id})

    def hold_once(self, lesson: HeldLesson) -> None:
        """One that no experience taught. Nothing happens if its id has ever been held."""
        known = (seen.c.playbook_id == playbook_id(self._playbook)) & (seen.c.key == lesson.id)
        with self._database.reading() as connection:
            if connection.scalar(sa.select(sa.exists().where(known))):
                return
        with self._database.writing() as connection:
            ours = {"playbook_id": lock_head(connection, self._playbook).id}
            if insert_once(connection, seen, ours | {"key": lesson.id}):
                connection.execute(held.insert(), ours | lesson.row())

    def amend(self, lesson: HeldLesson) -> None:
        """Nothing happens if it no longer waits."""
        update = held.update().where(self._ours, held.c.id == lesson.id)
        with self._database.writing() as connection:
            connection.execute(update, {"data": lesson.model_dump(mode="json")})

    def count(self) -> int:
        with self._database.reading() as connection:
            return connection.scalar(sa.select(sa.func.count()).where(self._ours)) or 0

    def oldest(self, limit: int) -> list[HeldLesson]:
        query = sa.select(held.c.data).where(self._ours).order_by(held.c.created_at)
        with self._database.reading() as connection:
            found = connection.scalars(query.limit(limit))
            return [HeldLesson.model_validate(data) for data in found]

    def contests(self, bullet_ids: Collection[str] | None = None) -> list[HeldLesson]:
        """Those that go against any of the bullets, or against any at all. Newest first."""
        is_contest = held.c.data["reason"].as_string() == "contested"
        query = sa.select(held.c.data).where(self._ours, is_contest)
        query = query.order_by(held.c.created_at.desc()).limit(_MOST_CONTESTS)
        with self._database.reading() as connection:
            return [
                HeldLesson.model_validate(data)
                for data in connection.scalars(query)
                if bullet_ids is None or data["contests"].keys() & bullet_ids
            ]

    def from_question(self, question: str) -> list[HeldLesson]:
        is_asked = held.c.data[("source", "question")].as_string() == question
        with self._database.reading() as connection:
            found = connection.scalars(sa.select(held.c.data).where(self._ours, is_asked))
            return [HeldLesson.model_validate(data) for data in found]

    def of_experience(self, experience_id: str) -> HeldLesson | None:
        query = sa.select(held.c.data).where(self._ours, held.c.experience_id == experience_id)
        with self._database.reading() as connection:
            data = connection.scalar(query)
        return HeldLesson.model_validate(data) if data else None

    def latest_of_session(self, session_id: str, user_id: str) -> str | None:
        """The id of the last lesson that came from this conversation."""
        query = sa.select(held.c.id).where(
            self._ours,
            held.c.experience_id == experiences.c.id,
            experiences.c.session_id == pseudonym(session_id),
            experiences.c.user_id == pseudonym(user_id),
        )
        with self._database.reading() as connection:
            found: str | None = connection.scalar(query.order_by(held.c.created_at.desc()).limit(1))
        return found

    def get(self, lesson_id: str) -> HeldLesson:
        query = sa.select(held.c.data).where(self._ours, held.c.id == storable(lesson_id))
        with self._database.reading() as connection:
            data = connection.scalar(query)
        if data is None:
            raise self._unknown(lesson_id)
        return HeldLesson.model_validate(data)

    def drop(self, lesson: HeldLesson, why: str) -> None:
        with self._database.writing() as connection:
            head = lock_head(connection, self._playbook)
            self.take(connection, lesson.id)
            note_untaught(connection, head, [lesson.experience_id], why)

    def take(self, connection: sa.Connection, lesson_id: str) -> None:
        """Of two reviewers, only one gets it."""
        delete = held.delete().where(self._ours, held.c.id == storable(lesson_id))
        if not connection.execute(delete).rowcount:
            raise self._unknown(lesson_id)

    def _unknown(self, lesson_id: str) -> NotFoundError:
        name = one_line(storable(lesson_id), 60)
        return NotFoundError(f"No lesson {name} waits for review in {self._playbook}.")


class ReviewQueue:
    """What waits in a playbook, and in those of its agents and its users."""

    def __init__(self, database: Database, playbook: str) -> None:
        self._database, self._playbook = database, playbook
        named = is_named(playbook, with_children=True)
        self._ours = (held.c.playbook_id == playbooks.c.id) & named

    def count(self) -> int:
        query = sa.select(sa.func.count(held.c.id)).where(self._ours)
        with self._database.reading() as connection:
            return connection.scalar(query) or 0

    def oldest(self, rows: slice) -> list[tuple[str, HeldLesson]]:
        """Each with the name of its playbook."""
        query = sa.select(playbooks.c.name, held.c.data).where(self._ours)
        query = query.order_by(held.c.created_at, held.c.id).slice(rows.start, rows.stop)
        with self._database.reading() as connection:
            return [
                (row[0], HeldLesson.model_validate(row[1])) for row in connection.execute(query)
            ]

    def playbook_of(self, lesson_id: str) -> str:
        """The parent, if no playbook holds it: asking that one gives the usual error."""
        query = sa.select(playbooks.c.name).where(self._ours, held.c.id == storable(lesson_id))
        with self._database.reading() as connection:
            return connection.scalar(query) or self._playbook
