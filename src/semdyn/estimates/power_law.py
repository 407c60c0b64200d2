"""The exponent of a measure along an axis."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from semdyn.errors import InputError
from semdyn.estimates.bootstrap import (
    FEWEST_SEEDS,
    advice_for_few_points,
    along,
    left_out,
    resampled_means,
    slope_weights,
)
from semdyn.intervals import Interval

FEWEST_POINTS = 3


@dataclass(frozen=True)
class PowerLaw:
    """A fitted law: the measure's geometric mean is about `prefactor` × axis^`exponent`.

    Example:
        >>> power_law(summary.sel(depth=2, init="gaussian", mode=1), "t_half", "eps0").drift
    """

    measure: str
    axis: str
    exponent: Interval
    prefactor: float
    drift: Interval  # the exponent over the upper half of the points, less that over the lower
    span: tuple[float, float]  # of the axis
    points: int
    seeds: int  # the fewest at any point
    left_out: tuple[str, ...] = ()  # points at which some seeds ended without the measure


def power_law(summary: xr.Dataset, measure: str, axis: str) -> PowerLaw:
    """Fit a line to the mean logarithm of a measure against the logarithm of an axis.

    Args:
        summary: A summary that varies along nothing but the axis and `seed`.
        measure: A positive variable. Each point counts by its number of seeds.
        axis: A numeric axis. Values that have no logarithm are left out, and so are those at which
            a run diverged or ended without the measure.

    Returns:
        The exponent with its interval, and a `drift` that is 0 for a true power law.

    Example:
        >>> power_law(summary.sel(depth=2, init="gaussian", mode=1), "t_half", "eps0").exponent
    """
    runs = along(summary, measure, [axis])
    x, values = runs[axis].values.astype(float), runs.values
    counts = np.isfinite(values).sum(axis=1)
    used = (counts >= FEWEST_SEEDS) & (x > 0) & np.isfinite(x)
    if used.sum() < FEWEST_POINTS:
        raise InputError(
            f"an exponent needs {FEWEST_POINTS} positive values of {axis} at which "
            f"{FEWEST_SEEDS} seeds have {measure}, and there are {used.sum()}. "
            + advice_for_few_points(measure, runs)
        )
    x, values, counts = x[used], values[used], counts[used]
    bad = (values <= 0).any(axis=1)
    if bad.any():
        raise InputError(
            f"{measure} is not always positive at {axis} = {x[bad][0]:g}, so it follows no power "
            "law there. Select other values."
        )
    log_x, log_y = np.log(x), resampled_means(np.log(values))
    whole, lower, upper = (
        log_y[:, part] @ slope_weights(log_x[part], counts[part])
        for part in (slice(None), slice((len(x) + 1) // 2), slice(len(x) // 2, None))
    )
    seeds = int(counts.min())
    return PowerLaw(
        measure=measure,
        axis=axis,
        exponent=Interval.of(whole, seeds),
        prefactor=float(np.exp(np.average(log_y[0] - whole[0] * log_x, weights=counts))),
        drift=Interval.of(upper - lower, seeds),
        span=(float(x[0]), float(x[-1])),
        points=len(x),
        seeds=seeds,
        left_out=left_out(runs),
    )
