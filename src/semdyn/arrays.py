"""The array type, and small helpers for arrays."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]


def floats(*values: ArrayLike) -> tuple[Array, ...]:
    """Convert each value to a float64 array, without broadcasting."""
    return tuple(np.asarray(value, dtype=np.float64) for value in values)


def taken(array: Array, rows: Array) -> Array:
    """Return `array[rows]`, without a copy if that is the whole array."""
    return array if np.array_equal(rows, np.arange(len(array))) else array[rows]


def padded(array: Array, shape: tuple[int, ...]) -> Array:
    """Crop or zero-pad `array` to `shape`, without a copy if it has that shape."""
    if array.shape == shape:
        return array
    result = np.zeros(shape)
    corner = tuple(slice(min(pair)) for pair in zip(array.shape, shape, strict=True))
    result[corner] = array[corner]
    return result
