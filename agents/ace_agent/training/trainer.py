"""The epochs of one training run, on its fork."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from ace_agent.errors import ModelError
from ace_agent.learning.learner import Learner
from ace_agent.learning.refine import can_refine, refine_group, similar_groups
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.task import Case, CurvePoint
from ace_agent.store.experiences import Work
from ace_agent.training.answering import Answerer, Fuse, for_each, score_of
from ace_agent.training.results import Status
from ace_agent.training.run_state import Checkpoint, RunFolder, RunState

_POINTS_PER_EPOCH, _LEAST_PER_POINT = 10, 8


class Capped(Exception):
    """The cap on model calls is reached."""


@dataclass(frozen=True)
class Plan:
    cases: list[Case]
    val: list[Case]
    epochs: int
    use_labels: bool
    concurrency: int


class Trainer:
    """Every attempt is stored under an id that a resumed run derives again."""

    def __init__(
        self,
        plan: Plan,
        learner: Learner,
        state: RunState,
        folder: RunFolder,
        show: Callable[[Status], None],
    ) -> None:
        self.scores: list[float] = []  # of the latest epoch, each before its case was learned from
        self.failures: list[str] = []
        self.learned = 0
        self._plan, self._learner, self._state, self._folder = plan, learner, state, folder
        self._fork, self._usage = learner.resources.playbook, learner.resources.usage
        self._answerer, self._fuse, self._show = Answerer(learner), Fuse(), show

    async def run(self) -> None:
        checkpoints = self._state.checkpoints
        if not checkpoints:
            await self._checkpoint(0)
        for epoch in range(1, self._plan.epochs + 1):
            await self._epoch(epoch)
            is_new = epoch > checkpoints[-1].epoch
            has_moved = self._fork.head().version != checkpoints[-1].version
            if is_new or (has_moved and epoch == self._plan.epochs):
                await self._refine(checkpoints[-1].version)
                await self._checkpoint(epoch)

    async def _epoch(self, epoch: int) -> None:
        cases, self.scores = self._plan.cases, []
        committed = [asyncio.Event() for _ in cases]
        step, since_point = max(len(cases) // _POINTS_PER_EPOCH, _LEAST_PER_POINT), []

        async def train_on(number: int) -> None:
            async def gate() -> None:
                if number:
                    await committed[number - 1].wait()

            score, failure = None, None
            try:
                experience, work = await self._attempt(f"{epoch}/{number}", cases[number])
                score = await self._score(experience, cases[number])
                failure = (await self._learner.learn(work, gate)).failure if work else None
            except ModelError as error:
                failure = str(error)
            await gate()
            self._note(cases[number], failure)
            self.learned += not failure
            if score is not None:
                self.scores.append(score)
                since_point.append(score)
            if (number + 1) % step == 0 or number + 1 == len(cases):
                self._add_point((epoch - 1) * len(cases) + number + 1, since_point)
                since_point.clear()
            self._report(f"Epoch {epoch}", number + 1, len(cases), self.scores)
            committed[number].set()

        await for_each(range(len(cases)), train_on, self._plan.concurrency)

    async def _attempt(self, key: str, case: Case) -> tuple[Experience, Work | None]:
        """The case's attempt, and the work on it unless that is done."""
        experiences, experience_id = self._fork.experiences, f"train-{self._state.id}/{key}"
        experience = await asyncio.to_thread(experiences.get, experience_id)
        if experience is None:
            shown = case if self._plan.use_labels else Case(question=case.question)
            experience = await self._answerer.answer(shown, experience_id)
        # No lease is needed in a fork, and a resumed run must not wait for one.
        return experience, await asyncio.to_thread(experiences.record, experience, -1)

    async def _score(self, experience: Experience, case: Case) -> float | None:
        if experience.feedback or case.answer is None:
            return score_of(experience)
        return await self._learner.judge.score(case.question, experience.answer, case.answer)

    async def _refine(self, since: int) -> None:
        """Cases that ran side by side could not see each other's lessons."""
        if not can_refine(self._learner):
            return
        changes = await asyncio.to_thread(self._fork.history.between, since)
        written = [c.after for c in changes if c.kind in ("add", "update")]
        active = [bullet for bullet in written if bullet.status == "active"]
        groups = similar_groups(self._learner.resources.retriever, active)
        groups_found, done = await asyncio.to_thread(list, groups), []

        async def refine(group: list[Bullet]) -> None:
            outcome = await refine_group(self._learner, group)
            if self._usage.is_capped:
                raise Capped
            done.append(outcome)
            self._report("Refining", len(done), len(groups_found), [])

        await for_each(groups_found, refine, self._plan.concurrency)

    async def _checkpoint(self, epoch: int) -> None:
        head, val = self._fork.head(), self._plan.val
        scores: list[float] = []

        async def validate(number: int) -> None:
            experiences, key = self._fork.experiences, f"val/{head.version}/{number}"
            try:
                experience = await asyncio.to_thread(experiences.get, key)
                experience = experience or await self._answerer.answer(val[number], key)
                await asyncio.to_thread(experiences.record, experience, -1)
                scores.append(score_of(experience) or 0)
                self._note(val[number], None)
            except ModelError as error:
                self._note(val[number], str(error))
                # In the start's favour, so that an outage never lets a worse version through.
                scores.append(float(epoch == 0))
            self._report(
                f"Validating {f'epoch {epoch}' if epoch else 'the start'}",
                len(scores),
                len(val),
                scores,
            )

        await for_each(range(len(val)), validate, self._plan.concurrency)
        accuracy = fmean(scores) if scores else None
        self._state.checkpoints.append(
            Checkpoint(epoch=epoch, version=head.version, val_accuracy=accuracy)
        )
        if not self._state.curve:
            self._state.curve.append(CurvePoint(cases=0, bullets=head.active))
        self._state.curve[-1].val_accuracy = accuracy
        self._state.curve[-1].bullets = head.active
        self._folder.save(self._state)

    def _note(self, case: Case, failure: str | None) -> None:
        if failure and self._usage.is_capped:
            raise Capped
        if failure:
            self.failures.append(f"{case.origin}: {failure}")
        self._fuse.note(failure)

    def _add_point(self, cases: int, scores: list[float]) -> None:
        if cases > self._state.curve[-1].cases:
            accuracy, bullets = fmean(scores) if scores else None, self._fork.head().active
            self._state.curve.append(
                CurvePoint(cases=cases, bullets=bullets, train_accuracy=accuracy)
            )
            self._folder.save(self._state)

    def _report(self, stage: str, done: int, total: int, scores: list[float]) -> None:
        accuracy, bullets = fmean(scores) if scores else None, self._fork.head().active
        self._show(Status(stage, done, total, accuracy, bullets, self._usage.tokens))
