"""Bernoulli draws from a generator's raw bits: quick, and the same in every version of NumPy."""

import numpy as np

from semdyn.arrays import Array


def uniform_words(rng: np.random.Generator, rows: int, columns: int) -> Array:
    """Uniform 32-bit integers, (rows, columns)."""
    count = rows * columns
    raw = rng.bit_generator.random_raw((count + 1) // 2).astype("<u8", copy=False)
    return raw.view("<u4")[:count].reshape(rows, columns)


def bernoulli(words: Array, probability: float) -> Array:
    """Bits, true with `probability`, to within 2⁻³³. Raising it never turns an entry false."""
    return words < round(probability * 2**32)
