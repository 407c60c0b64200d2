"""The modes of an actual table, for models that have no closed form."""

from dataclasses import dataclass

import numpy as np

from semdyn.arrays import Array
from semdyn.data.table import Table

NULL = 1e-10  # a singular value up to this fraction of the largest is rounding
FULL_SVD_LIMIT = 2000  # on the shorter side
LEADING_MODES = 128  # what is computed beyond that limit


@dataclass(frozen=True, eq=False)
class Modes:
    """The non-null modes of Σyx. Past the last of `analyzers`, values repeat the last computed."""

    spectrum: Array  # (mode,)
    analyzers: Array  # (item, computed mode)
    gains: Array  # (mode,), vᵀΣx v
    largest_gain: float


def measure_modes(table: Table, *, max_rank: int) -> Modes:
    """Decompose a table. The arrays are read-only, since callers share them."""
    inputs = table.inputs
    correlation = table.values if inputs is None else inputs.T @ table.values
    vectors, values = _leading(correlation, LEADING_MODES)
    kept = values > NULL * values[0]
    partial = kept.all() and len(values) < min(correlation.shape)
    vectors, values = vectors[:, kept], values[kept]
    gains, largest_gain = np.ones(len(values)), 1.0
    if inputs is not None:
        vectors = inputs @ vectors
        gains = np.sum(vectors**2, axis=0)
        vectors /= np.sqrt(gains)
        largest_gain = float(_leading(inputs, 1)[1][0] ** 2)
    if partial:
        tail = (0, min(max_rank, *correlation.shape) - len(values))
        values, gains = np.pad(values, tail, mode="edge"), np.pad(gains, tail, mode="edge")
    vectors = signed(vectors)
    for array in (values, vectors, gains):
        array.flags.writeable = False
    return Modes(values, vectors, gains, largest_gain)


def signed(vectors: Array) -> Array:
    """Flip each column so that the first of its largest entries is positive."""
    size = np.abs(vectors)
    first = np.argmax(size >= (1 - 1e-6) * size.max(axis=0), axis=0)
    return np.asarray(vectors * np.sign(vectors[first, np.arange(vectors.shape[1])]))


def _leading(matrix: Array, count: int) -> tuple[Array, Array]:
    """Left singular vectors and values, largest first: all of them, or `count` if it is large."""
    if min(matrix.shape) <= FULL_SVD_LIMIT:
        vectors, values, _ = np.linalg.svd(matrix, full_matrices=False)
        return vectors, values
    if not matrix.any():
        return np.zeros((len(matrix), 1)), np.zeros(1)

    from scipy.sparse.linalg import svds

    vectors, values, _ = svds(matrix, k=count, rng=np.random.default_rng(0))
    order = np.argsort(-values)
    return vectors[:, order], values[order]
