"""The search for the least test loss, which snapshots would step over.

Descent looks at every epoch. The flow looks at the end of every step, and within each step at
whose start the test loss falls and at whose end it rises.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from semdyn.dynamics.crossings import within_step
from semdyn.dynamics.ops import Matrix, Ops

# By dtype, the share of a step on either side of a place over which a slope is taken.
SPAN = {"float64": 1e-4, "float32": 1e-2}


def lower(loss: Matrix, least: Matrix) -> Matrix:
    """Whether a test loss replaces the least so far, which is NaN at first."""
    return (loss < math.inf) & ~(loss >= least)


class Curve(NamedTuple):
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
