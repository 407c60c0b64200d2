"""Finds the matrix power of neural similarities that is most like behavioural ones.

A network of least weight has YᵀY = (HᵀH)². Rating scales have no natural unit or origin, so a power
is judged by its Pearson correlation with the behavioural similarities of distinct items.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from semdyn.analysis.item_bootstrap import interval, observations, weights
from semdyn.analysis.loading import (
    AnalysisKeys,
    Judgements,
    check_pairing,
    checked,
    load_similarity,
)
from semdyn.analysis.matching import Match, match
from semdyn.arrays import Array
from semdyn.data.limits import MAX_DENSE_ITEMS
from semdyn.errors import InputError, keyed
from semdyn.intervals import Interval

GRID = 2.0 ** (np.arange(-48, 73) / 24)  # ¼ to 8
RIVALS = (0.5, 1.0, 2.0, 3.0, 4.0)
MAX_PAIRS = 50_000
# The share of negative eigenvalues that rounding may explain. Noise beyond it biases the exponent.
MAX_NEGATIVE = 0.02
_BATCH = 100  # resamples at a time
_FLAT = 1e-9  # values that vary by less than this count as constant


class Rival(NamedTuple):
    """Another exponent's correlation, and by how much that of the square exceeds it."""

    exponent: float
    r: Interval
    lead_of_square: Interval


@dataclass(frozen=True, eq=False)
class ExponentFit:
    """The best `exponent`, to two decimals, and the correlation `r` that it reaches.

    Attributes:
        verdict: A sentence on what the intervals say about the squared relation.

    Example:
        >>> fit_exponent("people.csv", "brain.csv").verdict
    """

    sources: tuple[str, str]  # behavioural, neural
    match: Match = field(repr=False)
    exponent: Interval
    r: Interval
    rivals: tuple[Rival, ...]
    profile: Array = field(repr=False)  # (exponent of GRID, 3): r and its interval
    observed: Array = field(repr=False)  # (pair,)
    squared: Array = field(repr=False)  # (pair,), of the neural matrix with largest eigenvalue 1
    resamples: int
    notes: tuple[str, ...]

    @property
    def verdict(self) -> str:
        low, high = self.exponent.low, self.exponent.high
        if not self.r.low > 0:
            return "No power of the neural matrix clearly goes with the behavioural one."
        if not low <= 2 <= high:
            return "The interval excludes 2, which speaks against the squared relation."
        if low <= 1:
            return "The interval holds both 1 and 2: these data cannot tell the two apart."
        return "The interval holds 2 and excludes 1, as the squared relation predicts."


def fit_exponent(
    behavioural: Any, neural: Any, *, rename: Mapping[str, str] | None = None, seed: int = 0
) -> ExponentFit:
    """Find p in behavioural ≈ a·neuralᵖ + b, with a bootstrap over items.

    The power is taken of the whole neural matrix: that of a part is not a part of the power.

    Args:
        behavioural: A file, a square DataFrame or array, or what `load_similarity` returned.
        neural: The similarities of activity patterns, in any of those forms.
        rename: The neural names for items that the behavioural matrix calls otherwise.
        seed: Seeds the bootstrap.

    Returns:
        The best exponent and its correlation, with intervals, and those of rival exponents.

    Example:
        >>> fit_exponent("people.csv", "brain.csv").exponent
    """
    seed = checked(AnalysisKeys, {"seed": seed})["seed"]
    people, brain = (
        one if isinstance(one, Judgements) else load_similarity(one)
        for one in (behavioural, neural)
    )
    check_pairing(len(brain.names), brain.named, people)
    check_pairing(len(people.names), people.named, brain)
    found = match(brain.names, people.names, rename)
    eigenvalues, vectors, clipped = _spectrum(brain)
    observed, pairs, sampled = observations(people, found, seed, fewest=4, most=MAX_PAIRS)
    powers = _powers(eigenvalues, vectors[found.known], pairs, np.append(GRID, RIVALS))
    r, rivals = np.split(_correlations(observed, powers, pairs, seed), [len(GRID)], axis=1)
    if np.isnan(r[0]).any() or np.ptp(r[0]) < _FLAT:
        raise InputError(
            f"every power of {brain.source} has the same pattern, or none, so no exponent is best. "
            "That needs at least three distinct eigenvalues."
        )
    exponents, heights = np.transpose([_peak(row) for row in r])
    best, square = Interval(*np.round(list(interval(exponents)), 2).tolist()), RIVALS.index(2)
    notes = [*people.notes, *brain.notes]
    if clipped > _FLAT:
        share = f"{clipped:.1%} of the total"
        notes.append(f"Negative eigenvalues of {brain.source} ({share}) are set to 0.")
    if best.low <= GRID[0] or best.high >= GRID[-1]:
        span = f"{GRID[0]:g} to {GRID[-1]:g}"
        notes.append(f"The interval reaches an end of the exponents tried, {span}.")
    return ExponentFit(
        sources=(people.source, brain.source),
        match=found,
        exponent=best,
        r=interval(heights),
        rivals=tuple(
            Rival(exponent, interval(column), interval(rivals[:, square] - column))
            for exponent, column in zip(RIVALS, rivals.T, strict=True)
        ),
        profile=np.array([list(interval(column)) for column in r.T]),
        observed=observed,
        squared=powers[:, len(GRID) + square].copy(),
        resamples=len(r) - 1,
        notes=(*notes, *sampled),
    )


