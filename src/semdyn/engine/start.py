"""Starting weights, and the strength at which each mode starts in effect."""

from itertools import pairwise

import numpy as np

from semdyn import theory
from semdyn.arrays import Array, Stream, generator
from semdyn.engine.modes import Modes
from semdyn.engine.settings import NetworkKeys


def gaussian(network: NetworkKeys, n_inputs: int, n_features: int, seed: int) -> list[Array]:
    """Independent normal weights in the table's own basis, first layer first."""
    rng = generator(seed, Stream.WEIGHTS)
    widths = [n_inputs, *(network.units for _ in range(network.depth - 1)), n_features]
    layers = [rng.standard_normal((rows, columns)) for columns, rows in pairwise(widths)]
    return _scaled(layers, network.std, network)


def decoupled(network: NetworkKeys, rank: int, seed: int) -> list[Array]:
    """Weights that give each mode that fits the strength ε₀, in the basis of those modes.

    The modes take random orthogonal directions in each hidden layer.
    """
    rng = generator(seed, Stream.WEIGHTS)
    held = rank if network.depth == 1 else min(rank, network.units)
    frames = [
        orthonormal(rng.standard_normal((held, network.units)).T)[0]
        for _ in range(network.depth - 1)
    ]
    ends = np.eye(held)
    layers = [after @ before.T for before, after in pairwise([ends, *frames, ends])]
    return _scaled(layers, network.start ** (1 / network.depth), network)


def _scaled(layers: list[Array], size: float, network: NetworkKeys) -> list[Array]:
    sizes = (
        [size * network.tilt, size / network.tilt] if network.imbalance else [size] * len(layers)
    )
    for layer, factor in zip(layers, sizes, strict=True):
        layer *= factor
    return layers


def orthonormal(matrix: Array) -> tuple[Array, Array]:
    """The QR decomposition whose R has no negative diagonal entry, which makes it unique."""
    q, r = np.linalg.qr(matrix)
    signs = np.where(np.diagonal(r) < 0, -1.0, 1.0)
    return q * signs, r * signs[:, None]


def effective_start(network: NetworkKeys, ends: tuple[Array, Array], modes: Modes) -> Array:
    """The decoupled start that the run comes to follow, for every mode; NaN if none is known.

    `ends` are W₁V and UᵀW₂, or UᵀWV twice at depth 1. A mode that does not fit starts at 0.
    """
    held = modes.rank if network.depth == 1 else min(modes.rank, network.units)
    start = np.zeros(modes.rank)
    if network.init == "decoupled":
        start[:held] = network.start
    elif network.depth == 1:
        start[:] = np.diagonal(ends[0])
        for low, high in modes.ties:
            block = ends[0][low:high, low:high]
            start[low:high] = np.linalg.eigvalsh(block + block.T)[::-1] / 2
    elif network.depth == 2:
        width = modes.whole(held)
        start[:width] = theory.effective_start(ends[0][:, :width], ends[1][:width].T, modes.ties)
    else:
        start[:] = np.nan
    return start
