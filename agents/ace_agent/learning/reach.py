"""Narrowing the runs that lead a small model astray on questions that are not close to theirs.

Another question's run may show how a tool is called, or the model may copy its numbers. Which of
the two depends on the agent, so each run is served widely until it breaks such a question.
"""

from ace_agent.errors import ModelError
from ace_agent.learning.people import People
from ace_agent.learning.trial import Group
from ace_agent.playbook.changes import Change
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience
from ace_agent.store.playbooks import StoredPlaybook

_REASON = "narrowing"


async def misleading_runs(group: Group) -> list[Bullet]:
    """The distant runs that a wrong case was served, if it is right without them."""
    case, replayer = group.case, group.replayer
    is_open = case.was_right is False and replayer.generator.settings.check_rounds
    if not (is_open and replayer.can_replay(case) and (distant := await group.distant_runs())):
        return []
    try:
        others = await group.first_served()
        if (await group.control(case, others)).score != 1:
            return []
        # The first attempt may have failed by chance.
        by_id = {bullet.id: bullet for bullet in (*others, *distant)}
        again = await replayer.replay(case, [by_id[i] for i in case.served if i in by_id])
    except ModelError:  # which must not cost this case its own lesson
        return []
    return distant if again.credit < 1 else []


def commit_narrowing(
    stored: StoredPlaybook, people: People, case: Experience, runs: list[Bullet]
) -> list[Change]:
    """It blocks."""
    ids = [run.id for run in runs if people.would_retire(run, case)[0]]
    if not ids:
        return []
    with stored.editing(_REASON, ids=ids, key=case.id) as draft:
        for bullet in draft.playbook.bullets():
            if bullet.trial and case.was_served(bullet):
                draft.playbook.amend_bullet(bullet, trial=bullet.trial.narrowed())
    return list(draft.commit.changes)
