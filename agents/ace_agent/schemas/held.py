"""A change that waits for a person's approval."""

from pydantic import BaseModel

from ace_agent.schemas.bullet import Evidence, Source
from ace_agent.schemas.replies import DeltaOperation


class HeldLesson(BaseModel):
    """One experience's checked delta."""

    id: str
    experience_id: str
    created_at: str
    operations: list[DeltaOperation]
    evidence: Evidence
    source: Source | None = None
    seen: dict[str, int] = {}  # the revisions that the Curator read
    verified: list[str] = []  # text keys
