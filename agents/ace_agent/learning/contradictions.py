"""Which bullets a right answer shows to be false, and which rewrites change a bullet's meaning."""

import asyncio
from typing import NamedTuple

from ace_agent.base.keywords import terms
from ace_agent.learning.propose import Proposal
from ace_agent.learning.verdict import Judge
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.replies import Reflection
from ace_agent.schemas.text import says
from ace_agent.schemas.values import holds_in_order, keeps_meaning, mentions, same_value
from ace_agent.selection.retriever import Retriever

_NEIGHBOURS = 10
_MOST_JUDGED = 4


class Related(NamedTuple):
    bullet: Bullet
    taught: list[str]  # the answers to this very question that it came from, and still states


def is_about(bullet: Bullet, case: Experience) -> bool:
    """It came from this question, or, if it came from none, it has all of the question's words."""
    asked = terms(case.whole_task)
    if bullet.sources:
        return bool(asked) and any(terms(source.question) == asked for source in bullet.sources)
    return bool(asked) and holds_in_order(bullet.content, case.whole_task)


def gives_answer(bullet: Bullet, case: Experience) -> bool:
    """It has the answer, or half of the words that the answer did not get from the question."""
    right = "" if case.was_right else case.correct_answer or ""
    own = set(terms(case.answer)) - set(terms(f"{case.whole_task} {right}"))
    shared = own.intersection(terms(bullet.content))
    return bool(case.answer and says(bullet.content, case.answer)) or 0 < len(own) <= 2 * len(
        shared
    )


def related_bullets(retriever: Retriever, case: Experience, ids: set[str]) -> list[Related]:
    """Those named, and the nearest to the question. It blocks."""
    stored, asked = retriever.stored, terms(case.whole_task)

    def taught_by(bullet: Bullet) -> list[str]:
        same = (s for s in bullet.sources if s.experience_id and terms(s.question) == asked)
        cases = filter(None, (stored.experiences.get(s.experience_id or "") for s in same))
        answers = (e.correct_answer or (e.answer if e.was_right else "") for e in cases)
        return [answer for answer in answers if answer and mentions(bullet.content, answer)]

    near = (bullet.id for bullet, _ in retriever.neighbours(case.whole_task, _NEIGHBOURS))
    return [Related(b, taught_by(b)) for b in stored.get(dict.fromkeys([*sorted(ids), *near]))]


async def outdated_by(
    judge: Judge, retriever: Retriever, case: Experience, reflection: Reflection, proposal: Proposal
) -> dict[str, int]:
    """The revision of each. A true bullet that was followed for the wrong question is not one."""
    if not case.feedback or case.was_right or case.is_from_data_set or case.only_tags:
        return {}
    harmful = {tag.id for tag in reflection.bullet_tags if tag.tag == "harmful"}
    if not (value := case.correct_answer):
        is_complaint = case.is_judged_by_a_person and case.feedback.comment
        return (
            await asyncio.to_thread(_denied, retriever, proposal, harmful) if is_complaint else {}
        )
    if case.was_right is None:
        return {}
    blamed = harmful.union(case.cited)
    targets = {op.bullet_id for op in proposal.operations if op.bullet_id and op.type != "ADD"}
    is_trusted, judged, outdated = await judge.is_trusted(), 0, {}
    for bullet, taught in await asyncio.to_thread(
        related_bullets, retriever, case, blamed | targets
    ):
        gave_it, is_on_it = gives_answer(bullet, case), is_about(bullet, case)
        signs = [gave_it, is_on_it, bullet.id in blamed, bullet.id in targets]
        if any(same_value(old, value, case.task) for old in taught):
            continue
        if taught:
            # An answer that followed it has been called wrong. If none did, words may differ only.
            is_followed = gave_it or says(case.answer, taught[-1])
            is_false = is_followed or not await judge.agrees(case, taught[-1], value)
        elif not is_trusted:
            is_false = gave_it and is_on_it
        elif sum(signs) >= 2 and judged < _MOST_JUDGED:
            judged += 1
            is_false = not await judge.can_be_true(bullet.content, case)
        else:
            continue
        if is_false:
            outdated[bullet.id] = bullet.revision
    return outdated


def _denied(retriever: Retriever, proposal: Proposal, harmful: set[str]) -> dict[str, int]:
    """With no value to compare, the Reflector must blame a bullet and the Curator overturn it."""
    changes = {op.bullet_id: op for op in proposal.operations if op.type in ("UPDATE", "REMOVE")}
    return {
        bullet.id: proposal.seen.get(bullet.id, bullet.revision)
        for bullet in retriever.stored.get(sorted(harmful.intersection(changes)))
        if not keeps_meaning(bullet.content, changes[bullet.id].content or "")
    }


async def altered_by(
    judge: Judge, retriever: Retriever, case: Experience, proposal: Proposal
) -> set[str]:
    """The bullets that would no longer say what they say, by a rewrite or a removal."""
    ids = [op.bullet_id for op in proposal.operations if op.bullet_id and op.type != "ADD"]
    if not (ids := [i for i in ids if i not in proposal.outdated]):
        return set()
    _, changes = await asyncio.to_thread(proposal.try_out, retriever.stored)
    active = {c.after.id: c.after.content for c in changes if c.after.status == "active"}
    altered = set()
    for old, after in ((c.before, c.after) for c in changes if c.before and c.before.id in ids):
        new = active.get(after.id) or active.get(after.note.removeprefix("merged into "))
        if new and keeps_meaning(old.content, new):
            continue
        # Where only the model's own votes are at stake, no call is spent on it.
        may_ask = old.evidence != "self-judged" and await judge.is_trusted()
        if not (new and may_ask and await judge.agrees(case, new, old.content)):
            altered.add(old.id)
    return altered
