"""The propose stage: the Curator's delta, and what is known about it on its way to the store."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from ace_agent.base.text import clip
from ace_agent.learning import small_model
from ace_agent.learning.brief import NO_ALTERNATIVES, Brief, quote
from ace_agent.playbook.changes import Change, changes_between
from ace_agent.playbook.delta import DeltaResult, RefusedOperation, apply_delta
from ace_agent.playbook.playbook import Playbook
from ace_agent.playbook.rules import text_key
from ace_agent.redaction import PLACEHOLDER, redact
from ace_agent.schemas.bullet import Bullet, Evidence, Source, Trial
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.replies import DeltaBatch, DeltaOperation, Reflection
from ace_agent.selection.budget import fit
from ace_agent.store.playbooks import StoredPlaybook

if TYPE_CHECKING:  # approving a held lesson needs neither ADK nor the index
    from ace_agent.learning.roles import RoleModel
    from ace_agent.selection.retriever import Retriever

MOST_ALTERNATIVES = 2
_NEIGHBOURS = 8
LESSON_FAILED = "the lesson that came with it failed"
_HOLED = "it would teach a redacted detail; an owner can allow one with ACE_REDACT_ALLOW"
_SITUATION = re.compile(r"(?is)^(?:when|if)\b[^,]*,")


class FailedLesson(NamedTuple):
    content: str
    problem: str  # what went wrong in its replay


class StaleDelta(Exception):
    """The delta changes bullets that the Curator did not see as they are now."""

    def __init__(self, ids: list[str]) -> None:
        self.ids = ids


@dataclass
class Proposal:
    operations: list[DeltaOperation]
    seen: dict[str, int]  # the revisions that the Curator read
    evidence: Evidence
    heirs: list[str] | None = None  # see `apply_delta`
    verified: set[str] = field(default_factory=set)  # text keys
    trials: dict[str, Trial] = field(default_factory=dict)  # by text key
    alternatives: list[str] = field(default_factory=list)  # see `candidates`
    refused: list[RefusedOperation] = field(default_factory=list)  # before it got here
    written: DeltaBatch | None = None  # the Curator's reply, before any check
    outdated: dict[str, int] = field(default_factory=dict)  # revisions; see `apply_delta`
    afresh: set[str] = field(default_factory=set)
    is_private: bool = False  # it quotes a user's question, so only the owner may let it in

    @staticmethod
    def of(
        reply: DeltaBatch, shown: Sequence[Bullet], evidence: Evidence, question: str = ""
    ) -> "Proposal":
        seen = {bullet.id: bullet.revision for bullet in shown}
        texts = {bullet.id: bullet.content for bullet in shown}
        holed = [
            RefusedOperation(op, _HOLED)
            for op in reply.operations
            if holes_in(op.content or "", question) - holes_in(texts.get(op.bullet_id or "", ""))
        ]
        # A removal may be making way for the lesson that is refused.
        holed += [
            RefusedOperation(op, LESSON_FAILED)
            for op in reply.operations
            if holed and op.type == "REMOVE"
        ]
        operations = [op for op in reply.operations if all(op is not r.operation for r in holed)]
        others = [text for text in reply.alternatives if not holes_in(text, question)]
        return Proposal(
            operations, seen, evidence, alternatives=others, refused=holed, written=reply
        )

    def candidates(self) -> Iterator["Proposal"]:
        """Itself, and then itself with each alternative in the place of its one ADD."""
        yield self
        adds = [op for op in self.operations if op.type == "ADD"]
        texts = (t for t in self.alternatives if t.strip() and t != adds[0].content)
        for text in list(dict.fromkeys(texts))[:MOST_ALTERNATIVES] if len(adds) == 1 else []:
            other = adds[0].model_copy(update={"content": text})
            yield replace(self, operations=[other if o is adds[0] else o for o in self.operations])

    @property
    def scope(self) -> dict[str, Any]:
        """The bullets that applying it needs."""
        named = [i for op in self.operations for i in (op.bullet_id, op.merged_into) if i]
        texts = [op.content for op in self.operations if op.content]
        return {"ids": [*named, *(self.heirs or []), *self.outdated], "texts": texts}

    def excerpt(self, stored: StoredPlaybook) -> Playbook:
        return stored.excerpt(**self.scope)

    def try_out(
        self, stored: StoredPlaybook, source: Source | None = None
    ) -> tuple[DeltaResult, list[Change]]:
        """What applying it now would do. Nothing is committed."""
        trial = self.excerpt(stored)
        before = {bullet.id: bullet for bullet in trial.bullets(include_inactive=True)}
        result = self.apply(trial, source)
        return result, changes_between(before, trial.bullets(include_inactive=True))

    def emptied(self, refused: list[RefusedOperation]) -> "Proposal":
        refused = [*self.refused, *refused]
        return replace(self, operations=[], verified=set(), trials={}, refused=refused)

    def apply(
        self, playbook: Playbook, source: Source | None = None, *, as_verified: bool = False
    ) -> DeltaResult:
        """With `as_verified`, every lesson is taken to have passed its check."""
        outdated = filter(None, map(playbook.get_bullet, self.outdated))
        if stale := [b.id for b in outdated if b.revision != self.outdated[b.id]]:
            return DeltaResult(stale=stale)
        result = apply_delta(
            playbook,
            DeltaBatch(operations=self.operations),
            "verified" if as_verified else self.evidence,
            self.seen,
            sources=[source] if source else [],
            heirs=self.heirs,
            verified=self.verified,
            outdated=self.outdated,
            afresh=self.afresh,
        )
        for bullet in filter(None, (playbook.get_bullet(i or "") for i in result.targets)):
            if not bullet.trial:
                playbook.amend_bullet(bullet, trial=self.trials.get(text_key(bullet.content)))
        return result


async def propose(
    curator: "RoleModel",
    retriever: "Retriever",
    experience: Experience,
    reflection: Reflection,
    failed: Sequence[FailedLesson] = (),
    must_see: Sequence[str] = (),
) -> Proposal:
    brief = await proposal_brief(curator, retriever, experience, reflection, failed, must_see)
    reply = await curator.ask(brief)
    return Proposal.of(reply, brief.bullets, experience.evidence, experience.whole_task)


async def proposal_brief(
    curator: "RoleModel",
    retriever: "Retriever",
    experience: Experience,
    reflection: Reflection,
    failed: Sequence[FailedLesson] = (),
    must_see: Sequence[str] = (),
) -> Brief[DeltaBatch]:
    """`must_see` names bullets that an earlier proposal changed without having read them."""
    if not _may_teach(experience, reflection):
        return Brief("curator", DeltaBatch, [], {}, known_reply=DeltaBatch(operations=[]))
    profile, stored = await curator.profile(), retriever.stored
    blamed = [tag.id for tag in reflection.bullet_tags if tag.tag == "harmful"]

    def bullets_it_may_change() -> list[Bullet]:
        neighbours = retriever.neighbours(reflection.key_insight or experience.task, _NEIGHBOURS)
        related = [*stored.get(blamed), *(b for b, _ in neighbours), *stored.get(experience.cited)]
        others = [bullet for bullet in related if bullet.id not in must_see]
        return [*stored.get(must_see), *fit(others, profile.capacity.related_tokens)]

    bullets, task = await asyncio.to_thread(lambda: (bullets_it_may_change(), stored.task()))
    lessons = [clip(lesson.content, profile.capacity.quote_chars) for lesson in failed[-3:]]
    values = {**quote(experience, profile), "reflection": reflection, "failed": lessons}
    correct = partial(correct_delta, shown=bullets, experience=experience)
    can_compare = experience.correct_answer and not experience.was_right and profile.can_judge
    narrowed = {} if can_compare and curator.settings.check_rounds else NO_ALTERNATIVES
    brief = Brief("curator", DeltaBatch, bullets, values, narrowed, correct, task=task)
    return brief if profile.can_judge else small_model.fit_curation(brief, experience, reflection)


def _may_teach(experience: Experience, reflection: Reflection) -> bool:
    """Whether the Curator has anything to go by, and so is worth a call."""
    if experience.only_tags or experience.is_unteachable:
        return False
    if reflection.key_insight.strip() or any(t.tag == "harmful" for t in reflection.bullet_tags):
        return True
    feedback = experience.feedback
    is_told = feedback and (feedback.comment or not experience.was_right)
    return bool(is_told) and not experience.is_session


def holes_in(lesson: str, question: str = "") -> set[str]:
    """The placeholders that an agent would repeat. The question's may say when a lesson applies."""
    whole, action, asked = map(PLACEHOLDER.findall, (lesson, _SITUATION.sub("", lesson), question))
    return set(whole).difference(asked).union(action)


def correct_delta(
    reply: DeltaBatch, shown: Sequence[Bullet], experience: Experience | None = None
) -> DeltaBatch:
    """The Curator's reply, redacted, and without a served bullet's vote for itself."""
    # An address that a person put into a bullet outlives a rewrite of that bullet.
    known, served = "\n".join(bullet.content for bullet in shown), set()
    if experience and experience.agent and not experience.is_judged_by_a_person:
        served = {text_key(b.content) for b in shown if b.id in experience.served}
    operations = []
    for operation in reply.operations:
        content = operation.content and redact(operation.content, known=known)
        if operation.type != "ADD" or text_key(content or "") not in served:
            redacted = {"content": content, "section": redact(operation.section)}
            operations.append(operation.model_copy(update=redacted))
    others = [redact(text, known=known) for text in reply.alternatives]
    return reply.model_copy(update={"operations": operations, "alternatives": others})
