"""The two commits of an experience: its tags, then its delta. Both block."""

from dataclasses import dataclass, field

from ace_agent.playbook.changes import Change
from ace_agent.playbook.delta import DeltaResult, Refusal
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.replies import DeltaBatch, Reflection
from ace_agent.store.experiences import AlreadyLearned, Progress
from ace_agent.store.playbooks import StoredPlaybook


class StaleDelta(Exception):
    """The delta changes bullets that the Curator did not see as they are now."""

    def __init__(self, ids: list[str]) -> None:
        self.ids = ids


@dataclass
class Outcome:
    """What one experience did to the playbook."""

    changes: list[Change] = field(default_factory=list)
    refused: list[Refusal] = field(default_factory=list)
    failure: str | None = None


def commit_tags(
    playbook: StoredPlaybook, experience: Experience, reflection: Reflection
) -> list[Change]:
    """Count the verdicts on bullets that were served, one each, and keep the reflection."""
    tags = {tag.id: tag.tag for tag in reflection.bullet_tags if tag.id in experience.served}
    # A lesson drawn unchecked from an answer falls with that answer.
    disproved = (
        playbook.added_by(experience.follows)
        if experience.follows and experience.was_right is False
        else []
    )
    progress = Progress(experience.id, "reflected", reflection)
    try:
        with playbook.editing("reflection", ids=[*tags, *disproved], progress=progress) as draft:
            for bullet in draft.playbook.bullets():
                if bullet.id in tags:
                    draft.playbook.update_bullet_tag(bullet.id, tags[bullet.id])
                if bullet.id in disproved and bullet.evidence == "self-judged":
                    note = "self-judged, from an answer that was wrong"
                    draft.playbook.remove_bullet(bullet.id, status="retired", note=note)
    except AlreadyLearned:
        return []
    return list(draft.commit.changes)


def commit_delta(
    playbook: StoredPlaybook, experience: Experience, delta: DeltaBatch, seen: dict[str, int]
) -> Outcome:
    """Apply the delta and mark the experience done, or raise `StaleDelta` and do neither."""
    try:
        with playbook.editing(
            "curation",
            ids=[op.bullet_id for op in delta.operations if op.bullet_id],
            texts=[op.content for op in delta.operations if op.content],
            progress=Progress(experience.id, "done"),
        ) as draft:
            result: DeltaResult = draft.playbook.apply_delta(
                delta, evidence=experience.evidence, seen=seen
            )
            if result.stale:
                raise StaleDelta(result.stale)
    except AlreadyLearned:
        return Outcome()
    return Outcome(list(draft.commit.changes), result.refused)
