"""Gradient descent: one step, the signs of divergence, and how often `sgd` shows each item."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from semdyn.arrays import Array
from semdyn.engine.dynamics.evaluation import Constants, Evaluation
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.ops import Matrix, Ops
from semdyn.seeding import Stream, generator, uniform_words

# A rise of the objective is ignored below this many rounding errors of its scale.
ROUNDINGS = 1000
# Where the loss may rise in healthy training, only this multiple of its scale means divergence.
BLOW_UP = 10
# Frequencies and credits are fixed-point numbers, with this many bits after the point.
BITS = 32
FRACTION = 2**BITS - 1


def descend(
    layout: Layout, evaluation: Evaluation, state: Sequence[Matrix], share: Matrix = 1
) -> list[Matrix]:
    """Return the state's matrices after one step on the items of an evaluation.

    All layers move at once. `share` is the fraction of an epoch that those items make up.
    """
    evaluation = evaluation.for_training()
    xp, directions = evaluation.xp, evaluation.directions(layout.frozen, share)
    moved: list[Sequence[Matrix]] = []
    pairs = zip(evaluation.weights, layout.slots(state), strict=True)
    for index, (weights, slots) in enumerate(pairs):
        old = [weights, *slots]
        if index in layout.frozen:
            moved.append(old)
            continue
        keys, shape = evaluation.constants, layout.network.parameters[index].shape
        if f"rate_factor{index}" in keys:
            keys = {**keys, "learning_rate": keys["learning_rate"] * keys[f"rate_factor{index}"]}
        new = layout.optimizer.step(xp, keys, index, shape, directions[index], old)
        if index in evaluation.unused:
            new = [xp.where(evaluation.unused[index], *pair) for pair in zip(old, new, strict=True)]
        moved.append(new)
    return [new[0] for new in moved] + [slot for new in moved for slot in new[1:]]


def finite(objective: Matrix) -> Matrix:
    """Return whether a run can go on. It ends at the first epoch whose objective is not finite."""
    return abs(objective) < math.inf


def diverged(layout: Layout, objective: Matrix, previous: Matrix, scale: Matrix) -> Matrix:
    """Return whether an epoch shows divergence. `scale` is the starting objective plus ½‖O‖²."""
    lost = ~finite(objective) | (objective > BLOW_UP * scale)
    if not layout.monotone:
        return lost
    return lost | (objective - previous > ROUNDINGS * float(np.finfo(layout.dtype).eps) * scale)


def times_shown(frequency: Matrix, credit: Matrix, epoch: Matrix) -> Matrix:
    """Return how often an item is shown in an epoch, where epochs count from 0. See `Showings`."""
    return (((credit + epoch * frequency) & FRACTION) + frequency) >> BITS


def minibatch_importance(xp: Ops, constants: Constants, filled: Matrix) -> Matrix:
    """Return each entry's weight in a step's loss, in which its item's frequency has no part.

    An epoch's last minibatch may have spare columns. `filled` is 0 for those, and 1 for the others.
    """
    shown = xp.where(constants["importance"] > 0.0, filled, 0.0)
    return shown * constants["entry_weights"] if "entry_weights" in constants else shown


def epochs_shown(
    cycles: Matrix, within: Matrix, block_epochs: Matrix, turns: Sequence[Matrix]
) -> Matrix:
    """Count the epochs so far whose block had an item.

    All blocks have been gone through `cycles` times, and the current one has had `within` epochs.
    `turns` are the item's entries of `Blocks.turns`: before that block, after it, and after all.
    """
    before, after, whole = turns
    return (cycles * whole + before) * block_epochs + (after - before) * within


class Blocks(NamedTuple):
    """Groups of items that a phase shows in turn, each for `block_epochs`."""

    turns: Array  # (block + 1, item): how many of the blocks before this one have the item
    block_epochs: int

    @classmethod
    def of(cls, members: Array, block_epochs: int) -> Self:
        """Return the blocks, given which items each has, (block, item)."""
        return cls(np.cumsum(np.pad(members, ((1, 0), (0, 0))), axis=0), block_epochs)

    def epochs_shown(self, epochs: int) -> Array:
        """Count for each item those of the first `epochs` epochs whose block has it."""
        turn, within = divmod(epochs, self.block_epochs)
        cycles, block = divmod(turn, len(self.turns) - 1)
        turns = self.turns[[block, block + 1, -1]]
        return np.asarray(epochs_shown(cycles, within, self.block_epochs, list(turns)))


class Showings(NamedTuple):
    """How often `sgd` shows each item in each epoch of a phase, where items have frequencies.

    Every epoch adds an item's frequency to its credit, and the item is shown once for each whole
    unit of credit. So at 3 it is shown three times an epoch, and at 0.2 in every fifth epoch.
    Credits start at random, so that rare items do not all fall due together.

    With blocks, an item earns credit only in the epochs of its own blocks.

    `frequency` and `credit` are (item,) integers in units of 2⁻³², which every back end adds up
    alike. A product may wrap around in 64 bits, since only its fraction is used.
    """

    frequency: Array
    credit: Array
    blocks: Blocks | None = None

    @classmethod
    def of(
        cls, frequencies: Array, seed: int, epochs_before: int, blocks: Blocks | None = None
    ) -> Self:
        """Return one run's showings. An item that is never shown draws no credit, as if absent."""
        frequency = np.rint(frequencies * 2**BITS).astype(np.int64)
        shown, credit = np.flatnonzero(frequency), np.zeros_like(frequency)
        credit[shown] = uniform_words(generator(seed, Stream.CREDIT), 1, len(shown))[0]
        earning = cls(frequency, credit, blocks)._earning(epochs_before)
        return cls(frequency, (credit + earning * frequency) & FRACTION, blocks)

    def _earning(self, epochs: int) -> Array | int:
        return self.blocks.epochs_shown(epochs) if self.blocks else epochs

    def total(self, epochs: int) -> int:
        """Count the showings in the first `epochs` epochs."""
        whole, fraction = self.frequency >> BITS, self.frequency & FRACTION
        earning = self._earning(epochs)
        return int(np.sum(earning * whole + ((self.credit + earning * fraction) >> BITS)))

    def items(self, epoch: int) -> Array:
        """Return an epoch's items before shuffling, each as often as it is shown."""
        earlier = self._earning(epoch)
        frequency = self.frequency * (self._earning(epoch + 1) - earlier)
        return np.repeat(np.arange(len(self.credit)), times_shown(frequency, self.credit, earlier))
