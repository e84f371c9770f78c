"""A fair trial of one bullet: each case is answered with it and without it, and all else equal."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass

from ace_agent.errors import InputError
from ace_agent.learning.neighbours import Neighbour, neighbours_of
from ace_agent.learning.replay import Replayer, Rerun
from ace_agent.metrics import number_in
from ace_agent.playbook.examples import is_example
from ace_agent.playbook.rules import text_key
from ace_agent.schemas.bullet import Bullet, Trial
from ace_agent.schemas.experience import Experience
from ace_agent.selection.budget import fit
from ace_agent.selection.likeness import RELATED
from ace_agent.selection.retriever import FEW, NEAR_THE_BEST


@dataclass(frozen=True)
class Result:
    run: Rerun  # of the bullet's own case, with the bullet
    trial: Trial | None = None  # None if that run was wrong, or could not be judged
    turned_right: bool = False  # some case went from wrong to wholly right
    left_wrong: int = 0  # related cases that are wrong with the bullet

    @property
    def is_wrong(self) -> bool:
        return self.trial is None and self.run.score is not None

    @property
    def merit(self) -> int:
        return self.trial.fixed - self.trial.harm if self.trial else 0


class Group:
    """A case and its labelled neighbours. Their controls are run once, for every candidate."""

    def __init__(self, replayer: Replayer, case: Experience) -> None:
        self.replayer, self.case = replayer, case
        self._retriever, self._stored = replayer.retriever, replayer.retriever.stored
        self._neighbours: list[Neighbour] | None = None
        self._controls: dict[tuple[str, ...], Rerun] = {}

    async def try_on_own_case(
        self, bullet: Bullet, outdated: Collection[str], replaced: Collection[str]
    ) -> Result:
        case = self.case
        others = await self.first_served({bullet.id, *outdated, *replaced})
        run = await self.replayer.replay(case, await self.beside(bullet, others))
        first = case.judgement.score if case.judgement else None
        if run.score is None or not (run.score >= 1 or run.score > (first or 0)):
            return Result(run)
        control = run if case.was_right else await self.control(case, others)
        is_method = not (case.is_correction or is_example(bullet))
        trial = counted(Trial(is_method=is_method), case, control, run, is_related=False)
        return Result(run, trial, control.credit < 1 <= run.credit)

    async def try_on_neighbours(
        self, bullet: Bullet, own: Result, outdated: Collection[str], replaced: Collection[str]
    ) -> Result:
        """On a bounded sample of the labelled cases that would be served it."""
        trial = own.trial or Trial(questions=(question_key(self.case),))
        turned_right, left_wrong = own.turned_right, 0
        sample = await asyncio.to_thread(self._sample, bullet, {bullet.id, *outdated}, replaced)
        for neighbour, without, with_it in sample:
            other = neighbour.case
            try:
                run = await self.replayer.replay(other, with_it)
                # Nothing broke, and a case that was right or has its own bullet needs no fixing.
                is_taught = any(s.experience_id == other.id for b in without for s in b.sources)
                is_as_before = run.credit >= 1 and (other.was_right or is_taught)
                control = run if is_as_before else await self.control(other, without)
            except InputError:  # such as a question that is too long for today's model
                continue
            trial = counted(trial, other, control, run, is_related=neighbour.is_related)
            turned_right |= run.score is not None and control.credit < 1 <= run.score
            left_wrong += neighbour.is_related and run.credit < 1
        return Result(own.run, trial, turned_right, left_wrong) if sample else own

    async def control(self, case: Experience, served: list[Bullet]) -> Rerun:
        key = (case.id, *(f"{bullet.id} {bullet.revision}" for bullet in served))
        if key not in self._controls:
            self._controls[key] = await self.replayer.replay(case, served, is_control=True)
        return self._controls[key]

    async def first_served(self, without: Collection[str] = ()) -> list[Bullet]:
        """The first attempt's bullets, or a gain could come from losing those."""
        ids = [i for i in self.case.served if i not in without]
        return fit(await asyncio.to_thread(self._stored.get, ids), self._retriever.budget)

    async def beside(self, bullet: Bullet, others: list[Bullet]) -> list[Bullet]:
        """Where it will be served: last by age, or first by relevance for a small model."""
        is_first = (await self.replayer.generator.profile()).few_bullets
        return [bullet, *others] if is_first else [*others, bullet]

    def _sample(
        self, bullet: Bullet, absent: Collection[str], replaced: Collection[str]
    ) -> list[tuple[Neighbour, list[Bullet], list[Bullet]]]:
        """The nearest, with a right one among them if there is any. It blocks.

        Each comes with what it is served today, and with what it would be served.
        """
        if not (size := self.replayer.generator.settings.check_cases):
            return []
        if self._neighbours is None:
            found = neighbours_of(self._retriever, self.case)
            self._neighbours = [n for n in found if self.replayer.can_replay(n.case)]
        sample: list[tuple[Neighbour, list[Bullet], list[Bullet]]] = []
        for neighbour in self._neighbours:
            is_full = len(sample) == size
            if is_full and (size == 1 or any(n.case.was_right for n, *_ in sample)):
                break
            if is_full and not neighbour.case.was_right:
                continue
            served = self._retriever.serve(neighbour.case.task, is_agent=bool(self.case.agent))
            today = [other for other in served if other.id not in absent]
            staying = [other for other in today if other.id not in replaced]
            if with_it := self._with(bullet, neighbour.case, staying):
                sample[size - 1 :] = [(neighbour, today, with_it)]
        return sample

    def _with(self, bullet: Bullet, case: Experience, served: list[Bullet]) -> list[Bullet] | None:
        """None if the case would not be served the bullet. It is an estimate, with no index."""
        retriever = self._retriever
        is_few = retriever.serves_few(is_agent=bool(case.agent))
        if not is_few and retriever.total_tokens() < retriever.budget:
            return [*served, bullet]
        asked, own = retriever.source(case).question, retriever.source(self.case).question
        fitness = max(retriever.likeness(asked, [own, *bullet.texts]))
        if not is_few:
            return [*served, bullet] if fitness >= RELATED else None
        rivals = [max(retriever.likeness(asked, other.texts)) for other in served]
        place = sum(rival > fitness for rival in rivals)
        if place >= FEW or fitness < max([RELATED, *(NEAR_THE_BEST * r for r in rivals)]):
            return None
        return [*served[:place], bullet, *served[place:]]


def counted(
    trial: Trial, case: Experience, control: Rerun, run: Rerun, *, is_related: bool
) -> Trial:
    """The trial, with one more case in it."""
    is_judged = None not in (control.score, run.score)
    is_misled = trial.is_method and is_related and _gives_another_wrong_number(case, control, run)
    counts = {
        "fixed": trial.fixed + (is_judged and run.credit > control.credit),
        "broken": trial.broken + (run.credit < control.credit),
        "misled": trial.misled + is_misled,
        "questions": (*trial.questions, question_key(case)),
    }
    return trial.model_copy(update=counts)


def question_key(case: Experience) -> str:
    return text_key(case.whole_task)[:8]


def _gives_another_wrong_number(case: Experience, control: Rerun, run: Rerun) -> bool:
    """The mark of a fudge factor: it reaches one label, and moves every other answer in vain."""
    right, before, after = map(number_in, (case.correct_answer or "", control.answer, run.answer))
    return control.credit == run.credit == 0 and None not in (right, after) and after != before
