"""Ranks and Spearman's ρ, with values that differ only by rounding counted as ties."""

import numpy as np

from semdyn.arrays import Array

# Values that differ by at most this share of the largest are tied.
TIED = 1e-10


def spearman(first: Array, second: Array) -> float:
    """Return Spearman's ρ, or NaN if either side does not vary."""
    one, other = (standard_ranks(tie_groups(x), np.ones(len(x))) for x in (first, second))
    return float(one @ other)


def tie_groups(values: Array, tied: float = TIED) -> Array:
    """Return each value's rank among the distinct values, from 0."""
    order = np.argsort(values)
    groups = np.zeros(len(values), dtype=np.int64)
    groups[order[1:]] = np.cumsum(np.diff(values[order]) > tied * np.abs(values).max())
    return groups


@np.errstate(divide="ignore", invalid="ignore")
def standard_ranks(groups: Array, weight: Array) -> Array:
    """Return mid-ranks of mean 0 and norm 1, as if each value were repeated `weight` times."""
    sizes = np.bincount(groups, weight)
    ranks = np.cumsum(sizes) - (sizes + sizes.sum()) / 2
    norm = np.sqrt(sizes @ ranks**2)
    return np.asarray((ranks / (norm or np.nan))[groups])
