"""The modes of a table, in a time that grows no faster than the table once it is large."""

import numpy as np
from scipy.linalg import orth

from semdyn.arrays import Array
from semdyn.data.modes import RESOLUTION, Modes, decompose

# The most multiplications, short side² × long side, that are spent on finding every mode.
FULL_WORK = 1e10
LEADING = 32  # what is estimated beyond that
PASSES = 8


def is_large(shape: tuple[int, ...]) -> bool:
    """Whether only the leading modes of a matrix of this shape are computed."""
    return min(shape) ** 2 * max(shape) > FULL_WORK and min(shape) > LEADING * PASSES


def modes_of(matrix: Array) -> Modes:
    """The modes of a (feature, input) matrix: all of them, or the `LEADING` of a large one."""
    if not is_large(matrix.shape):
        return decompose(matrix)
    basis = _leading_span(matrix)
    found = decompose(basis.T @ matrix)
    kept = found.whole(min(LEADING, found.rank))
    ties = tuple(tie for tie in found.ties if tie[0] < kept)
    return Modes(found.s[:kept], found.v[:, :kept], ties, (basis, found.u[:, :kept]))


def singular_values(matrix: Array) -> Array:
    """The singular values alone, to the few digits that a noise floor needs."""
    if is_large(matrix.shape):
        matrix = _leading_span(matrix).T @ matrix
    gram = matrix @ matrix.T if len(matrix) < matrix.shape[1] else matrix.T @ matrix
    return np.sqrt(np.maximum(np.linalg.eigvalsh(gram)[::-1], 0))


def _leading_span(matrix: Array) -> Array:
    """An orthonormal basis that all but holds the leading left vectors: a block Krylov space.

    Modes that stand clear of the rest come out to many digits. Those inside a bulk of noise come
    out slightly low, and equally so in a shuffled table.
    """
    block = np.random.default_rng(0).standard_normal((matrix.shape[1], LEADING))
    blocks = []
    for _ in range(PASSES):
        blocks.append(np.linalg.qr(matrix @ block)[0])
        block = np.linalg.qr((blocks[-1].T @ matrix).T)[0]
    return np.asarray(orth(np.hstack(blocks), RESOLUTION))
