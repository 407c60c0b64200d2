"""Gradient flow by the eighth-order method of Dormand and Prince (DOP853), with dense output.

Errors are measured against each mode's own size, however small that still is.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np
from scipy.integrate import DOP853

from semdyn.arrays import Array, padded
from semdyn.engine.dynamics.evaluation import Constants, Evaluation
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.ops import Matrix, Ops

# Stages 1 to 11 make the step, 12 is the rate at its end, and 13 to 15 serve the dense output.
STAGES, END = 16, 12
SHORT_STEPS = 500  # see `crawling`


def _tableau() -> Array:
    first, last, step = np.eye(STAGES)[0], np.eye(STAGES)[END], padded(DOP853.B, (STAGES,))
    stages = [padded(DOP853.A, (END, STAGES)), step, DOP853.A_EXTRA]
    # Once a mode is learned, steps grow to the edge of stability, where the dense output errs by
    # far more than the step's end does. For y' = −λy it errs by 1/800 of its last term, whatever λ.
    errors = [padded(np.stack([DOP853.E5, DOP853.E3]), (2, STAGES)), DOP853.D[-1] / 800]
    return np.vstack([*stages, *errors, first - step, 2 * step - first - last, DOP853.D])


# Each row holds weights on the stages. The first `STAGES` rows give the stages' states. `ERRORS`
# give two estimates of the error at a step's end, and one of the error within it. `DENSE_OUTPUT`
# gives the terms that the interpolant adds to a straight line.
TABLEAU = _tableau()
ERRORS, DENSE_OUTPUT = range(STAGES, STAGES + 3), range(STAGES + 3, len(TABLEAU))


def velocities(layout: Layout, evaluation: Evaluation) -> list[Matrix]:
    """Return the rate of change of each matrix of weights."""
    directions = evaluation.for_training().directions(layout.frozen)
    for index, direction in enumerate(directions):
        if f"rate_factor{index}" in evaluation.constants:
            directions[index] = direction * evaluation.constants[f"rate_factor{index}"]
    return directions


class Stages(Protocol):
    """A back end's storage for the rates of change within a step. Stage 0 is at its start."""

    def evaluate(self, stage: int, state: Matrix) -> Matrix:
        """Compute the rate at a state, store it as a stage, and return the state."""

    def combine(self, row: int) -> Matrix:
        """Return the sum of the stages, weighted by a row of `TABLEAU`."""

    def rounded(self, number: Matrix) -> Matrix:
        """Convert a number from the clock's precision to that of the weights."""


class Step(NamedTuple):
    """An attempted step."""

    accepted: Matrix  # whether it met the tolerance
    length: Matrix
    state: Matrix  # at its end
    clock: Matrix  # at its end if it was accepted, and else at its start
    proposal: Matrix  # the length to try next
    stalled: Matrix  # whether the proposal is too short to move the clock


def attempt(
    xp: Ops,
    layout: Layout,
    constants: Constants,
    stages: Stages,
    state: Matrix,
    clock: Matrix,
    proposal: Matrix,
) -> Step:
    """Attempt one step. `constants` has the run's `end`, its `rtol`, and each matrix's `floor`."""
    end = constants["end"]
    length = xp.minimum(proposal, end - clock)
    factor = stages.rounded(length)
    for stage in range(1, STAGES):
        trial = stages.evaluate(stage, xp.add_product(state, factor, stages.combine(stage)))
        if stage == END:
            new = trial
    errors = [stages.combine(row) for row in ERRORS]
    relative = _relative_errors(xp, layout, constants["floor"], (state, new), errors)
    fifth, third, within = (error * (length / constants["rtol"]) for error in relative)
    # DOP853 combines its fifth-order and third-order estimates in this way.
    both = xp.maximum(xp.sqrt(fifth * fifth + 0.01 * third * third), 1e-300)
    error = xp.maximum(fifth * (fifth / both), within)
    error = xp.where(error >= 0.0, error, math.inf)  # in place of NaN

    accepted = error <= 1.0
    growth = 0.9 / xp.sqrt(xp.sqrt(xp.sqrt(error)))  # the error grows as the 8th power
    reached = xp.where(proposal < end - clock, clock + length, end)
    clock = xp.where(accepted, reached, clock)
    proposal = length * xp.minimum(xp.maximum(growth, 0.2), 10.0)
    return Step(accepted, length, new, clock, proposal, (clock + proposal <= clock) & (clock < end))


def crawling(xp: Ops, constants: Constants, step: Step, count: Matrix) -> tuple[Matrix, Step]:
    """Count the steps below `short_step`, and stall a run that takes little else.

    A user's module or objective may have a kink. Crossing one costs a few dozen short steps, but
    where the flow slides along one, no longer step ever meets the tolerance. Each longer step takes
    one off the count. Returns the new count, and the step.
    """
    short = (step.proposal < constants["short_step"]) & (step.clock < constants["end"])
    count = xp.where(short, count + 1.0, xp.maximum(count - 1.0, 0.0))
    return count, step._replace(stalled=step.stalled | (count > SHORT_STEPS))


def _relative_errors(
    xp: Ops, layout: Layout, floors: Matrix, ends: Sequence[Matrix], errors: Sequence[Matrix]
) -> list[Matrix]:
    """Return the largest entry of each error, relative to its mode's size at the step's ends.

    A matrix without a `Network.mode_axis` has one size as a whole. Weights that decay below their
    floor need no relative accuracy.
    """
    floors, worst = xp.unpack(floors, [(1, 1)] * len(layout.shapes)), []
    matrices = zip(*(xp.unpack(row, layout.shapes) for row in (*ends, *errors)), strict=True)
    for index, (old, new, *parts) in enumerate(matrices):
        axis = layout.network.mode_axis(index)
        size = xp.maximum(xp.max(xp.maximum(abs(old), abs(new)), axis), floors[index])
        inverse = 1.0 / size
        worst.append([xp.max(abs(part) * inverse) for part in parts])
    return [reduce(xp.maximum, layers) for layers in zip(*worst, strict=True)]


def interpolate(xp: Ops, old: Matrix, new: Matrix, terms: Sequence[Matrix], x: Matrix) -> Matrix:
    """Return the state at the fraction x of a step.

    `terms` are the sums of `DENSE_OUTPUT`, each multiplied by the step's length.
    """
    rest, curve = 1.0 - x, terms[-1]
    for order in reversed(range(len(terms) - 1)):
        curve = xp.add_product(terms[order], curve, rest if order % 2 else x)
    return xp.add_product(rest * old, x, xp.add_product(new, rest, curve))
