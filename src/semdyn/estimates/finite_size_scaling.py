"""A threshold by finite-size scaling.

Near a threshold C*, an order parameter at size N is m = N^(−θ)·F((C − C*)·N^θ). So m·N^θ falls
with N below C* and rises above it, and the estimate is where it does neither. A second estimate
comes from m's variance over seeds, which peaks at C* + b·N^(−θ).
"""

import math
from dataclasses import dataclass

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.data import Planted
from semdyn.errors import InputError
from semdyn.estimates.bootstrap import (
    FEWEST_SEEDS,
    advice_for_few_points,
    along,
    left_out,
    resampled_means,
    slope_weights,
)
from semdyn.estimates.spike_fit import AXIS, SIZE, spike_threshold
from semdyn.intervals import Interval

# θ for a spike that leaves the edge of a random matrix's spectrum.
EXPONENT = 1 / 3
FEWEST_SIZES = 3
FEWEST_POINTS = 3
_GRID = 64


@dataclass(frozen=True)
class Threshold:
    """An estimated threshold: the crossing at the sweep's sizes, and its limit for infinite ones.

    `location`'s interval covers the seeds' noise, and not the `bias`. A planted category's
    corrections fall too slowly for `bias` and `peak`, which are NaN: its threshold is `limit`.

    Example:
        >>> threshold(semdyn.open_summary("results/coherence")).limit
    """

    measure: str
    axis: str
    size: str
    location: Interval
    bias: Interval  # `location` less its limit for infinite sizes
    peak: Interval  # the second estimate: where the variance peaks at infinite size
    exponent: float  # θ, as assumed
    sizes: tuple[float, ...]
    seeds: tuple[int, ...]  # at each size, beside the threshold
    limit: Interval | None = None  # what `spike_threshold` gives, where that applies
    no_limit: str = ""  # otherwise, why it does not
    left_out: tuple[str, ...] = ()  # points at which some seeds ended without the measure


def threshold(
    summary: xr.Dataset,
    measure: str = "item_overlap",
    axis: str = "coherence",
    size: str = "n_items",
    *,
    exponent: float = EXPONENT,
) -> Threshold:
    """Find where the curves of mean `measure` × `size`^`exponent` along `axis` cross.

    Args:
        summary: A summary that varies along nothing but `axis`, `size` and `seed`.
        measure: The order parameter, which must be positive.
        axis: The axis of the threshold. It is sought in the range that all sizes share.
        size: The axis of the system's size. Sizes may differ in their seeds.
        exponent: The assumed θ.

    Returns:
        The crossing with its interval, its finite-size bias, a second estimate, and for a planted
        category the `limit`.

    Example:
        >>> threshold(semdyn.open_summary("results/coherence")).location
    """
    from scipy.interpolate import PchipInterpolator  # slow to load, and every report imports this

    if not 0 < exponent < math.inf:
        raise InputError(f"the exponent must be above 0, not {exponent:g}.")
    runs = along(summary, measure, [size, axis])
    x, sizes = runs[axis].values.astype(float), runs[size].values.astype(float)
    counts = np.isfinite(runs.values).sum(axis=2)
    used = (counts >= FEWEST_SEEDS) & np.isfinite(x)
    rows = np.flatnonzero((used.sum(axis=1) >= FEWEST_POINTS) & (sizes > 0) & np.isfinite(sizes))
    if len(rows) < FEWEST_SIZES:
        raise InputError(
            f"a threshold needs {FEWEST_SIZES} values of {size}, each with {FEWEST_SEEDS} seeds at "
            f"{FEWEST_POINTS} values of {axis}, and there are {len(rows)}. "
            + advice_for_few_points(measure, runs)
        )
    sizes, counts, used, values = sizes[rows], counts[rows], used[rows], runs.values[rows]
    if (values[used] < 0).any() or (np.nansum(values[used], axis=1) == 0).any():
        raise InputError(f"{measure} is not positive everywhere. Use an order parameter that is.")
    low, high = max(x[row][0] for row in used), min(x[row][-1] for row in used)
    if low >= high:
        raise InputError(f"the values of {size} share no range of {axis}. Widen the sweep.")

    # The grid is as dense as the sweep's own values, wherever those crowd.
    nodes = x[used.any(axis=0) & (x >= low) & (x <= high)]
    grid = np.interp(np.linspace(0, len(nodes) - 1, _GRID), np.arange(len(nodes)), nodes)
    curves = np.stack(
        [
            PchipInterpolator(x[row], np.log(resampled_means(value[row])), axis=1)(grid)
            for value, row in zip(values, used, strict=True)
        ],
        axis=2,
    ) + exponent * np.log(sizes)

    # Each size counts by its seeds near the threshold, which a first, rough crossing locates.
    rough = _crossing(grid, curves[:1] @ slope_weights(np.log(sizes), counts.max(axis=1)))
    place = np.clip(rough[0], low, high)
    seeds = np.array([_seeds_near(place, x[r], n[r]) for n, r in zip(counts, used, strict=True)])
    location, bias = _crossing_and_bias(grid, curves, sizes, seeds, exponent)
    if not np.isfinite(location[0]):
        side = "lower" if location[0] < 0 else "higher"
        raise InputError(
            f"the sizes' scaled curves of {measure} do not cross between {axis} = {low:g} and "
            f"{high:g}. Add {side} values, or more seeds."
        )
    peaks = [_peak(x[row], value[row]) for value, row in zip(values, used, strict=True)]
    peak = _extrapolated_peak(np.stack(peaks, axis=1), sizes**-exponent, seeds)
    if np.any(runs.coords.get("model") == Planted.name):  # its corrections are not in N^(−θ)
        bias = peak = np.full(len(peak), np.nan)
    limit, no_limit = None, ""
    if (axis, size, exponent) == (AXIS, SIZE, EXPONENT):
        try:
            limit = spike_threshold(summary, measure)
        except InputError as error:
            no_limit = str(error)
    return Threshold(
        measure=measure,
        axis=axis,
        size=size,
        location=Interval.of(location, int(seeds.min())),
        bias=Interval.of(bias, int(seeds.min())),
        peak=Interval.of(peak, int(seeds.min())),
        exponent=exponent,
        sizes=tuple(runs[size].values[rows].tolist()),
        seeds=tuple(seeds.tolist()),
        limit=limit,
        no_limit=no_limit,
        left_out=left_out(runs),
    )


