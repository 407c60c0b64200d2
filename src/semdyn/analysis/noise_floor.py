"""The spectrum of a table that has the same values and no structure."""

from dataclasses import dataclass

import numpy as np

from semdyn.analysis.leading_modes import LEADING, PASSES, is_large, singular_values
from semdyn.analysis.settings import AnalysisKeys
from semdyn.arrays import Array, Stream, generator
from semdyn.data import Table
from semdyn.data.from_file import FromFile
from semdyn.data.preprocessing import centred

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
    """A noise floor: a shuffled table's αth singular value is under `values[α]` at `level`."""

    values: Array  # (mode,)
    median: Array  # (mode,)
    level: float
    shuffles: int
    null: str


def noise_floor(
    model: FromFile, table: Table, rank: int, settings: AnalysisKeys, *, from_similarities: bool
) -> Floor:
    """Parallel analysis by permutation, on the table as it is trained on.

    Features that were made up for similarities are arbitrary, so the similarities are shuffled.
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
    count = settings.shuffles or _affordable(values.shape, passes)
    spectra = np.sort([singular_values(shuffle())[:rank] for _ in range(count)], axis=0)
    spectra = np.pad(spectra, ((0, 0), (0, rank - spectra.shape[1])))
    beaten = max((count + 1) // 20, 1)
    level = 1 - beaten / (count + 1)
    return Floor(spectra[-beaten], np.median(spectra, axis=0), level, count, null)


def _affordable(shape: tuple[int, ...], passes: int) -> int:
    """The number of shuffles. It follows from the shape, so that all machines give one floor."""
    entries, short = shape[0] * shape[1], min(shape)
    solving = 4 * LEADING * PASSES * entries if is_large(shape) else short * entries + 4 * short**3
    cost = _PER_ENTRY * entries + passes * solving
    return next((count for count in _COUNTS if count * cost <= _BUDGET), _COUNTS[-1])
