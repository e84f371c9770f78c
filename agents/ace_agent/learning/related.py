"""How a bullet bears on a case: it is about its question, or it gave its answer."""

from typing import NamedTuple

from ace_agent.base.keywords import terms
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.text import says
from ace_agent.schemas.values import holds_in_order, mentions, same_question
from ace_agent.selection.retriever import Retriever

_NEIGHBOURS = 10


class Related(NamedTuple):
    bullet: Bullet
    taught: list[str]  # the answers to this very question that it came from, and still states


def is_about(bullet: Bullet, case: Experience) -> bool:
    """It came from this question, or, if it came from none, it has all of the question's words."""
    if bullet.sources:
        return any(same_question(source.question, case.whole_task) for source in bullet.sources)
    return bool(terms(case.whole_task)) and holds_in_order(bullet.content, case.whole_task)


def gives_answer(bullet: Bullet, case: Experience) -> bool:
    """It has the answer, or half of the words that the answer did not get from the question."""
    right = "" if case.was_right else case.correct_answer or ""
    own = set(terms(case.answer)) - set(terms(f"{case.whole_task} {right}"))
    shared = own.intersection(terms(bullet.content))
    has_it = bool(case.answer and says(bullet.content, case.answer))
    return has_it or 0 < len(own) <= 2 * len(shared)


def related_bullets(retriever: Retriever, case: Experience, ids: set[str]) -> list[Related]:
    """Those named, and the nearest to the question. It blocks."""
    stored, asked = retriever.stored, case.whole_task

    def taught_by(bullet: Bullet) -> list[str]:
        same = (s for s in bullet.sources if s.experience_id and same_question(s.question, asked))
        cases = filter(None, (stored.experiences.get(s.experience_id or "") for s in same))
        answers = (e.correct_answer or (e.answer if e.was_right else "") for e in cases)
        return [answer for answer in answers if answer and mentions(bullet.content, answer)]

    near = (bullet.id for bullet, _ in retriever.neighbours(case.whole_task, _NEIGHBOURS))
    return [Related(b, taught_by(b)) for b in stored.get(dict.fromkeys([*sorted(ids), *near]))]
