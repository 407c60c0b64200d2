"""A planted category's threshold in an infinite table, from one fit to finite ones.

A signal that leaves the edge of a noise spectrum at C* has, in a table of size N, the mean overlap

    m = h·(C/C*)^k · w·Φ((√(C/C*) − √(C*/C))/w),    w = b·N^(−1/3).

Only Φ, which rounds the corner, is taken as known. C*, h, b and k are fitted, and the first three
may each be off by a term in 1/N. Tables of bits have a larger correction, in 1/√N, which is not
fitted but computed. See docs/guide/estimates.md.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.data import Planted
from semdyn.errors import InputError
from semdyn.estimates.bootstrap import FEWEST_SEEDS, along, resampled_means
from semdyn.intervals import Interval

AXIS, SIZE = "coherence", "n_items"
FEWEST_SIZES, FEWEST_POINTS = 3, 4
# Smaller tables have corrections beyond 1/N, and the form holds only this near the threshold.
SMALLEST, REACH = 100, 3.5
# The fit is refused if it misses the curves by more than their noise and this share.
MISFIT = 0.03
# With few seeds, a low threshold can trade against a wide rounding. So every parameter but the
# threshold is expected within about this much of its start, in its logarithm.
LEEWAY = 0.5

# Φ at −7, −6, …, 8: N^⅓·√C × the mean overlap of 12,000 spiked Gaussian tables of 27,000².
_KNOTS = np.arange(-7.0, 9)
_ROUNDED = (
    *(0.0371, 0.0489, 0.0670, 0.0961, 0.1445, 0.2299, 0.3868, 0.6713),
    *(1.1663, 1.9223, 2.8889, 3.9295, 4.9623, 5.9797, 6.9839, 7.9900),
)


@cache
def _log_corner() -> Callable[[Array], Array]:
    from scipy.interpolate import CubicSpline  # slow to load, and every report imports this file

    spline: Callable[[Array], Array] = CubicSpline(_KNOTS, np.log(_ROUNDED))
    return spline


def rounded_corner(x: Array) -> Array:
    """Return Φ(x), which falls as 1/x² below 0 and tends to x above."""
    inside = np.clip(x, _KNOTS[0], _KNOTS[-1])
    beyond = np.divide(x, inside, out=np.ones(np.shape(x)), where=x != inside)
    return np.asarray(np.exp(_log_corner()(inside)) * beyond ** np.where(x < 0, -2, 1))


def spike_threshold(summary: xr.Dataset, measure: str = "item_overlap") -> Interval:
    """Estimate the coherence above which an infinite table's category is found.

    Args:
        summary: A summary that varies along nothing but `coherence`, `n_items` and `seed`. It needs
            three sizes from 100 items, of one aspect, with coherences on both sides.
        measure: `item_overlap` or `feature_overlap`, or either's `_svd`.

    Returns:
        The threshold, with a 95% interval from a bootstrap over seeds.

    Example:
        >>> runs = semdyn.open_summary("results/reproduction/threshold")
        >>> spike_threshold(runs.sel(init="gaussian")).holds(1)
    """
    if not measure.startswith(("item_overlap", "feature_overlap")):
        raise InputError(f"the fit is for item_overlap and feature_overlap, not {measure}.")
    runs = along(summary, measure, [SIZE, AXIS])
    runs = runs.isel({SIZE: runs[SIZE].values >= SMALLEST, AXIS: runs[AXIS].values > 0})
    signal, dilution = _as_in_gaussian_noise(runs, measure)
    means = resampled_means(runs.values) / dilution
    sizes = np.broadcast_to(runs[SIZE].values[:, None].astype(float), signal.shape)
    counts = np.isfinite(runs.values).sum(axis=2)

    used = counts >= FEWEST_SEEDS
    for _ in range(2):  # the second fit keeps to the points near the first one's threshold
        used = used & (used.sum(axis=1, keepdims=True) >= FEWEST_POINTS)
        if used.any(axis=1).sum() < FEWEST_SIZES:
            raise InputError(
                f"the fit needs {FEWEST_SIZES} values of {SIZE} from {SMALLEST}, each with "
                f"{FEWEST_SEEDS} seeds at {FEWEST_POINTS} coherences near the threshold."
            )
        found, fits = _fit(signal[used], sizes[used], means[:, used], counts[used])
        used = used & (np.abs(np.log(signal) - found[0]) < np.log(REACH))
    above = np.log(runs[AXIS].values[used.any(axis=0)]) > found[0]
    if above.all() or not above.any():
        raise InputError(f"the fit needs values of {AXIS} on both sides of the threshold.")
    if not fits:
        raise InputError(f"{measure} lacks the shape of a signal that leaves the noise's edge.")
    return Interval.of(np.exp(found), int(counts[used].min()))


def _as_in_gaussian_noise(runs: xr.DataArray, measure: str) -> tuple[Array, Array]:
    """Correct a table of bits for its uneven noise.

    A category's bits vary more than the others. That surplus adds to the signal, but spreads over
    all directions among its members. This returns the coherence that would act alike in Gaussian
    noise, and the share of the overlap that the spreading leaves. Both are (size, coherence), and
    neither uses C*.
    """
    grid = runs.isel(seed=0)

    def key(name: str, default: object = None) -> Array:
        value = grid.coords.get(name, xr.DataArray(default))
        return np.asarray(value.broadcast_like(grid).transpose(*grid.dims))

    coherence = key(AXIS)
    if "p" not in grid.coords:  # not a table of bits
        return coherence, np.ones(grid.shape)
    aspect = key(SIZE) / key("n_features")
    plain = (key("n_categories", 1) == 1) & (key("center", "none") == "none")
    if not plain.all() or not np.allclose(aspect, aspect[-1:], rtol=0.02):
        raise InputError("the fit needs one category, no centring, and one aspect at all sizes.")
    p, q = key("p"), key("q", Planted.q)
    surplus = (p * (1 - p) / (q * (1 - q)) - 1) / np.sqrt(key(SIZE) * key("n_features"))
    items = surplus * key("category_items") / coherence
    features = surplus * key("category_features") / coherence
    own = items if measure.startswith("item") else features
    return coherence * (1 + items) * (1 + features), (1 - items * features) / (1 + own)


def _fit(signal: Array, sizes: Array, means: Array, counts: Array) -> tuple[Array, bool]:
    """Return ln C* for each row of (resample, point) means, and whether the curves fit the form.

    Only the first row is fitted. The resamples follow from the fit's linear response to the means.
    The points are weighted by the noise that the fit predicts, since their own would favour low
    means.
    """
    from scipy.optimize import least_squares

    small, rounding = SMALLEST / sizes, sizes ** (-1 / 3)

    def curve(parameters: Array) -> tuple[Array, Array]:
        """Return the mean overlaps and their standard errors."""
        log_threshold, height, width = parameters[:3, None] + parameters[3:6, None] * small
        log_ratio, width = np.log(signal) - log_threshold, np.exp(width) * rounding
        corner = rounded_corner(2 * np.sinh(log_ratio / 2) / width)
        mean = np.exp(height + parameters[6] * log_ratio) * width * corner
        # A squared Gaussian's noise below the threshold, and 1/√N above.
        return mean, mean * np.sqrt(2 / counts) / (1 + corner**1.5)

    def residuals(parameters: Array, error: Array) -> Array:
        return np.append(
            (curve(parameters)[0] - means[0]) / error, (parameters - start)[1:] / LEEWAY
        )

    # The threshold starts where the overlap is about N^(−⅓).
    start = np.array([np.log(signal[np.abs(means[0] - rounding).argmin()]), 0, 0, 0, 0, 0, -0.5])
    parameters, error = start, rounding / np.sqrt(counts)
    for _ in range(3):
        fit = least_squares(residuals, parameters, method="lm", args=[error])
        parameters, response = fit.x, np.linalg.pinv(np.asarray(fit.jac))[0, : len(error)] / error
        mean, error = curve(parameters)
    fits = np.mean((mean - means[0]) ** 2 / (error**2 + (MISFIT * mean) ** 2)) < 3
    return parameters[0] + (means - means[0]) @ response, bool(fits)
