"""Reading the change log, whole or in pages: one commit may hold 100,000 changes."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json

from ace_agent.errors import InputError
from ace_agent.playbook.changes import Change, ChangeKind
from ace_agent.redaction import pseudonym
from ace_agent.schemas.bullet import Bullet
from ace_agent.store.commit import replayed
from ace_agent.store.database import Database
from ace_agent.store.head import playbook_id, read_head
from ace_agent.store.history_filter import HAS_EDIT, HistoryFilter
from ace_agent.store.tables import BULLET_JSON, bullets, changes, commits, experiences

_MOST_EDITS = 1_000
_COMMIT = (commits.c.version, commits.c.created_at, commits.c.reason, commits.c.experience_id)
UNDO_PREFIX = "undo/"  # with a version, the key of the commit that takes it back
_undos = commits.alias()
_WAS_UNDONE = sa.select(
    sa.exists().where(
        commits.c.playbook_id == playbook_id(sa.bindparam("playbook")),
        commits.c.experience_id == sa.bindparam("id"),
        _undos.c.playbook_id == commits.c.playbook_id,
        _undos.c.experience_id == UNDO_PREFIX + sa.cast(commits.c.version, sa.Text),
    )
)


@dataclass(frozen=True)
class CommitSummary:
    version: int
    created_at: str
    reason: str
    experience_id: str | None
    changes: dict[str, int]  # by kind


@dataclass(frozen=True)
class LogEntry:
    """What one commit did to one bullet. `before` and `after` hold the fields that changed."""

    version: int
    created_at: str
    reason: str
    experience_id: str | None
    bullet_id: str
    kind: ChangeKind
    before: dict[str, Any]
    after: dict[str, Any]


class History:
    def __init__(self, database: Database, playbook: str) -> None:
        self._database = database
        self._playbook = playbook

    def commits(
        self,
        limit: int,
        *,
        up_to: int | None = None,
        skip: int = 0,
        wanted: HistoryFilter | None = None,
    ) -> list[CommitSummary]:
        """Newest first."""
        ours = playbook_id(self._playbook)
        query = sa.select(*_COMMIT).where(commits.c.playbook_id == ours).offset(skip)
        if wanted:
            query = query.where(*wanted.conditions(self._playbook))
        if up_to is not None:
            query = query.where(commits.c.version <= up_to)
        with self._database.reading() as connection:
            rows = connection.execute(query.order_by(commits.c.version.desc()).limit(limit))
            found = {row.version: CommitSummary(**row._asdict(), changes={}) for row in rows}
            counts = (
                sa.select(changes.c.version, changes.c.kind, sa.func.count())
                .where(changes.c.playbook_id == ours)
                .where(changes.c.version.in_(sa.bindparam("all", [*found], literal_execute=True)))
                .group_by(changes.c.version, changes.c.kind)
            )
            for version, kind, number in connection.execute(counts):
                found[version].changes[kind] = number
        return list(found.values())

    def of_bullet(self, bullet_id: str) -> list[LogEntry]:
        """Oldest first."""
        return self._entries(changes.c.bullet_id == bullet_id)

    def of_experience(self, experience_id: str) -> list[LogEntry]:
        ours = commits.c.playbook_id == playbook_id(self._playbook)
        named = sa.select(commits.c.version).where(ours, commits.c.experience_id == experience_id)
        # Versions first: in one query, SQLite would read the playbook's whole change log.
        with self._database.reading() as connection:
            versions = connection.scalars(named).all()
            which = changes.c.version.in_(versions)
            return log_entries(connection, self._playbook, which) if versions else []

    def made_together(self, version: int) -> list[int]:
        """The version, and the other one that its experience made, oldest first."""
        ours = commits.c.playbook_id == playbook_id(self._playbook)
        query = sa.select(commits.c.experience_id, commits.c.stage).where(ours)
        with self._database.reading() as connection:
            latest = read_head(connection, self._playbook).version
            if not 0 < version <= latest:
                raise InputError(f"There is no version {version}: the latest is {latest}.")
            row = connection.execute(query.filter_by(version=version)).one()
            same = sa.select(commits.c.version).where(
                ours, commits.c.experience_id == row.experience_id
            )
            return sorted(connection.scalars(same)) if row.stage else [version]

    def was_ever_undone(self, experience_id: str) -> bool:
        with self._database.glancing() as connection:
            key = {"playbook": self._playbook, "id": experience_id}
            return bool(connection.scalar(_WAS_UNDONE, key))

    def has_key(self, key: str) -> bool:
        named = sa.exists().where(
            commits.c.playbook_id == playbook_id(self._playbook), commits.c.experience_id == key
        )
        with self._database.reading() as connection:
            return bool(connection.scalar(sa.select(named)))

    def latest_edit(self) -> int | None:
        """The last version that did more than count votes."""
        return next(iter(self._edits(sa.true(), 1)), None)

    def edits_of_session(self, session_id: str, user_id: str, key: str) -> list[int]:
        """The versions that its experiences made, and those with its key. Newest first."""
        learned = sa.select(experiences.c.id).where(
            experiences.c.session_id == pseudonym(session_id),
            experiences.c.user_id == pseudonym(user_id),
        )
        named = learned.union_all(sa.select(sa.literal(key)))
        return self._edits(commits.c.experience_id.in_(named), _MOST_EDITS)

    def _edits(self, which: sa.ColumnElement[bool], limit: int) -> list[int]:
        query = sa.select(commits.c.version).where(
            commits.c.playbook_id == playbook_id(self._playbook), which, HAS_EDIT
        )
        with self._database.reading() as connection:
            return list(connection.scalars(query.order_by(commits.c.version.desc()).limit(limit)))

    def count_changed(self, since: int) -> int:
        """The bullets that a commit after this version has written."""
        with self._database.reading() as connection:
            head = read_head(connection, self._playbook)
            is_later = bullets.c.version > max(0, min(since, head.version))
            query = sa.select(sa.func.count()).where(bullets.c.playbook_id == head.id, is_later)
            return connection.scalar(query) or 0

    def between(
        self, start: int, end: int | None = None, *, among: Collection[str] | None = None
    ) -> list[Change]:
        """How each bullet, or each `among` some ids, differs. `end` defaults to the latest."""
        with self._database.reading() as connection:
            head = read_head(connection, self._playbook)
            end = head.version if end is None else end
            for version in (start, end):
                if not 0 <= version <= head.version:
                    raise InputError(
                        f"There is no version {version}: the latest is {head.version}."
                    )
            if start > end:
                raise InputError(f"Name the earlier version first: {end}, then {start}.")
            current = sa.select(bullets.c.id, BULLET_JSON).where(
                bullets.c.playbook_id == head.id, bullets.c.version > start
            )
            before = sa.case((changes.c.kind != "add", sa.cast(changes.c.before, sa.Text)))
            log = sa.select(changes.c.bullet_id, changes.c.version, before).where(
                changes.c.playbook_id == head.id, changes.c.version > start
            )
            if among is not None:
                current = current.where(bullets.c.id.in_(among))
                log = log.where(changes.c.bullet_id.in_(among))
            undoing: dict[str, list[tuple[int, str | None]]] = defaultdict(list)
            for bullet_id, version, fields in connection.execute(log):
                undoing[bullet_id].append((version, fields))
            found = []
            for bullet_id, data in connection.execute(current.order_by("position")):
                latest, steps = Bullet.model_validate_json(data), sorted(undoing.pop(bullet_id, ()))
                then, after = (_rewound(latest, steps, version) for version in (start, end))
                if after and not (then and vars(then) == vars(after)):
                    found.append(Change(then, after))
        return found

    def _entries(self, which: sa.ColumnElement[bool]) -> list[LogEntry]:
        with self._database.reading() as connection:
            return log_entries(connection, self._playbook, which)


def _rewound(bullet: Bullet, steps: list[tuple[int, str | None]], to: int) -> Bullet | None:
    """`steps` are its versions in order, each with the JSON of what it replaced, if anything."""
    fields: dict[str, Any] = {}
    for version, before in reversed(steps):
        if version <= to:
            break
        if before is None:
            return None
        logged = from_json(before)
        if "id" not in fields and ("sources" in logged or "trial" in logged):
            fields = bullet.model_dump(mode="json") | fields
        fields = replayed(fields, logged)
    if "id" in fields:
        return Bullet.model_validate(fields)
    return bullet.model_copy(update=fields) if fields else bullet  # plain values, and far quicker


def log_entries(
    connection: sa.Connection, playbook: str, which: sa.ColumnElement[bool]
) -> list[LogEntry]:
    details = (changes.c.bullet_id, changes.c.kind, changes.c.before, changes.c.after)
    query = sa.select(*_COMMIT, *details).where(
        commits.c.playbook_id == playbook_id(playbook),
        changes.c.playbook_id == commits.c.playbook_id,
        changes.c.version == commits.c.version,
        which,
    )
    entries = [LogEntry(**row) for row in connection.execute(query).mappings()]
    return sorted(entries, key=lambda entry: entry.version)


@dataclass(frozen=True)
class Size:
    version: int
    created_at: str
    bullets: int


def changes_of_commit(
    database: Database, playbook: str, version: int, rows: slice, bullet_id: str = ""
) -> list[tuple[LogEntry, str]]:
    """By id, each with its bullet's text."""
    which = changes.c.version == version
    if bullet_id:
        which &= changes.c.bullet_id == bullet_id
    ids = sa.select(changes.c.bullet_id).where(
        which, changes.c.playbook_id == playbook_id(playbook)
    )
    with database.reading() as connection:
        found = connection.scalars(ids.order_by("bullet_id").slice(rows.start, rows.stop)).all()
        entries = log_entries(connection, playbook, which & changes.c.bullet_id.in_(found))
        entries.sort(key=lambda entry: found.index(entry.bullet_id))
        return [(entry, _text(connection, playbook, entry)) for entry in entries]


