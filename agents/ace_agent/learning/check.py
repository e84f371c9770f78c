"""The check stage: trying a proposal on real cases before it is trusted."""

import asyncio
import logging
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Protocol

from ace_agent.base.text import clip, estimate_tokens
from ace_agent.errors import ModelError
from ace_agent.learning.answer import Question, answer
from ace_agent.learning.propose import LESSON_FAILED, FailedLesson, Proposal, StaleDelta
from ace_agent.learning.roles import RoleModel, span
from ace_agent.learning.verdict import Judge
from ace_agent.playbook.delta import RefusedOperation
from ace_agent.playbook.playbook import Playbook
from ace_agent.playbook.rules import text_key
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.replies import DeltaOperation
from ace_agent.selection.budget import bullet_tokens, fit
from ace_agent.selection.retriever import Retriever

logger = logging.getLogger(__name__)

_EARLIER_CASES = 3  # per rewritten bullet; a merge replays at least one from each side


@dataclass
class Checked:
    passed: Proposal
    failed: list[FailedLesson] = field(default_factory=list)
    has_lesson: bool = False  # a bullet passed on the source case


class RerunFailed(ModelError):
    """The user's agent raised an error."""


class Rerunner(Protocol):
    """The user's own agent, where this process has it."""

    def can_rerun(self, case: Experience) -> bool: ...

    async def rerun(self, case: Experience, bullets: list[Bullet]) -> str: ...


