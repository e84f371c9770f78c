"""What was served: to a turn that is not recorded yet, and to a conversation that goes on."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for table in ("ace_selections", "ace_conversations"):
        op.create_table(
            table,
            sa.Column("id", sa.Text, primary_key=True),
            sa.Column("playbook", sa.Text, nullable=False),
            sa.Column("session_id", sa.Text),
            sa.Column("user_id", sa.Text),
            sa.Column("written_at", sa.Text, nullable=False),
            sa.Column("data", sa.JSON, nullable=False),
        )
        op.create_index(f"{table}_by_time", table, ["written_at"])
    op.create_index("ace_experiences_by_session", "ace_experiences", ["session_id", "created_at"])
