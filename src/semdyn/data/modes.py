"""A table's modes: its SVD, with one choice of signs and of tied vectors on every machine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np

from semdyn.arrays import Array
from semdyn.data.table import Table

# Singular values closer than this share of the largest are tied; those this close to 0 are null.
RESOLUTION = 1e-10
# The Gram matrix squares the condition number. Up to this one it still gives 12 digits.
GRAM_CONDITION = 100
# Entries of a unit vector, and their sum, count as zero below this when its sign is chosen.
NEGLIGIBLE = 1e-6
# Beyond this length of a table's shorter side, planning computes only so many modes.
FULL_SVD_LIMIT, LEADING_MODES = 2000, 128


@dataclass(frozen=True, eq=False)
class Modes:
    """Σyx = u · diag(s) · vᵀ, strongest mode first, without null modes."""

    s: Array  # (mode,)
    v: Array  # (input, mode)
    ties: tuple[tuple[int, int], ...]  # start and stop of each block of tied modes
    factors: tuple[Array, ...]  # u, or two matrices whose product it is

    @cached_property
    def u(self) -> Array:
        """(feature, mode). It is as large as the table, and most runs never need it."""
        return reduce(np.matmul, self.factors)

    @property
    def rank(self) -> int:
        """The number of modes."""
        return len(self.s)

    def whole(self, count: int) -> int:
        """`count`, raised to the end of the tied block that it would cut."""
        return max([count, *(stop for start, stop in self.ties if start < count)])


def modes_of(table: Table, leading: int | None = None) -> Modes:
    """The modes of a table's Σyx. With more inputs than items, it is formed only in their span."""
    if table.inputs is None:
        return decompose(table.correlation, leading)
    # Inputs may be uncorrelated with the targets, as in XOR. What rounding leaves is no mode.
    targets = replace(table, inputs=None).correlation
    rounding = 1e-14 * float(np.linalg.norm(targets) * np.linalg.norm(table.inputs))
    if table.inputs.shape[1] <= len(table.inputs):
        return decompose(targets @ table.inputs, leading, null=rounding)
    frame, patterns = np.linalg.qr(table.inputs.T)
    return decompose(targets @ patterns.T, leading, frame, rounding)


def decompose(
    matrix: Array, leading: int | None = None, frame: Array | None = None, null: float = 0
) -> Modes:
    """The modes of a (feature, input) matrix; of a large one, only the `leading` ones if given.

    Each v sums to a positive number or, if to zero, has a positive first entry. A tied block is
    spanned by the projections of the first inputs on it, made orthogonal in their order.
    With an orthonormal `frame`, they are the modes of matrix · frameᵀ. Singular values up to `null`
    count as 0.
    """
    partial = leading and min(matrix.shape) > FULL_SVD_LIMIT and matrix.any()
    (*table, u), s, v = _leading(matrix, leading) if leading and partial else _svd(matrix)
    v = v if frame is None else frame @ v
    rank = int(np.count_nonzero(s > max(RESOLUTION * s[0], null)))
    u, s, v = u[:, :rank], s[:rank], v[:, :rank]
    ties: tuple[tuple[int, int], ...] = ()
    if not (apart := _apart(s)).all():
        edges = [0, *(np.flatnonzero(apart) + 1).tolist(), rank]
        ties = tuple((start, stop) for start, stop in pairwise(edges) if stop - start > 1)
    for start, stop in ties:
        turn = _in_input_order(v[:, start:stop])
        u[:, start:stop] = u[:, start:stop] @ turn
        v[:, start:stop] = v[:, start:stop] @ turn
    signs = _signs(v)
    u *= signs
    v *= signs
    return Modes(s, v, ties, (*table, u))


def decompose_together(matrices: Sequence[Array]) -> list[Modes]:
    """`decompose` for matrices of one shape, no wider than tall. They share each NumPy call."""
    s, v, accurate = _from_gram(np.array([matrix.T @ matrix for matrix in matrices]))
    v *= _signs(v)
    plain, u = (accurate & _apart(s).all(axis=1)).tolist(), v / np.where(s > 0, s, 1)[:, None]
    return [
        Modes(s[n], v[n], (), (matrix, u[n])) if plain[n] else decompose(matrix)
        for n, matrix in enumerate(matrices)
    ]


def _apart(s: Array) -> Array:
    """Whether each of some (…, mode) singular values is not tied with the next."""
    return np.asarray(s[..., :-1] - s[..., 1:] > RESOLUTION * s[..., :1])


