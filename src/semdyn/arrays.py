"""Array types, and the random streams that a seed stands for."""

from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


class Stream(IntEnum):
    """What a run draws. Each has its own stream, so that no draw shifts another."""

    TABLE = 0
    WEIGHTS = 1
    ORDER = 2


def generator(seed: int, stream: Stream) -> np.random.Generator:
    """The generator of one stream. It depends on the seed alone, never on the point."""
    return np.random.Generator(np.random.PCG64([stream, seed]))


def padded(array: Array, shape: tuple[int, ...]) -> Array:
    """`array` cut or filled with zeros to `shape`; itself, if it has that shape."""
    if array.shape == shape:
        return array
    result = np.zeros(shape)
    corner = tuple(slice(min(pair)) for pair in zip(array.shape, shape, strict=True))
    result[corner] = array[corner]
    return result
