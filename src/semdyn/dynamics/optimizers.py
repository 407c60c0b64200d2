"""Optimisers. One line in `OPTIMIZERS` makes a new one run on every back end."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from semdyn.dynamics.ops import Matrix, Ops, Shape


@dataclass(frozen=True)
class Optimizer:
    """A rule that moves one matrix of weights, and the slots that it keeps beside that matrix.

    `update(xp, constants, direction, weights, *slots)` gives the new weights and slots. The
    direction is minus the gradient, `constants` has the train keys in `keys`, and slots start at 0.
    """

    update: Callable[..., Sequence[Matrix]]
    slots: Callable[[Shape], Sequence[Shape]] = lambda shape: ()
    keys: tuple[str, ...] = ("learning_rate",)
    invariant: bool = False  # whether it commutes with a rotation of the weights
    monotone: bool = False  # whether each stable step on the whole table lowers the objective


def _plain(
    xp: Ops, constants: Mapping[str, Matrix], direction: Matrix, weights: Matrix
) -> list[Matrix]:
    return [xp.add_product(weights, constants["learning_rate"], direction)]


OPTIMIZERS = {"plain": Optimizer(_plain, invariant=True, monotone=True)}
