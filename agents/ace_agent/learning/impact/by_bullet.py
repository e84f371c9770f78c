"""Which bullets help or hurt: the runs that were served one, against those that would have been.

A held-out run lacks every bullet, so one that is served beside a harmful one looks harmful too.
Bullets are therefore named one at a time, and the rest are tested again without that one's runs.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ace_agent.learning.impact import welch
from ace_agent.learning.impact.figures import FEWEST_SESSIONS, BulletImpact, Finding
from ace_agent.learning.impact.welch import Contrast, Indices, Mask
from ace_agent.schemas.bullet import Bullet
from ace_agent.store.measured_runs import RatedRun

_ALPHA = 0.05
_CLEARLY_MORE = 3  # standard errors
_AS_LIKELY = 4  # in t squared, which is a likelihood ratio of about 7
_LITTLE_OVERLAP = 0.2
_RIVALS_SHOWN = 10


class _Servings:
    """For each bullet, the runs that it was chosen for, in the order of their sessions."""

    def __init__(self, runs: list[RatedRun], names: list[str]) -> None:
        sessions, is_held_out, share, score, bullets = zip(*sorted(runs), strict=True)
        self._is_held_out, self._score = np.array(is_held_out), np.array(score)
        self._period = welch.periods(np.array(share))
        starts = _starts(np.array(sessions), self._is_held_out, self._period)
        self._session = np.cumsum(starts)
        numbers = {name: number for number, name in enumerate(names)}
        chosen = map(numbers.get, " ".join(bullets).split(), repeat(-1))
        bullet = np.fromiter(chosen, np.int16 if len(names) < 2**15 else np.int32)
        run = np.repeat(np.arange(len(runs)), [text.count(" ") + bool(text) for text in bullets])
        order = np.argsort(bullet, kind="stable")
        self.runs: list[Indices] = np.split(
            run[order], np.searchsorted(bullet[order], np.arange(len(names)))
        )[1:]
        self.everything: Mask = np.ones(len(runs), np.bool_)

    def compare(self, bullets: list[int], within: Mask) -> Contrast:
        run = np.concatenate([self.runs[bullet] for bullet in bullets])
        which = np.repeat(np.arange(len(bullets)), [len(self.runs[bullet]) for bullet in bullets])
        run, which = run[within[run]], which[within[run]]
        starts = _starts(which, self._session[run])
        session, first = np.cumsum(starts) - 1, run[starts]
        mean = np.bincount(session, self._score[run]) / np.bincount(session)
        arm = self._is_held_out[first], self._period[first]
        return welch.contrast(which[starts], len(bullets), *arm, np.ones(len(mean)), mean, mean**2)


def compare_bullets(
    runs: list[RatedRun], still_served: Callable[[Collection[str]], Mapping[str, Bullet]]
) -> list[BulletImpact]:
    """Of those with enough rated sessions in both groups. `still_served` looks up "id@mark"."""
    counts = Counter(chain.from_iterable(run.bullets.split() for run in runs if run.is_held_out))
    if not (names := sorted(name for name, n in counts.items() if n >= FEWEST_SESSIONS)):
        return []
    servings = _Servings(runs, names)
    found = servings.compare([*range(len(names))], servings.everything)
    # One that has gone since is tested too, or its neighbours would get the blame for it.
    tested: list[int] = np.flatnonzero(found.fewest >= FEWEST_SESSIONS).tolist()
    p, verdicts, rivals = found.p, dict[int, Finding](), dict[int, list[int]]()
    explained: dict[int, int] = {}
    level = _ALPHA / max(1, len(tested))  # Bonferroni
    directions: dict[Finding, int] = {"hurts": -1, "helps": 1}
    for verdict, sign in directions.items():
        suspects = {b: _Test.of(found, b, sign, p[b] < level) for b in tested if p[b] < _ALPHA}
        suspects = {b: test for b, test in suspects.items() if test.t > 0}
        for causes, bystanders in _causes(servings, suspects, sign, level):
            explained |= dict.fromkeys(bystanders, causes[0])
            if len(causes) == 1:
                verdicts[causes[0]] = verdict
            else:
                rivals |= dict.fromkeys(causes, causes)
    current, intervals = still_served([names[b] for b in tested]), found.intervals()
    ids = [name.rpartition("@")[0] for name in names]
    return [
        BulletImpact(
            id=ids[b],
            content=current[names[b]].content,
            verdict=verdicts.get(b, "unclear"),
            difference=found.difference[b],
            interval=intervals[b],
            p_value=min(1, p[b] * len(tested)),
            served=int(found.served.sessions[b]),
            held_out=int(found.held_out.sessions[b]),
            inseparable_from=[ids[r] for r in rivals.get(b, [])[: _RIVALS_SHOWN + 1] if r != b],
            explained_by=ids[explained[b]] if b in explained else None,
        )
        for b in tested
        if names[b] in current
    ]


class _Test(NamedTuple):
    """In the direction that is being looked for."""

    is_sure: bool  # one that is not can still be a rival
    t: float
    effect: float
    error: float

    @staticmethod
    def of(found: Contrast, index: int, sign: int, is_sure: bool) -> "_Test":
        t, effect = sign * found.t[index], sign * found.centre[index]
        return _Test(bool(is_sure), t, effect, found.error[index])


def _causes(
    servings: _Servings, suspects: dict[int, _Test], sign: int, level: float
) -> Iterator[tuple[list[int], list[int]]]:
    """One bullet, or several that the runs cannot tell apart; and the bystanders of that cause."""
    left = servings.everything.copy()
    while suspects and (strongest := max(suspects.values())).is_sure:
        # A bullet that is served everywhere has the most evidence, but only a diluted effect.
        sharper = [
            b
            for b, s in suspects.items()
            if s.is_sure and s.effect - _CLEARLY_MORE * s.error > strongest.effect
        ]
        top = max(sharper or suspects, key=suspects.__getitem__)
        best, its_runs = suspects.pop(top), np.zeros_like(left)
        its_runs[servings.runs[top]] = True
        causes, sharing = [top], [b for b in suspects if its_runs[servings.runs[b]].any()]
        by_evidence = sorted(sharing, key=suspects.__getitem__, reverse=True)
        parts = _parts_that_explain(servings, top, by_evidence, left, sign)
        left &= ~its_runs
        bystanders = []
        if sharing:
            again = servings.compare(sharing, left)
            holds = (again.p < level) & (sign * again.t > 0) & (again.fewest >= FEWEST_SESSIONS)
            for index, bullet in enumerate(sharing):
                before = suspects.pop(bullet)
                if bullet in parts:
                    causes.append(bullet)
                elif holds[index]:
                    suspects[bullet] = _Test.of(again, index, sign, before.is_sure)
                elif (
                    abs(best.t**2 - before.t**2) < _AS_LIKELY
                    and its_runs[servings.runs[bullet]].mean() > 0.5
                ):
                    causes.append(bullet)
                elif before.is_sure:
                    bystanders.append(bullet)
        yield causes, bystanders


def _parts_that_explain(
    servings: _Servings, whole: int, others: list[int], left: Mask, sign: int
) -> set[int]:
    """Bullets that divide the runs of `whole` among them, and leave it no effect elsewhere.

    Then one general bullet is the cause, or each of these is: the runs look the same either way.
    """
    its_runs, covered, parts = np.zeros_like(left), np.zeros_like(left), set()
    its_runs[servings.runs[whole]] = True
    for bullet in others:
        runs = servings.runs[bullet][left[servings.runs[bullet]]]
        if len(runs) and its_runs[runs].mean() > 0.5 and covered[runs].mean() < _LITTLE_OVERLAP:
            covered[runs] = True
            parts.add(bullet)
    if len(parts) < 2:
        return set()
    rest = servings.compare([whole], left & ~covered)
    stands_alone = rest.fewest[0] and rest.p[0] < _ALPHA and sign * rest.t[0] > 0
    return set() if stands_alone else parts


def _starts(*columns: NDArray[np.generic]) -> Mask:
    """Where any of the columns differs from the row before."""
    starts = np.ones(len(columns[0]), np.bool_)
    starts[1:] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return starts
