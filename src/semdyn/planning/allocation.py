"""Allocates a refined sweep's next runs: more axis values here, more seeds there.

`propose` reduces the error of whole curves, and `bisect` narrows down where they cross a level.

A boundary is refined by halving each step across which a curve's mean passes the level.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtri, stdtrit

from semdyn.arrays import Array
from semdyn.intervals import UPPER, binomial_interval
from semdyn.sweep.candidates import FEWEST_SEEDS

# The gap between the curve and its chords may be this share of the precision.
GAP_SHARE = 2 / 3
# A round costs a wait in the queue, so it aims at an error that multiplies the runs by this.
GROWTH = 1.8
# Where a value's neighbours vary more, their variance is pooled in with these degrees of freedom.
BORROWED_FREEDOM = 4
# Stopping as soon as an interval is narrow rewards luck. Below this many seeds, it is doubled.
TRUSTED_SEEDS = 10

Outcome = Literal["precision", "budget", "resolution", "no values", "no boundary"]


@dataclass(frozen=True, eq=False)
class Curve:
    """One curve, over all the values that its axis may take."""

    position: Array  # (value,), rising; the scale on which chords are straight
    allowed: Array  # (value,): False where `exclude` skips it
    seeds: Array  # (value,): the number of seeds; 0 where it is not in use
    values: Array  # (value, seed): the measure, NaN where there is none


@dataclass(frozen=True, eq=False)
class Proposal:
    """The seeds that each curve's values should have next, or why nothing is added."""

    seeds: list[Array]
    error: float | None  # the present error, to be compared with `precision`
    outcome: Outcome | None


