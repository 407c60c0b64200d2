"""Gradient descent: one step, and the signs that a run has diverged.

How often `sgd` shows each item in an epoch, where items have frequencies.

Every epoch adds an item's frequency to its credit, and the item is shown once for each whole unit.
So at 3 it is shown three times an epoch, and at 0.2 in every fifth. Credits start at random, so
that rare items do not all fall due together.

Both are integers in units of 2⁻³², which every back end adds up alike. A product may wrap around
in 64 bits, since only its fraction is used.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from semdyn.arrays import Array, Stream, generator, uniform_words
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.network import Network
from semdyn.engine.dynamics.ops import Matrix, Ops

# A rise of the objective by less than this many roundings of its scale is no rise.
ROUNDINGS = 1000
# Where the loss may rise in healthy training, only this multiple of its scale means divergence.
BLOW_UP = 10


def descend(network: Network, state: Sequence[Matrix], share: Matrix = 1) -> list[Matrix]:
    """The matrices of the state after one step on the items that `network` is shown.

    All layers move at once. `share` is the part of an epoch that those items are.
    """
    layout, xp, directions = network.layout, network.xp, network.directions(share)
    moved = [
        [weights, *slots]
        if index % layout.depth in layout.frozen
        else layout.optimizer.update(xp, network.constants, directions[index], weights, *slots)
        for index, (weights, slots) in enumerate(
            zip(network.weights, layout.slots(state), strict=True)
        )
    ]
    return [new[0] for new in moved] + [slot for new in moved for slot in new[1:]]


def finite(objective: Matrix) -> Matrix:
    """Whether a run can go on. It ends at the first epoch where it cannot."""
    return objective < math.inf


def diverged(layout: Layout, objective: Matrix, previous: Matrix, scale: Matrix) -> Matrix:
    """Whether an epoch shows divergence. `scale` is the starting objective plus ½‖O‖²."""
    lost = ~finite(objective) | (objective > BLOW_UP * scale)
    if not layout.monotone:
        return lost
    return lost | (objective - previous > ROUNDINGS * float(np.finfo(layout.dtype).eps) * scale)


BITS = 32
FRACTION = 2**BITS - 1


def times_shown(frequency: Matrix, credit: Matrix, epoch: Matrix) -> Matrix:
    """How often an item is shown in an epoch, counted from 0."""
    return (((credit + epoch * frequency) & FRACTION) + frequency) >> BITS


def minibatch_importance(xp: Ops, importance: Matrix, filled: Matrix) -> Matrix:
    """The weights in a step's loss: 1 for an observed entry, whatever its item's frequency.

    An epoch's last minibatch may have room to spare. `filled` is 0 there, and otherwise 1.
    """
    return xp.where(importance > 0.0, filled, 0.0)


class Showings(NamedTuple):
    """Each item's frequency and its credit at the start of a phase, as (item,) integers."""

    frequency: Array
    credit: Array

    @classmethod
    def of(cls, frequencies: Array, seed: int, epochs_before: int) -> Self:
        """Those of one run. An item that is never shown draws no credit, as if it were absent."""
        frequency = np.rint(frequencies * 2**BITS).astype(np.int64)
        shown, credit = np.flatnonzero(frequency), np.zeros_like(frequency)
        credit[shown] = uniform_words(generator(seed, Stream.CREDIT), 1, len(shown))[0]
        return cls(frequency, (credit + epochs_before * frequency) & FRACTION)

    def total(self, epochs: int) -> int:
        """The number of showings in the first so many epochs."""
        whole, fraction = self.frequency >> BITS, self.frequency & FRACTION
        return int(epochs * whole.sum() + np.sum((self.credit + epochs * fraction) >> BITS))

    def items(self, epoch: int) -> Array:
        """The items of an epoch before they are shuffled, each as often as it is shown."""
        return np.repeat(np.arange(len(self.credit)), times_shown(*self, epoch))
