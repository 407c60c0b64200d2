"""The part of a summary that one estimate needs.

A bootstrap over whole seeds.

A resample gives each seed one random weight, which it keeps at every point of the sweep (Rubin's
Bayesian bootstrap). Noise that a seed shares along an axis is thus resampled as one, and a point
with only a few of the seeds is never left without any.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy.special import ndtri, stdtrit

from semdyn.arrays import Array, Stream, generator
from semdyn.errors import InputError, suggest
from semdyn.intervals import UPPER, binomial_interval
from semdyn.store.block import Status
from semdyn.summary.seed_means import ended, usable


def along(summary: xr.Dataset, measure: str, axes: Sequence[str]) -> xr.DataArray:
    """A measure as (*axes, seed), `uncensored`, with ascending axes."""
    variable = _variable(summary, measure, axes)
    if others := [str(d) for d, n in variable.sizes.items() if d not in (*axes, "seed") and n > 1]:
        raise InputError(f"{measure} also varies with {' and '.join(others)}. Select one value.")
    if variable.sizes["seed"] < FEWEST_SEEDS:
        raise InputError(
            f"an interval needs {FEWEST_SEEDS} seeds or more, and there are "
            f"{variable.sizes['seed']}. Raise seeds."
        )
    if "status" not in summary and "sweep" in summary.attrs and variable.isnull().any():
        raise InputError(
            f"some runs lack {measure}, and only their status tells whether that biases its mean. "
            f'Keep it in what you select: summary[["{measure}", "status"]].'
        )
    variable = uncensored(variable, summary.get("status"))
    variable = variable.transpose(..., *axes, "seed")
    return variable.isel(dict.fromkeys(variable.dims[: -len(axes) - 1], 0)).sortby(list(axes))


def uncensored(variable: xr.DataArray, status: xr.DataArray | None) -> xr.DataArray:
    """A variable with only its `usable` values. Without a `status`, NaN stands for no run.

    A point is all NaN, and marked in the coordinate `censored`, if one of its runs diverged,
    failed or ended without a value. The others are then the lucky ones, whose mean would be biased.
    """
    if status is None:
        there = xr.ufuncs.isfinite(variable)
        status = xr.full_like(there, Status.DONE, int).where(there, Status.MISSING)
    variable = usable(variable, status)
    censored = (variable.isnull() & ended(status)).any("seed")
    return variable.where(~censored).assign_coords(censored=censored)


def left_out(runs: xr.DataArray) -> tuple[str, ...]:
    """The censored points of what `along` gave, each as `eps0=1e-07`."""
    axes = runs["censored"].dims
    return tuple(
        ", ".join(f"{axis}={runs[axis].values[at]:g}" for axis, at in zip(axes, place, strict=True))
        for place in np.argwhere(runs["censored"].values)
    )


def why_left_out(measure: str, points: Sequence[str]) -> str:
    """Sentences that name censored points and the mend; empty if there are none."""
    listed = "; ".join(points[:6]) + "; …" * (len(points) > 6)
    return bool(points) * (
        f"Left out, because some seeds diverged, failed or ended without {measure}: {listed}. "
        "If they were too slow, raise t_max."
    )


def slices(
    summary: xr.Dataset, measure: str, axes: Sequence[str]
) -> Iterator[tuple[dict[str, Any], xr.Dataset]]:
    """Each setting of the measure's other dimensions, with its part of the summary."""
    variable = _variable(summary, measure, axes)
    others = [str(dim) for dim in variable.dims if dim not in (*axes, "seed")]
    needed = summary[[name for name in (measure, "status") if name in summary]]
    for positions in product(*(range(summary.sizes[dim]) for dim in others)):
        part = needed.isel(dict(zip(others, positions, strict=True)))
        keys = [key for dim in others for key in (dim, f"{dim}_name") if key in part]
        yield {key: part[key].item() for key in keys if not part[key].dims}, part


def _variable(summary: xr.Dataset, measure: str, axes: Sequence[str]) -> xr.DataArray:
    measures = [str(name) for name, array in summary.items() if "seed" in array.dims]
    if measure not in measures:
        raise InputError(f"the sweep has no measure {measure}. {suggest(measure, measures)}")
    variable = summary[measure]
    if len(set(axes)) < len(axes):
        raise InputError(f"{axes[0]} is named twice. Give two different axes.")
    numeric = [str(d) for d in variable.dims if d != "seed" and summary[d].dtype.kind in "iuf"]
    for axis in axes:
        if axis not in numeric:
            mend = suggest(axis, numeric) if numeric else "Give a key a list of numbers."
            raise InputError(f"{measure} has no numeric axis {axis}. {mend}")
    return variable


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
