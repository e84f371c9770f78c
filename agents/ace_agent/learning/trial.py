"""A fair trial of one bullet: each case is answered with it and without it, and all else equal."""

import asyncio
import logging
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ace_agent.errors import CallCapError, CapError, InputError, ModelError, QuotaError
from ace_agent.learning.neighbours import Neighbour, neighbours_of
from ace_agent.learning.replay import Replayer, Rerun
from ace_agent.learning.small_model import needs_method
from ace_agent.metrics import number_in
from ace_agent.playbook.examples import is_example, is_run
from ace_agent.playbook.rules import text_key
from ace_agent.schemas.bullet import Bullet, Trial
from ace_agent.schemas.experience import Experience
from ace_agent.selection.budget import fit
from ace_agent.selection.likeness import RELATED
from ace_agent.selection.retriever import FEW, NEAR_THE_BEST
from ace_agent.settings import Settings

logger = logging.getLogger(__name__)

_CALLS_BESIDE_NEIGHBOURS = 6  # to reflect, to curate, and two each for its own case and a retrial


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


class _Pair(NamedTuple):
    neighbour: Neighbour
    without: list[Bullet]  # what it is served today
    with_it: list[Bullet]
    is_distant: bool  # a narrow bullet would not be served to it


class Group:
    """A case and its labelled neighbours. Their controls are run once, for every candidate."""

    def __init__(self, replayer: Replayer, case: Experience) -> None:
        self.replayer, self.case = replayer, case
        self._retriever, self._stored = replayer.retriever, replayer.retriever.stored
        settings = replayer.generator.settings
        self._size = cases_within(settings, settings.learn_calls_per_day)
        # Only where few bullets are served does it matter how far each one reaches.
        self._has_reach = needs_method(case) and self._retriever.serves_few(is_agent=True)
        self._neighbours: list[Neighbour] | None = None
        self._served: dict[str, list[Bullet]] = {}  # by neighbour
        self._controls: dict[tuple[str, ...], Rerun] = {}

    async def try_on_own_case(
        self, bullet: Bullet, outdated: Collection[str], replaced: Collection[str]
    ) -> Result:
        if not self.replayer.can_replay(case := self.case):
            return Result(Rerun(""))
        others = await self.first_served({bullet.id, *outdated, *replaced})
        run = await self.replayer.replay(case, await self.beside(bullet, others))
        first = case.judgement.score if case.judgement else None
        if run.score is None or not (run.score >= 1 or run.score > (first or 0)):
            return Result(run)
        control = run if case.was_right else await self.control(case, others)
        is_method = not (case.is_correction or is_example(bullet))
        # Another question's rule only sets a small model reasoning in prose.
        new = Trial(is_method=is_method, is_narrow=is_method and self._has_reach)
        trial = counted(new, case, control, run, None)
        return Result(run, trial, control.credit < 1 <= run.credit)

    async def try_on_neighbours(
        self, bullet: Bullet, own: Result, outdated: Collection[str], replaced: Collection[str]
    ) -> Result:
        """On a bounded sample of the labelled cases that would be served it."""
        trial = own.trial or Trial(questions=(question_key(self.case),) if own.is_wrong else ())
        turned_right, left_wrong = own.turned_right, 0
        known = await self.neighbours(), bullet, {bullet.id, *outdated}, replaced
        sample = await asyncio.to_thread(self._sample, *known, is_narrow=trial.is_narrow)
        if_narrow = trial
        for neighbour, without, with_it, is_distant in sample:
            other = neighbour.case
            try:
                run = await self.replayer.replay(other, with_it)
                # Nothing broke, and a case that was right or has its own bullet needs no fixing.
                is_taught = any(s.experience_id == other.id for b in without for s in b.sources)
                is_as_before = run.credit >= 1 and (other.was_right or is_taught)
                control = run if is_as_before else await self.control(other, without)
            except (CapError, CallCapError, QuotaError):
                raise
            except (ModelError, InputError) as error:  # one such case must not block all near it
                logger.info("A lesson is tried on one case fewer. %s", error)
                continue
            if is_distant and own.trial and run.credit < control.credit:
                trial = if_narrow.narrowed()
                break
            lesson = bullet.content if neighbour.is_related else None
            trial = counted(trial, other, control, run, lesson)
            if_narrow = if_narrow if is_distant else trial
            turned_right |= run.score is not None and control.credit < 1 <= run.score
            left_wrong += neighbour.is_related and run.credit < 1
        return Result(own.run, trial, turned_right, left_wrong) if trial.cases else own

    async def neighbours(self) -> list[Neighbour]:
        """Those that can be replayed."""
        if not (self._size and self.replayer.has_agent_of(self.case)):
            return []
        if self._neighbours is None:
            found = await asyncio.to_thread(neighbours_of, self._retriever, self.case)
            self._neighbours = [n for n in found if self.replayer.can_replay(n.case)]
        return self._neighbours

    async def control(self, case: Experience, served: list[Bullet]) -> Rerun:
        key = (case.id, *(f"{bullet.id} {bullet.revision}" for bullet in served))
        if key not in self._controls:
            self._controls[key] = await self.replayer.replay(case, served, is_control=True)
        return self._controls[key]

    async def first_served(self, without: Collection[str] = ()) -> list[Bullet]:
        """The first attempt's bullets, or a gain could come from losing those.

        Distant runs are left out of both arms, since a bullet of the case's own displaces them.
        """
        without = {*without, *(run.id for run in await self.distant_runs())}
        ids = [i for i in self.case.served if i not in without]
        return fit(await asyncio.to_thread(self._stored.get, ids), self._retriever.budget)

    async def distant_runs(self) -> list[Bullet]:
        """Those in the first attempt whose questions are not close to this one."""
        if not self._has_reach:
            return []
        served = await asyncio.to_thread(self._stored.get, self.case.served)
        return await asyncio.to_thread(self._distant, served, self.case)

    async def beside(self, bullet: Bullet, others: list[Bullet]) -> list[Bullet]:
        """Where it will be served: last by age, or first by relevance for a small model."""
        is_first = (await self.replayer.generator.profile()).few_bullets
        return [bullet, *others] if is_first else [*others, bullet]

    def _sample(
        self,
        neighbours: list[Neighbour],
        bullet: Bullet,
        absent: Collection[str],
        replaced: Collection[str],
        *,
        is_narrow: bool,
    ) -> list[_Pair]:
        """The nearest, with a right one among them if there is any. It blocks."""
        size, own = self._size, [bullet.content, self._retriever.source(self.case).question]
        sample: list[_Pair] = []
        for neighbour in neighbours:
            is_full = len(sample) == size
            if is_full and (size == 1 or any(n.case.was_right for n, *_ in sample)):
                break
            if is_full and not neighbour.case.was_right:
                continue
            case = neighbour.case
            is_distant = self._has_reach and not self._retriever.is_close(case.whole_task, own)
            if is_distant and is_narrow:
                continue
            today = [other for other in self._served_to(case) if other.id not in absent]
            if self._has_reach and not is_distant:
                displaced = self._distant(today, case)
                today = [other for other in today if other not in displaced]
            staying = [other for other in today if other.id not in replaced]
            if with_it := self._with(bullet, case, staying):
                sample[size - 1 :] = [_Pair(neighbour, today, with_it, is_distant)]
        return sample

    def _distant(self, served: list[Bullet], case: Experience) -> list[Bullet]:
        runs = (bullet for bullet in served if is_run(bullet) and bullet.trial)
        is_close = partial(self._retriever.is_close, case.whole_task)
        return [run for run in runs if not (run.pinned or is_close(run.texts[:2]))]

    def _served_to(self, case: Experience) -> list[Bullet]:
        """Chosen once, so that rival candidates meet the same bullets and share a control."""
        if case.id not in self._served:
            self._served[case.id] = self._retriever.serve(case.task, is_agent=bool(case.agent))
        return self._served[case.id]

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


