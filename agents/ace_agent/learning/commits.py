"""The two commits of an experience: its tags, then its delta. Both block."""

from dataclasses import dataclass, field

from ace_agent.errors import QuotaError
from ace_agent.learning.proposal import Proposal, StaleDelta
from ace_agent.learning.review import hold
from ace_agent.learning.second_thoughts import SecondThoughts
from ace_agent.playbook.changes import Change
from ace_agent.playbook.delta import Refusal
from ace_agent.playbook.playbook import Playbook
from ace_agent.playbook.rules import Scoring
from ace_agent.schemas.bullet import STRENGTH, Bullet, Tag
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.replies import Reflection
from ace_agent.selection.budget import over_budget
from ace_agent.store.experiences import AlreadyLearned, Progress
from ace_agent.store.held import HeldLesson
from ace_agent.sub_agents.resources import Resources
from ace_agent.sub_agents.turn import Turn


@dataclass
class Outcome:
    """What one experience did to the playbook."""

    changes: list[Change] = field(default_factory=list)
    refused: list[Refusal] = field(default_factory=list)
    failure: str | None = None
    warnings: list[str] = field(default_factory=list)
    held: HeldLesson | None = None  # for review, in place of the changes
    quota: QuotaError | None = None  # if that was the failure, and other work would meet it too

    @staticmethod
    def failed(turn: Turn) -> "Outcome":
        quota = turn.limit if isinstance(turn.limit, QuotaError) else None
        return Outcome(failure=turn.failure, quota=quota)


def commit_tags(
    resources: Resources, experience: Experience, reflection: Reflection
) -> list[Change]:
    """Count the verdicts on bullets that were served, one each, and keep the reflection."""
    stored = resources.playbook
    tags = {tag.id: tag.tag for tag in reflection.bullet_tags if tag.id in experience.served}
    earlier = SecondThoughts(stored, experience)
    sources = [resources.retriever.source(experience)] if tags and experience.was_right else []
    try:
        with stored.editing(
            "reflection",
            ids=[*tags, *(entry.bullet_id for entry in earlier.disproved)],
            texts=[entry.before.get("content", "") for entry in earlier.disproved],
            progress=Progress(experience.id, "reflected", reflection),
        ) as draft:
            for bullet in draft.playbook.bullets():
                if tag := tags.get(bullet.id) if experience.was_served(bullet) else None:
                    earlier.withdraw_tags(draft.playbook, bullet, tag)
                    _tag(draft.playbook, bullet, tag, experience, stored.scoring)
                if tag == "helpful" and draft.playbook.get_bullet(bullet.id):
                    draft.playbook.add_sources(bullet.id, sources)
            earlier.undo_lessons(draft.playbook)
    except AlreadyLearned:
        return []
    return list(draft.commit.changes)


def commit_delta(resources: Resources, experience: Experience, proposal: Proposal) -> Outcome:
    """Apply the delta and mark the experience done, or raise `StaleDelta` and do neither."""
    source = resources.retriever.source(experience) if proposal.operations else None
    done = Progress(experience.id, "done")
    try:
        if proposal.operations and (experience.needs_review or resources.settings.review):
            held, refused = hold(resources.playbook, proposal, experience.id, source)
            proposal = proposal.emptied(refused)
            if held:
                return Outcome(refused=proposal.refused, held=held)
        with resources.playbook.editing("curation", **proposal.scope, progress=done) as draft:
            result = proposal.apply(draft.playbook, source)
            if result.stale:
                raise StaleDelta(result.stale)
    except AlreadyLearned:
        return Outcome()
    changes, refused = list(draft.commit.changes), [*proposal.refused, *result.refused]
    return Outcome(changes, refused, warnings=over_budget(changes, resources.token_budget))


def _tag(
    playbook: Playbook, bullet: Bullet, tag: Tag, experience: Experience, scoring: Scoring
) -> None:
    bullet = playbook.update_bullet_tag(bullet.id, tag)
    if getattr(scoring, tag) >= 0:
        return
    # A label that shows an answer wrong is as strong as one that showed an answer right.
    is_refuted = experience.correct_answer is not None and experience.was_right is False
    if not is_refuted and STRENGTH[experience.evidence] < STRENGTH[bullet.evidence]:
        playbook.amend_bullet(bullet, doubted=bullet.doubted + (tag == "harmful"))
    elif scoring.should_retire(bullet):
        note = f"retired at a score of {scoring.score(bullet):g}"
        playbook.remove_bullet(bullet.id, status="retired", note=note)
