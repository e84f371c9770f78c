"""Welch's comparison of served sessions with held-out ones, for many comparisons at once.

A session counts once, as the mean of its scores. It is weighted by the inverse of its chance of
landing in its arm, so that changing the holdout's share over time biases nothing.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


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

    def __init__(self, served: Side, held_out: Side) -> None:
        self.served, self.held_out = served, held_out
        self.difference: Floats = served.mean - held_out.mean
        self.centre: Floats = served.centre - held_out.centre
        self.error: Floats = np.sqrt(served.variance + held_out.variance)
        self.t: Floats = self.centre / self.error
        self.fewest: Floats = np.minimum(served.sessions, held_out.sessions)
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


def weight_of(share: Floats, is_held_out: NDArray[np.bool_]) -> Floats:
    return np.asarray(1 / np.where(is_held_out, share, 1 - share))


def contrast(
    which: Indices,
    size: int,
    is_held_out: NDArray[np.bool_],
    share: Floats,
    *sums: Floats,
) -> Contrast:
    """`sums` are the sessions, total and squares of `Side.of`."""
    columns = weight_of(share, is_held_out), *sums
    sides = (~is_held_out, is_held_out)
    return Contrast(*(Side.of(which[side], size, *(c[side] for c in columns)) for side in sides))


def errors_needed() -> float:
    """A difference of so many standard errors is found four times in five."""
    return float(special.ndtri(0.975) + special.ndtri(0.8))
