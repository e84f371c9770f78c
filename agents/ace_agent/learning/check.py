"""The check stage: trying a proposal on real cases before it is trusted."""

import asyncio
import logging
from dataclasses import dataclass, field
from itertools import chain, zip_longest

from ace_agent.base.text import clip
from ace_agent.learning.propose import LESSON_FAILED, FailedLesson, Proposal, StaleDelta
from ace_agent.learning.replay import Replayer, RerunFailed
from ace_agent.learning.roles import span
from ace_agent.learning.trial import Group, Result
from ace_agent.playbook.delta import RefusedOperation
from ace_agent.playbook.examples import is_example, is_run
from ace_agent.playbook.playbook import Playbook
from ace_agent.playbook.render import trial_in_words
from ace_agent.playbook.rules import text_key
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.replies import DeltaOperation

logger = logging.getLogger(__name__)

_EARLIER_CASES = 3  # per rewritten bullet; a merge replays at least one from each side
_FIXES_NOTHING = "it fixed nothing, since the answers were as good without it"


@dataclass
class Checked:
    passed: Proposal
    failed: list[FailedLesson] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)  # of the lessons that passed

    @property
    def has_won(self) -> bool:
        """No other candidate could do better on the related cases."""
        return bool(self.results) and not any(result.left_wrong for result in self.results)

    @property
    def merit(self) -> tuple[bool, int]:
        return bool(self.results), sum(result.merit for result in self.results)


class Checker:
    def __init__(self, replayer: Replayer) -> None:
        self._replayer, self._stored = replayer, replayer.retriever.stored

    async def check(self, proposal: Proposal, group: Group | None) -> Checked:
        """Each bullet stands or falls by itself. Raises `StaleDelta` or `ModelError`."""
        try:
            with span("check", self._stored.name):
                return await self._check(proposal, group)
        except RerunFailed as error:
            logger.warning("A lesson is kept unchecked. %s", error)
            return Checked(proposal)

    async def _check(self, proposal: Proposal, group: Group | None) -> Checked:
        case = group.case if group else None
        is_labelled = bool(case and self._replayer.can_replay(case))
        if not (self._replayer.generator.settings.check_rounds and proposal.operations):
            return Checked(proposal)
        only_adds = all(operation.type == "ADD" for operation in proposal.operations)
        if only_adds and not (is_labelled or (group and await group.neighbours())):
            return Checked(proposal)
        after = await asyncio.to_thread(proposal.excerpt, self._stored)
        before = Playbook(after.bullets())
        result = proposal.apply(after, as_verified=is_labelled)
        if result.stale:
            raise StaleDelta(result.stale)

        by_bullet: dict[str | None, list[DeltaOperation]] = {}
        for operation, target in zip(result.applied, result.targets, strict=True):
            by_bullet.setdefault(target, []).append(operation)
        removals = by_bullet.pop(None, [])
        checked = Checked(proposal.emptied(result.refused))
        for bullet_id, operations in by_bullet.items():
            if bullet := after.get_bullet(bullet_id or ""):
                await self._try_bullet(bullet, operations, before, group, checked)
        written = [bullet for bullet in after.bullets() if bullet.id in by_bullet]
        has_refusals = len(checked.passed.operations) < sum(map(len, by_bullet.values()))
        for operation in removals:
            old = before.require_bullet(operation.bullet_id or "")
            if has_refusals:
                problem: str | None = LESSON_FAILED
            else:
                problem = await self._try_on_earlier(written, [old], proposal, case)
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
        group: Group | None,
        checked: Checked,
    ) -> None:
        passed, case = checked.passed, group.case if group else None
        named = (before.get_bullet(op.bullet_id or "") for op in operations if op.type != "ADD")
        replaced = [old for old in named if old and old.content != bullet.content]
        is_lesson = any(operation.type != "REMOVE" for operation in operations)
        result, problem = None, None
        if group and is_lesson:
            is_new = before.get_bullet(bullet.id) is None
            result, problem = await _judge(group, bullet, replaced, passed, is_new=is_new)
        problem = problem or await self._try_on_earlier([bullet], replaced, passed, case)
        if problem:
            passed.refused += [RefusedOperation(operation, problem) for operation in operations]
            if problem != _FIXES_NOTHING:  # no other lesson would do better
                checked.failed.append(FailedLesson(bullet.content, problem))
            return
        passed.operations += operations
        if result and group and self._replayer.can_replay(group.case):
            checked.results.append(result)
        if result and result.trial:
            passed.trials[text_key(bullet.content)] = result.trial
        if result and result.turned_right and result.merit > 0:
            passed.verified.add(text_key(bullet.content))

    async def _try_on_earlier(
        self, new: list[Bullet], replaced: list[Bullet], proposal: Proposal, case: Experience | None
    ) -> str | None:
        # The cases behind an outdated bullet are outdated too, so they have no veto.
        if not (replaced := [old for old in replaced if old.id not in proposal.outdated]):
            return None
        replay = self._replayer.replay
        for earlier in await asyncio.to_thread(self._earlier_cases, replaced, case):
            score = (await replay(earlier, new)).credit
            if score < 1 and score < (await replay(earlier, replaced, is_control=True)).credit:
                return "the change fails a case that the old text got right"
        return None

    def _earlier_cases(self, replaced: list[Bullet], case: Experience | None) -> list[Experience]:
        def labelled(bullet: Bullet) -> list[Experience]:
            ids = [source.experience_id for source in bullet.sources if source.experience_id]
            # The case that it came from, then the latest.
            found = map(self._stored.experiences.get, [*ids[:1], *ids[:0:-1]])
            return [e for e in found if e and self._replayer.can_replay(e)]

        mixed = filter(None, chain.from_iterable(zip_longest(*map(labelled, replaced))))
        # A new label for the same question overrules the old one.
        cases = [
            e for e in mixed if not case or text_key(e.whole_task) != text_key(case.whole_task)
        ]
        return cases[: max(_EARLIER_CASES, len(replaced))]


async def _judge(
    group: Group, bullet: Bullet, replaced: list[Bullet], proposal: Proposal, *, is_new: bool
) -> tuple[Result, str | None]:
    """Its trial, and why it must not be kept. That reason quotes no other person's case."""
    case, gone = group.case, (proposal.outdated, [old.id for old in replaced])
    result = await group.try_on_own_case(bullet, *gone)
    # A bare answer is true whatever the model makes of it, so it need only do no harm.
    is_bare = is_example(bullet) and not is_run(bullet)
    if result.is_wrong and not is_bare:
        answer = clip(result.run.answer, 120)
        return result, f"replayed with this lesson, the answer was wrong ({answer})"
    if is_new or replaced:  # any other is a vote, for a text that has had its trial
        result = await group.try_on_neighbours(bullet, result, *gone)
    if (trial := result.trial) is None:
        return result, None
    if trial.is_losing:
        return result, trial_in_words(trial)
    # With no failure to mend, or on a person's word, there may be nothing for a replay to show.
    is_untestable = result.run.score is None or (case.was_right and trial.cases == 1)
    is_persons = case.is_correction or bool(case.feedback and case.feedback.source == "user")
    must_fix = is_new and not (is_untestable or is_persons or is_bare or proposal.outdated)
    return result, _FIXES_NOTHING if must_fix and not trial.fixed else None
