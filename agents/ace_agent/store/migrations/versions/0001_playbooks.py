"""Playbooks, their change log, and experiences."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _playbook_key() -> sa.Column[int]:
    return sa.Column("playbook_id", sa.Integer, sa.ForeignKey("ace_playbooks.id"), primary_key=True)


def upgrade() -> None:
    op.create_table(
        "ace_playbooks",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("uid", sa.Text, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("stamp", sa.Text, nullable=False),
        sa.Column("next_id", sa.Integer, nullable=False),
        sa.Column("active", sa.Integer, nullable=False),
        sa.Column("task", sa.JSON),
        sa.Column("curve", sa.JSON),
    )
    op.create_table(
        "ace_bullets",
        _playbook_key(),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("section", sa.Text, nullable=False),
        sa.Column("text_key", sa.Text, nullable=False),
        sa.Column("standing", sa.Double),
        sa.Column("data", sa.JSON, nullable=False),
        sa.Index("ace_bullets_by_standing", "playbook_id", "standing", "version", "position"),
        sa.Index("ace_bullets_by_position", "playbook_id", "position", unique=True),
        sa.Index("ace_bullets_by_status", "playbook_id", "status", "position"),
        sa.Index("ace_bullets_by_version", "playbook_id", "version"),
        sa.Index("ace_bullets_by_text", "playbook_id", "text_key"),
    )
    op.create_table(
        "ace_commits",
        _playbook_key(),
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("stamp", sa.Text, nullable=False),
        sa.Column("created_at", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("experience_id", sa.Text),
        sa.Column("stage", sa.Text),
        sa.UniqueConstraint("playbook_id", "experience_id", "stage", name="ace_commits_once"),
    )
    op.create_table(
        "ace_changes",
        _playbook_key(),
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("bullet_id", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("before", sa.JSON, nullable=False),
        sa.Column("after", sa.JSON, nullable=False),
        sa.Index("ace_changes_by_bullet", "playbook_id", "bullet_id", "version"),
    )
    op.create_table(
        "ace_experiences",
        _playbook_key(),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("created_at", sa.Text, nullable=False),
        sa.Column("session_id", sa.Text),
        sa.Column("user_id", sa.Text),
        sa.Column("data", sa.JSON, nullable=False),
        sa.Column("reflection", sa.JSON),
        sa.Column("stage", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("leased_until", sa.Double, nullable=False),
        sa.Column("error", sa.Text),
        sa.Index("ace_experiences_by_stage", "playbook_id", "stage", "created_at"),
        sa.Index("ace_experiences_by_time", "playbook_id", "created_at"),
    )
