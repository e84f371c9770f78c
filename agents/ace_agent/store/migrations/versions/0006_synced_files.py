"""What a playbook and a shared file both held when they were last synced."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "ace_synced_files",
        sa.Column("playbook_id", sa.Integer, sa.ForeignKey("ace_playbooks.id"), primary_key=True),
        sa.Column("path", sa.Text, primary_key=True),
        sa.Column("data", sa.JSON, nullable=False),
    )
