"""Welch's comparison of served sessions with held-out ones, for many comparisons at once.

A session counts once, as the mean of its scores. Sessions are compared only with those that had
the same holdout share, since traffic drifts and the share may change with it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
_NEXT_TO_NOTHING = 1e-12  # so that a group which has no other to meet still has a mean


@dataclass(frozen=True)
class Side:
    """One arm. Each field has an entry for each comparison."""

    sessions: Floats
    mean: Floats  # NaN without a session
    centre: Floats  # the mean, drawn a little towards one half
    variance: Floats  # of `centre`
    freedom: Floats

    @staticmethod
    def of(
        which: Indices, size: int, weight: Floats, sessions: Floats, total: Floats, squares: Floats
    ) -> "Side":
        """From groups of sessions that have one weight. `which` names each group's comparison."""

        def summed(values: Floats) -> Floats:
            return np.bincount(which, values, size).astype(np.float64)

        weights, scores = summed(weight * sessions), summed(weight * total)
        w2, w2_scores, w2_squares = (summed(weight**2 * x) for x in (sessions, total, squares))
        mean = np.divide(scores, weights, out=np.full(size, np.nan), where=weights > 0)
        # One more right session and one more wrong, after Agresti and Caffo: without them, five
        # good ratings out of five would have no spread at all.
        usual = np.divide(w2, weights, out=np.ones(size), where=weights > 0)
        weights, w2 = weights + 2 * usual, w2 + 2 * usual**2
        centre = (scores + usual) / weights
        spread = w2_squares + usual**2 - 2 * centre * (w2_scores + usual**2) + centre**2 * w2
        return Side(summed(sessions), mean, centre, spread / weights**2, weights**2 / w2 - 1)


class Contrast:
    """Served minus held out."""

    def __init__(self, served: Side, held_out: Side, is_comparable: Mask) -> None:
        self.served, self.held_out = served, held_out
        self.difference: Floats = served.mean - held_out.mean
        self.centre: Floats = served.centre - held_out.centre
        self.error: Floats = np.sqrt(served.variance + held_out.variance)
        self.t: Floats = self.centre / self.error
        self.fewest: Floats = np.minimum(served.sessions, held_out.sessions) * is_comparable
        parts = sum(side.variance**2 / side.freedom for side in (served, held_out))
        self._freedom = self.error**4 / parts

    @property
    def p(self) -> Floats:
        return np.asarray(2 * special.stdtr(self._freedom, -np.abs(self.t)))

    def intervals(self) -> list[tuple[float, float]]:
        """At 95%."""
        half = special.stdtrit(self._freedom, 0.975) * self.error
        low = np.fmin(np.maximum(self.centre - half, -1), self.difference)
        high = np.fmax(np.minimum(self.centre + half, 1), self.difference)
        return list(zip(low.tolist(), high.tolist(), strict=True))


def periods(shares: Floats) -> Indices:
    """Numbers the shares from 0."""
    return np.unique(shares, return_inverse=True)[1]


def contrast(
    which: Indices, size: int, is_held_out: Mask, period: Indices, *sums: Floats
) -> Contrast:
    """`sums` are the sessions, total and squares of `Side.of`.

    The weights are Cochran's: within a period both groups weigh the same, and a period that lacks
    one of them weighs nothing.
    """
    count = int(period.max(initial=0)) + 1
    cell = (which * count + period) * 2 + is_held_out
    sessions = np.bincount(cell, sums[0], size * count * 2).reshape(size, count, 2)
    weights = sessions[..., ::-1] / np.maximum(sessions.sum(axis=2, keepdims=True), 1)
    columns = weights.ravel()[cell] + _NEXT_TO_NOTHING, *sums
    served, held_out = (
        Side.of(which[side], size, *(column[side] for column in columns))
        for side in (~is_held_out, is_held_out)
    )
    return Contrast(served, held_out, np.any(sessions.min(axis=2) > 0, axis=1))


def errors_needed() -> float:
    """A difference of so many standard errors is found four times in five."""
    return float(special.ndtri(0.975) + special.ndtri(0.8))
