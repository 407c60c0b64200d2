"""The generators of many seeds at once. One by one, NumPy's seeding slows tiny runs down."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random.bit_generator import ISeedSequence

from semdyn.arrays import Array, Stream, generator

# Below so many seeds, hashing them together gains nothing.
FEW = 8
# The constants of NumPy's `SeedSequence`, which hashes a seed into a pool and then reads that.
POOL = 4  # words
FILLING = 0x43B0D7E5, 0x931E8875  # the first key, and the factor from each key to the next
READING = 0x8B51F9DD, 0x58F38DED
MIXING = 0xCA01F9DD, 0x4973F715  # the factors of a word, and of the one that is mixed into it


def generators(seeds: Sequence[int], stream: Stream) -> Iterator[np.random.Generator]:
    """Each seed's `generator`, with the same numbers. They cannot `spawn`: give none to a user."""
    if len(seeds) < FEW or max(seeds) >= 2**32:
        return (generator(seed, stream) for seed in seeds)
    pool, keys = np.zeros((POOL, len(seeds)), np.uint32), _keys(*FILLING)
    pool[0], pool[1] = stream, seeds
    pool = _hashed(pool, keys)
    for source in range(POOL):
        others = np.arange(POOL) != source
        mixed = MIXING[0] * pool[others] - MIXING[1] * _hashed(pool[[source] * (POOL - 1)], keys)
        pool[others] = mixed ^ mixed >> 16
    halves = _hashed(np.vstack([pool, pool]), _keys(*READING)).astype(np.uint64)
    states = np.ascontiguousarray((halves[::2] | halves[1::2] << 32).T)
    return (np.random.Generator(np.random.PCG64(_Seeded(state))) for state in states)  # type: ignore[arg-type]


def _keys(key: int, factor: int) -> Iterator[tuple[int, int]]:
    """Each key of a hash, with the next."""
    while True:
        yield key, (key := key * factor % 2**32)


def _hashed(words: Array, keys: Iterator[tuple[int, int]]) -> Array:
    """(word, seed) numbers, each row under the next key."""
    pairs = np.array([next(keys) for _ in words], np.uint32)
    words = (words ^ pairs[:, :1]) * pairs[:, 1:]
    return np.asarray(words ^ words >> 16)


class _Seeded(ISeedSequence):
    """A seed for PCG64 alone, which always asks for four words of 64 bits."""

    def __init__(self, words: Array) -> None:
        self._words = words

    def generate_state(self, n_words: int, dtype: object = None) -> Array:
        return self._words
