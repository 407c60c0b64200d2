"""A boundary is refined by halving each step across which a curve's mean passes the level."""

from collections.abc import Callable, Sequence

import numpy as np

from semdyn.arrays import Array
from semdyn.planning.allocation import Curve, Proposal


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