class Checker:
    """Replays cases on the Generator, or on the user's agent where that is allowed."""

    def __init__(
        self, generator: RoleModel, retriever: Retriever, judge: Judge, agent: Rerunner | None
    ) -> None:
        self._generator, self._retriever, self._stored = generator, retriever, retriever.stored
        self._judge, self._agent = judge, agent

    async def check(self, proposal: Proposal, experience: Experience | None) -> Checked:
        """Each bullet stands or falls by itself. Raises `StaleDelta` or `ModelError`."""
        try:
            with span("check", self._stored.name):
                return await self._check(proposal, experience)
        except RerunFailed as error:
            logger.warning("A lesson is kept unchecked. %s", error)
            return Checked(proposal)

    def _can_replay(self, case: Experience) -> bool:
        is_at_hand = not case.agent or bool(self._agent and self._agent.can_rerun(case))
        return is_at_hand and case.correct_answer is not None and not case.lacks_files

    async def _check(self, proposal: Proposal, experience: Experience | None) -> Checked:
        labelled = experience if experience and self._can_replay(experience) else None
        only_adds = all(operation.type == "ADD" for operation in proposal.operations)
        if not (self._generator.settings.check_rounds and proposal.operations) or (
            only_adds and not labelled
        ):
            return Checked(proposal)
        trial = await asyncio.to_thread(proposal.excerpt, self._stored)
        before = Playbook(trial.bullets())
        result = proposal.apply(trial, as_verified=bool(labelled))
        if result.stale:
            raise StaleDelta(result.stale)

        by_bullet: dict[str | None, list[DeltaOperation]] = {}
        for operation, target in zip(result.applied, result.targets, strict=True):
            by_bullet.setdefault(target, []).append(operation)
        removals = by_bullet.pop(None, [])
        checked = Checked(proposal.emptied(result.refused))
        for bullet_id, operations in by_bullet.items():
            if bullet := trial.get_bullet(bullet_id or ""):
                await self._try_bullet(bullet, operations, before, experience, checked)
        written = [bullet for bullet in trial.bullets() if bullet.id in by_bullet]
        for operation in removals:
            old = before.require_bullet(operation.bullet_id or "")
            if checked.failed:
                problem: str | None = LESSON_FAILED
            else:
                problem = await self._try_on_earlier(written, [old], proposal, experience)
            if problem:
                checked.passed.refused.append(RefusedOperation(operation, problem))
            else:
                checked.passed.operations.append(operation)
        return checked

    async def _try_bullet(
        self,
        bullet: Bullet,
        operations: list[DeltaOperation],
        before: Playbook,
        case: Experience | None,
        checked: Checked,
    ) -> None:
        named = (before.get_bullet(op.bullet_id or "") for op in operations if op.type != "ADD")
        replaced = [old for old in named if old and old.content != bullet.content]
        is_lesson = bool(case and self._can_replay(case)) and any(
            op.type != "REMOVE" for op in operations
        )
        problem, is_fix = None, False
        if case and is_lesson:
            problem, is_fix = await self._try_on_source(bullet, replaced, checked.passed, case)
        problem = problem or await self._try_on_earlier([bullet], replaced, checked.passed, case)
        if problem:
            checked.failed.append(FailedLesson(bullet.content, problem))
            checked.passed.refused += [
                RefusedOperation(operation, problem) for operation in operations
            ]
            return
        checked.passed.operations += operations
        checked.has_lesson |= is_lesson
        if is_fix:
            checked.passed.verified.add(text_key(bullet.content))

    async def _try_on_source(
        self, bullet: Bullet, replaced: list[Bullet], proposal: Proposal, case: Experience
    ) -> tuple[str | None, bool]:
        """What went wrong, if anything, and whether the bullet turned the answer right."""
        gone = {old.id for old in replaced} | {bullet.id, *proposal.outdated}
        # Beside the first attempt's bullets, or the gain could come from losing those.
        ids = [i for i in case.served if i not in gone]
        others = fit(await asyncio.to_thread(self._stored.get, ids), self._retriever.budget)
        # Where it will be served: last by age, or first by relevance for a small model.
        is_first = (await self._generator.profile()).few_bullets
        replayed, after = await self._replay(
            case, [bullet, *others] if is_first else [*others, bullet]
        )
        if after is None:
            return None, False
        before = _unless_undecided(case.judgement.score if case.judgement else None)
        if case.agent and before < 1 <= after:
            # A rerun lacks older turns and other plugins' bullets, so it may be right by itself.
            before = _unless_undecided((await self._replay(case, others))[1])
        if after >= 1 or after > before:
            return None, before < 1 <= after
        return f"replayed with this lesson, the answer was wrong ({clip(replayed, 120)})", False

    async def _try_on_earlier(
        self, new: list[Bullet], replaced: list[Bullet], proposal: Proposal, case: Experience | None
    ) -> str | None:
        # The cases behind an outdated bullet are outdated too, so they have no veto.
        if not (replaced := [old for old in replaced if old.id not in proposal.outdated]):
            return None
        for earlier in await asyncio.to_thread(self._earlier_cases, replaced, case):
            score = _unless_undecided((await self._replay(earlier, new))[1])
            if score < 1 and score < _unless_undecided((await self._replay(earlier, replaced))[1]):
                return "the change fails a case that the old text got right"
        return None

    def _earlier_cases(self, replaced: list[Bullet], case: Experience | None) -> list[Experience]:
        def labelled(bullet: Bullet) -> list[Experience]:
            ids = [source.experience_id for source in bullet.sources if source.experience_id]
            # The case that it came from, then the latest.
            found = map(self._stored.experiences.get, [*ids[:1], *ids[:0:-1]])
            return [e for e in found if e and self._can_replay(e)]

        mixed = filter(None, chain.from_iterable(zip_longest(*map(labelled, replaced))))
        # A new label for the same question overrules the old one.
        cases = [
            e for e in mixed if not case or text_key(e.whole_task) != text_key(case.whole_task)
        ]
        return cases[: max(_EARLIER_CASES, len(replaced))]

    async def _replay(self, case: Experience, served: list[Bullet]) -> tuple[str, float | None]:
        if case.agent and self._agent:
            tokens = estimate_tokens(case.task) + sum(map(bullet_tokens, served))
            await self._generator.spend(tokens)
            replayed = await self._agent.rerun(case, served)
        else:
            question = Question(case.task, case.history, bullets=served)
            replayed = (await answer(self._generator, self._retriever, question)).answer
        return replayed, await self._judge.score_replay(case, replayed)


def _unless_undecided(score: float | None) -> float:
    """An answer that nothing can judge is neither a failure to mend nor one to refuse for."""
    return 1 if score is None else score
