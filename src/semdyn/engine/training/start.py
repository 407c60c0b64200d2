"""Starts: the weights that a run begins with, and the strength at which each mode begins."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar

import numpy as np

from semdyn import theory
from semdyn.arrays import Array, padded
from semdyn.data.modes import Modes
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.ops import NUMPY, Shape
from semdyn.engine.training.basis import Basis, SvdBasis, orthonormal, rotate_any, rotate_random
from semdyn.engine.training.settings import NetworkKeys
from semdyn.engine.training.task import Task
from semdyn.seeding import Stream, generators


class Start(ABC):
    """A way to choose starting weights, for many runs at once whose tasks have one form."""

    # Whether the weights lie wholly in the span of the table's modes.
    within_span: ClassVar[bool] = False
    # Whether they are independent random numbers, and so have full rank.
    random: ClassVar[bool] = False

    @abstractmethod
    def draw(
        self, network: NetworkKeys, layout: Layout, tasks: Sequence[Task], seeds: Sequence[int]
    ) -> tuple[list[Array], list[Basis]]:
        """Return the layers and any biases, (run, …), in the basis of training; and the bases."""

    def effective(self, network: NetworkKeys, ends: tuple[Array, Array], modes: Modes) -> Array:
        """Return the effective start, (run, mode), or NaN if none is known.

        That is the strength of the decoupled start whose learning curve a run comes to follow. A
        mode that does not fit in the network starts at 0. `ends` are W₁V and UᵀW₂, or UᵀWV twice at
        depth 1.
        """
        return np.full((len(ends[0]), modes.rank), np.nan)


class Gaussian(Start):
    """Independent normal weights."""

    random: ClassVar[bool] = True

    def draw(
        self, network: NetworkKeys, layout: Layout, tasks: Sequence[Task], seeds: Sequence[int]
    ) -> tuple[list[Array], list[Basis]]:
        drawn = _normal(layout.table_shapes[: layout.dense.depth], seeds)
        layers, bases = rotate_random(layout, tasks, drawn)
        return _scale_layers(layers, network.std, network), bases

    def effective(self, network: NetworkKeys, ends: tuple[Array, Array], modes: Modes) -> Array:
        if network.depth > 2:
            return super().effective(network, ends, modes)
        start = np.zeros((len(ends[0]), modes.rank))
        if network.depth == 1:
            start[:] = np.diagonal(ends[0], axis1=1, axis2=2)
            for low, high in modes.ties:
                block = ends[0][:, low:high, low:high]
                start[:, low:high] = np.linalg.eigvalsh(block + block.mT)[:, ::-1] / 2
        else:
            width = modes.round_up_to_tie(network.capacity(modes.rank))
            reading, writing = ends[0][:, :, :width], ends[1][:, :width].mT
            start[:, :width] = theory.effective_start(reading, writing, modes.ties)
        return start


class Decoupled(Start):
    """Every mode that fits starts at strength ε₀, along random orthogonal hidden directions."""

    within_span: ClassVar[bool] = True

    def draw(
        self, network: NetworkKeys, layout: Layout, tasks: Sequence[Task], seeds: Sequence[int]
    ) -> tuple[list[Array], list[Basis]]:
        # Built in the modes' basis, so that modes are coupled by exactly zero and not by rounding.
        held = network.capacity(tasks[0].modes.rank)
        drawn = _normal([(held, units) for units in layout.dense.widths[1:-1]], seeds)
        frames = [orthonormal(directions.mT) for directions in drawn]
        ends = np.broadcast_to(np.eye(held), (len(seeds), held, held))
        layers = [after @ before.mT for before, after in pairwise([ends, *frames, ends])]
        if not layout.dense.rotate_output:
            layers[-1] = np.array([task.modes.u[:, :held] for task in tasks]) @ layers[-1]
        if not layout.dense.rotate_input:
            layers[0] = layers[0] @ np.array([task.modes.v[:, :held] for task in tasks]).mT
        layers = [
            padded(w, (len(w), *shape)) for w, shape in zip(layers, layout.shapes, strict=False)
        ]
        bases: list[Basis] = [SvdBasis(layout, task) for task in tasks]
        return _scale_layers(layers, network.start ** (1 / network.depth), network), bases

    def effective(self, network: NetworkKeys, ends: tuple[Array, Array], modes: Modes) -> Array:
        fits = np.arange(modes.rank) < network.capacity(modes.rank)
        return np.tile(network.start * fits, (len(ends[0]), 1))


class Unrotated(Start):
    """A start that is drawn in the table's own basis, one run at a time, and then rotated."""

    @abstractmethod
    def weights(self, network: NetworkKeys, layout: Layout, task: Task, seed: int) -> list[Array]:
        """Return one run's layers, and then its biases unless they are zero."""

    def draw(
        self, network: NetworkKeys, layout: Layout, tasks: Sequence[Task], seeds: Sequence[int]
    ) -> tuple[list[Array], list[Basis]]:
        runs = [
            rotate_any(layout, task, [[w] for w in self.weights(network, layout, task, seed)])
            for task, seed in zip(tasks, seeds, strict=True)
        ]
        matrices = zip(*(groups for groups, _ in runs), strict=True)
        return [np.concatenate(alike) for alike in matrices], [basis for _, basis in runs]


