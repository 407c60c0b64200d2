"""The refinement of a boundary: halving the steps across which a curve's mean passes a level."""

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
    """One round's additions. The error is the largest change of a mean across such a step.

    A new value gets its neighbours' seeds, whose noise it then shares, so the curve stays smooth.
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
        measured, crossed = measured or bool(nodes.size), crossed or bool(steps)
        for step in steps:
            change, (low, high) = abs(means[step + 1] - means[step]), nodes[step : step + 2]
            error, inside = max(error, float(change)), np.arange(low + 1, high)
            free = inside[curve.allowed[inside]]
            if change > precision and free.size and not curve.seeds[inside].any():
                seeds[free[len(free) // 2]] = curve.seeds[low]
    if not crossed:
        return Proposal(present, None, "no boundary" if measured else "no values")
    if all(map(np.array_equal, wanted, present)):
        return Proposal(present, error, "precision" if error <= precision else "resolution")
    return (
        Proposal(wanted, error, None) if affordable(wanted) else Proposal(present, error, "budget")
    )
