"""Runs under a holdout, the tokens that models used, an agent's budget, and sections' sizes."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("ace_playbooks", sa.Column("agent_budget", sa.Integer))
    op.create_table(
        "ace_measured_runs",
        sa.Column("playbook_id", sa.Integer, sa.ForeignKey("ace_playbooks.id"), primary_key=True),
        sa.Column("invocation_id", sa.Text, primary_key=True),
        sa.Column("created_at", sa.Text, nullable=False),
        sa.Column("session", sa.Text, nullable=False),
        sa.Column("share", sa.Double, nullable=False),
        sa.Column("is_held_out", sa.Boolean, nullable=False),
        sa.Column("score", sa.Double),
        sa.Column("tokens", sa.BigInteger),
        sa.Column("steps", sa.Integer, nullable=False),
        sa.Column("tool_errors", sa.Integer, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("bullets", sa.Text, nullable=False),
    )
    op.create_index(
        "ace_measured_runs_by_time",
        "ace_measured_runs",
        [
            "playbook_id",
            "created_at",
            "session",
            "share",
            "is_held_out",
            "score",
            "tokens",
            "steps",
            "tool_errors",
            "failures",
        ],
    )
    op.create_table(
        "ace_usage",
        sa.Column("playbook_id", sa.Integer, sa.ForeignKey("ace_playbooks.id"), primary_key=True),
        sa.Column("day", sa.Text, primary_key=True),
        sa.Column("role", sa.Text, primary_key=True),
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("address", sa.Text, primary_key=True),
        sa.Column("calls", sa.BigInteger, nullable=False),
        sa.Column("input", sa.BigInteger, nullable=False),
        sa.Column("cache_read", sa.BigInteger, nullable=False),
        sa.Column("cache_write", sa.BigInteger, nullable=False),
        sa.Column("output", sa.BigInteger, nullable=False),
    )
    op.create_index("ace_usage_by_day", "ace_usage", ["day"])
    op.create_index("ace_bullets_by_section", "ace_bullets", ["playbook_id", "status", "section"])
