"""Biased coins from a generator's raw bits: quick, and the same in every version of NumPy."""

import numpy as np

from semdyn.arrays import Array


def uniform_words(rng: np.random.Generator, rows: int, columns: int) -> Array:
    """Uniform 32-bit integers, (rows, columns)."""
    count = rows * columns
    raw = rng.bit_generator.random_raw((count + 1) // 2).astype("<u8", copy=False)
    return raw.view("<u4")[:count].reshape(rows, columns)


def heads(words: Array, probability: float) -> Array:
    """True with `probability`, to within 2⁻³³. A larger probability only adds to the heads."""
    return words < round(probability * 2**32)
