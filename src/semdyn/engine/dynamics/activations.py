"""Activation functions. One line in `ACTIVATIONS` makes a new one run on every back end."""

from collections.abc import Callable
from dataclasses import dataclass

from semdyn.engine.dynamics.ops import Matrix, Ops


@dataclass(frozen=True)
class Activation:
    """An activation function, its derivative, and what planning must know about it.

    A unit's *drive* is its pre-activation: the weighted sum of its inputs, plus its bias.
    """

    forward: Callable[[Ops, Matrix], Matrix]  # (xp, drive) -> activity
    # (xp, gradient by the activity, drive, activity) -> gradient by the drive
    backward: Callable[[Ops, Matrix, Matrix, Matrix], Matrix]
    linear: bool = False
    smooth: bool = True  # without a kink
    slowdown: float = 1  # by what factor it passes on a small signal more weakly than a linear unit
    limits: tuple[float, float] | None = None  # the ends of its range, if it saturates
    coupled: bool = False  # whether a unit's activity depends on the drives of the whole layer


def _softmax(xp: Ops, drive: Matrix) -> Matrix:
    powers = xp.evaluated(xp.exp(drive - xp.max(drive, -2)))
    return powers * (1.0 / xp.sum(powers, -2))


ACTIVATIONS = {
    "linear": Activation(lambda xp, x: x, lambda xp, gradient, x, y: gradient, linear=True),
    "tanh": Activation(
        lambda xp, x: xp.tanh(x),
        lambda xp, gradient, x, y: gradient * (1.0 - y * y),
        limits=(-1, 1),
    ),
    "sigmoid": Activation(
        lambda xp, x: xp.sigmoid(x),
        lambda xp, gradient, x, y: gradient * (y * (1.0 - y)),
        slowdown=4,
        limits=(0, 1),
    ),
    "relu": Activation(
        lambda xp, x: xp.maximum(x, 0.0),
        lambda xp, gradient, x, y: xp.where(x > 0.0, gradient, 0.0),
        smooth=False,
        slowdown=2,
    ),
    "softmax": Activation(
        _softmax,
        lambda xp, gradient, x, y: y * (gradient - xp.sum(gradient * y, -2)),
        slowdown=4,
        limits=(0, 1),
        coupled=True,
    ),
}
