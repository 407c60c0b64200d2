"""The array protocol that the maths is written in, and its implementation for NumPy and torch."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

# A back end's array, (…, row, column), or its scalar for each run. Both support + − × /, `abs` and
# comparisons, and flags support & | ~. All these broadcast. Arrays also have `@`, `mT` and `shape`.
Matrix: TypeAlias = Any
Shape: TypeAlias = tuple[int, int]


class Ops(Protocol):
    """The functions that a back end offers besides the operators. The maths takes them as `xp`."""

    # These are elementwise, as in NumPy, and propagate NaN.
    def sqrt(self, x: Matrix, /) -> Matrix: ...
    def exp(self, x: Matrix, /) -> Matrix: ...
    def log(self, x: Matrix, /) -> Matrix: ...
    def log1p(self, x: Matrix, /) -> Matrix: ...
    def erf(self, x: Matrix, /) -> Matrix: ...
    def floor(self, x: Matrix, /) -> Matrix: ...
    def tanh(self, x: Matrix, /) -> Matrix: ...
    def sigmoid(self, x: Matrix, /) -> Matrix: ...
    def maximum(self, x: Matrix, y: Matrix, /) -> Matrix: ...
    def minimum(self, x: Matrix, y: Matrix, /) -> Matrix: ...
    def where(self, flag: Matrix, x: Matrix, y: Matrix, /) -> Matrix: ...

    def add_product(self, x: Matrix, a: Matrix, b: Matrix, /) -> Matrix:
        """Return x + a·b, elementwise and in one pass."""

    def sum(self, x: Matrix, axis: int | None = None) -> Matrix:
        """Sum all entries, or each column (`axis` −2) or row (−1). The axis is kept."""

    def max(self, x: Matrix, axis: int | None = None) -> Matrix:
        """Return the largest entry, with `axis` as in `sum`."""

    def resized(self, x: Matrix, rows: int, columns: int) -> Matrix:
        """Crop `x`, or pad it with zeros, to a shape."""

    def joined(self, parts: Sequence[Matrix], axis: int) -> Matrix:
        """Concatenate matrices, one below another (`axis` −2) or side by side (−1)."""

    def part(self, x: Matrix, rows: int, columns: int, top: int, left: int) -> Matrix:
        """Return the rows × columns block whose first entry is at (`top`, `left`)."""

    def reshaped(self, x: Matrix, rows: int, columns: int) -> Matrix:
        """Return the same entries in another shape, row by row."""

    def broadcast(self, x: Matrix, rows: int, columns: int) -> Matrix:
        """Repeat a scalar, a row or a column to fill a shape."""

    def constant(self, number: float, like: Matrix) -> Matrix:
        """Return a number as a scalar for each run, in the precision of the weights `like`."""

    def unpack(self, row: Matrix, shapes: Sequence[Shape]) -> list[Matrix]:
        """Split the start of a single row into consecutive matrices of the given shapes."""

    def evaluated(self, x: Matrix, *others: Matrix) -> Matrix:
        """Return `x`. A lazy back end stores it now, so that later uses do not compute it again.

        It stores the `others` in the same pass.
        """

    def detached(self, x: Matrix, others: Sequence[Matrix]) -> Matrix:
        """Return `x` in a form that keeps its value when `others` are overwritten.

        A lazy back end stores a copy if `x` would read their memory, or is a view of it.
        """

    def iterate(self, count: int, step: Callable[..., Sequence[Matrix]], *numbers: Matrix) -> Any:
        """Repeat `numbers = step(*numbers)` `count` times. The compiler emits `step` only once."""


def correlate(a: Matrix, b: Matrix) -> Matrix:
    """Return a·bᵀ, the sum of the outer products of the two matrices' columns."""
    # With one column a product is slow on every back end, and torch's on CUDA needs a compiler.
    return a * b.mT if a.shape[-1] == 1 else a @ b.mT


def _erf(x: Matrix) -> Matrix:
    from scipy.special import erf  # slow to load, and seldom needed

    return erf(x)


class EagerOps:
    """Implements `Ops` for the arrays of NumPy or torch. Leading axes are runs or snapshots."""

    def __init__(self, library: Any, sigmoid: Callable[[Matrix], Matrix]) -> None:
        self._library, self.sigmoid, self.where = library, sigmoid, library.where
        self.sqrt, self.exp, self.tanh = library.sqrt, library.exp, library.tanh
        self.log, self.log1p, self.floor = library.log, library.log1p, library.floor
        self.erf = getattr(library, "erf", _erf)
        self.add_product = getattr(library, "addcmul", lambda x, a, b: x + a * b)

    def maximum(self, x: Matrix, y: Matrix) -> Matrix:
        return self._library.clip(x, y, None)  # torch's `maximum` takes no plain number

    def minimum(self, x: Matrix, y: Matrix) -> Matrix:
        return self._library.clip(x, None, y)

    def sum(self, x: Matrix, axis: int | None = None) -> Matrix:
        return self._library.sum(x, (-2, -1) if axis is None else axis, keepdims=True)

    def max(self, x: Matrix, axis: int | None = None) -> Matrix:
        return self._library.amax(x, (-2, -1) if axis is None else axis, keepdims=True)

    def resized(self, x: Matrix, rows: int, columns: int) -> Matrix:
        if x.shape[-2] > rows or x.shape[-1] > columns:
            x = x[..., :rows, :columns]
        if x.shape[-2:] == (rows, columns):
            return x
        result = self._library.zeros((*x.shape[:-2], rows, columns), dtype=x.dtype, device=x.device)
        result[..., : x.shape[-2], : x.shape[-1]] = x
        return result

    def joined(self, parts: Sequence[Matrix], axis: int) -> Matrix:
        leading = np.broadcast_shapes(*(part.shape[:-2] for part in parts))
        parts = [self._library.broadcast_to(part, (*leading, *part.shape[-2:])) for part in parts]
        return self._library.concatenate(parts, axis)

    def part(self, x: Matrix, rows: int, columns: int, top: int, left: int) -> Matrix:
        return x[..., top : top + rows, left : left + columns]

    def reshaped(self, x: Matrix, rows: int, columns: int) -> Matrix:
        return x.reshape(*x.shape[:-2], rows, columns)

    def broadcast(self, x: Matrix, rows: int, columns: int) -> Matrix:
        return self._library.broadcast_to(x, (*x.shape[:-2], rows, columns))

    def constant(self, number: float, like: Matrix) -> Matrix:
        shape = (*like.shape[:-2], 1, 1)
        return self._library.full(shape, number, dtype=like.dtype, device=like.device)

    def unpack(self, row: Matrix, shapes: Sequence[Shape]) -> list[Matrix]:
        parts, start, leading = [], 0, row.shape[:-2]
        for rows, columns in shapes:
            parts.append(row[..., start : start + rows * columns].reshape(*leading, rows, columns))
            start += rows * columns
        return parts

    def evaluated(self, x: Matrix, *others: Matrix) -> Matrix:
        return x

    def detached(self, x: Matrix, others: Sequence[Matrix]) -> Matrix:
        return x

    def iterate(self, count: int, step: Callable[..., Sequence[Matrix]], *numbers: Matrix) -> Any:
        for _ in range(count):
            numbers = tuple(step(*numbers))
        return numbers


NUMPY: Ops = EagerOps(np, lambda x: 0.5 + 0.5 * np.tanh(x / 2))
