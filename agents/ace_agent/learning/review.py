"""Review mode: a person sees each lesson before any agent does. Everything here blocks."""

import uuid
from dataclasses import dataclass

from ace_agent.errors import InputError
from ace_agent.learning.propose import Proposal, StaleDelta
from ace_agent.playbook.changes import Change
from ace_agent.playbook.delta import DeltaResult, RefusedOperation
from ace_agent.schemas.bullet import Source, now
from ace_agent.store.commit import Commit
from ace_agent.store.held import HeldLesson
from ace_agent.store.playbooks import StoredPlaybook


@dataclass(frozen=True)
class Preview:
    """What approval would do now."""

    changes: list[Change]
    problem: str | None  # why it cannot be approved


def hold(
    stored: StoredPlaybook, proposal: Proposal, experience_id: str, source: Source | None
) -> tuple[HeldLesson | None, list[RefusedOperation]]:
    """Queue those operations that the rules allow, if any. Raises `StaleDelta`."""
    result, _ = proposal.try_out(stored)
    if result.stale:
        raise StaleDelta(result.stale)
    if not result.applied:
        return None, result.refused
    lesson = HeldLesson(
        id=uuid.uuid4().hex[:10],
        experience_id=experience_id,
        created_at=now(),
        operations=result.applied,
        evidence=proposal.evidence,
        source=source,
        seen=proposal.seen,
        verified=sorted(proposal.verified),
    )
    stored.held.hold(lesson)
    return lesson, result.refused


def preview(stored: StoredPlaybook, lesson: HeldLesson) -> Preview:
    result, changes = _proposal(lesson).try_out(stored, lesson.source)
    return Preview(changes, _problem(result))


def approve(stored: StoredPlaybook, lesson_id: str) -> Commit:
    lesson = stored.held.get(lesson_id)
    proposal = _proposal(lesson)
    scope = proposal.scope
    with stored.editing("approval", **scope, key=lesson.experience_id, approves=lesson.id) as draft:
        if problem := _problem(proposal.apply(draft.playbook, lesson.source)):
            raise InputError(f"{lesson.id} cannot be approved: {problem}. Reject it.")
    return draft.commit


def reject(stored: StoredPlaybook, lesson_id: str) -> None:
    stored.held.drop(lesson_id)


def _proposal(lesson: HeldLesson) -> Proposal:
    # Once it is approved, a person backs it.
    return Proposal(lesson.operations, lesson.seen, "feedback", verified=set(lesson.verified))


def _problem(result: DeltaResult) -> str | None:
    if result.stale:
        return f"{result.stale[0]} has changed since"
    return result.refused[0].reason if result.refused else None
