"""The random streams that a seed stands for.

For a tiny run, creating its generators one by one is a large part of the cost. So `generators`
repeats the hash of NumPy's `SeedSequence` on arrays, for all seeds together, with the same result.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum

import numpy as np
from numpy.random.bit_generator import ISeedSequence

from semdyn.arrays import Array

# With fewer seeds than this, hashing them together is no faster.
FEW = 8
# The constants of `SeedSequence`. It hashes a seed into a pool of 32-bit words, mixes each word
# into the others, and hashes the pool again to get the generator's state.
_POOL_SIZE = 4
_INPUT_HASH = 0x43B0D7E5, 0x931E8875  # the first key, and the multiplier that gives the next
_OUTPUT_HASH = 0x8B51F9DD, 0x58F38DED
_MIX_LEFT, _MIX_RIGHT = 0xCA01F9DD, 0x4973F715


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
    TEST_ITEMS = 6
    NOISE = 7  # within a torch module
    UPDATE = 8  # within the user's optimiser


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


def generators(seeds: Sequence[int], stream: Stream) -> Iterator[np.random.Generator]:
    """Yield, for each seed, a generator that draws the same numbers as `generator(seed, stream)`.

    These generators cannot `spawn`, so never hand one to a user's code.
    """
    if len(seeds) < FEW or max(seeds) >= 2**32:
        return (generator(seed, stream) for seed in seeds)
    keys = _hash_keys(*_INPUT_HASH)
    pool = np.zeros((_POOL_SIZE, len(seeds)), np.uint32)
    pool[0], pool[1] = stream, seeds
    pool = _hash(pool, keys)
    for source in range(_POOL_SIZE):
        others = np.arange(_POOL_SIZE) != source
        hashed = _hash(pool[[source] * (_POOL_SIZE - 1)], keys)
        mixed = _MIX_LEFT * pool[others] - _MIX_RIGHT * hashed
        pool[others] = mixed ^ (mixed >> 16)
    halves = _hash(np.vstack([pool, pool]), _hash_keys(*_OUTPUT_HASH)).astype(np.uint64)
    states = np.ascontiguousarray((halves[::2] | (halves[1::2] << 32)).T)
    return (np.random.Generator(np.random.PCG64(_HashedSeed(state))) for state in states)  # type: ignore[arg-type]


def _hash_keys(key: int, multiplier: int) -> Iterator[tuple[int, int]]:
    """Yield the successive keys of a hash, each paired with the one that follows."""
    while True:
        following = key * multiplier % 2**32
        yield key, following
        key = following


def _hash(words: Array, keys: Iterator[tuple[int, int]]) -> Array:
    """Hash a (word, seed) array, using up one pair of keys for each row."""
    pairs = np.array([next(keys) for _ in words], np.uint32)
    words = (words ^ pairs[:, :1]) * pairs[:, 1:]
    return np.asarray(words ^ (words >> 16))


class _HashedSeed(ISeedSequence):
    """A precomputed state for PCG64, which always asks for four 64-bit words."""

    def __init__(self, words: Array) -> None:
        self._words = words

    def generate_state(self, n_words: int, dtype: object = None) -> Array:
        return self._words