def changes_of_bullet(
    database: Database, playbook: str, bullet_id: str, rows: slice, *, oldest_first: bool = False
) -> list[tuple[LogEntry, str]]:
    """Each with the bullet's text."""
    which = changes.c.bullet_id == bullet_id
    query = sa.select(changes.c.version).where(
        which, changes.c.playbook_id == playbook_id(playbook)
    )
    query = query.order_by(changes.c.version if oldest_first else changes.c.version.desc())
    with database.reading() as connection:
        found = connection.scalars(query.slice(rows.start, rows.stop)).all()
        entries = log_entries(connection, playbook, which & changes.c.version.in_(found))
        entries.sort(key=lambda entry: found.index(entry.version))
        return [(entry, _text(connection, playbook, entry)) for entry in entries]


def growth(database: Database, playbook: str, points: int) -> list[Size]:
    """Active bullets at evenly spaced versions, up to the latest."""
    with database.reading() as connection:
        head = read_head(connection, playbook)
        versions = {1 + (head.version - 1) * n // (points - 1) for n in range(points)}
        # Commits from before the column existed have no count.
        active = sa.case((commits.c.version == head.version, head.active), else_=commits.c.active)
        query = sa.select(commits.c.version, commits.c.created_at, active).where(
            commits.c.playbook_id == head.id, commits.c.version.in_(versions), active.is_not(None)
        )
        return [Size(*row) for row in connection.execute(query.order_by(commits.c.version))]


def _text(connection: sa.Connection, playbook: str, entry: LogEntry) -> str:
    """As that commit left it. A tag, of which a bullet may have thousands, gets today's text."""
    if "content" in entry.after:
        return str(entry.after["content"])
    ours, replaced = playbook_id(playbook), changes.c.before["content"].as_string()
    text: sa.ColumnElement[str] = bullets.c.data["content"].as_string()
    if entry.kind != "tag":
        next_rewrite = sa.select(replaced).where(
            changes.c.playbook_id == ours,
            changes.c.bullet_id == entry.bullet_id,
            changes.c.version > entry.version,
            replaced.is_not(None),
        )
        text = sa.func.coalesce(next_rewrite.order_by("version").limit(1).scalar_subquery(), text)
    query = sa.select(text).where(bullets.c.playbook_id == ours, bullets.c.id == entry.bullet_id)
    return connection.scalar(query) or ""