def cases_within(settings: Settings, cap: int | None) -> int:
    """A trial that a cap on calls cuts short starts again, so one must fit or none would end."""
    affordable = settings.check_cases if cap is None else (cap - _CALLS_BESIDE_NEIGHBOURS) // 2
    return max(0, min(settings.check_cases, affordable))


def counted(
    trial: Trial, case: Experience, control: Rerun, run: Rerun, lesson: str | None
) -> Trial:
    """The trial, with one more case in it. `lesson` is its text, if the case is a related one."""
    is_judged = None not in (control.score, run.score)
    is_misled = bool(trial.is_method and lesson and _misleads(lesson, case, control, run))
    counts = {
        "fixed": trial.fixed + (is_judged and run.credit > control.credit),
        "broken": trial.broken + (run.credit < control.credit),
        "misled": trial.misled + is_misled,
        "questions": (*trial.questions, question_key(case)),
    }
    return trial.model_copy(update=counts)


def question_key(case: Experience) -> str:
    return text_key(case.whole_task)[:8]


def _misleads(lesson: str, case: Experience, control: Rerun, run: Rerun) -> bool:
    """The mark of a fudge factor: it reaches one label, and moves every other answer in vain."""
    right, before, after = map(number_in, (case.correct_answer or "", control.answer, run.answer))
    if control.credit or run.credit or right is None or before is None or after is None:
        return False
    # A number that the lesson states is a fact served to the wrong question, and no fudge.
    return after != before and after not in map(number_in, lesson.split())
