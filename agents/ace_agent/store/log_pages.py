"""The change log in pieces of bounded size: one commit may hold 100,000 changes."""

from dataclasses import dataclass

import sqlalchemy as sa

from ace_agent.store.database import Database
from ace_agent.store.head import playbook_id, read_head
from ace_agent.store.history import LogEntry, log_entries
from ace_agent.store.tables import bullets, changes, commits


@dataclass(frozen=True)
class Size:
    version: int
    created_at: str
    bullets: int


def changes_of_commit(
    database: Database, playbook: str, version: int, rows: slice
) -> list[tuple[LogEntry, str]]:
    """By id, each with its bullet's text."""
    which = changes.c.version == version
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
