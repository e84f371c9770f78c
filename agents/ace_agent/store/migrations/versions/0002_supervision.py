"""Workers, late feedback, review, spending and erasure."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for table, column in (
        ("ace_playbooks", sa.Column("erasures", sa.Integer, nullable=False, server_default="0")),
        ("ace_commits", sa.Column("active", sa.Integer)),
        ("ace_experiences", sa.Column("due_at", sa.Double, nullable=False, server_default="0")),
        ("ace_experiences", sa.Column("invocation_id", sa.Text)),
        ("ace_experiences", sa.Column("outcome", sa.Text)),
    ):
        op.add_column(table, column)
    runs = sa.table(
        "ace_experiences", sa.column("id"), sa.column("data", sa.JSON), sa.column("invocation_id")
    )
    followed = runs.c.data["follows"].as_string()
    op.execute(runs.update().values(invocation_id=sa.func.coalesce(followed, runs.c.id)))
    op.create_index("ace_experiences_by_invocation", "ace_experiences", ["invocation_id"])
    op.create_index("ace_experiences_to_do", "ace_experiences", ["stage", "created_at"])
    op.create_table(
        "ace_held_lessons",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("playbook_id", sa.Integer, sa.ForeignKey("ace_playbooks.id"), nullable=False),
        sa.Column("experience_id", sa.Text, nullable=False),
        sa.Column("created_at", sa.Text, nullable=False),
        sa.Column("data", sa.JSON, nullable=False),
        sa.Index("ace_held_lessons_by_time", "playbook_id", "created_at"),
    )
    op.create_table(
        "ace_spending",
        sa.Column("day", sa.Text, primary_key=True),
        sa.Column("calls", sa.BigInteger, nullable=False),
        sa.Column("tokens", sa.BigInteger, nullable=False),
    )
