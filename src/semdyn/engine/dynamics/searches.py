"""The search for the first time at which a mode's strength rises to a level.

A gap is a strength less its level, so a crossing is where it stops being negative. Descent looks
at every epoch, and the flow at the end of every step.

The search for the least test loss, which snapshots would step over.

Descent looks at every epoch. The flow looks at the end of every step, and within each step at
whose start the test loss falls and at whose end it rises.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from semdyn.engine.dynamics.ops import Matrix, Ops

# Within a step of the flow: halvings that make the strength nearly straight, and then secants.
HALVINGS, SECANTS = 4, 7


def drift(xp: Ops, block: Matrix, earlier: Matrix) -> Matrix:
    """The squared distance between two blocks of UᵀWV. No strength has moved further."""
    change = block - earlier
    return xp.sum(change * change)


def safe_drift(xp: Ops, gap: Matrix) -> Matrix:
    """The drift below which a gap surely stays open. Most epochs need no closer look."""
    room = 0.999 * xp.minimum(gap, 0.0)
    return room * room


def between_epochs(xp: Ops, epoch: Matrix, below: Matrix, above: Matrix) -> Matrix:
    """The clock where a gap closes that is `above` at an epoch, and was `below` at the last."""
    return xp.where(epoch > 0.0, epoch - 1.0 + below / (below - above), epoch)


def within_step(
    xp: Ops, gap_at: Callable[[Matrix], Matrix], below: Matrix, above: Matrix
) -> Matrix:
    """The fraction of a step where a gap closes, from `below` at its start to `above`."""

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


def tied_pair(xp: Ops, a: Matrix, b: Matrix, c: Matrix, d: Matrix) -> tuple[Matrix, Matrix]:
    """The strengths of two tied modes: the singular values of their block [[a, b], [c, d]].

    The block is the sum of a scaled rotation and a scaled reflection.
    """
    scale = xp.maximum(abs(a) + abs(b) + abs(c) + abs(d), 1e-300)  # squares must not vanish
    inverse = 1.0 / scale
    a, b, c, d = (entry * inverse for entry in (a, b, c, d))
    rotation = xp.sqrt((a + d) * (a + d) + (c - b) * (c - b))
    reflection = xp.sqrt((a - d) * (a - d) + (c + b) * (c + b))
    larger = 0.5 * (rotation + reflection)
    return larger * scale, abs(a * d - b * c) / xp.maximum(larger, 1e-300) * scale


# By dtype, the share of a step on either side of a place over which a slope is taken.
SPAN = {"float64": 1e-4, "float32": 1e-2}


def lower(loss: Matrix, least: Matrix) -> Matrix:
    """Whether a test loss replaces the least so far, which is NaN at first."""
    return (loss < math.inf) & ~(loss >= least)


class LossCurve(NamedTuple):
    """The test loss within a step of the flow."""

    at: Callable[[Matrix], Matrix]  # a fraction of the step
    dtype: str

    def slope(self, fraction: Matrix) -> Matrix:
        """Its derivative by that fraction."""
        span = SPAN[self.dtype]
        return (self.at(fraction + span) - self.at(fraction - span)) * (0.5 / span)

    def lowest(self, xp: Ops, first_slope: Matrix, last_slope: Matrix) -> Matrix:
        """The fraction at which it turns, in a step that `dips`."""
        return within_step(xp, self.slope, first_slope, last_slope)


def dips(first_slope: Matrix, last_slope: Matrix, last: Matrix, least: Matrix) -> Matrix:
    """Whether the test loss turns within a step, perhaps below the least so far."""
    return (first_slope < 0.0) & (last_slope >= 0.0) & (last + first_slope - last_slope < least)