def _signs(v: Array) -> Array:
    """What turns (…, input, mode) vectors the way that `decompose` promises, (…, 1, mode)."""
    leading = v.sum(axis=-2, keepdims=True)
    if (balanced := np.abs(leading) <= NEGLIGIBLE).any():
        first = (np.abs(v) > NEGLIGIBLE).argmax(axis=-2, keepdims=True)
        leading = np.where(balanced, np.take_along_axis(v, first, -2), leading)
    return np.asarray(np.sign(leading))


def _from_gram(gram: Array) -> tuple[Array, Array, Array]:
    """s and v from (…, input, input) Gram matrices, and whether they are accurate."""
    squares, v = np.linalg.eigh(gram)
    accurate = (squares[..., 0] * GRAM_CONDITION**2 > squares[..., -1]) & (squares[..., -1] > 0)
    return np.sqrt(np.abs(squares[..., ::-1])), np.ascontiguousarray(v[..., ::-1]), accurate


def _svd(matrix: Array) -> tuple[tuple[Array, ...], Array, Array]:
    """u's factors, s and v; through the small Gram matrix, which is faster, if it is accurate."""
    if matrix.shape[0] < matrix.shape[1]:
        factors, s, u = _svd(matrix.T)
        return (u,), s, reduce(np.matmul, factors)
    s, v, accurate = _from_gram(matrix.T @ matrix)
    if accurate:
        return (matrix, v / s), s, v
    u, s, vt = np.linalg.svd(matrix, full_matrices=False)
    return (u,), s, vt.T


def _leading(matrix: Array, count: int) -> tuple[tuple[Array, ...], Array, Array]:
    from scipy.sparse.linalg import svds

    u, s, vt = svds(matrix, k=count, rng=np.random.default_rng(0))
    order = np.argsort(-s)
    return (u[:, order],), s[order], vt[order].T


def _in_input_order(block: Array) -> Array:
    """The rotation that makes a block's basis independent of the one that it came in."""
    size = block.shape[1]
    turn = np.zeros((size, size))
    found = 0
    for row in block:
        for _ in range(2):  # a second pass restores the orthogonality that rounding took
            row = row - turn @ (row @ turn)
        if (norm := np.linalg.norm(row)) > NEGLIGIBLE:
            turn[:, found] = row / norm
            found += 1
            if found == size:
                break
    return turn


@dataclass(frozen=True, eq=False)
class ExpectedModes:
    """What planning knows of the modes. Past the last of `analyzers`, values repeat its own."""

    spectrum: Array  # (mode,)
    analyzers: Array  # (item, computed mode)
    gains: Array  # (mode,), vᵀΣx v
    largest_gain: float


def measure_modes(table: Table, *, max_rank: int) -> ExpectedModes:
    """The modes of one table, for a model without a closed form. The arrays are read-only."""
    inputs, modes = table.inputs, modes_of(table, LEADING_MODES)
    side = min(table.values.shape + (() if inputs is None else inputs.shape))
    values, vectors, gains, largest_gain = modes.s, modes.v, np.ones(modes.rank), 1.0
    weights = np.ones(len(table.values)) if table.frequencies is None else table.frequencies
    if inputs is not None:
        images = inputs @ vectors
        gains, vectors = weights @ images**2, images / np.linalg.norm(images, axis=0)
        largest_gain = float(decompose(np.sqrt(weights)[:, None] * inputs, 1).s.max(initial=0) ** 2)
    elif table.frequencies is not None:
        gains, largest_gain = weights @ vectors**2, float(weights.max())
    if modes.rank == LEADING_MODES and side > FULL_SVD_LIMIT:
        tail = (0, min(max_rank, side) - modes.rank)
        values, gains = np.pad(values, tail, mode="edge"), np.pad(gains, tail, mode="edge")
    vectors = signed(vectors)
    for array in (values, vectors, gains):
        array.flags.writeable = False
    return ExpectedModes(values, vectors, gains, largest_gain)


def signed(vectors: Array) -> Array:
    """Flip each column so that the first of its largest entries is positive."""
    size = np.abs(vectors)
    first = np.argmax(size >= (1 - 1e-6) * size.max(axis=0), axis=0)
    return np.asarray(vectors * np.sign(vectors[first, np.arange(vectors.shape[1])]))