def _crossing_and_bias(
    grid: Array, curves: Array, sizes: Array, seeds: Array, exponent: float
) -> tuple[Array, Array]:
    """Return where the (resample, grid, size) curves cross, and that place's finite-size bias.

    The crossing is found three times: from all sizes, without the largest, and without the
    smallest. The drift between the last two gives the size of a correction in N^(−θ).
    """
    crossings, shifts = [], []
    for part in (slice(None), slice(-1), slice(1, None)):
        slope = slope_weights(np.log(sizes[part]), seeds[part])
        crossings.append(_crossing(grid, curves[..., part] @ slope))
        # How far a correction of relative size N^(−θ) moves this crossing, up to a factor.
        shifts.append((slope @ sizes[part] ** -exponent) / (slope @ sizes[part] ** exponent))
    location, small, large = crossings
    bounded = np.isfinite(small) & np.isfinite(large)
    drift = np.where(bounded, small, np.nan) - large
    return location, drift * shifts[0] / (shifts[1] - shifts[2])


def _extrapolated_peak(peaks: Array, widths: Array, seeds: Array) -> Array:
    """Extrapolate (resample, size) peaks to an infinite size, at which the width N^(−θ) is 0."""
    # A peak is as uncertain as it is wide, so large sizes count for more than their seeds.
    weights = seeds / widths**2
    slope = peaks @ slope_weights(widths, weights)
    mean_peak = np.average(peaks, axis=1, weights=weights)
    return np.asarray(mean_peak - slope * np.average(widths, weights=weights))


@np.errstate(all="ignore")
def _peak(x: Array, values: Array) -> Array:
    """Return where the variance of (point, seed) values peaks, by resample; NaN outside `x`.

    It is the vertex of a parabola through the logarithms, weighted steeply towards the top because
    the peak is lopsided.
    """
    variance = np.maximum(resampled_means(values**2) - resampled_means(values) ** 2, 1e-300)
    root = (variance / variance.max(axis=1, keepdims=True)) ** 3 * np.sqrt(np.gradient(x))
    powers = np.vander(x - x.mean(), 3)
    fit = np.linalg.pinv(root[..., None] * powers) @ (root * np.log(variance))[..., None]
    vertex = x.mean() - fit[:, 1, 0] / (2 * fit[:, 0, 0])
    return np.where((fit[:, 0, 0] < 0) & (vertex > x[0]) & (vertex < x[-1]), vertex, np.nan)


def _seeds_near(place: float, x: Array, counts: Array) -> int:
    """Return the lesser number of seeds of the two points on either side of a place."""
    after = int(np.clip(np.searchsorted(x, place), 1, len(x) - 1))
    return int(counts[after - 1 : after + 1].min())


def _crossing(grid: Array, trend: Array) -> Array:
    """Return where each row turns from negative to positive; ∓∞ if before or after the grid.

    Of several such places, it is the one that leaves the least area on the wrong side of 0.
    """
    area = np.cumsum(np.pad(trend * np.gradient(grid), ((0, 0), (1, 0))), axis=1)
    first = area.argmin(axis=1)
    found = np.where(first == 0, -np.inf, np.inf)
    rows = np.flatnonzero((first > 0) & (first < len(grid)))
    after = first[rows]
    below, above = trend[rows, after - 1], trend[rows, after]
    found[rows] = grid[after - 1] + np.diff(grid)[after - 1] * below / (below - above)
    return found
