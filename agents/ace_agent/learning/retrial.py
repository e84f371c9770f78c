"""Trying a bullet again as neighbours of its case arrive, until it has met enough of them."""

import asyncio
from collections.abc import Collection
from heapq import nlargest
from typing import NamedTuple

from ace_agent.errors import ModelError
from ace_agent.learning.neighbours import with_label
from ace_agent.learning.people import People
from ace_agent.learning.replay import Rerun
from ace_agent.learning.review import follow_changes
from ace_agent.learning.trial import Group, counted, question_key
from ace_agent.playbook.changes import Change
from ace_agent.playbook.render import trial_in_words
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.values import same_question
from ace_agent.selection.likeness import RELATED, by_words
from ace_agent.selection.retriever import Retriever

_CONSIDERED = 5  # by words, before they are ranked by meaning
_REASON = "retrial"


class Retried(NamedTuple):
    bullet: Bullet
    case: Experience
    control: Rerun
    run: Rerun


async def retry_bullet(group: Group, outdated: Collection[str]) -> Retried | None:
    """The nearest of the bullets that the case was served, among those that are still on trial."""
    replayer, case = group.replayer, with_label(group.case)
    settings = replayer.generator.settings
    if not (settings.check_rounds and case and case.served and replayer.can_replay(case)):
        return None
    served = await group.first_served(outdated)
    on_trial = [bullet for bullet in served if _is_on_trial(bullet, case, settings.check_cases)]
    if not (bullet := await asyncio.to_thread(_nearest, replayer.retriever, case, on_trial)):
        return None
    try:
        control = await group.control(case, [other for other in served if other is not bullet])
        is_needless = control.credit >= 1 and case.was_right
        return Retried(
            bullet, case, control, control if is_needless else await replayer.replay(case, served)
        )
    except ModelError:  # which must not cost this case its own lesson
        return None  # the next neighbour will do


def commit_retrial(
    retriever: Retriever, people: People, retried: Retried, enough: int
) -> list[Change]:
    """One that breaks as much as it fixes is no longer verified, and may retire. It blocks."""
    stored, case = retriever.stored, retried.case
    may_retire = people.would_retire(retried.bullet, case)[0]
    with stored.editing(_REASON, ids=[retried.bullet.id], key=case.id) as draft:
        bullet = draft.playbook.get_bullet(retried.bullet.id)
        if not (bullet and bullet.trial and _is_on_trial(bullet, case, enough)):
            return []
        trial = counted(bullet.trial, case, retried.control, retried.run, bullet.content)
        is_fix = trial.fixed > bullet.trial.fixed and retried.run.credit >= 1
        evidence = "feedback" if trial.is_losing else "verified" if is_fix else bullet.evidence
        draft.playbook.amend_bullet(bullet, trial=trial, evidence=evidence)
        # While cases are still to come, one accident is no reason to lose a lesson.
        is_settled = trial.harm > trial.fixed or trial.cases > enough
        is_critic = trial.harm > bullet.trial.harm  # or else its author has no say in this
        if trial.is_losing and is_settled and is_critic and may_retire and not bullet.pinned:
            draft.playbook.remove_bullet(bullet.id, status="retired", note=trial_in_words(trial))
    follow_changes(stored, draft.commit.changes)
    return list(draft.commit.changes)


def _is_on_trial(bullet: Bullet, case: Experience, enough: int) -> bool:
    if not (bullet.trial and case.was_served(bullet)):
        return False
    return bullet.trial.cases <= enough and question_key(case) not in bullet.trial.questions


def _nearest(retriever: Retriever, case: Experience, bullets: list[Bullet]) -> Bullet | None:
    """Its own question in other words is no second case."""
    asked = retriever.source(case).question
    bullets = nlargest(_CONSIDERED, bullets, key=lambda b: by_words(asked, b.texts[:2][-1]))
    fitness = {
        bullet.id: max(retriever.likeness(asked, bullet.texts[:2]))
        for bullet in bullets
        if not any(same_question(text, case.whole_task) for text in bullet.texts[1:2])
    }
    related = (bullet for bullet in bullets if fitness.get(bullet.id, 0) >= RELATED)
    return max(related, key=lambda bullet: fitness[bullet.id], default=None)
