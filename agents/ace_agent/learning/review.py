"""Lessons that wait for the owner before any agent sees them. Everything here blocks."""

import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from ace_agent.errors import InputError, NotFoundError
from ace_agent.learning.people import OWNER, People
from ace_agent.learning.propose import Proposal, StaleDelta
from ace_agent.learning.taught import CHANGED_SINCE
from ace_agent.playbook.changes import Change
from ace_agent.playbook.delta import DeltaResult, RefusedOperation
from ace_agent.playbook.importing import NOT_IN_FILE
from ace_agent.playbook.playbook import Playbook
from ace_agent.schemas.bullet import Bullet, Source, Status, now
from ace_agent.schemas.holdout import text_mark
from ace_agent.schemas.values import mentions, same_value
from ace_agent.settings import Settings
from ace_agent.store.commit import Commit
from ace_agent.store.held import HeldLesson
from ace_agent.store.playbooks import StoredPlaybook


@dataclass(frozen=True)
class Preview:
    """What approval would do now."""

    changes: list[Change]
    problem: str | None  # why it cannot be approved


def hold(
    stored: StoredPlaybook,
    proposal: Proposal,
    experience_id: str,
    source: Source | None,
    contests: dict[str, int],
) -> tuple[HeldLesson | None, list[RefusedOperation]]:
    """Queue those operations that the rules allow, if any. Raises `StaleDelta`."""
    result, _ = proposal.try_out(stored)
    if result.stale:
        raise StaleDelta(result.stale)
    if not (result.applied or proposal.outdated):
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
        trials=proposal.trials,
        outdated=proposal.outdated,
        afresh=sorted(proposal.afresh),
        reason="contested" if contests else "private" if proposal.is_private else "review",
        contests=contests,
        is_against_pinned=any(bullet.pinned for bullet in stored.get(contests)),
    )
    stored.held.hold(lesson)
    return lesson, result.refused


def preview(stored: StoredPlaybook, lesson: HeldLesson) -> Preview:
    result, changes = _proposal(lesson).try_out(stored, lesson.source)
    return Preview(changes, _problem(result, stored.get(lesson.outdated)))


def other_side(
    stored: StoredPlaybook, settings: Settings, lesson: HeldLesson
) -> list[tuple[Bullet, str]]:
    """Each bullet that the lesson goes against, and who backs that, in words."""
    people = People(stored, settings)

    def in_words(backers: set[str]) -> str:
        others = len(backers - {OWNER})
        parts = ["the owner"] * (OWNER in backers)
        parts += [f"{others:,} {'person' if others == 1 else 'people'}"] * bool(others)
        return " and ".join(parts) or "nobody"

    return [(bullet, in_words(people.backers([bullet]))) for bullet in stored.get(lesson.contests)]


def approve(stored: StoredPlaybook, lesson_id: str) -> Commit:
    lesson = stored.held.get(lesson_id)
    proposal = _proposal(lesson)
    scope = proposal.scope
    with stored.editing("approval", **scope, key=lesson.experience_id, approves=lesson.id) as draft:
        result = proposal.apply(draft.playbook, lesson.source)
        if problem := _problem(
            result, filter(None, map(draft.playbook.get_bullet, lesson.outdated))
        ):
            raise InputError(f"{lesson.id} cannot be approved: {problem}. Reject it.")
    follow_changes(stored, draft.commit.changes)
    _set_against_rivals(stored, lesson, draft.commit.changes)
    return draft.commit


def reject(stored: StoredPlaybook, lesson_id: str) -> None:
    stored.held.drop(stored.held.get(lesson_id), "Its lesson was turned down in review.")


def follow_changes(stored: StoredPlaybook, changes: Sequence[Change]) -> None:
    """A contest ends with the meaning that it went against, and outlasts a rewording."""
    edits = {c.after.id: c for c in changes if c.kind in ("update", "remove")}
    reworded = {
        i: c.after.revision
        for i, c in edits.items()
        if c.kind == "update" and c.before and c.before.created_at == c.after.created_at
    }
    for lesson in stored.held.contests(edits.keys()) if edits else []:
        if moved := {i: reworded[i] for i in lesson.contests if i in reworded}:
            for revisions in (lesson.contests, lesson.outdated, lesson.seen):
                revisions.update({i: moved[i] for i in revisions if i in moved})
            stored.held.amend(lesson)
        elif edits.keys() >= lesson.contests.keys():
            with suppress(NotFoundError):  # a reviewer was quicker
                stored.held.drop(lesson, CHANGED_SINCE)


def _set_against_rivals(
    stored: StoredPlaybook, approved: HeldLesson, changes: Sequence[Change]
) -> None:
    """If another answer to the same question is approved later, it replaces this one."""
    case = stored.experiences.get(approved.experience_id)
    if not (approved.source and case and (value := case.correct_answer)):
        return
    added = (change.after for change in changes if change.kind == "add")
    giving = {bullet.id: bullet.revision for bullet in added if mentions(bullet.content, value)}
    for rival in stored.held.from_question(approved.source.question) if giving else []:
        other = stored.experiences.get(rival.experience_id)
        if other and other.correct_answer and not same_value(other.correct_answer, value):
            rival.outdated |= giving
            stored.held.amend(rival)


@dataclass
class _OwnersEdit(Proposal):
    """What no model proposed, and so what neither a pin nor stronger evidence stops."""

    status: Status = "archived"  # of a bullet that it removes
    note: str = NOT_IN_FILE
    text: str = ""  # the `text_mark` of a text that it is about, at any revision

    def apply(self, playbook: Playbook, source: Source | None = None, **_: bool) -> DeltaResult:
        (operation,), ((bullet_id, revision),) = self.operations, self.seen.items()
        bullet = playbook.get_bullet(bullet_id, include_inactive=not self.text)
        if not (bullet and (bullet.revision == revision or text_mark(bullet.content) == self.text)):
            return DeltaResult(stale=[bullet_id])
        if not operation.content:
            playbook.remove_bullet(bullet_id, status=self.status, note=self.note)
        elif twin := playbook.find_bullet(operation.content):
            return DeltaResult(refused=[RefusedOperation(operation, f"{twin.id} says that now")])
        else:
            served = {"status": "active", "note": "", "barred": False}
            playbook.amend_bullet(bullet, content=operation.content, evidence="feedback", **served)
        return DeltaResult(applied=[operation])


def _proposal(lesson: HeldLesson) -> Proposal:
    if lesson.reason == "conflict":
        return _OwnersEdit(lesson.operations, lesson.seen, "feedback")
    if lesson.reason == "hurts":
        return _OwnersEdit(
            lesson.operations,
            lesson.seen,
            "feedback",
            status="retired",
            note="it hurt in live traffic",
            text=lesson.measured_text,
        )
    # Once it is approved, a person backs it.
    return Proposal(
        lesson.operations,
        lesson.seen,
        "feedback",
        verified=set(lesson.verified),
        trials=lesson.trials,
        outdated=lesson.outdated,
        afresh=set(lesson.afresh),
    )


def _problem(result: DeltaResult, outdated: Iterable[Bullet]) -> str | None:
    if result.stale:
        return f"{result.stale[0]} has changed since"
    if pinned := [bullet.id for bullet in outdated if bullet.pinned]:
        return f"{pinned[0]} is pinned"
    return result.refused[0].reason if result.refused else None