class _CurveErrors:
    """A curve's two errors: sampling noise at its values, and interpolation error between them.

    `nodes` are the axis values at which every seed has a result. `noise` is the half-width of the
    confidence interval of each node's mean. `gap` is the largest distance between the curve and its
    chord over each step, h² |f″| / 8. `spread` / √n estimates the noise with n seeds.
    """

    def __init__(self, curve: Curve) -> None:
        self.curve = curve
        counts = np.isfinite(curve.values).sum(axis=1)
        # A mean without some of its seeds would be biased, so it is no part of the curve.
        self.nodes = nodes = np.flatnonzero((counts >= 2) & (counts == curve.seeds))
        self.x, values, counts = curve.position[nodes], curve.values[nodes], counts[nodes]
        self.spread = self.noise = np.zeros(len(nodes))
        self.gap = np.zeros(max(len(nodes) - 1, 0))
        if not len(nodes):
            return
        # A few seeds can agree by luck, which must not keep their value from getting more.
        variance = np.nanvar(values, axis=1, ddof=1)
        beside = np.pad(variance, 1, mode="edge")
        own = counts - 1
        pooled = own * variance + BORROWED_FREEDOM * (beside[:-2] + beside[2:]) / 2
        variance = np.maximum(variance, pooled / (own + BORROWED_FREEDOM))
        self.noise = stdtrit(own, UPPER) * np.sqrt(variance / counts)
        self.noise[counts < TRUSTED_SEEDS] *= 2
        # The interval of a single seed, once there are enough to know their spread.
        self.spread = ndtri(UPPER) * np.sqrt(variance)
        if np.isin(values[np.isfinite(values)], (0, 1)).all():
            # A share of runs is uncertain even where all of them agree.
            hits = np.nansum(values, axis=1)
            low, high = binomial_interval(hits, counts)
            self.noise = np.maximum(hits / counts - low, high - hits / counts)
            self.spread = self.noise * np.sqrt(counts)
        if len(nodes) > 2:
            inner = [self._curvature(values, n) for n in range(1, len(nodes) - 1)]
            curvature = np.pad(inner, 1, mode="edge")
            self.gap = np.diff(self.x) ** 2 / 8 * np.maximum(curvature[:-1], curvature[1:])

    def _curvature(self, values: Array, node: int) -> float:
        """Estimate |f″| at a node, less the part that noise alone would give.

        A seed's noise is shared along the axis, so the second difference is taken seed by seed.
        """
        left, right = np.diff(self.x[node - 1 : node + 2])
        weights = 2 / (left + right) * np.array([1 / left, -1 / left - 1 / right, 1 / right])
        paired = weights @ values[node - 1 : node + 2]
        paired = paired[np.isfinite(paired)]
        if len(paired) < 2:
            return 0.0
        return float(np.sqrt(max(paired.mean() ** 2 - paired.var(ddof=1) / len(paired), 0)))

    def middle(self, step: int) -> int | None:
        """Return the unused value nearest to the middle of a step, if there is one."""
        inside = np.arange(self.nodes[step] + 1, self.nodes[step + 1])
        curve = self.curve
        free = inside[curve.allowed[inside]]
        if curve.seeds[inside].any() or not free.size:
            return None  # a value without a result lies between them, or none is left
        return int(free[np.abs(curve.position[free] - self.x[step : step + 2].mean()).argmin()])

    def largest(self, *, reducible: bool) -> float:
        """Return the largest error; if `reducible`, only of those that more runs can reduce."""
        steps = [n for n in range(len(self.gap)) if not reducible or self.middle(n) is not None]
        return float(max(self.noise.max(initial=0), self.gap[steps].max(initial=0) / GAP_SHARE))

    def seeds_for(self, error: float) -> Array:
        """Return the seeds that would reach `error`, halving each step at most once."""
        seeds, nodes = self.curve.seeds.copy(), self.nodes
        # Student's wider interval takes about two seeds more than the normal one.
        needed = np.ceil(np.minimum((self.spread / error) ** 2, 1e12)).astype(np.int64) + 2
        least = np.maximum(seeds[nodes] + 1, np.minimum(2 * seeds[nodes], TRUSTED_SEEDS))
        seeds[nodes] = np.where(self.noise > error, np.maximum(needed, least), seeds[nodes])
        for step in np.flatnonzero(self.gap > GAP_SHARE * error).tolist():
            middle = self.middle(step)
            if middle is not None:
                seeds[middle] = max(needed[step : step + 2].sum() // 2, FEWEST_SEEDS)
        return seeds


def propose(
    curves: Sequence[Curve], precision: float, affordable: Callable[[list[Array]], bool]
) -> Proposal:
    """Propose one round's additional runs, where the error is largest over all curves.

    It lowers a target error until the round is large enough, and then bisects on that target if the
    round would not be `affordable`.
    """
    errors = [_CurveErrors(curve) for curve in curves]
    present = [curve.seeds for curve in curves]
    if not any(len(e.nodes) for e in errors):
        return Proposal(present, None, "no values")
    error = max(e.largest(reducible=False) for e in errors)
    reducible = max(e.largest(reducible=True) for e in errors)
    if reducible <= precision:
        return Proposal(present, error, "precision" if error <= precision else "resolution")

    # Aiming a little below the target spares a last round of single seeds.
    low, high, lowest = reducible, reducible, 0.95 * precision
    enough = GROWTH * sum(seeds.sum() for seeds in present)
    while low > lowest and sum(e.seeds_for(low).sum() for e in errors) < enough:
        low = max(0.9 * low, lowest)
    if not affordable([e.seeds_for(low) for e in errors]):
        for _ in range(30):
            aim = (low + high) / 2
            if affordable([e.seeds_for(aim) for e in errors]):
                high = aim
            else:
                low = aim
        low = high
    seeds = [e.seeds_for(low) for e in errors]
    if all(np.array_equal(new, old) for new, old in zip(seeds, present, strict=True)):
        return Proposal(present, error, "budget")
    return Proposal(seeds, error, None)


def bisect(
    curves: Sequence[Curve],
    precision: float,
    affordable: Callable[[list[Array]], bool],
    level: float,
) -> Proposal:
    """Propose a new axis value in each step across which a curve's mean passes `level`.

    The error is the largest change of a mean across such a step. A new value gets the same seeds as
    its neighbours, and so shares their noise, which keeps the curve smooth.
    """
    present, error = [curve.seeds for curve in curves], 0.0
    measured = crossed = False
    wanted = [seeds.copy() for seeds in present]
    for curve, seeds in zip(curves, wanted, strict=True):
        # A mean without some of its seeds would be biased, and marks no boundary.
        counts = np.isfinite(curve.values).sum(axis=1)
        nodes = np.flatnonzero((counts > 0) & (counts == curve.seeds))
        means = np.nansum(curve.values[nodes], axis=1) / counts[nodes]
        steps = np.flatnonzero(np.diff(means >= level)).tolist()
        measured |= nodes.size > 0
        crossed |= len(steps) > 0
        for step in steps:
            change = abs(means[step + 1] - means[step])
            error = max(error, float(change))
            low, high = nodes[step : step + 2]
            inside = np.arange(low + 1, high)
            free = inside[curve.allowed[inside]]
            if change > precision and free.size and not curve.seeds[inside].any():
                seeds[free[len(free) // 2]] = curve.seeds[low]
    if not crossed:
        return Proposal(present, None, "no boundary" if measured else "no values")
    if all(map(np.array_equal, wanted, present)):
        return Proposal(present, error, "precision" if error <= precision else "resolution")
    if not affordable(wanted):
        return Proposal(present, error, "budget")
    return Proposal(wanted, error, None)
