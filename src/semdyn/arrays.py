"""Array types, and the random streams that a seed stands for."""

from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]


class Stream(IntEnum):
    """The purposes for which a run draws random numbers.

    Each has its own generator, so that drawing more for one never changes another's numbers.
    """

    TABLE = 0
    WEIGHTS = 1
    ORDER = 2
    HOLDOUT = 3
    DAMAGE = 4
    CREDIT = 5


def generator(seed: int, stream: Stream) -> np.random.Generator:
    """Return the generator of one stream. It depends on the seed alone, never on the point."""
    # Both forms give the same generator, but NumPy seeds much faster from an array.
    words = np.array([stream, seed], np.uint32) if seed < 2**32 else [stream, seed]
    return np.random.Generator(np.random.PCG64(words))


def uniform_words(rng: np.random.Generator, rows: int, columns: int) -> Array:
    """Draw a matrix of uniform 32-bit integers.

    They come from the generator's raw bits, which is fast and the same in every version of NumPy.
    """
    count = rows * columns
    raw = rng.bit_generator.random_raw((count + 1) // 2).astype("<u8", copy=False)
    return raw.view("<u4")[:count].reshape(rows, columns)


def bernoulli(words: Array, probability: float) -> Array:
    """Turn `uniform_words` into booleans that are true with `probability`, to within 2⁻³³.

    For the same words, a higher probability never turns an entry false.
    """
    return words < round(probability * 2**32)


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
