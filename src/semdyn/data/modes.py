"""A table's modes: its SVD, with the same signs and tied vectors on every machine.

Training always takes the whole SVD. Two shortcuts find only the leading modes of a large table.
`decompose(matrix, leading)` iterates until they are exact, since planning puts its values into the
points' ids. `estimate_modes` stops after a fixed number of passes, since an analysis repeats it for
many shuffled tables, whose close singular values converge slowly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Literal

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
# `estimate_modes` finds every mode if short side² × long side is at most this.
FULL_SVD_WORK = 1e10
# Beyond that it estimates so many modes, in so many passes over the matrix.
ESTIMATED_MODES, KRYLOV_PASSES = 32, 8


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

    def round_up_to_tie(self, count: int) -> int:
        """Return `count`, raised to the end of any tied block that it would cut."""
        return max([count, *(stop for start, stop in self.ties if start < count)])


def modes_of(table: Table, leading: int | None = None) -> Modes:
    """Return the modes of a table's Σyx. With more inputs than items, work in the items' span."""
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
    """Return the modes of a (feature, input) matrix.

    Each v sums to a positive number or, if to zero, has a positive first entry. A tied block is
    spanned by the projections of the first inputs on it, made orthogonal in their order.

    Args:
        matrix: The matrix.
        leading: If given, only so many modes of a large matrix are computed.
        frame: If given, an orthonormal basis. The modes are then those of matrix · frameᵀ.
        null: Singular values up to this count as 0.
    """
    if leading and min(matrix.shape) > FULL_SVD_LIMIT and matrix.any():
        factors, s, v = _leading_svd(matrix, leading)
    else:
        factors, s, v = _svd(matrix)
    # The last factor has a column for each mode, so rotating or flipping it does the same to u.
    *outer, u = factors
    v = v if frame is None else frame @ v
    rank = int(np.count_nonzero(s > max(RESOLUTION * s[0], null)))
    u, s, v = u[:, :rank], s[:rank], v[:, :rank]
    ties = _ties(_apart(s))
    for start, stop in ties:
        rotation = _in_input_order(v[:, start:stop])
        u[:, start:stop] = u[:, start:stop] @ rotation
        v[:, start:stop] = v[:, start:stop] @ rotation
    signs = _signs(v)
    u *= signs
    v *= signs
    return Modes(s, v, ties, (*outer, u))


def decompose_together(matrices: Sequence[Array]) -> list[Modes]:
    """Decompose matrices of one shape, no wider than tall, with shared calls to NumPy."""
    s, v, accurate = _from_gram(np.array([matrix.T @ matrix for matrix in matrices]))
    v *= _signs(v)
    plain, u = (accurate & _apart(s).all(axis=1)).tolist(), v / np.where(s > 0, s, 1)[:, None]
    return [
        Modes(s[n], v[n], (), (matrix, u[n])) if plain[n] else decompose(matrix)
        for n, matrix in enumerate(matrices)
    ]


def eigenmodes(matrix: Array, leading: int | None = None) -> Modes:
    """Return a symmetric matrix's modes with u = v, from the highest eigenvalue to the lowest.

    So `s` may be negative. Signs and tied vectors are as in `decompose`. If `leading` is given,
    only so many are computed.
    """
    s, v = extreme_eigenpairs(matrix, leading, "LA") if leading else np.linalg.eigh(matrix)
    resolution = RESOLUTION * np.abs(s).max()
    kept = np.flatnonzero(np.abs(s) > resolution)[::-1]
    s, v = s[kept], v.take(kept, axis=1)
    ties = _ties(s[:-1] - s[1:] > resolution)
    for start, stop in ties:
        v[:, start:stop] = v[:, start:stop] @ _in_input_order(v[:, start:stop])
    v *= _signs(v)
    return Modes(s, v, ties, (v,))


def extreme_eigenpairs(matrix: Array, count: int, end: Literal["LA", "SA"]) -> tuple[Array, Array]:
    """Return the highest (`LA`) or lowest eigenvalues of a symmetric matrix, and their vectors."""
    from scipy.linalg.blas import dsymv
    from scipy.sparse.linalg import LinearOperator, eigsh

    by_columns = np.asfortranarray(matrix.T)  # as BLAS takes it, which reads only one triangle
    product = LinearOperator(matrix.shape, lambda x: dsymv(1.0, by_columns, x), dtype=np.float64)
    start = np.random.default_rng(0).standard_normal(len(matrix))
    return eigsh(product, count, which=end, v0=start)


def needs_estimate(shape: tuple[int, ...]) -> bool:
    """Return whether a matrix is so large that `estimate_modes` gives only its leading modes."""
    short, long = min(shape), max(shape)
    return short**2 * long > FULL_SVD_WORK and short > ESTIMATED_MODES * KRYLOV_PASSES


def estimate_modes(matrix: Array) -> Modes:
    """Return all modes of a (feature, input) matrix, or estimate a large one's leading modes."""
    if not needs_estimate(matrix.shape):
        return decompose(matrix)
    basis = _krylov_basis(matrix)
    found = decompose(basis.T @ matrix)
    kept = found.round_up_to_tie(min(ESTIMATED_MODES, found.rank))
    ties = tuple(tie for tie in found.ties if tie[0] < kept)
    return Modes(found.s[:kept], found.v[:, :kept], ties, (basis, found.u[:, :kept]))


