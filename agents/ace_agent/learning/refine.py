"""Handing a playbook's near-duplicates and contradictions to the Curator."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator

from ace_agent.errors import InputError
from ace_agent.learning.commits import Outcome
from ace_agent.playbook.changes import changes_between
from ace_agent.playbook.delta import DeltaResult, apply_delta
from ace_agent.playbook.playbook import Playbook
from ace_agent.playbook.rules import overlap
from ace_agent.schemas.bullet import STRENGTH, Bullet
from ace_agent.schemas.replies import DeltaBatch
from ace_agent.sub_agents.alone import run_alone
from ace_agent.sub_agents.curator import GroupCurator
from ace_agent.sub_agents.resources import Resources
from ace_agent.sub_agents.turn import Turn

_GROUP = 4  # one survivor, and as many removals as a delta may make
_SAME_WORDS, _SAME_MEANING = 0.5, 0.6


def similar_groups(resources: Resources, bullets: Iterable[Bullet]) -> Iterator[list[Bullet]]:
    """Each of the bullets with its near neighbours. No bullet is in two groups. Blocks."""
    grouped: set[str] = set()
    for bullet in bullets:
        if bullet.id in grouped:
            continue
        near = [
            other
            for other, relevance in resources.retriever.scored(bullet.content, 3 * _GROUP)
            if other.id != bullet.id
            and other.id not in grouped
            and (
                relevance >= _SAME_MEANING or overlap(bullet.content, other.content) >= _SAME_WORDS
            )
        ]
        group = [bullet, *near][:_GROUP]
        if near and not all(member.pinned for member in group):
            grouped.update(member.id for member in group)
            yield group


async def refine(
    resources: Resources,
    *,
    dry_run: bool,
    track: Callable[[list[Bullet]], Iterable[Bullet]] = iter,
) -> AsyncGenerator[Outcome, None]:
    """One outcome, and one call to the Curator, per group."""
    if resources.endpoints["curator"].choice.is_embedded:
        raise InputError(
            "The local model cannot be trusted to tell a repeat from an opposite. "
            "Set ACE_CURATOR_MODEL to a stronger model."
        )
    playbook = await asyncio.to_thread(resources.playbook.load)
    groups = similar_groups(resources, track(playbook.bullets()))
    while group := await asyncio.to_thread(lambda: next(groups, None)):
        yield await refine_group(resources, group, dry_run=dry_run)


async def refine_group(resources: Resources, group: list[Bullet], *, dry_run: bool) -> Outcome:
    turn = Turn(must_see=[bullet.id for bullet in group])
    await run_alone(GroupCurator(resources=resources), turn)
    if turn.delta is None:
        return Outcome(failure=turn.failure)
    return await asyncio.to_thread(_commit, resources, turn.delta, turn.seen, dry_run)


def _commit(resources: Resources, delta: DeltaBatch, seen: dict[str, int], dry: bool) -> Outcome:
    if dry:
        before = {bullet.id: bullet for bullet in resources.playbook.get(seen)}
        trial = Playbook(before.values(), next_id=resources.playbook.head().next_id)
        result = _apply(trial, delta, seen)
        return Outcome(
            changes_between(before, trial.bullets(include_inactive=True)), result.refused
        )
    texts = [operation.content for operation in delta.operations if operation.content]
    with resources.playbook.editing("refine", ids=seen, texts=texts) as draft:
        result = _apply(draft.playbook, delta, seen)
    if result.stale:
        return Outcome(failure=f"{result.stale[0]} changed meanwhile. Refine again.")
    return Outcome(list(draft.commit.changes), result.refused)


def _apply(playbook: Playbook, delta: DeltaBatch, seen: dict[str, int]) -> DeltaResult:
    group = [bullet for bullet in playbook.bullets(include_inactive=True) if bullet.id in seen]
    # No new evidence is at hand, so the group's weakest sets what may be rewritten.
    weakest = min(group, key=lambda bullet: STRENGTH[bullet.evidence], default=None)
    evidence = weakest.evidence if weakest else "self-judged"
    return apply_delta(playbook, delta, evidence, seen, heirs=list(seen))
