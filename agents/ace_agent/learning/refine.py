"""Handing a playbook's near-duplicates and contradictions to the Curator."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ace_agent.errors import AceError
from ace_agent.learning.brief import NO_ALTERNATIVES, Brief
from ace_agent.learning.commit import Outcome
from ace_agent.learning.learner import Learner
from ace_agent.learning.propose import Proposal, StaleDelta, correct_delta
from ace_agent.playbook.rules import overlap
from ace_agent.schemas.bullet import STRENGTH, Bullet
from ace_agent.schemas.replies import DeltaBatch
from ace_agent.selection.retriever import Retriever
from ace_agent.store.playbooks import StoredPlaybook

_GROUP = 4  # one survivor, and as many removals as a delta may make
_SAME_WORDS, _SAME_MEANING = 0.5, 0.6


async def can_refine(learner: Learner) -> bool:
    """A small model is not trusted to tell a repeat from an opposite."""
    return (await learner.curator.profile()).can_judge


def similar_groups(retriever: Retriever, bullets: Iterable[Bullet]) -> Iterator[list[Bullet]]:
    """Each of the bullets with its near neighbours. No bullet is in two groups. Blocks."""
    grouped: set[str] = set()
    for bullet in bullets:
        if bullet.id in grouped:
            continue
        near = [
            other
            for other, relevance in retriever.neighbours(bullet.content, 5 * _GROUP)
            if other.id != bullet.id and other.id not in grouped
            if relevance >= _SAME_MEANING or overlap(bullet.content, other.content) >= _SAME_WORDS
        ]
        group = [bullet, *near][:_GROUP]
        if near and not all(member.pinned for member in group):
            grouped.update(member.id for member in group)
            yield group


async def refine_group(learner: Learner, group: list[Bullet], *, dry_run: bool = False) -> Outcome:
    """One call to the Curator, and a replay of the cases that a merge puts at risk."""
    try:
        passed = (await learner.checker.check(await _propose(learner, group), None)).passed
        if not passed.operations:
            return Outcome(refused=passed.refused)
        return await asyncio.to_thread(_commit, learner.stored, passed, dry_run)
    except StaleDelta as stale:
        return Outcome(error=AceError(f"{stale.ids[0]} changed meanwhile. Refine again."))
    except AceError as error:
        return Outcome(error=error)


async def _propose(learner: Learner, group: list[Bullet]) -> Proposal:
    shown = await asyncio.to_thread(learner.stored.get, [bullet.id for bullet in group])
    brief = Brief("refine", DeltaBatch, shown, {}, NO_ALTERNATIVES)
    reply = correct_delta(await learner.curator.ask(brief), shown)
    operations = reply.operations
    if not any(operation.type == "REMOVE" for operation in operations):
        operations = [op for op in operations if op.type != "ADD"]  # nothing new was experienced
    # With no new evidence at hand, the group's weakest sets what may be rewritten.
    weakest = min(group, key=lambda bullet: STRENGTH[bullet.evidence])
    proposal = Proposal.of(reply, shown, weakest.evidence, " ".join(b.content for b in shown))
    return replace(proposal, operations=operations, heirs=list(proposal.seen))


def _commit(stored: StoredPlaybook, proposal: Proposal, dry_run: bool) -> Outcome:
    if dry_run:
        result, changes = proposal.try_out(stored)
    else:
        with stored.editing("refine", **proposal.scope) as draft:
            result = proposal.apply(draft.playbook)
        changes = list(draft.commit.changes)
    if result.stale:
        raise StaleDelta(result.stale)
    return Outcome(changes, [*proposal.refused, *result.refused])