def _spectrum(neural: Judgements) -> tuple[Array, Array, float]:
    """Return the eigenvalues, scaled into [0, 1], the eigenvectors, and the negative share."""
    matrix, name = neural.values, neural.source
    if len(matrix) > MAX_DENSE_ITEMS:
        raise InputError(f"{name} has over {MAX_DENSE_ITEMS:,} items. Use fewer.")
    if not np.all(np.diag(matrix) > 0):
        raise InputError(
            f"a power of {name} needs each item's positive similarity to itself. Give the top of "
            + keyed("the scale as `self_similarity`. Distances must first be made similarities."),
            key="self_similarity",
        )
    gaps = np.argwhere(np.isnan(matrix))
    if len(gaps):
        first, second = (neural.names[at] for at in gaps[0])
        raise InputError(
            f"{name} lacks the similarity of {first!r} and {second!r}, and a matrix power needs "
            + keyed("every pair. Fill it in, or leave one of them out with `omit_items`.")
        )
    values, vectors = np.linalg.eigh(matrix)
    values = values / values[-1]
    clipped = float(-values[values < 0].sum() / np.abs(values).sum())
    if clipped > MAX_NEGATIVE and not neural.may_clip:
        raise InputError(
            f"{name} holds no inner products or correlations, or very noisy ones: {clipped:.1%} of "
            "its eigenvalues' total is negative. Check its diagonal, or set "
            + keyed("`indefinite: clip` to set those to 0 and accept an exponent that is biased."),
            key="indefinite",
        )
    # A small power would turn rounding into structure.
    return np.where(values > len(values) * np.finfo(float).eps, values, 0), vectors, clipped


def _powers(eigenvalues: Array, vectors: Array, pairs: Array, exponents: Array) -> Array:
    """Return the entries of each matrix power at `pairs`, as (pair, exponent)."""
    raised = eigenvalues[:, None] ** exponents
    chunks = np.array_split(pairs, 1 + pairs.shape[1] * len(eigenvalues) // 2_000_000, axis=1)
    return np.vstack([(vectors[first] * vectors[second]) @ raised for first, second in chunks])


@np.errstate(divide="ignore", invalid="ignore")
def _correlations(observed: Array, powers: Array, pairs: Array, seed: int) -> Array:
    """Return Pearson's r of each power, with a row for the sample and one for each resample."""
    both = np.column_stack([observed / np.abs(observed).max(), powers])
    spread = both.std(axis=0)
    flat = spread <= _FLAT * np.abs(both).max(axis=0)
    both = (both - both.mean(axis=0)) / np.where(flat, np.nan, spread)
    squares, products = both**2, both * both[:, :1]
    draws, found = weights(pairs, seed), []
    while True:
        batch = list(islice(draws, _BATCH))
        if not batch:
            break
        shares = np.array(batch) / np.sum(batch, axis=1, keepdims=True)
        mean = shares @ both
        variance = shares @ squares - mean**2
        deviation = np.sqrt(np.where(variance > _FLAT, variance, np.nan))
        found.append((shares @ products - mean * mean[:, :1]) / (deviation * deviation[:, :1]))
    return np.asarray(np.clip(np.vstack(found)[:, 1:], -1, 1))


def _peak(r: Array) -> tuple[float, float]:
    """Return the exponent and height of a profile's maximum, by a parabola through three points."""
    if np.isnan(r).any() or np.ptp(r) < _FLAT:
        return np.nan, np.nan
    top = int(r.argmax())
    if top in (0, len(r) - 1):
        return GRID[top], r[top]
    left, middle, right = r[top - 1 : top + 2]
    shift = (left - right) / (2 * (left - 2 * middle + right))
    return GRID[top] * (GRID[1] / GRID[0]) ** shift, min(middle - (left - right) * shift / 4, 1)
