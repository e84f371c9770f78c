"""A playbook's impact, and sending the bullets that hurt to review. Everything here blocks."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from ace_agent.base.files import digest
from ace_agent.learning.impact.figures import (
    FEWEST_SESSIONS,
    BulletImpact,
    Group,
    Impact,
    with_interval,
)
from ace_agent.schemas.bullet import Bullet, now
from ace_agent.schemas.holdout import text_mark
from ace_agent.schemas.replies import DeltaOperation
from ace_agent.settings import Settings
from ace_agent.store.held import HeldLesson
from ace_agent.store.measured_runs import MeasuredRuns, RunMeans, SessionSums
from ace_agent.store.past_version import PastVersion
from ace_agent.store.playbooks import StoredPlaybook

MOST_DAYS = 36_500
_ORDER = {"hurts": 0, "helps": 1, "unclear": 2}
_NO_HOLDOUT = (
    "There is no evidence yet, because no session has been held out. Set ACE_HOLDOUT=0.1 where "
    "the agent runs, to compare it with one session in ten that is served no learned bullets."
)
_NO_RATINGS = (
    "There is too little evidence: no run has been rated since the holdout began. "
    f"A verdict takes at least {FEWEST_SESSIONS} rated sessions in each group."
)


def overall_impact(stored: StoredPlaybook) -> Impact:
    """Only the verdict, and the figures behind it."""
    runs = MeasuredRuns(stored.database, stored.name)
    return _with_verdict(Impact(playbook=stored.name), runs, runs.session_sums())


def examine_impact(stored: StoredPlaybook, settings: Settings, days: int | None = None) -> Impact:
    """With both groups' means and each bullet's effect. A bullet that hurts goes to review."""
    since = (datetime.now(UTC) - timedelta(days=days)).isoformat() if days else ""
    runs = MeasuredRuns(stored.database, stored.name, since)
    with ThreadPoolExecutor(1) as database:  # which sums while Python compares the bullets
        sums, means = database.submit(runs.session_sums), database.submit(runs.means)
        bullets = _by_bullet(stored, settings, runs)
    served, held_out = (
        Group(**means.result().get(arm, RunMeans())._asdict()) for arm in (False, True)
    )
    _send_to_review(stored, bullets)
    impact = Impact(playbook=stored.name, served=served, held_out=held_out, bullets=bullets)
    return _with_verdict(impact, runs, sums.result())


def review_harmful(stored: StoredPlaybook, settings: Settings) -> None:
    """Only the part of `examine_impact` that sends bullets to review."""
    runs = MeasuredRuns(stored.database, stored.name)
    _send_to_review(stored, _by_bullet(stored, settings, runs))


def _with_verdict(impact: Impact, runs: MeasuredRuns, sums: list[SessionSums]) -> Impact:
    impact.includes_children = runs.includes_children
    if not sums:
        impact.summary = _NO_RATINGS if runs.means() else _NO_HOLDOUT
        return impact
    from ace_agent.learning.impact import overall  # SciPy is slow to load

    overall.compare(impact, sums)
    return impact


def _send_to_review(stored: StoredPlaybook, bullets: list[BulletImpact]) -> None:
    """Once for each text: a bullet that the owner has chosen to keep is not sent again."""
    harmful = {found.id: found for found in bullets if found.verdict == "hurts"}
    for bullet in stored.get(harmful):
        found, mark = harmful[bullet.id], text_mark(bullet.content)
        if mark != text_mark(found.content):  # that of a pinned version, and mended since
            continue
        key = digest(f"hurts {stored.name} {bullet.id} {mark}", 10)
        lesson = HeldLesson(
            id=key,
            experience_id=f"impact/{key}",
            created_at=now(),
            operations=[DeltaOperation(type="REMOVE", bullet_id=bullet.id)],
            evidence="feedback",
            seen={bullet.id: bullet.revision},
            reason="hurts",
            measured=with_interval(found.difference, found.interval),
            measured_text=mark,
        )
        stored.held.hold_once(lesson)


def _by_bullet(
    stored: StoredPlaybook, settings: Settings, runs: MeasuredRuns
) -> list[BulletImpact]:
    if not (rated := runs.latest_rated()):
        return []
    from ace_agent.learning.impact.by_bullet import compare_bullets

    version = settings.version_served(stored.name)
    serving = stored if version is None else PastVersion(stored, version)

    def still_served(names: Collection[str]) -> dict[str, Bullet]:
        active = serving.get({name.rpartition("@")[0] for name in names})
        return {f"{b.id}@{text_mark(b.content)}": b for b in active if not b.pinned}

    found = compare_bullets(rated, still_served)
    return sorted(found, key=lambda b: (_ORDER[b.verdict], b.p_value, -abs(b.difference), b.id))
