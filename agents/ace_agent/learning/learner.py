"""The line of stages, from a leased experience to a commit."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from opentelemetry.trace import StatusCode

from ace_agent.errors import AceError, ModelError, QuotaError
from ace_agent.learning.check import Checker, Rerunner
from ace_agent.learning.commit import Outcome, commit_delta, commit_tags
from ace_agent.learning.lease import Lease
from ace_agent.learning.propose import FailedLesson, Proposal, StaleDelta, propose
from ace_agent.learning.reflect import reflect
from ace_agent.learning.roles import RoleModel, span
from ace_agent.learning.verdict import Judge
from ace_agent.metrics import Metric
from ace_agent.models.endpoint import Endpoint
from ace_agent.models.pacing import one_piece_of_work
from ace_agent.playbook import examples
from ace_agent.playbook.changes import Change
from ace_agent.prompts import Prompts
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.replies import DeltaOperation, Reflection
from ace_agent.selection.retriever import Retriever
from ace_agent.settings import ROLES, Role, Settings

_RECURATIONS = 5
Gate = Callable[[], Awaitable[object]]


@dataclass
class _Draft:
    """The latest proposal for an experience, and what went wrong with those before it."""

    experience: Experience
    reflection: Reflection
    proposal: Proposal
    failed: list[FailedLesson] = field(default_factory=list)
    must_see: list[str] = field(default_factory=list)


class Learner:
    """Learns for one playbook. A worker calls `learn`; the chat's steps call its parts."""

    def __init__(
        self,
        settings: Settings,
        retriever: Retriever,
        endpoints: dict[Role, Endpoint],
        prompts: Prompts,
        metric: Metric | str | None = None,
        agent: Rerunner | None = None,
    ) -> None:
        self.settings, self.retriever, self.stored = settings, retriever, retriever.stored
        self.roles = {r: RoleModel(r, endpoints[r], prompts, self.stored, settings) for r in ROLES}
        self.generator, self.reflector, self.curator = self.roles.values()
        self.judge = Judge(self.reflector, metric)
        self.checker = Checker(self.generator, retriever, self.judge, agent)
        self._recurating: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = (
            WeakKeyDictionary()
        )

    async def learn(self, lease: Lease, gate: Gate | None = None) -> Outcome:
        """Go on from where an earlier attempt stopped. After a failure, the work is queued again.

        With a `gate`, nothing is committed until it has been awaited.
        """
        experience, reflection = lease.work.experience, lease.work.reflection
        tags: list[Change] = []

        async def tag() -> None:
            if gate:
                await gate()
            if reflection and not lease.work.reflection:
                tags.extend(await self.tag(experience, reflection))

        with span("learn", self.stored.name) as learning, one_piece_of_work(), lease.held():
            learning.set_attribute("ace.invocation_id", experience.run_id)
            try:
                reflection = reflection or await reflect(self.reflector, self.retriever, experience)
                if not gate:
                    await tag()
                proposal = await propose(self.curator, self.retriever, experience, reflection)
                outcome = await self.settle(experience, reflection, proposal, gate and tag)
            except AceError as error:
                learning.set_status(StatusCode.ERROR, type(error).__name__)
                outcome = await lease.give_up(error)
                if gate and reflection and isinstance(error, QuotaError):
                    await tag()  # which stores the reflection, so that it is not paid for again
        return replace(outcome, changes=[*tags, *outcome.changes])

    async def tag(self, experience: Experience, reflection: Reflection) -> list[Change]:
        return await asyncio.to_thread(commit_tags, self.retriever, experience, reflection)

    async def settle(
        self,
        experience: Experience,
        reflection: Reflection,
        proposal: Proposal,
        before_commit: Gate | None = None,
    ) -> Outcome:
        """Check a proposal and commit it. One that fails, or is out of date, is made again."""
        draft = _Draft(experience, reflection, proposal)
        with span("settle", self.stored.name) as settling:
            passed = await self._check(draft)
            if before_commit:
                await before_commit()
            outcome = await self._commit(draft, passed) or await self._curate_again(draft)
            settling.set_attribute("ace.changes", len(outcome.changes))
            settling.set_attribute("ace.refused", len(outcome.refused))
        return replace(outcome, delta=draft.proposal.written)

    async def _check(self, draft: _Draft) -> Proposal | StaleDelta:
        """What survives replay, after as many rounds as it takes."""
        refused, experience = [], draft.experience
        for rounds_left in reversed(range(self.settings.check_rounds or 1)):
            try:
                checked = await self.checker.check(draft.proposal, experience)
            except StaleDelta as stale:
                return stale
            refused += checked.passed.refused
            passed = replace(checked.passed, refused=list(refused))
            # At temperature 0, a small model that has repeated itself will do so again.
            is_stuck = self.reflector.endpoint.profile.size == "small" and any(
                failure in draft.failed for failure in checked.failed
            )
            draft.failed += checked.failed
            if checked.has_lesson or not draft.failed or experience.correct_answer is None:
                return passed
            if is_stuck or not rounds_left:
                break
            draft.reflection = await reflect(
                self.reflector, self.retriever, experience, draft.failed
            )
            await self._propose_again(draft)
        return await asyncio.to_thread(self._worked_example, experience, passed.emptied([]))

    async def _commit(self, draft: _Draft, passed: Proposal | StaleDelta) -> Outcome | None:
        """None if it changes bullets that the Curator has not seen as they now are."""
        try:
            if isinstance(passed, StaleDelta):
                raise passed
            return await asyncio.to_thread(
                commit_delta, self.retriever, draft.experience, passed, review=self.settings.review
            )
        except StaleDelta as stale:
            draft.must_see = list(dict.fromkeys([*draft.must_see, *stale.ids]))
            return None

    async def _curate_again(self, draft: _Draft) -> Outcome:
        # One at a time: rivals for a bullet that all read it again would all collide again.
        async with self._recurating.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            for _ in range(_RECURATIONS):
                await self._propose_again(draft)
                if outcome := await self._commit(draft, await self._check(draft)):
                    return outcome
        raise ModelError("The Curator kept changing bullets that it had not seen as they now are.")

    async def _propose_again(self, draft: _Draft) -> None:
        known = draft.experience, draft.reflection, draft.failed, draft.must_see
        draft.proposal = await propose(self.curator, self.retriever, *known)

    def _worked_example(self, experience: Experience, empty: Proposal) -> Proposal:
        source, room = self.retriever.source(experience), 2 * self.retriever.budget
        content = examples.worked_example(source, experience.correct_answer or "", room)
        is_from_tools = experience.agent and experience.steps  # and so true only at that time
        if (
            is_from_tools
            or experience.lacks_files
            or not (content and self.settings.worked_examples)
        ):
            return empty
        operation = DeltaOperation(type="ADD", section=examples.SECTION, content=content)
        seen = empty.seen
        for old, _ in self.retriever.neighbours(source.question, 10):
            if examples.is_example(old) and source.question in old.texts[1:2] and not old.pinned:
                # A new label for the same question overrules the old one.
                operation = DeltaOperation(type="UPDATE", bullet_id=old.id, content=content)
                seen = {old.id: old.revision}
        return replace(empty, operations=[operation], seen=seen)
