"""A delta on its way to the store, with what is known about it."""

from dataclasses import dataclass, field, replace
from typing import Any

from ace_agent.playbook.changes import Change, changes_between
from ace_agent.playbook.delta import DeltaResult, Refusal, apply_delta
from ace_agent.playbook.playbook import Playbook
from ace_agent.schemas.bullet import Evidence, Source
from ace_agent.schemas.replies import DeltaBatch, DeltaOperation
from ace_agent.store.playbooks import StoredPlaybook


class StaleDelta(Exception):
    """The delta changes bullets that the Curator did not see as they are now."""

    def __init__(self, ids: list[str]) -> None:
        self.ids = ids


@dataclass
class Proposal:
    operations: list[DeltaOperation]
    seen: dict[str, int]  # the revisions that the Curator read
    evidence: Evidence
    heirs: list[str] | None = None  # see `apply_delta`
    verified: set[str] = field(default_factory=set)  # text keys
    refused: list[Refusal] = field(default_factory=list)  # before it got here

    @property
    def scope(self) -> dict[str, Any]:
        """The bullets that applying it needs."""
        named = [i for op in self.operations for i in (op.bullet_id, op.merged_into) if i]
        texts = [op.content for op in self.operations if op.content]
        return {"ids": [*named, *(self.heirs or [])], "texts": texts}

    def excerpt(self, stored: StoredPlaybook) -> Playbook:
        return stored.excerpt(**self.scope)

    def try_out(
        self, stored: StoredPlaybook, source: Source | None = None
    ) -> tuple[DeltaResult, list[Change]]:
        """What applying it now would do. Nothing is committed."""
        trial = self.excerpt(stored)
        before = {bullet.id: bullet for bullet in trial.bullets(include_inactive=True)}
        result = self.apply(trial, source)
        return result, changes_between(before, trial.bullets(include_inactive=True))

    def emptied(self, refused: list[Refusal]) -> "Proposal":
        return replace(self, operations=[], verified=set(), refused=[*self.refused, *refused])

    def apply(
        self, playbook: Playbook, source: Source | None = None, *, hopefully: bool = False
    ) -> DeltaResult:
        """`hopefully` applies it as if every lesson had been verified."""
        return apply_delta(
            playbook,
            DeltaBatch(operations=self.operations),
            "verified" if hopefully else self.evidence,
            self.seen,
            sources=[source] if source else [],
            heirs=self.heirs,
            verified=self.verified,
        )
