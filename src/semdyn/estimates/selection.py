"""The part of a summary that one estimate needs."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from semdyn.errors import InputError, suggest
from semdyn.estimates.seed_bootstrap import FEWEST_SEEDS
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
