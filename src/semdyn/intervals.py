"""Confidence intervals."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from semdyn.arrays import Array

CONFIDENCE = 0.95
UPPER = (1 + CONFIDENCE) / 2  # the quantile of an interval's upper end


@dataclass(frozen=True)
class Interval:
    """An estimate and its 95% interval, which unpacks as `value, low, high`.

    An end that the data do not bound is infinite. An undefined correlation is NaN throughout.

    Methods:
        of(statistic, seeds): Return the interval of a statistic under a bootstrap over seeds.
        holds(value): Return whether a value lies within the interval.

    Example:
        >>> Interval(1.02, 0.97, 1.08).holds(1)
        True
    """

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, statistic: Array, seeds: int) -> Self:
        """Return the interval of a statistic under a bootstrap over seeds.

        `statistic` has its value in the sample, and then in each resample. A resample that is NaN
        counts against both ends. The percentiles are moved outwards, so that a mean of few seeds
        gets Student's interval.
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
        return self.low <= value <= self.high

    def __iter__(self) -> Iterator[float]:
        return iter((self.value, self.low, self.high))

    def __str__(self) -> str:
        if math.isnan(self.value) or (self.low, self.high) == (-math.inf, math.inf):
            return "not determined"
        width = self.high - self.low
        places = 2
        if 0 < width < math.inf:  # show two digits of the width, in two to four places
            places = min(max(1 - math.floor(math.log10(width)), 2), 4)
        value, low, high = (f"{x:z.{places}f}" for x in (self.value, self.low, self.high))
        return f"{value} [{low}, {high}]".replace("-", "−").replace("inf", "∞")


def binomial_interval(hits: Array | float, count: Array | float) -> tuple[Array, Array]:
    """Return the Clopper–Pearson interval of the share `hits`/`count`; NaN where `count` is."""
    misses = count - hits
    low = np.where(hits == 0, 0 * count, betaincinv(hits, misses + 1, 1 - UPPER))
    high = np.where(misses == 0, 1, betaincinv(hits + 1, misses, UPPER))
    return low, high
