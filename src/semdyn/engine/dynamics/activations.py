"""Activation functions. One line in `ACTIVATIONS` makes a new one run on every back end."""

from collections.abc import Callable
from dataclasses import dataclass

from semdyn.engine.dynamics.ops import Matrix, Ops


@dataclass(frozen=True)
class Activation:
    """A unit's function, its derivative, and what planning must know of it."""

    forward: Callable[[Ops, Matrix], Matrix]  # of the drive
    backward: Callable[[Ops, Matrix, Matrix, Matrix], Matrix]  # a gradient, drive and activity
    linear: bool = False
    smooth: bool = True  # without a kink
    slowdown: float = 1  # how much slower than a linear unit it passes on a small signal
    limits: tuple[float, float] | None = None  # the ends of its range, if it saturates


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
}
