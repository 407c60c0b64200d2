"""The confidence of intervals over seeds, and the interval of a share of them."""

import numpy as np
from scipy.special import betaincinv

from semdyn.arrays import Array

CONFIDENCE = 0.95
UPPER = (1 + CONFIDENCE) / 2  # the quantile of an interval's upper end


def binomial_interval(hits: Array | float, count: Array | float) -> tuple[Array, Array]:
    """Clopper and Pearson's interval for the share `hits`/`count`. It is NaN where `count` is."""
    misses = count - hits
    low = np.where(hits == 0, 0 * count, betaincinv(hits, misses + 1, 1 - UPPER))
    high = np.where(misses == 0, 1, betaincinv(hits + 1, misses, UPPER))
    return low, high
