"""The line of stages, from a leased experience to a commit."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from weakref import WeakValueDictionary

from opentelemetry.trace import StatusCode

from ace_agent import telemetry
from ace_agent.base.keywords import terms
from ace_agent.errors import AceError, ModelError, QuotaError
from ace_agent.learning import fallbacks
from ace_agent.learning.check import Checked, Checker
from ace_agent.learning.commit import Outcome, commit_delta, commit_tags
from ace_agent.learning.contests import standing_of
from ace_agent.learning.contradictions import altered_by, outdated_by
from ace_agent.learning.examples import Examples
from ace_agent.learning.lasting_corrections import lasting_feedback
from ace_agent.learning.lease import Lease
from ace_agent.learning.people import People
from ace_agent.learning.propose import FailedLesson, Proposal, StaleDelta, propose
from ace_agent.learning.reach import commit_narrowing, misleading_runs
from ace_agent.learning.reflect import reflect
from ace_agent.learning.replay import Replayer, Rerunner
from ace_agent.learning.retrial import commit_retrial, retry_bullet
from ace_agent.learning.roles import RoleModel, span
from ace_agent.learning.small_model import needs_method
from ace_agent.learning.trial import Group
from ace_agent.learning.verdict import Judge
from ace_agent.metrics import Metric
from ace_agent.models.endpoint import Endpoint
from ace_agent.models.pacing import one_piece_of_work
from ace_agent.playbook.changes import Change
from ace_agent.playbook.delta import RefusedOperation
from ace_agent.prompts import Prompts
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.replies import Reflection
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
    group: Group
    failed: list[FailedLesson] = field(default_factory=list)
    must_see: list[str] = field(default_factory=list)
    examined: set[tuple[str, int]] = field(default_factory=set)  # see `outdated_by`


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
        self.replayer = Replayer(self.generator, retriever, self.judge, agent)
        self.checker = Checker(self.replayer)
        self.people = People(self.stored, settings)
        self.examples = Examples(self.checker, self.reflector, self.people)
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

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

        # Corrections of one question are learned in the order given, so that the last one stands.
        asked = tuple(terms(experience.task))
        turn = self._lock(asked) if experience.is_correction else nullcontext()
        with span("learn", self.stored.name) as learning, one_piece_of_work(), lease.held():
            learning.set_attribute("ace.invocation_id", experience.run_id)
            try:
                async with turn:
                    experience, retriever = await self.decide(lease), self.retriever
                    reflection = reflection or await reflect(self.reflector, retriever, experience)
                    if said := lasting_feedback(experience, reflection):
                        keep = self.stored.experiences.keep_feedback
                        await asyncio.to_thread(keep, experience.id, said)
                        experience = experience.model_copy(
                            update={"feedback": said, "verdict": None}
                        )
                    if not gate:
                        await tag()
                    proposal = await propose(self.curator, retriever, experience, reflection)
                    outcome = await self.settle(experience, reflection, proposal, gate and tag)
            except AceError as error:
                learning.set_status(StatusCode.ERROR, type(error).__name__)
                outcome = await lease.give_up(error)
                if gate and reflection and isinstance(error, QuotaError):
                    await tag()  # which stores the reflection, so that it is not paid for again
        return replace(outcome, changes=[*tags, *outcome.changes])

    async def decide(self, lease: Lease) -> Experience:
        """Settle and store the verdict, unless that is done. The lease then has it too."""
        experience = lease.work.experience
        if (presumed := experience.judgement) and presumed.how == "presumed":
            verdict = await self.judge.verdict(experience, presumed)
            await asyncio.to_thread(self.stored.experiences.keep_verdict, experience.id, verdict)
            experience = experience.model_copy(update={"verdict": verdict})
            lease.work = replace(lease.work, experience=experience)
        return experience

    async def tag(self, experience: Experience, reflection: Reflection) -> list[Change]:
        return await asyncio.to_thread(
            commit_tags, self.retriever, self.people, experience, reflection
        )

    async def settle(
        self,
        experience: Experience,
        reflection: Reflection,
        proposal: Proposal,
        before_commit: Gate | None = None,
    ) -> Outcome:
        """Check a proposal and commit it. One that fails, or is out of date, is made again."""
        draft = _Draft(experience, reflection, proposal, Group(self.replayer, experience))
        with span("settle", self.stored.name) as settling:
            passed = await self._check(draft)
            outdated = passed.outdated if isinstance(passed, Proposal) else {}
            retried = await retry_bullet(draft.group, outdated)
            misleading = await misleading_runs(draft.group)
            if before_commit:
                await before_commit()
            outcome = await self._commit(draft, passed) or await self._curate_again(draft)
            if retried:
                known = self.retriever, self.people, retried, self.settings.check_cases
                changes = await asyncio.to_thread(commit_retrial, *known)
                outcome = replace(outcome, changes=[*outcome.changes, *changes])
            if misleading:
                blamed = self.stored, self.people, experience, misleading
                changes = await asyncio.to_thread(commit_narrowing, *blamed)
                outcome = replace(outcome, changes=[*outcome.changes, *changes])
            settling.set_attribute("ace.changes", len(outcome.changes))
            settling.set_attribute("ace.refused", len(outcome.refused))
        for name, number in outcome.counts.items():
            telemetry.count_lessons(self.stored.name, name, number)
        return replace(outcome, delta=draft.proposal.written)

    async def _check(self, draft: _Draft) -> Proposal | StaleDelta:
        """What survives its trial, after as many rounds as it takes, or else the case itself."""
        draft.examined.clear()
        outdated = await self._outdated(draft, draft.proposal)
        try:
            return await self._try_rounds(draft, outdated)
        except StaleDelta as stale:
            return stale

    async def _try_rounds(self, draft: _Draft, outdated: dict[str, int]) -> Proposal:
        refused: list[RefusedOperation] = []
        experience, retriever = draft.experience, self.retriever
        for rounds_left in reversed(range(self.settings.check_rounds or 1)):
            checked = await self._try(draft, replace(draft.proposal, outdated=outdated))
            refused += checked.passed.refused
            passed = replace(checked.passed, refused=list(refused))
            # At temperature 0, a small model that has repeated itself will do so again. Nor is its
            # second method as likely to win as a run is.
            is_stuck = self.reflector.endpoint.profile.size == "small" and (
                needs_method(experience) or any(each in draft.failed for each in checked.failed)
            )
            draft.failed += checked.failed
            if fallbacks.must_be_kept(experience):
                if await asyncio.to_thread(fallbacks.teaches, retriever, passed):
                    return passed
            elif checked.results:
                return await self.examples.beside_lesson(
                    draft.group, passed, checked.results[0].run
                )
            elif not draft.failed or experience.correct_answer is None:
                return passed
            if is_stuck or not (rounds_left and draft.failed):
                break
            draft.reflection = await reflect(self.reflector, retriever, experience, draft.failed)
            await self._propose_again(draft)
        return await self.examples.in_place_of_lesson(draft.group, passed.emptied([]))

    async def _outdated(self, draft: _Draft, proposal: Proposal) -> dict[str, int]:
        known = draft.experience, draft.reflection, proposal, draft.examined
        return await outdated_by(self.judge, self.retriever, *known)

    async def _try(self, draft: _Draft, proposal: Proposal) -> Checked:
        """The candidate that does best on the group. Of equals it is the first."""
        tried: list[Checked] = []
        for candidate in proposal.candidates():
            tried.append(checked := await self._try_candidate(draft, candidate))
            if checked.has_won or not (checked.failed or checked.results):
                break
        best = max(tried, key=lambda checked: checked.merit)
        return replace(best, failed=[failure for each in tried for failure in each.failed])

    async def _try_candidate(self, draft: _Draft, proposal: Proposal) -> Checked:
        case = draft.experience
        if fallbacks.must_be_kept(case):
            proposal = await asyncio.to_thread(
                fallbacks.with_stand_in, self.retriever, case, draft.reflection, proposal
            )
        proposal, failed = fallbacks.standing_alone(case, proposal)
        if failed:
            return Checked(proposal, failed)
        return await self.checker.check(proposal, draft.group)

    async def _commit(self, draft: _Draft, passed: Proposal | StaleDelta) -> Outcome | None:
        """None if it changes bullets that the Curator has not seen as they now are."""
        case, retriever = draft.experience, self.retriever
        try:
            if isinstance(passed, StaleDelta):
                raise passed
            passed = replace(passed, afresh=await altered_by(self.judge, retriever, case, passed))
            # One at a time, or two people who say the same would each wait for a second.
            is_rival = case.is_correction or (case.feedback and (passed.outdated or passed.afresh))
            async with self._lock("contest") if is_rival else nullcontext():
                if case.is_correction:  # another answer may have been taught during the check
                    passed.outdated = await self._outdated(draft, passed) | passed.outdated
                standing = await standing_of(self.judge, self.people, self.stored, case, passed)
                review = self.settings.review
                return await asyncio.to_thread(
                    commit_delta, retriever, case, passed, review=review, standing=standing
                )
        except StaleDelta as stale:
            draft.must_see = list(dict.fromkeys([*draft.must_see, *stale.ids]))
            return None

    async def _curate_again(self, draft: _Draft) -> Outcome:
        # One at a time: rivals for a bullet that all read it again would all collide again.
        async with self._lock("curate"):
            for _ in range(_RECURATIONS):
                await self._propose_again(draft)
                if outcome := await self._commit(draft, await self._check(draft)):
                    return outcome
        raise ModelError("The Curator kept changing bullets that it had not seen as they now are.")

    async def _propose_again(self, draft: _Draft) -> None:
        known = draft.experience, draft.reflection, draft.failed, draft.must_see
        draft.proposal = await propose(self.curator, self.retriever, *known)

    def _lock(self, name: Hashable) -> asyncio.Lock:
        return self._locks.setdefault((asyncio.get_running_loop(), name), asyncio.Lock())
