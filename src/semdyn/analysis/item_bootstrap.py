"""Correlations under a bootstrap over items, for values of single items or of pairs.

A resample is a weight for each value: how often its item was drawn, or the product of that for the
two items of a pair. Pairs that share an item are not independent, so pairs are never drawn. The
array `owners`, (1 or 2, value), gives the item or the two items that each value belongs to.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from semdyn.analysis.loading import Judgements
from semdyn.analysis.matching import Match
from semdyn.arrays import Array
from semdyn.errors import InputError
from semdyn.intervals import CONFIDENCE, Interval
from semdyn.ranks import standard_ranks, tie_groups
from semdyn.seeding import Stream, generator

RESAMPLES, FEWEST = 2000, 400  # very many values get fewer resamples
MAX_PAIRS = 150_000
_BUDGET = 4e7  # values × resamples


def interval(values: Array) -> Interval:
    """Return a statistic's percentile interval, given its sample value and then its resamples'."""
    others = values[1:][np.isfinite(values[1:])]
    if not len(others) or np.isnan(values[0]):
        return Interval(float(values[0]), np.nan, np.nan)
    low, high = np.quantile(others, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Interval(float(values[0]), float(low), float(high))


def weights(owners: Array, seed: int) -> Iterator[Array]:
    """Yield the values' weights in the sample itself, and then in each resample."""
    rng, count = generator(seed, Stream.ORDER), int(owners.max()) + 1
    yield np.ones(owners.shape[1])
    for _ in range(int(np.clip(_BUDGET // owners.shape[1], FEWEST, RESAMPLES))):
        drawn = np.bincount(rng.integers(count, size=count), minlength=count).astype(float)
        yield drawn[owners].prod(axis=0)


def observations(
    rated: Judgements, found: Match, seed: int, *, fewest: int, most: int = MAX_PAIRS
) -> tuple[Array, Array, list[str]]:
    """Return the judgements of the matched items or of their pairs, their owners, and notes.

    Of more than `most` pairs, a random `most` are kept. Fewer than `fewest` values are refused.
    """
    values, owners = rated.values[found.rated], np.arange(len(found.names))[None]
    if values.ndim == 2:
        values = values[:, found.rated]
        owners = np.array(np.nonzero(np.triu(np.isfinite(values), 1)))
        count = owners.shape[1]
        if count > most:
            kept = generator(seed, Stream.TABLE).choice(count, most, replace=False)
            owners = owners[:, np.sort(kept)]
    observed = values[tuple(owners)]
    if len(observed) < fewest or not tie_groups(observed).any():
        raise InputError(f"the matched items have too few different values in {rated.source}.")
    notes = []
    if owners.shape == (2, most):
        notes.append(f"A random {most:,} of the pairs are used.")
    return observed, owners, notes


def rank_correlations(
    observed: Array, predictions: Sequence[Array], owners: Array, seed: int
) -> Array:
    """Return each prediction's Spearman's ρ, with a row for the sample and for each resample."""
    groups = [tie_groups(values) for values in (observed, *predictions)]
    found = []
    for weight in weights(owners, seed):
        first, *others = (standard_ranks(group, weight) for group in groups)
        found.append([(weight * first) @ other for other in others])
    return np.asarray(np.clip(found, -1, 1))
