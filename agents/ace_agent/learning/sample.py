"""Which neighbours a bullet is tried on, and with what beside it. Everything here blocks."""

from collections.abc import Collection
from functools import cached_property, partial
from typing import NamedTuple

from ace_agent.learning.neighbours import Neighbour
from ace_agent.playbook.examples import is_run
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience
from ace_agent.selection.likeness import RELATED
from ace_agent.selection.retriever import FEW, NEAR_THE_BEST, Retriever


class Pair(NamedTuple):
    neighbour: Neighbour
    without: list[Bullet]
    with_it: list[Bullet]
    is_distant: bool  # a narrow bullet would not be served to it


class Sampler:
    """For the bullets that are learned from one case."""

    def __init__(self, retriever: Retriever, case: Experience, size: int) -> None:
        self._retriever, self._case, self.size = retriever, case, size
        # Only where few bullets are served does it matter how far each one reaches.
        self.has_reach = bool(case.tools) and retriever.serves_few(is_agent=True)
        self._served: dict[str, list[Bullet]] = {}  # by neighbour

    def sample(
        self,
        neighbours: list[Neighbour],
        bullet: Bullet,
        absent: Collection[str],
        replaced: Collection[str],
        *,
        is_narrow: bool,
    ) -> list[Pair]:
        """The nearest that would be served it, with a right one among them if there is any."""
        size, own = self.size, [bullet.content, self._retriever.source(self._case).question]
        sample: list[Pair] = []
        for neighbour in neighbours:
            case, is_full = neighbour.case, len(sample) == size
            if is_full and (size == 1 or any(pair.neighbour.case.was_right for pair in sample)):
                break
            if is_full and not case.was_right:
                continue
            is_distant = self.has_reach and not self._retriever.is_close(case.whole_task, own)
            if is_distant and is_narrow:
                continue
            if (fitness := self._fitness(bullet, case)) < RELATED:
                continue
            today = [other for other in self._served_to(case) if other.id not in absent]
            displaced = self.distant(today, case) if self.has_reach and not is_distant else []
            staying = [b for b in today if b.id not in replaced and b not in displaced]
            # To displace a run that helped is harm, but to displace one that misled is no merit.
            if not case.was_right:
                today = [other for other in today if other not in displaced]
            if with_it := self._with(bullet, case, staying, fitness):
                sample[size - 1 :] = [Pair(neighbour, today, with_it, is_distant)]
        return sample

    def distant(self, served: list[Bullet], case: Experience) -> list[Bullet]:
        """The runs among them whose questions are not close to the case's."""
        runs = (bullet for bullet in served if is_run(bullet) and bullet.trial)
        is_close = partial(self._retriever.is_close, case.whole_task)
        return [run for run in runs if not (run.pinned or is_close(run.texts))]

    def _served_to(self, case: Experience) -> list[Bullet]:
        """Chosen once, so that rival candidates meet the same bullets and share a control."""
        if case.id not in self._served:
            self._served[case.id] = self._retriever.serve(case.task, is_agent=bool(case.agent))
        return self._served[case.id]

    @cached_property
    def _is_all_served(self) -> bool:
        return self._retriever.total_tokens() < self._retriever.budget

    def _fitness(self, bullet: Bullet, case: Experience) -> float:
        """How well the bullet matches the case. It is an estimate, with no index."""
        retriever = self._retriever
        if not retriever.serves_few(is_agent=bool(case.agent)) and self._is_all_served:
            return 1  # every bullet is served
        asked, own = retriever.source(case).question, retriever.source(self._case).question
        return max(retriever.likeness(asked, [own, *bullet.texts]))

    def _with(
        self, bullet: Bullet, case: Experience, served: list[Bullet], fitness: float
    ) -> list[Bullet] | None:
        """None if better matches would leave the bullet no place."""
        retriever = self._retriever
        if not retriever.serves_few(is_agent=bool(case.agent)):
            return [*served, bullet]
        asked = retriever.source(case).question
        rivals = [max(retriever.likeness(asked, other.texts)) for other in served]
        place = sum(rival > fitness for rival in rivals)
        if place >= FEW or fitness < max([RELATED, *(NEAR_THE_BEST * r for r in rivals)]):
            return None
        return [*served[:place], bullet, *served[place:]]
