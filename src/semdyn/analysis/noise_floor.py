"""The noise floor: the singular values of a table that has the same entries and no structure."""

from dataclasses import dataclass

import numpy as np

from semdyn.analysis.loading import AnalysisKeys
from semdyn.arrays import Array
from semdyn.data import Table
from semdyn.data.from_file import FromFile
from semdyn.data.modes import (
    ESTIMATED_MODES,
    KRYLOV_PASSES,
    estimate_singular_values,
    needs_estimate,
)
from semdyn.data.preprocessing import centred
from semdyn.seeding import Stream, generator

FEATURE_NULL = (
    "each feature's values are shuffled among the items, which keeps how common the feature is "
    "and breaks its ties to other features"
)
SIMILARITY_NULL = (
    "the similarities are shuffled among the pairs of items, and each item keeps its similarity "
    "to itself"
)
# Numbers of shuffles at which a test at 5% is exact, and then the few that a very large table gets.
_COUNTS = (199, 99, 39, 19, 9, 3)
# The cost allowed for all shuffles together, and that of shuffling one entry, in multiplications.
_BUDGET, _PER_ENTRY = 1.5e11, 800


@dataclass(frozen=True, eq=False)
class Floor:
    """A shuffled table's αth singular value is below `values[α]` with the probability `level`."""

    values: Array  # (mode,)
    median: Array  # (mode,)
    level: float
    shuffles: int
    null: str


def noise_floor(
    model: FromFile, table: Table, rank: int, settings: AnalysisKeys, *, from_similarities: bool
) -> Floor:
    """Find the floor of the table as it is trained on, by parallel analysis with permutations.

    A table read from similarities has arbitrary features, so its similarities are shuffled.
    """

    def features() -> Array:
        shuffled = centred(rng.permuted(values, axis=1).T, model.center).T
        return shuffled if inputs is None else np.asarray(shuffled @ inputs)

    def similarities() -> Array:
        shuffled, lower = np.diag(np.diag(values)), np.tril_indices(len(values), -1)
        shuffled[lower] = rng.permutation(values[lower])
        squares, vectors = np.linalg.eigh(shuffled)  # reads the lower triangle
        root = centred((vectors * np.sqrt(np.maximum(squares, 0))) @ vectors.T, model.center)
        root /= {"none": 1, "per_item": len(root), "per_feature": len(root) ** 0.5}[model.scale]
        return np.asarray(root if inputs is None else inputs.T @ root)

    rng, inputs = generator(settings.seed, Stream.TABLE), table.inputs
    if from_similarities:
        values, shuffle, passes, null = model.attachment["values"], similarities, 5, SIMILARITY_NULL
    else:
        values, shuffle, passes, null = table.values.T.copy(), features, 1, FEATURE_NULL
    count = settings.shuffles
    if count is None:
        count = _affordable(values.shape, passes)
    spectra = np.sort([estimate_singular_values(shuffle())[:rank] for _ in range(count)], axis=0)
    spectra = np.pad(spectra, ((0, 0), (0, rank - spectra.shape[1])))
    beaten = max((count + 1) // 20, 1)
    level = 1 - beaten / (count + 1)
    return Floor(spectra[-beaten], np.median(spectra, axis=0), level, count, null)


def _affordable(shape: tuple[int, ...], passes: int) -> int:
    """Choose the number of shuffles from the shape alone, so that all machines give one floor."""
    entries, short = shape[0] * shape[1], min(shape)
    if needs_estimate(shape):
        solving = 4 * ESTIMATED_MODES * KRYLOV_PASSES * entries
    else:
        solving = short * entries + 4 * short**3
    cost = _PER_ENTRY * entries + passes * solving
    return next((count for count in _COUNTS if count * cost <= _BUDGET), _COUNTS[-1])
