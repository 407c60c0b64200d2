"""Objectives. One line in `OBJECTIVES` makes a new one run on every back end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from semdyn.engine.dynamics.activations import Activation
from semdyn.engine.dynamics.ops import Matrix, Ops


class Output(NamedTuple):
    """The output layer's response and its targets. The matrices are (feature, item)."""

    activation: Activation
    drive: Matrix
    predictions: Matrix
    targets: Matrix
    error: Matrix  # targets − predictions


@dataclass(frozen=True)
class Objective:
    """A loss that is a sum over the table's entries."""

    loss: Callable[[Ops, Output], Matrix]  # the loss of each entry
    delta: Callable[[Ops, Output], Matrix]  # minus the loss's derivative by the drive
    invariant: bool = False  # whether a rotation of the features leaves the loss unchanged
    output: str | None = None  # the output activation it needs, whose range holds the targets
    ceiling: Callable[[Ops, Output], Matrix] | None = None  # a cheap upper bound on `loss`


SQUARED = Objective(
    lambda xp, out: 0.5 * out.error * out.error,
    lambda xp, out: out.activation.backward(xp, out.error, out.drive, out.predictions),
    invariant=True,
)


def _cross_entropy(xp: Ops, out: Output) -> Matrix:
    """Compute the loss from the drive, so that a saturated unit loses no digits."""
    softplus = xp.maximum(out.drive, 0.0) + xp.log1p(xp.exp(-abs(out.drive)))
    return softplus - out.targets * out.drive


CROSS_ENTROPY = Objective(
    _cross_entropy,
    lambda xp, out: out.error,
    output="sigmoid",
    # The loss is the prediction's own entropy, at most ln 2, less error × drive.
    ceiling=lambda xp, out: 0.7 - out.error * out.drive,
)

OBJECTIVES = {"squared": SQUARED, "cross_entropy": CROSS_ENTROPY}
