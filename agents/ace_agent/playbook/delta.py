"""Merging a Curator's delta into a playbook, in plain code."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ace_agent.errors import RuleError
from ace_agent.schemas.bullet import STRENGTH, Bullet, Evidence
from ace_agent.schemas.replies import OPERATIONS, DeltaBatch, DeltaOperation

if TYPE_CHECKING:
    from ace_agent.playbook.playbook import Playbook

# One experience justifies a few changes. More than these is a model wiping or flooding.
MAX_REMOVALS = 3
MAX_OPERATIONS = 20


@dataclass(frozen=True)
class Refusal:
    operation: DeltaOperation
    reason: str


@dataclass
class DeltaResult:
    applied: list[DeltaOperation] = field(default_factory=list)
    refused: list[Refusal] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)  # bullet ids


def apply_delta(
    playbook: Playbook, delta: DeltaBatch, evidence: Evidence, seen: Mapping[str, int] | None
) -> DeltaResult:
    result = DeltaResult()
    removals = {op.bullet_id for op in delta.operations if op.type == "REMOVE"}
    removal_count = sum(1 for i in removals if i and playbook.get_bullet(i))
    allowed: list[DeltaOperation] = []
    for operation in delta.operations:
        if operation.type == "REMOVE" and removal_count > MAX_REMOVALS:
            reason = f"too many removals at once: {removal_count}, of {MAX_REMOVALS} allowed"
            result.refused.append(Refusal(operation, reason))
        elif len(allowed) == MAX_OPERATIONS:
            reason = f"too many operations at once: {MAX_OPERATIONS} are allowed"
            result.refused.append(Refusal(operation, reason))
        else:
            allowed.append(operation)

    if seen is not None and (stale := _stale_ids(playbook, allowed, seen)):
        return DeltaResult(stale=stale)

    for operation in allowed:
        try:
            _apply(playbook, operation, evidence)
        except RuleError as error:
            result.refused.append(Refusal(operation, str(error)))
        else:
            result.applied.append(operation)
    return result


def _stale_ids(
    playbook: Playbook, operations: list[DeltaOperation], seen: Mapping[str, int]
) -> list[str]:
    stale = []
    for operation in operations:
        if not (operation.type == "REMOVE" or (operation.type == "UPDATE" and operation.content)):
            continue
        bullet = playbook.get_bullet(operation.bullet_id or "", include_inactive=True)
        # An inactive bullet that the author never saw is a plain mistake, not a race.
        if bullet is None or (bullet.status != "active" and bullet.id not in seen):
            continue
        if seen.get(bullet.id) != bullet.revision:
            stale.append(bullet.id)
    return list(dict.fromkeys(stale))


def _apply(playbook: Playbook, operation: DeltaOperation, evidence: Evidence) -> None:
    bullet_id = operation.bullet_id
    if operation.type not in OPERATIONS:
        raise RuleError(f"the type is not one of {', '.join(OPERATIONS)}")
    if operation.type == "ADD":
        if bullet_id and playbook.get_bullet(bullet_id, include_inactive=True):
            raise RuleError(f"the id {bullet_id} already exists")
        playbook.add_bullet(operation.section, operation.content or "", evidence=evidence)
        return
    if not bullet_id:
        raise RuleError("it names no bullet id")
    if bullet := playbook.get_bullet(bullet_id):
        _check_authority(bullet, evidence)
    if operation.type == "UPDATE":
        playbook.update_bullet(
            bullet_id, operation.content or "", section=operation.section, evidence=evidence
        )
    else:
        playbook.remove_bullet(bullet_id, note="removed by the Curator")


def _check_authority(bullet: Bullet, evidence: Evidence) -> None:
    if STRENGTH[evidence] < STRENGTH[bullet.evidence]:
        raise RuleError(f"{bullet.id} has stronger evidence ({bullet.evidence}, not {evidence})")
