"""A bootstrap over whole seeds.

A resample gives each seed one random weight, which it keeps at every point of the sweep (Rubin's
Bayesian bootstrap). Noise that a seed shares along an axis is thus resampled as one, and a point
with only a few of the seeds is never left without any.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri, stdtrit

from semdyn.arrays import Array, Stream, generator
from semdyn.intervals import UPPER, binomial_interval

RESAMPLES = 1000
# A point with fewer seeds says too little about its own noise, and is left out.
FEWEST_SEEDS = 3


@dataclass(frozen=True)
class Interval:
    """An estimate and its 95% interval. An end that the sweep does not bound is infinite.

    Example:
        >>> Interval(1.02, 0.97, 1.08).holds(1)
        True
    """

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, statistic: Array, seeds: int) -> Self:
        """From a statistic of each row of `resampled_means`. A NaN counts against both ends.

        The percentiles are moved outwards, so that a mean of few seeds gets Student's interval.
        """
        value, others = float(statistic[0]), statistic[1:]
        if not math.isfinite(value):
            return cls(math.nan, -math.inf, math.inf)
        unknown = np.isnan(others)
        low = np.quantile(np.where(unknown, -np.inf, others), 1 - UPPER, method="lower")
        high = np.quantile(np.where(unknown, np.inf, others), UPPER, method="higher")
        stretch = math.sqrt((seeds + 1) / (seeds - 1)) * stdtrit(seeds - 1, UPPER) / ndtri(UPPER)
        return cls(value, *(float(value + stretch * (end - value)) for end in (low, high)))

    def holds(self, value: float) -> bool:
        """Whether a value lies within the interval."""
        return self.low <= value <= self.high

    def __str__(self) -> str:
        if math.isnan(self.value) or (self.low, self.high) == (-math.inf, math.inf):
            return "not determined"
        width = self.high - self.low
        places = min(max(1 - math.floor(math.log10(width)), 2), 4) if 0 < width < math.inf else 2
        value, low, high = (f"{x:z.{places}f}" for x in (self.value, self.low, self.high))
        return f"{value} [{low}, {high}]".replace("-", "−").replace("inf", "∞")


def share_interval(flags: Array) -> Interval:
    """The share of the seeds' flags that are 1, which is unknown if one is NaN.

    The interval is Clopper and Pearson's, since a bootstrap's has no width if all seeds agree.
    """
    if not len(flags) or np.isnan(flags).any():
        return Interval(math.nan, 0, 1)
    hits = float(np.sum(flags))
    low, high = binomial_interval(hits, len(flags))
    return Interval(hits / len(flags), float(low), float(high))


def mean_interval(values: Array) -> Interval:
    """The mean of the seeds' values, which is unknown if one of them is, or if they are too few."""
    if len(values) < FEWEST_SEEDS or not np.isfinite(values).all():
        return Interval(math.nan, -math.inf, math.inf)
    return Interval.of(resampled_means(values), len(values))


def resampled_means(values: Array) -> Array:
    """From (…, seed) to (resample, …): means over the seeds that have a value.

    The first row is the plain mean. The weights depend only on the number of seeds, so results
    repeat, and the resamples of two variables of one sweep can be combined row by row.
    """
    weights = generator(0, Stream.ORDER).exponential(size=(values.shape[-1], 1 + RESAMPLES))
    weights[:, 0] = 1
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        means = (np.where(known, values, 0) @ weights) / (known @ weights)
    return np.moveaxis(means, -1, 0)


def slope_weights(x: Array, weights: Array) -> Array:
    """The vector whose product with y is the slope of the weighted least-squares line."""
    centred = x - np.average(x, weights=weights)
    return np.asarray(weights * centred / (weights @ centred**2))
