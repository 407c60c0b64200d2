"""Array types, and the random streams that a seed stands for."""

from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]


class Stream(IntEnum):
    """What a run draws. Each has its own stream, so that no draw shifts another."""

    TABLE = 0
    WEIGHTS = 1
    ORDER = 2
    HOLDOUT = 3
    DAMAGE = 4
    CREDIT = 5


def generator(seed: int, stream: Stream) -> np.random.Generator:
    """The generator of one stream. It depends on the seed alone, never on the point."""
    # NumPy reads an array much faster than a list, and makes the same of both.
    words = np.array([stream, seed], np.uint32) if seed < 2**32 else [stream, seed]
    return np.random.Generator(np.random.PCG64(words))


def uniform_words(rng: np.random.Generator, rows: int, columns: int) -> Array:
    """Uniform 32-bit integers from raw bits: quick, and the same in every version of NumPy."""
    count = rows * columns
    raw = rng.bit_generator.random_raw((count + 1) // 2).astype("<u8", copy=False)
    return raw.view("<u4")[:count].reshape(rows, columns)


def bernoulli(words: Array, probability: float) -> Array:
    """Bits, true with `probability`, to within 2⁻³³. Raising it never turns an entry false."""
    return words < round(probability * 2**32)


def floats(*values: ArrayLike) -> tuple[Array, ...]:
    """Each value as a float64 array. Shapes stay as they are, so small operands stay cheap."""
    return tuple(np.asarray(value, dtype=np.float64) for value in values)


def taken(array: Array, rows: Array) -> Array:
    """Some rows of `array`; itself, if they are all of them in their order."""
    return array if np.array_equal(rows, np.arange(len(array))) else array[rows]


def padded(array: Array, shape: tuple[int, ...]) -> Array:
    """`array` cut or filled with zeros to `shape`; itself, if it has that shape."""
    if array.shape == shape:
        return array
    result = np.zeros(shape)
    corner = tuple(slice(min(pair)) for pair in zip(array.shape, shape, strict=True))
    result[corner] = array[corner]
    return result
