"""Starting weights, and the strength at which each mode starts in effect."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from semdyn import theory
from semdyn.arrays import Array, Stream, generator
from semdyn.engine.modes import Modes
from semdyn.engine.settings import NetworkKeys


def gaussian(network: NetworkKeys, n_inputs: int, n_features: int, seed: int) -> list[Array]:
    """One run's independent normal weights in the table's own basis, first layer first."""
    return [layer[0] for layer in scaled(normal(network, n_inputs, n_features, [seed]), network)]


def normal(
    network: NetworkKeys, n_inputs: int, n_features: int, seeds: Sequence[int]
) -> list[Array]:
    """Standard normal weights for each layer, (run, to, from)."""
    widths = [n_inputs, *(network.units for _ in range(network.depth - 1)), n_features]
    return _draw([(rows, columns) for columns, rows in pairwise(widths)], seeds)


def aligned(network: NetworkKeys, rank: int, seeds: Sequence[int]) -> list[Array]:
    """Weights, (run, to, from), that give each mode that fits the strength 1, in the modes' basis.

    The modes take random orthogonal directions in each hidden layer.
    """
    held = rank if network.depth == 1 else min(rank, network.units)
    drawn = _draw([(held, network.units) for _ in range(network.depth - 1)], seeds)
    frames = [orthonormal(directions.mT)[0] for directions in drawn]
    ends = np.broadcast_to(np.eye(held), (len(seeds), held, held))
    return [after @ before.mT for before, after in pairwise([ends, *frames, ends])]


def _draw(shapes: Sequence[tuple[int, int]], seeds: Sequence[int]) -> list[Array]:
    """Matrices, one after another from each seed's stream."""
    edges = np.cumsum([0, *(rows * columns for rows, columns in shapes)]).tolist()
    numbers = np.empty((len(seeds), edges[-1]))
    for row, seed in zip(numbers, seeds, strict=True):
        generator(seed, Stream.WEIGHTS).standard_normal(out=row)
    return [
        numbers[:, low:high].reshape(len(seeds), *shape)
        for (low, high), shape in zip(pairwise(edges), shapes, strict=True)
    ]


def scaled(layers: Sequence[Array], network: NetworkKeys) -> list[Array]:
    """Layers of unit scale, brought to the start's size and imbalance."""
    size = network.std if network.init == "gaussian" else network.start ** (1 / network.depth)
    sizes = (
        [size * network.tilt, size / network.tilt] if network.imbalance else [size] * len(layers)
    )
    return [layer * factor for layer, factor in zip(layers, sizes, strict=True)]


def orthonormal(matrix: Array) -> tuple[Array, Array]:
    """The QR decomposition whose R has no negative diagonal entry, which makes it unique."""
    q, r = np.linalg.qr(matrix)
    signs = np.where(np.diagonal(r, axis1=-2, axis2=-1) < 0, -1.0, 1.0)
    return q * signs[..., None, :], r * signs[..., None]


def effective_start(network: NetworkKeys, ends: tuple[Array, Array], modes: Modes) -> Array:
    """(run, mode): the decoupled start that each run comes to follow; NaN if none is known.

    `ends` are W₁V and UᵀW₂, or UᵀWV twice at depth 1, for runs whose modes have one rank and the
    same ties. A mode that does not fit starts at 0.
    """
    held = modes.rank if network.depth == 1 else min(modes.rank, network.units)
    start = np.zeros((len(ends[0]), modes.rank))
    if network.init == "decoupled":
        start[:, :held] = network.start
    elif network.depth == 1:
        start[:] = np.diagonal(ends[0], axis1=1, axis2=2)
        for low, high in modes.ties:
            block = ends[0][:, low:high, low:high]
            start[:, low:high] = np.linalg.eigvalsh(block + block.mT)[:, ::-1] / 2
    elif network.depth == 2:
        width = modes.whole(held)
        reading, writing = ends[0][:, :, :width], ends[1][:, :width].mT
        start[:, :width] = theory.effective_start(reading, writing, modes.ties)
    else:
        start[:] = np.nan
    return start