class Balanced(Unrotated):
    """Random directions, with WₗWₗᵀ − Wₗ₊₁ᵀWₗ₊₁ = `imbalance`·I exactly.

    The product of the layers has the same spread of singular values as after a Gaussian start. It
    is scaled so that the modes start, on average, as strongly as they would from that start.
    """

    def weights(self, network: NetworkKeys, layout: Layout, task: Task, seed: int) -> list[Array]:
        shapes, depth = layout.table_shapes[: layout.dense.depth], layout.dense.depth
        sizes = [shapes[0][1], *(rows for rows, _ in shapes)]
        count, rank = network.units, min(sizes)
        drawn = [part[0] for part in _normal(shapes + [(count, size) for size in sizes], [seed])]
        frames = [padded(orthonormal(part.T), part.T.shape) for part in drawn[depth:]]
        # The singular values of the Gaussian layers' product, by way of the outer layers' R.
        first, last = (np.linalg.qr(part, mode="r") for part in (drawn[0].T, drawn[depth - 1]))
        core = np.linalg.multi_dot([last, *drawn[depth - 2 : 0 : -1], np.asarray(first).T])
        squares = padded(np.linalg.svd(core, compute_uv=False)[:rank] ** (2 / depth), (count,))
        squares *= 2 * network.std**2 * count / (1 / sizes[0] + 1 / sizes[-1]) / squares.sum()
        gains = [np.sqrt(squares)] * depth
        if network.imbalance:
            half = abs(network.imbalance) / 2
            larger = np.sqrt(np.hypot(half, squares) + half)
            smaller = squares / larger
            gains = [larger, smaller] if network.imbalance > 0 else [smaller, larger]
        return [b * gain @ a.T for gain, (a, b) in zip(gains, pairwise(frames), strict=True)]


STARTS: dict[str, Start] = {
    "gaussian": Gaussian(),
    "decoupled": Decoupled(),
    "balanced": Balanced(),
}


def _normal(shapes: Sequence[Shape], seeds: Sequence[int]) -> list[Array]:
    """Draw standard normal matrices, (run, …), one after another from each seed's stream."""
    numbers = np.empty((len(seeds), 1, sum(rows * columns for rows, columns in shapes)))
    for row, rng in zip(numbers, generators(seeds, Stream.WEIGHTS), strict=True):
        rng.standard_normal(out=row)
    return NUMPY.unpack(numbers, shapes)


def _scale_layers(layers: Sequence[Array], size: float, network: NetworkKeys) -> list[Array]:
    """Multiply layers of unit scale by `size`, and give them the network's imbalance."""
    if network.imbalance:
        return [layers[0] * (size * network.tilt), layers[1] * (size / network.tilt)]
    return [layer * size for layer in layers]
