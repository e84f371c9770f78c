"""Finds the latest labelled cases, on which lessons are tried, among any number of other runs."""

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    columns = ["playbook_id", "outcome", "created_at"]
    op.create_index("ace_experiences_by_outcome", "ace_experiences", columns)
