"""The queue's order and bound, work that an outage holds up, erased positions, and vectors."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    for table, column in (
        ("ace_playbooks", sa.Column("skipped", sa.BigInteger, nullable=False, server_default="0")),
        ("ace_experiences", sa.Column("priority", sa.Integer, nullable=False, server_default="2")),
        ("ace_experiences", sa.Column("is_stalled", sa.Boolean)),
    ):
        op.add_column(table, column)
    runs = sa.table(
        "ace_experiences", sa.column("data", sa.JSON), sa.column("outcome"), sa.column("priority")
    )
    unfinished = sa.text("stage IN ('recorded', 'reflected')")
    source = sa.func.coalesce(runs.c.data[("feedback", "source")].as_string(), "user")
    priority = sa.case(
        (runs.c.data["feedback"].as_string().is_not(None) & (source != "judge"), 0),
        (runs.c.outcome.in_(["wrong", "failed"]), 1),
        else_=2,
    )
    op.execute(runs.update().where(unfinished).values(priority=priority))
    op.create_index(
        "ace_experiences_in_line",
        "ace_experiences",
        ["priority", "playbook_id", "created_at"],
        sqlite_where=unfinished,
        postgresql_where=unfinished,
    )
    op.create_table(
        "ace_erased_positions",
        sa.Column("playbook_id", sa.Integer, sa.ForeignKey("ace_playbooks.id"), primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
    )
    op.create_table(
        "ace_vectors",
        sa.Column("text", sa.LargeBinary, primary_key=True),
        sa.Column("model", sa.LargeBinary, primary_key=True),
        sa.Column("claimed_at", sa.Double, nullable=False),
        sa.Column("vector", sa.LargeBinary),
    )
