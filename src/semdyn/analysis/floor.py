"""The spectrum of a table that has the same values and no structure."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from semdyn.analysis.spectrum import LEADING, PASSES, is_large, singular_values
from semdyn.arrays import Array, Stream, generator
from semdyn.data import Table
from semdyn.data.prepare import centred

FEATURE_NULL = (
    "each feature's values are shuffled among the items, which keeps how common the feature is "
    "and breaks its ties to other features"
)
SIMILARITY_NULL = (
    "the similarities are shuffled among the pairs of items, and each item keeps its similarity "
    "to itself"
)
# Counts at which a test at 5% is exact, and then the few that a very large table gets.
_COUNTS = (199, 99, 39, 19, 9, 3)
# In multiplications: all shuffles together, and the moving of one entry.
_BUDGET, _PER_ENTRY = 1.5e11, 800


@dataclass(frozen=True, eq=False)
class Floor:
    """A shuffled table's αth singular value stays under `values[α]` with probability `level`."""

    values: Array  # (mode,)
    median: Array  # (mode,)
    level: float
    shuffles: int
    null: str


def feature_floor(table: Table, center: str, rank: int, shuffles: int | None, seed: int) -> Floor:
    """Parallel analysis by permutation, on the table as it is trained on."""

    def spectrum(rng: np.random.Generator) -> Array:
        shuffled = centred(rng.permuted(by_feature, axis=1).T, center).T
        return singular_values(shuffled if table.inputs is None else shuffled @ table.inputs)

    by_feature = np.ascontiguousarray(table.values.T)
    count = shuffles or _affordable(table.values.shape)
    return _floor(spectrum, rank, count, seed, FEATURE_NULL)


def similarity_floor(
    similarity: Array, prepare: Callable[[Array], Array], rank: int, shuffles: int | None, seed: int
) -> Floor:
    """For a table made from similarities, whose features are arbitrary and cannot be shuffled.

    `prepare` centres and scales a table.
    """

    def spectrum(rng: np.random.Generator) -> Array:
        shuffled = np.diag(np.diag(similarity))
        shuffled[lower] = rng.permutation(similarity[lower])
        squares, vectors = np.linalg.eigh(shuffled)  # reads the lower triangle
        return singular_values(prepare((vectors * np.sqrt(np.maximum(squares, 0))) @ vectors.T))

    lower = np.tril_indices(len(similarity), -1)
    count = shuffles or _affordable(similarity.shape, passes=5)
    return _floor(spectrum, rank, count, seed, SIMILARITY_NULL)


def _affordable(shape: tuple[int, ...], passes: int = 1) -> int:
    """From the shape alone, so that every machine gives the same floor."""
    entries, short = shape[0] * shape[1], min(shape)
    solving = 4 * LEADING * PASSES * entries if is_large(shape) else short * entries + 4 * short**3
    cost = _PER_ENTRY * entries + passes * solving
    return next((count for count in _COUNTS if count * cost <= _BUDGET), _COUNTS[-1])


def _floor(
    spectrum: Callable[[np.random.Generator], Array], rank: int, count: int, seed: int, null: str
) -> Floor:
    rng = generator(seed, Stream.TABLE)
    spectra = np.sort([spectrum(rng)[:rank] for _ in range(count)], axis=0)
    spectra = np.pad(spectra, ((0, 0), (0, rank - spectra.shape[1])))
    beaten = max((count + 1) // 20, 1)
    return Floor(
        spectra[-beaten], np.median(spectra, axis=0), 1 - beaten / (count + 1), count, null
    )
