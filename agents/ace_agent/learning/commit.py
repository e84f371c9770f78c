"""The commit stage: an experience's tags, then its delta. Everything here blocks."""

from contextlib import suppress
from dataclasses import dataclass, field

from ace_agent.errors import AceError, QuotaError, RuleError
from ace_agent.learning.propose import Proposal, StaleDelta
from ace_agent.learning.review import hold
from ace_agent.playbook.changes import Change
from ace_agent.playbook.delta import RefusedOperation
from ace_agent.playbook.playbook import TAGS, Playbook
from ace_agent.playbook.rules import Scoring
from ace_agent.schemas.bullet import STRENGTH, Bullet, Tag
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.replies import DeltaBatch, Reflection
from ace_agent.selection.budget import over_budget
from ace_agent.selection.retriever import Retriever
from ace_agent.store.experiences import AlreadyLearned, Progress
from ace_agent.store.held import HeldLesson
from ace_agent.store.history import LogEntry
from ace_agent.store.playbooks import StoredPlaybook

_COUNTED_BY = {"helpful": ("helpful",), "harmful": ("harmful", "doubted")}


@dataclass(frozen=True)
class Outcome:
    """What one experience did to the playbook."""

    changes: list[Change] = field(default_factory=list)
    refused: list[RefusedOperation] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    held: HeldLesson | None = None  # for review, in place of the changes
    delta: DeltaBatch | None = None  # the last that the Curator wrote
    error: AceError | None = None  # that stopped learning

    @property
    def failure(self) -> str | None:
        return str(self.error) if self.error else None

    @property
    def quota(self) -> QuotaError | None:
        """The error, if other work would meet it too."""
        return self.error if isinstance(self.error, QuotaError) else None


def commit_tags(
    retriever: Retriever, experience: Experience, reflection: Reflection
) -> list[Change]:
    """Count the verdicts on bullets that were served, one each, and keep the reflection."""
    stored = retriever.stored
    tags = {tag.id: tag.tag for tag in reflection.bullet_tags if tag.id in experience.served}
    earlier = _EarlierVerdicts(stored, experience)
    sources = [retriever.source(experience)] if tags and experience.was_right else []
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


def commit_delta(
    retriever: Retriever, experience: Experience, proposal: Proposal, *, review: bool
) -> Outcome:
    """Apply the delta and mark the experience done, or raise `StaleDelta` and do neither."""
    source = retriever.source(experience) if proposal.operations else None
    done = Progress(experience.id, "done")
    try:
        if proposal.operations and (experience.needs_review or review):
            held, refused = hold(retriever.stored, proposal, experience.id, source)
            proposal = proposal.emptied(refused)
            if held:
                return Outcome(refused=proposal.refused, held=held)
        with retriever.stored.editing("curation", **proposal.scope, progress=done) as draft:
            result = proposal.apply(draft.playbook, source)
            if result.stale:
                raise StaleDelta(result.stale)
    except AlreadyLearned:
        return Outcome()
    changes, refused = list(draft.commit.changes), [*proposal.refused, *result.refused]
    return Outcome(changes, refused, warnings=over_budget(changes, retriever.budget))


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


class _EarlierVerdicts:
    """Takes back what a run's earlier verdicts did, where new feedback overrules them."""

    def __init__(self, stored: StoredPlaybook, experience: Experience) -> None:
        self._stored, self._run = stored, experience.follows
        others = stored.experiences.feedback_on(self._run) if self._run else []
        ids = [other.id for other in others]
        earlier = others[: ids.index(experience.id)] if experience.id in ids else others
        self._other_feedback = [i for i in ids if i != experience.id]
        false = [other.id for other in earlier if experience.overrules(other)]
        false += [self._run] if self._run and experience.was_right is False else []
        self._false = set(false)
        self.disproved = [e for e in self._entries(false[::-1]) if e.reason == "curation"]

    def withdraw_tags(self, playbook: Playbook, bullet: Bullet, tag: Tag) -> None:
        """Make room for `tag`. One run's feedback counts once, and overrules self-judgement."""
        if self._run is None or tag == "neutral":
            return
        counters = {name: getattr(bullet, name) for name in (*TAGS, "doubted")}
        agreeing = () if self._other_feedback else _COUNTED_BY[tag]
        for entry in self._entries([self._run, *self._other_feedback]):
            if entry.bullet_id == bullet.id and entry.reason == "reflection":
                for name in (entry.after.keys() & counters.keys()).difference(agreeing):
                    counters[name] -= entry.after[name] - entry.before[name]
        playbook.amend_bullet(bullet, **{name: max(0, n) for name, n in counters.items()})

    def undo_lessons(self, playbook: Playbook) -> None:
        """What was drawn from a false verdict falls with it."""
        for entry in self.disproved:
            with suppress(RuleError):  # the bullet has moved on since
                self._undo(playbook, entry)

    def _undo(self, playbook: Playbook, entry: LogEntry) -> None:
        bullet = playbook.require_bullet(entry.bullet_id)
        if bullet.pinned or bullet.content != entry.after.get("content"):
            return
        if entry.experience_id == self._run:
            has_other_backing = bullet.evidence != "self-judged"
            note = "self-judged, from an answer that was wrong"
        else:
            is_shared = any(source.experience_id not in self._false for source in bullet.sources)
            has_other_backing = is_shared and entry.kind == "add"
            note = "from feedback that was overruled"
        if has_other_backing:
            return
        if entry.kind == "add":
            playbook.remove_bullet(bullet.id, status="retired", note=note)
        else:
            playbook.update_bullet(bullet.id, entry.before["content"])

    def _entries(self, ids: list[str]) -> list[LogEntry]:
        return [entry for i in ids for entry in self._stored.history.of_experience(i)]
