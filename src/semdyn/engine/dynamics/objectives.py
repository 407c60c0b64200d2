"""Objectives. One line in `OBJECTIVES` makes a new one run on every back end."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from semdyn.engine.dynamics.activations import Activation
from semdyn.engine.dynamics.ops import Matrix, Ops


class Output(NamedTuple):
    """The output layer's response and its targets. The matrices are (feature, item)."""

    activation: Activation
    drive: Matrix
    predictions: Matrix
    error: Matrix  # targets − predictions
    constants: Mapping[str, Matrix]  # as `dynamics.evaluation` lists them

    @property
    def targets(self) -> Matrix:
        return self.constants["targets"]

    def weighted(self, entries: Matrix) -> Matrix:
        """Multiply each entry by its weight in the loss."""
        return entries * self.constants["importance"] if "importance" in self.constants else entries

    def backward(self, xp: Ops, slopes: Matrix) -> Matrix:
        """Turn each entry's derivative by its prediction into their weighted sum's by the drive."""
        if self.activation.coupled:
            return self.activation.backward(xp, self.weighted(slopes), self.drive, self.predictions)
        return self.weighted(self.activation.backward(xp, slopes, self.drive, self.predictions))


@dataclass(frozen=True)
class Objective:
    """A loss that is a weighted sum over the table's entries."""

    loss: Callable[[Ops, Output], Matrix]  # the loss of each entry, without its weight
    delta: Callable[[Ops, Output], Matrix]  # minus the whole loss's derivative by the drive
    invariant: bool = False  # whether a rotation of the features leaves the loss unchanged
    # The output activations that it needs, if any, each with the range of the targets.
    outputs: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    ceiling: Callable[[Ops, Output], Matrix] | None = None  # a cheap upper bound on `loss`


SQUARED = Objective(
    lambda xp, out: 0.5 * out.error * out.error,
    lambda xp, out: out.backward(xp, out.error),
    invariant=True,
)


def _cross_entropy(xp: Ops, out: Output) -> Matrix:
    """Compute the loss from the drive, so that a saturated unit loses no digits."""
    if out.activation.coupled:  # softmax: ln ŷ is the strongest unit's, less the gap in drive
        gap = xp.max(out.drive, -2) - out.drive
        return out.targets * (gap - xp.log(xp.max(out.predictions, -2)))
    softplus = xp.maximum(out.drive, 0.0) + xp.log1p(xp.exp(-abs(out.drive)))
    return softplus - out.targets * out.drive


def _cross_entropy_delta(xp: Ops, out: Output) -> Matrix:
    if out.activation.coupled:  # an item's weighted targets need not sum to 1
        targets = out.weighted(out.targets)
        return targets - out.predictions * xp.sum(targets, -2)
    return out.weighted(out.error)


def _cross_entropy_ceiling(xp: Ops, out: Output) -> Matrix:
    if out.activation.coupled:  # the strongest of K units has at least 1/K
        gap = xp.max(out.drive, -2) - out.drive
        return out.targets * (gap + math.log(out.drive.shape[-2]))
    # The loss is the prediction's own entropy, at most ln 2, less error × drive.
    return 0.7 - out.error * out.drive


CROSS_ENTROPY = Objective(
    _cross_entropy,
    _cross_entropy_delta,
    outputs={"sigmoid": (0, 1), "softmax": (0, math.inf)},
    ceiling=_cross_entropy_ceiling,
)

OBJECTIVES = {"squared": SQUARED, "cross_entropy": CROSS_ENTROPY}
