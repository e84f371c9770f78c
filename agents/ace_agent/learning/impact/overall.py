"""Whether the playbook as a whole helps, and how much evidence is missing."""

import math

import numpy as np

from ace_agent.base.text import count
from ace_agent.learning.impact import welch
from ace_agent.learning.impact.figures import FEWEST_SESSIONS, Impact, with_interval
from ace_agent.store.measured_runs import SessionSums

_FIRST_AIM, _FINEST_AIM = 0.1, 0.05  # the differences that are worth waiting for


def compare(impact: Impact, sums: list[SessionSums]) -> None:
    """Fills in the figures that rest on ratings."""
    is_held_out, share, *rest = np.array(sums, dtype=np.float64).T
    arms = is_held_out > 0, welch.periods(share)
    found = welch.contrast(np.zeros(len(sums), np.intp), 1, *arms, *rest)
    for group, side in ((impact.served, found.served), (impact.held_out, found.held_out)):
        group.sessions = int(side.sessions[0])
        group.score = float(side.mean[0]) if group.sessions else None
    if found.fewest[0]:
        impact.difference, impact.interval = float(found.difference[0]), found.intervals()[0]
    sessions, is_enough = (
        impact.served.sessions + impact.held_out.sessions,
        found.fewest[0] >= FEWEST_SESSIONS,
    )
    measured = with_interval(impact.difference or 0, impact.interval or (-1, 1))
    if is_enough and found.p[0] < 0.05:
        impact.verdict = "helps" if found.t[0] > 0 else "hurts"
        impact.summary = f"The playbook {impact.verdict}: {measured}."
        return
    if is_enough:
        aim = max(abs(impact.difference or 0), _FINEST_AIM)
        needed = sessions * (welch.errors_needed() * float(found.error[0]) / aim) ** 2
        impact.summary = f"There is too little evidence for a verdict: {measured}."
    else:
        aim, usual = _FIRST_AIM, float(np.average(share, weights=rest[0]))
        needed = (welch.errors_needed() / aim) ** 2 * 0.25 / (usual * (1 - usual))
        impact.summary = (
            f"There is too little evidence: {count(impact.served.sessions, 'rated session')} with "
            f"the playbook and {impact.held_out.sessions:,} without. "
            f"A verdict takes at least {FEWEST_SESSIONS} of each."
        )
    impact.sessions_needed = max(0, math.ceil(needed - sessions))
    if impact.sessions_needed:
        impact.summary += (
            f" To tell a difference of {100 * aim:.0f} points from chance takes about "
            f"{count(impact.sessions_needed, 'more rated session')}."
        )
    elif is_enough:
        impact.summary = f"The playbook makes no clear difference, and any is small: {measured}."
