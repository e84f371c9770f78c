"""Which entries of coding agents' transcripts have been read."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "ace_seen_entries",
        sa.Column("playbook_id", sa.Integer, sa.ForeignKey("ace_playbooks.id"), primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
    )
