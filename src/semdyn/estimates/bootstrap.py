"""Selects one measure's runs from a summary, and resamples them by whole seeds.

A resample gives each seed one random weight, which it keeps at every point of the sweep (Rubin's
Bayesian bootstrap). Noise that a seed shares along an axis is thus resampled as one, and a point
with only a few of the seeds is never left without any.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.errors import InputError, suggest
from semdyn.intervals import Interval, binomial_interval
from semdyn.seeding import Stream, generator
from semdyn.store.block import Status
from semdyn.summary.seed_means import ended, usable

RESAMPLES = 1000
# A point with fewer seeds says too little about its own noise, and is left out.
FEWEST_SEEDS = 3


def along(summary: xr.Dataset, measure: str, axes: Sequence[str]) -> xr.DataArray:
    """Return a measure as (*axes, seed), with ascending axes and its censored points NaN."""
    variable = _variable(summary, measure, axes)
    others = [str(d) for d, n in variable.sizes.items() if d not in (*axes, "seed") and n > 1]
    if others:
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
    """Return a variable with only the values that may be averaged over seeds.

    A point is *censored* if one of its runs diverged, failed or ended without a value. The other
    runs are then the lucky ones, whose mean would be biased. So the point becomes all NaN, and is
    marked in the coordinate `censored`. Without a `status`, NaN stands for a run that was not made.
    """
    if status is None:
        there = xr.ufuncs.isfinite(variable)
        status = xr.full_like(there, Status.DONE, int).where(there, Status.MISSING)
    variable = usable(variable, status)
    censored = (variable.isnull() & ended(status)).any("seed")
    return variable.where(~censored).assign_coords(censored=censored)


def left_out(runs: xr.DataArray) -> tuple[str, ...]:
    """Name the censored points in the result of `along`, each as `eps0=1e-07`."""
    axes = runs["censored"].dims
    return tuple(
        ", ".join(f"{axis}={runs[axis].values[at]:g}" for axis, at in zip(axes, place, strict=True))
        for place in np.argwhere(runs["censored"].values)
    )


def why_left_out(measure: str, points: Sequence[str]) -> str:
    """Return sentences that name the censored points and the fix, or "" if there are none."""
    if not points:
        return ""
    listed = "; ".join(points[:6])
    if len(points) > 6:
        listed += "; …"
    return (
        f"Left out, because some seeds diverged, failed or ended without {measure}: {listed}. "
        "If they were too slow, raise t_max."
    )


def advice_for_few_points(measure: str, runs: xr.DataArray) -> str:
    """Return what to do when the result of `along` has too few points for an estimate."""
    censored = left_out(runs)
    return why_left_out(measure, censored) if censored else "Widen the sweep."


def slices(
    summary: xr.Dataset, measure: str, axes: Sequence[str]
) -> Iterator[tuple[dict[str, Any], xr.Dataset]]:
    """Yield each setting of the measure's other dimensions, with its part of the summary."""
    variable = _variable(summary, measure, axes)
    others = [str(dim) for dim in variable.dims if dim not in (*axes, "seed")]
    needed = summary[[name for name in (measure, "status") if name in summary]]
    for positions in product(*(range(summary.sizes[dim]) for dim in others)):
        part = needed.isel(dict(zip(others, positions, strict=True)))
        keys = [key for dim in others for key in (dim, f"{dim}_name") if key in part]
        yield {key: part[key].item() for key in keys if not part[key].dims}, part


def _variable(summary: xr.Dataset, measure: str, axes: Sequence[str]) -> xr.DataArray:
    """Return a measure, after checking that it exists and has these numeric axes."""
    measures = [str(name) for name, array in summary.items() if "seed" in array.dims]
    if measure not in measures:
        raise InputError(f"the sweep has no measure {measure}. {suggest(measure, measures)}")
    variable = summary[measure]
    if len(set(axes)) < len(axes):
        raise InputError(f"{axes[0]} is named twice. Give two different axes.")
    numeric = [str(d) for d in variable.dims if d != "seed" and summary[d].dtype.kind in "iuf"]
    for axis in axes:
        if axis not in numeric:
            fix = suggest(axis, numeric) if numeric else "Give a key a list of numbers."
            raise InputError(f"{measure} has no numeric axis {axis}. {fix}")
    return variable


def share_interval(flags: Array) -> Interval:
    """Return the share of the seeds' flags that are 1. It is unknown if a flag is NaN.

    The interval is Clopper and Pearson's, since a bootstrap's has no width if all seeds agree.
    """
    if not len(flags) or np.isnan(flags).any():
        return Interval(math.nan, 0, 1)
    hits = float(np.sum(flags))
    low, high = binomial_interval(hits, len(flags))
    return Interval(hits / len(flags), float(low), float(high))


def mean_interval(values: Array) -> Interval:
    """Return the mean of the seeds' values. It is unknown if one is NaN, or they are too few."""
    if len(values) < FEWEST_SEEDS or not np.isfinite(values).all():
        return Interval(math.nan, -math.inf, math.inf)
    return Interval.of(resampled_means(values), len(values))


def resampled_means(values: Array) -> Array:
    """Turn (…, seed) values into (resample, …) means over the seeds that have a value.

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
    """Return the vector whose product with y is the slope of the weighted least-squares line."""
    centred = x - np.average(x, weights=weights)
    return np.asarray(weights * centred / (weights @ centred**2))
