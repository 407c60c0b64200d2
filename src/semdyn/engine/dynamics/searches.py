"""The searches for what happens between snapshots: crossing times, and the least test loss.

A *crossing* is the first time at which a mode's strength rises to a level. A *gap* is a strength
minus its level, so a crossing is where a gap stops being negative. Descent tests the gaps at every
epoch, and interpolates linearly. The flow tests them at the end of every step, and then finds the
root in the step's dense output.

Descent also evaluates the test loss at every epoch. The flow does so at the end of every step, and
searches within each step at whose start that loss falls and at whose end it rises.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from semdyn.engine.dynamics.ops import Matrix, Ops

# A root is found by bisections, until the function is nearly straight, and then by secants.
HALVINGS, SECANTS = 4, 7
# By dtype, the half-width of the central difference for a slope, as a fraction of a step.
SLOPE_SPAN = {"float64": 1e-4, "float32": 1e-2}


def block_drift(xp: Ops, block: Matrix, earlier: Matrix) -> Matrix:
    """Return the squared distance between two blocks of UᵀWV.

    No strength differs between them by more than the distance, even if modes tie.
    """
    change = block - earlier
    return xp.sum(change * change)


def safe_drift(xp: Ops, gap: Matrix) -> Matrix:
    """Return the `block_drift` below which a gap cannot close. It spares most epochs a search."""
    margin = 0.999 * xp.minimum(gap, 0.0)
    return margin * margin


def interpolate_crossing(xp: Ops, epoch: Matrix, below: Matrix, above: Matrix) -> Matrix:
    """Return the clock at which a gap closes, from `below` at the previous epoch to `above`."""
    return xp.where(epoch > 0.0, epoch - 1.0 + below / (below - above), epoch)


def find_root(xp: Ops, gap_at: Callable[[Matrix], Matrix], below: Matrix, above: Matrix) -> Matrix:
    """Return the fraction of a step at which `gap_at` is zero.

    The gap is `below`, a negative number, at the step's start, and `above` at its end. The count of
    iterations is fixed, so that all runs of a batch do the same work.
    """

    def secant(low: Matrix, high: Matrix, below: Matrix, above: Matrix) -> Matrix:
        return low + (high - low) * (below / (below - above))

    def narrow(halving: bool, *bracket: Matrix) -> list[Matrix]:
        low, high, below, above, last = bracket
        fraction = 0.5 * (low + high) if halving else secant(low, high, below, above)
        gap = gap_at(fraction)
        early = gap < 0.0
        # The Illinois rule: an end that stays twice counts half, so that both ends close in.
        below = xp.where(last > 0.0, 0.5 * below, below)
        above = xp.where(last < 0.0, 0.5 * above, above)
        return [
            xp.where(early, fraction, low),
            xp.where(early, high, fraction),
            xp.where(early, gap, below),
            xp.where(early, above, gap),
            last if halving else gap,
        ]

    zero = 0.0 * below
    bracket = xp.iterate(HALVINGS, partial(narrow, True), zero, zero + 1.0, below, above, zero)
    return secant(*xp.iterate(SECANTS, partial(narrow, False), *bracket)[:4])


def tied_pair_strengths(
    xp: Ops, a: Matrix, b: Matrix, c: Matrix, d: Matrix
) -> tuple[Matrix, Matrix]:
    """Return the strengths of two tied modes: the singular values of their block [[a, b], [c, d]].

    The block is the sum of a scaled rotation and a scaled reflection, and its larger singular value
    is the sum of their scales.
    """
    scale = xp.maximum(abs(a) + abs(b) + abs(c) + abs(d), 1e-300)  # so that no square underflows
    inverse = 1.0 / scale
    a, b, c, d = (entry * inverse for entry in (a, b, c, d))
    rotation = xp.sqrt((a + d) * (a + d) + (c - b) * (c - b))
    reflection = xp.sqrt((a - d) * (a - d) + (c + b) * (c + b))
    larger = 0.5 * (rotation + reflection)
    return larger * scale, abs(a * d - b * c) / xp.maximum(larger, 1e-300) * scale


def is_new_minimum(loss: Matrix, least: Matrix) -> Matrix:
    """Return whether a test loss replaces the least so far, which is NaN at first."""
    return (loss < math.inf) & ~(loss >= least)


class LossCurve(NamedTuple):
    """The test loss within a step of the flow."""

    at: Callable[[Matrix], Matrix]  # the loss at a fraction of the step
    dtype: str

    def slope(self, fraction: Matrix) -> Matrix:
        """Return the loss's derivative by the fraction of the step."""
        span = SLOPE_SPAN[self.dtype]
        return (self.at(fraction + span) - self.at(fraction - span)) * (0.5 / span)

    def lowest(self, xp: Ops, first_slope: Matrix, last_slope: Matrix) -> Matrix:
        """Return the fraction at which the slope is zero, in a step that `may_hold_minimum`."""
        return find_root(xp, self.slope, first_slope, last_slope)


def may_hold_minimum(
    first_slope: Matrix, last_slope: Matrix, last: Matrix, least: Matrix
) -> Matrix:
    """Return whether the test loss has a minimum within a step that could beat `least`.

    `last` is the loss at the step's end, and the slopes are those at its two ends.
    """
    return (first_slope < 0.0) & (last_slope >= 0.0) & (last + first_slope - last_slope < least)