def estimate_singular_values(matrix: Array) -> Array:
    """Return the singular values alone, to the few digits that a noise floor needs."""
    if needs_estimate(matrix.shape):
        matrix = _krylov_basis(matrix).T @ matrix
    gram = matrix @ matrix.T if len(matrix) < matrix.shape[1] else matrix.T @ matrix
    return np.sqrt(np.maximum(np.linalg.eigvalsh(gram)[::-1], 0))


def _apart(s: Array) -> Array:
    """Return whether each of some (…, mode) singular values is not tied with the next."""
    return np.asarray(s[..., :-1] - s[..., 1:] > RESOLUTION * s[..., :1])


def _ties(apart: Array) -> tuple[tuple[int, int], ...]:
    """Return the start and stop of each tied block, given which modes are `_apart`."""
    if apart.all():
        return ()
    edges = [0, *(np.flatnonzero(apart) + 1).tolist(), len(apart) + 1]
    return tuple((start, stop) for start, stop in pairwise(edges) if stop - start > 1)


def _signs(v: Array) -> Array:
    """Return the signs, (…, 1, mode), that orient (…, input, mode) vectors as `decompose` does."""
    leading = v.sum(axis=-2, keepdims=True)
    balanced = np.abs(leading) <= NEGLIGIBLE
    if balanced.any():
        first = (np.abs(v) > NEGLIGIBLE).argmax(axis=-2, keepdims=True)
        leading = np.where(balanced, np.take_along_axis(v, first, -2), leading)
    return np.asarray(np.sign(leading))


def _from_gram(gram: Array) -> tuple[Array, Array, Array]:
    """Return s and v from (…, input, input) Gram matrices, and whether they are accurate."""
    squares, v = np.linalg.eigh(gram)
    accurate = (squares[..., 0] * GRAM_CONDITION**2 > squares[..., -1]) & (squares[..., -1] > 0)
    return np.sqrt(np.abs(squares[..., ::-1])), np.ascontiguousarray(v[..., ::-1]), accurate


def _svd(matrix: Array) -> tuple[tuple[Array, ...], Array, Array]:
    """Return u's factors, s and v. The small Gram matrix is faster, and serves if accurate."""
    if matrix.shape[0] < matrix.shape[1]:
        factors, s, u = _svd(matrix.T)
        return (u,), s, reduce(np.matmul, factors)
    s, v, accurate = _from_gram(matrix.T @ matrix)
    if accurate:
        return (matrix, v / s), s, v
    u, s, vt = np.linalg.svd(matrix, full_matrices=False)
    return (u,), s, vt.T


def _leading_svd(matrix: Array, count: int) -> tuple[tuple[Array, ...], Array, Array]:
    from scipy.sparse.linalg import svds

    u, s, vt = svds(matrix, k=count, rng=np.random.default_rng(0))
    order = np.argsort(-s)
    return (u[:, order],), s[order], vt[order].T


def _krylov_basis(matrix: Array) -> Array:
    """Return an orthonormal basis of a block Krylov space, which nearly holds the leading u.

    Modes that stand clear of the rest come out to many digits. Those inside a bulk of noise come
    out slightly low, and equally so in a shuffled table.
    """
    from scipy.linalg import orth

    block = np.random.default_rng(0).standard_normal((matrix.shape[1], ESTIMATED_MODES))
    blocks = []
    for _ in range(KRYLOV_PASSES):
        blocks.append(np.linalg.qr(matrix @ block)[0])
        block = np.linalg.qr((blocks[-1].T @ matrix).T)[0]
    return np.asarray(orth(np.hstack(blocks), RESOLUTION))


def _in_input_order(block: Array) -> Array:
    """Return the rotation that gives a tied block the same basis, whichever one it came in."""
    size = block.shape[1]
    rotation = np.zeros((size, size))
    found = 0
    for row in block:
        for _ in range(2):  # a second pass restores the orthogonality that rounding took
            row = row - rotation @ (row @ rotation)
        norm = np.linalg.norm(row)
        if norm > NEGLIGIBLE:
            rotation[:, found] = row / norm
            found += 1
            if found == size:
                break
    return rotation


@dataclass(frozen=True, eq=False)
class ExpectedModes:
    """What planning knows of a table's modes.

    If only the leading modes were computed, `spectrum` and `gains` repeat the last one's values.
    """

    spectrum: Array  # (mode,)
    analyzers: Array  # (item, computed mode)
    gains: Array  # (mode,), vᵀΣx v
    largest_gain: float  # the top eigenvalue of Σx, times the largest weight of an entry


def measure_modes(table: Table, *, max_rank: int) -> ExpectedModes:
    """Compute `ExpectedModes` from one table, for a model without a closed form.

    The arrays are read-only.
    """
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
    if table.entry_weights is not None:
        largest_gain *= float(table.entry_weights.max())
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
