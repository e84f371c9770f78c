"""What a running worker does besides learning. Everything here blocks."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from ace_agent import telemetry
from ace_agent.learning.impact.figures import FEWEST_SESSIONS
from ace_agent.learning.impact.report import review_harmful
from ace_agent.playbook.rules import Scoring
from ace_agent.selection.selector import expire_old
from ace_agent.settings import Settings
from ace_agent.store.backlog import skip_excess
from ace_agent.store.database import Database
from ace_agent.store.experiences import expire
from ace_agent.store.measured_runs import playbooks_with_evidence
from ace_agent.store.playbooks import StoredPlaybook

_CHORE_SECONDS = 2
_BACKLOG_SECONDS = 10
_EXPIRY_SECONDS = 3_600
# Every look at the figures is another chance for luck to blame a bullet.
_IMPACT_SECONDS = 86_400


class Housekeeping:
    def __init__(self, settings: Settings, database: Database, chores: Callable[[], None]) -> None:
        self._settings, self._database = settings, database
        self._jobs = {chores: _CHORE_SECONDS, self._expire: _EXPIRY_SECONDS}
        if settings.learns:
            self._jobs[self._bound_backlog] = _BACKLOG_SECONDS
        if settings.holdout:
            self._jobs[self._find_harm] = _IMPACT_SECONDS
        self._done_at = dict.fromkeys(self._jobs, -float("inf"))

    def do_what_is_due(self) -> None:
        for job, seconds in self._jobs.items():
            if time.monotonic() - self._done_at[job] > seconds:
                job()
                self._done_at[job] = time.monotonic()

    def _bound_backlog(self) -> None:
        for playbook, number in skip_excess(self._database, self._settings.learn_backlog).items():
            telemetry.count_skipped(playbook, number)

    def _expire(self) -> None:
        if days := self._settings.retention_days:
            oldest = datetime.now(UTC) - timedelta(days=days)
            expire(self._database, oldest.isoformat(timespec="microseconds"))
        expire_old(self._database, self._settings)

    def _find_harm(self) -> None:
        for name in playbooks_with_evidence(self._database, FEWEST_SESSIONS):
            stored = StoredPlaybook(self._database, name, Scoring.of(self._settings))
            review_harmful(stored, self._settings)
