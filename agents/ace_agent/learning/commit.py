"""The commit stage: an experience's tags, then its delta. Everything here blocks."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ace_agent.errors import AceError, CapError, NotFoundError, OutageError, QuotaError
from ace_agent.learning.contests import Standing, drop_repeated
from ace_agent.learning.earlier_verdicts import EarlierVerdicts
from ace_agent.learning.people import People
from ace_agent.learning.propose import Proposal, StaleDelta
from ace_agent.learning.review import follow_changes, hold
from ace_agent.learning.taught import what_stays, why_untaught
from ace_agent.playbook.changes import Change, count_edits
from ace_agent.playbook.delta import RefusedOperation
from ace_agent.playbook.playbook import Playbook
from ace_agent.playbook.rules import Scoring, text_key
from ace_agent.schemas.bullet import STRENGTH, Tag
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.replies import DeltaBatch, Reflection
from ace_agent.selection.budget import over_budget
from ace_agent.selection.retriever import Retriever
from ace_agent.store.experiences import AlreadyLearned, Progress
from ace_agent.store.held import HeldLesson
from ace_agent.store.playbooks import StoredPlaybook

_REPLACED = "The same person has given another answer to this question since, and that stands."
_SECOND_VOTE = "The playbook says that already, and this answer has had its vote."


@dataclass(frozen=True)
class Outcome:
    """What one experience did to the playbook."""

    changes: list[Change] = field(default_factory=list)
    refused: list[RefusedOperation] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    held: HeldLesson | None = None  # for review, in place of the changes
    delta: DeltaBatch | None = None  # the last that the Curator wrote
    error: AceError | None = None  # that stopped learning
    untaught: str = ""  # why feedback changed nothing

    @property
    def failure(self) -> str | None:
        return str(self.error) if self.error else None

    @property
    def counts(self) -> dict[str, int]:
        """How many lessons ended in each way. It is one `none` if there was no lesson."""
        counts = count_edits(self.changes)
        counts |= {"refused": len(self.refused), "held": int(self.held is not None)}
        return counts if any(counts.values()) else {"none": 1}

    @property
    def quota(self) -> QuotaError | None:
        return self.error if isinstance(self.error, QuotaError) else None

    @property
    def is_stalled(self) -> bool:
        """Whether other work would meet its error too."""
        return isinstance(self.error, OutageError | QuotaError)

    @property
    def must_wait(self) -> bool:
        """Whether time alone will mend its error."""
        return self.is_stalled or isinstance(self.error, CapError)


def commit_tags(
    retriever: Retriever, people: People, experience: Experience, reflection: Reflection
) -> list[Change]:
    """Count the verdicts on bullets that were served, one each, and keep the reflection."""
    stored = retriever.stored
    tags = {tag.id: tag.tag for tag in reflection.bullet_tags if tag.id in experience.served}
    earlier = EarlierVerdicts(stored, experience)
    disproved = earlier.undoable(people, people.author(experience))
    sources = [retriever.source(experience)] if tags and experience.was_right else []
    blamed = [
        i for i, tag in tags.items() if getattr(stored.scoring, tag) < 0 and experience.feedback
    ]
    against = {bullet.id: people.would_retire(bullet, experience) for bullet in stored.get(blamed)}
    try:
        with stored.editing(
            "reflection",
            ids=[*tags, *(entry.bullet_id for entry in disproved)],
            texts=[entry.before.get("content", "") for entry in disproved],
            progress=Progress(experience.id, "reflected", reflection),
        ) as draft:
            for bullet in draft.playbook.bullets():
                if tag := tags.get(bullet.id) if experience.was_served(bullet) else None:
                    earlier.withdraw_tags(draft.playbook, bullet, tag)
                    may_retire, own_votes = against.get(bullet.id, (True, 0))
                    counts = _tag(draft.playbook, bullet.id, tag, experience, stored.scoring)
                    if counts and may_retire:
                        _retire_if_low(draft.playbook, bullet.id, stored.scoring, own_votes)
                if tag == "helpful" and draft.playbook.get_bullet(bullet.id):
                    draft.playbook.add_sources(bullet.id, sources)
            earlier.undo_lessons(draft.playbook, disproved)
    except AlreadyLearned:
        return []
    return list(draft.commit.changes)


def commit_delta(
    retriever: Retriever,
    experience: Experience,
    proposal: Proposal,
    *,
    review: bool,
    standing: Standing | None = None,
) -> Outcome:
    """Apply the delta and mark the experience done, or raise `StaleDelta` and do neither."""
    stored, standing = retriever.stored, standing or Standing()
    if standing.is_replaced:
        proposal = replace(proposal.emptied([]), outdated={})
    if standing.contests and experience.was_right:
        # The person disputes nothing, so it is only the model that goes against others.
        proposal, standing = _without_changes_to(standing.contests, proposal), Standing()
    proposal, is_repeat = _without_second_votes(stored, experience, proposal)
    is_change = bool(proposal.operations or proposal.outdated)
    source = retriever.source(experience) if is_change else None
    must_wait = experience.needs_review or review or standing.contests
    try:
        if is_change and (must_wait or proposal.is_private):
            held, refused = hold(stored, proposal, experience.id, source, standing.contests)
            proposal = proposal.emptied(refused)
            if held:
                drop_repeated(stored, standing)
                retired = [] if must_wait else _retire_outdated(stored, experience, proposal)
                return Outcome(retired, proposal.refused, held=held)
        untaught = _SECOND_VOTE if is_repeat else why_untaught(experience, proposal)
        untaught = _REPLACED if standing.is_replaced else untaught
        if untaught and is_change and proposal.try_out(stored)[1]:
            untaught = what_stays(stored, experience, proposal)
        done = Progress(experience.id, "done", untaught=untaught)
        with stored.editing("curation", **proposal.scope, progress=done) as draft:
            result = proposal.apply(draft.playbook, source)
            if result.stale:
                raise StaleDelta(result.stale)
    except AlreadyLearned:
        return Outcome()
    changes, refused = list(draft.commit.changes), [*proposal.refused, *result.refused]
    drop_repeated(stored, standing)
    _count_allies(stored, standing, [target for target in result.targets if target])
    follow_changes(stored, changes)
    return Outcome(changes, refused, over_budget(changes, retriever.budget), untaught=untaught)


def _retire_outdated(stored: StoredPlaybook, case: Experience, emptied: Proposal) -> list[Change]:
    """A false bullet goes at once, even if what replaces it has to wait."""
    if not emptied.outdated:
        return []
    with stored.editing("curation", **emptied.scope, key=case.id) as draft:
        emptied.apply(draft.playbook)
    follow_changes(stored, draft.commit.changes)
    return list(draft.commit.changes)


def _without_changes_to(ids: Collection[str], proposal: Proposal) -> Proposal:
    against = [op for op in proposal.operations if op.bullet_id in ids]
    refused = [RefusedOperation(op, f"other people back {op.bullet_id}") for op in against]
    others = [op for op in proposal.operations if op.bullet_id not in ids]
    return replace(proposal, operations=others, refused=[*proposal.refused, *refused])


def _without_second_votes(
    stored: StoredPlaybook, experience: Experience, proposal: Proposal
) -> tuple[Proposal, bool]:
    """An ADD of a text that is there is a vote. The flag says that such a one was left out."""
    if not (experience.follows and proposal.operations):
        return proposal, False
    voted = EarlierVerdicts(stored, experience).voted_for()
    own = stored.history.of_experience(experience.id)
    voted.update(e.bullet_id for e in own if e.after.get("helpful", 0) > e.before.get("helpful", 0))
    texts = {text_key(bullet.content) for bullet in stored.get(voted)}
    new = [
        o for o in proposal.operations if o.type != "ADD" or text_key(o.content or "") not in texts
    ]
    return replace(proposal, operations=new), len(new) < len(proposal.operations)


def _count_allies(stored: StoredPlaybook, standing: Standing, ids: list[str]) -> None:
    """Those who said it first back the new text too, so one person cannot overrule it alone."""
    for ally in standing.allies if ids else []:
        with (
            suppress(NotFoundError),  # a reviewer was quicker
            stored.editing("curation", ids=ids, key=ally.experience_id, approves=ally.id) as draft,
        ):
            for bullet in draft.playbook.bullets():
                draft.playbook.update_bullet_tag(bullet.id, "helpful")
                draft.playbook.add_sources(bullet.id, filter(None, [ally.source]))


def _tag(
    playbook: Playbook, bullet_id: str, tag: Tag, experience: Experience, scoring: Scoring
) -> bool:
    """Whether the tag counts towards the bullet's retirement."""
    bullet = playbook.update_bullet_tag(bullet_id, tag)
    is_personal = experience.is_judged_by_a_person and not experience.is_from_data_set
    is_confirmed = tag == "helpful" and experience.was_right and is_personal
    if is_confirmed and bullet.evidence == "self-judged":
        # From now on the model's own opinion can neither rewrite nor retire it.
        playbook.amend_bullet(bullet, evidence="feedback")
    if getattr(scoring, tag) >= 0:
        return False
    # A label that shows an answer wrong is as strong as one that showed an answer right.
    is_refuted = experience.correct_answer is not None and experience.was_right is False
    if not is_refuted and STRENGTH[experience.evidence] < STRENGTH[bullet.evidence]:
        playbook.amend_bullet(bullet, doubted=bullet.doubted + (tag == "harmful"))
        return False
    return True


def _retire_if_low(playbook: Playbook, bullet_id: str, scoring: Scoring, own_votes: int) -> None:
    bullet = playbook.require_bullet(bullet_id)
    if scoring.should_retire(bullet, own_votes):
        note = f"retired at a score of {scoring.score(bullet):g}"
        note += ", without the model's own votes" * (not scoring.should_retire(bullet))
        playbook.remove_bullet(bullet.id, status="retired", note=note)
