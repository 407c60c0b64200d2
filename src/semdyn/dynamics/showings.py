"""How often `sgd` shows each item in an epoch, where items have frequencies.

Every epoch adds an item's frequency to its credit, and the item is shown once for each whole unit.
So at 3 it is shown three times an epoch, and at 0.2 in every fifth. Credits start at random, so
that rare items do not all fall due together.

Both are integers in units of 2⁻³², which every back end adds up alike. A product may wrap around
in 64 bits, since only its fraction is used.
"""

from typing import NamedTuple, Self

import numpy as np

from semdyn.arrays import Array, Stream, generator, uniform_words
from semdyn.dynamics.ops import Matrix, Ops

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
