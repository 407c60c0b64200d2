"""Optimisers. One line in `OPTIMIZERS` makes a new one run on every back end."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from semdyn.engine.dynamics.ops import Matrix, Ops, Shape


def _no_slots(shape: Shape) -> list[Shape]:
    return []


@dataclass(frozen=True)
class Optimizer:
    """An update rule for one matrix of weights, and its slots: the state that it keeps per matrix.

    `update(xp, keys, direction, weights, *slots)` returns the new weights and slots. The direction
    is minus the gradient. `keys` maps the names in the field `keys` to a run's values. `slots`
    returns the slots' shapes for a matrix's shape, and they start at zero.
    """

    update: Callable[..., Sequence[Matrix]]
    slots: Callable[[Shape], Sequence[Shape]] = _no_slots
    keys: tuple[str, ...] = ("learning_rate",)
    invariant: bool = False  # whether it commutes with a rotation of the weights
    monotone: bool = False  # whether each stable step on the whole table lowers the objective

    def step(
        self,
        xp: Ops,
        keys: Mapping[str, Matrix],
        index: int,
        shape: tuple[int, ...],
        direction: Matrix,
        old: Sequence[Matrix],
    ) -> Sequence[Matrix]:
        """Update the weights and slots of the parameter `index`, whose true shape is `shape`."""
        return self.update(xp, keys, direction, *old)

    def continues(self, before: object) -> bool:
        """Return whether it takes over the slots of an earlier phase's optimiser."""
        return self is before


def _plain(xp: Ops, keys: Mapping[str, Matrix], direction: Matrix, weights: Matrix) -> list[Matrix]:
    return [xp.add_product(weights, keys["learning_rate"], direction)]


def _velocity(shape: Shape) -> list[Shape]:
    return [shape]


def _momentum(
    xp: Ops, keys: Mapping[str, Matrix], direction: Matrix, weights: Matrix, velocity: Matrix
) -> list[Matrix]:
    velocity = xp.add_product(direction, keys["momentum"], velocity)
    return [*_plain(xp, keys, velocity, weights), velocity]


def _moments_and_steps(shape: Shape) -> list[Shape]:
    return [shape, shape, (1, 1)]


def _adam(
    xp: Ops, keys: Mapping[str, Matrix], direction: Matrix, weights: Matrix, *slots: Matrix
) -> list[Matrix]:
    mean, square, steps = slots
    mean = xp.add_product(mean, 1.0 - keys["beta1"], direction - mean)
    square = xp.add_product(square, 1.0 - keys["beta2"], direction * direction - square)
    steps = steps + 1.0  # float32 stops at 2²⁴, as in torch, long after βᵗ has faded
    # The bias corrections 1 − βᵗ of the two averages, which began at zero.
    first, second = (1.0 - xp.exp(steps * keys[name]) for name in ("log_beta1", "log_beta2"))
    size = xp.add_product(keys["adam_eps"], xp.sqrt(square), 1.0 / xp.sqrt(second))
    return [
        xp.add_product(weights, keys["learning_rate"] / first, mean / size),
        mean,
        square,
        steps,
    ]


OPTIMIZERS = {
    "plain": Optimizer(_plain, invariant=True, monotone=True),
    "adam": Optimizer(
        _adam,
        _moments_and_steps,
        ("learning_rate", "beta1", "beta2", "log_beta1", "log_beta2", "adam_eps"),
    ),
}
# What `plain` becomes with the key `momentum`.
MOMENTUM = Optimizer(_momentum, _velocity, ("learning_rate", "momentum"), invariant=True)
