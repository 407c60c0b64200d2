"""The boundary of a refined sweep: where each curve's mean over seeds passes `refine.level`."""

import json
import math
from typing import NamedTuple

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.errors import InputError
from semdyn.summary.seed_means import ended, over_seeds, usable
from semdyn.sweep.candidates import RefineKeys

_COLUMNS = {
    "": "where the mean passes the level",
    "_low": "lower end of its 95% interval",
    "_high": "upper end of its 95% interval",
    "_before": "nearest value below it that was run",
    "_after": "nearest value above it that was run",
}


class Crossing(NamedTuple):
    """Where a curve passes a level, with the 95% interval and the two values on either side."""

    value: float
    low: float
    high: float
    before: float
    after: float


def refine_keys(dataset: xr.Dataset) -> RefineKeys | None:
    """Return the `refine` section of the sweep that a dataset comes from, if it has one."""
    section = json.loads(dataset.attrs["sweep"]).get("refine")
    return RefineKeys(**section) if section else None


def crossings(
    x: Array, mean: Array, low: Array, high: Array, level: float, *, log: bool
) -> list[Crossing]:
    """Return each place where a curve passes a level. `x` rises, and a mean of NaN is passed over.

    The curve and the ends of its interval are straight between the values of `x`, or of its `log`.
    A crossing's interval is the stretch around it in which the curve's own interval holds the
    level. An end is infinite if that stretch reaches the end of `x`, and NaN for a single seed.
    """
    known = np.isfinite(mean)
    x, mean, low, high = x[known], mean[known], low[known], high[known]
    position = np.log(x) if log else x

    def passing(curve: Array, step: int) -> float:
        share = (level - curve[step]) / (curve[step + 1] - curve[step])
        at = position[step] + share * (position[step + 1] - position[step])
        return float(np.exp(at) if log else at)

    def leaving(node: int, step: int) -> float:
        return passing(low if low[node] > level else high, step)

    clear = np.flatnonzero((low > level) | (high < level))
    found = []
    for step in np.flatnonzero(np.diff(mean >= level)).tolist():
        left, right = clear[clear <= step], clear[clear > step]
        first = leaving(left[-1], left[-1]) if left.size else -math.inf
        last = leaving(right[0], right[0] - 1) if right.size else math.inf
        if np.isnan(low).any():
            first = last = math.nan
        found.append(Crossing(passing(mean, step), first, last, x[step], x[step + 1]))
    return found


def boundary(summary: xr.Dataset) -> xr.Dataset:
    """Find where the mean of a refined sweep's measure passes `refine.level`, on every curve.

    A mean that lacks some of its seeds is biased, and is passed over, as in the refinement itself.

    Args:
        summary: The summary of a sweep that has `refine` with a `level`.

    Returns:
        A dataset along the sweep's other axes and `crossing`. For the refined axis `holdout`, it
        has the crossing `holdout`, its 95% interval over seeds from `holdout_low` to
        `holdout_high`, and the values that were run on either side, `holdout_before` and
        `holdout_after`. A curve that does not pass the level has NaN.

    Example:
        >>> boundary(semdyn.open_summary("results/refined")).to_dataframe()
    """
    keys = refine_keys(summary)
    if keys is None or keys.level is None:
        raise InputError("this sweep has no boundary. Give it `refine`, with a `level`.")
    if keys.measure not in summary or not {keys.axis, "seed"} <= set(summary.dims):
        raise InputError(f"a boundary needs the seeds' {keys.measure}, along {keys.axis}.")
    summary = summary[[keys.measure, "status"]].sortby(keys.axis)
    phases = list(json.loads(summary.attrs["sweep"]).get("phases", ()))
    if phases and summary.sizes.get("phase", 1) == len(phases):  # or else the user has chosen
        summary = summary.isel(phase=[keys.phase_index(phases)])
    status, values = summary["status"], summary[keys.measure]
    for dim in set(values.dims) - set(status.dims):
        if values.sizes[dim] < keys.mode:
            raise InputError(f"a boundary needs {dim} {keys.mode}. Select along other axes only.")
        values = values.isel({dim: keys.mode - 1})

    estimate = over_seeds(usable(values, status))
    mean = estimate.mean.where(estimate.count == ended(status).sum("seed"))
    parts = [part.transpose(..., keys.axis) for part in (mean, estimate.low, estimate.high)]
    x, log = summary[keys.axis].values, summary.attrs.get("refine_scale") == "log"
    curves = zip(*(part.values.reshape(-1, len(x)) for part in parts), strict=True)
    found = [crossings(x, mean, low, high, keys.level, log=log) for mean, low, high in curves]
    most = max(1, *map(len, found))
    table = np.full((len(found), most, len(_COLUMNS)), np.nan)
    for row, own in zip(table, found, strict=True):
        row[: len(own)] = np.reshape(own, (-1, len(_COLUMNS)))

    curve = parts[0].isel({keys.axis: 0}, drop=True)
    number = "crossing_number" if "crossing" in summary.coords else "crossing"
    table = table.reshape(*curve.shape, most, -1)
    units = summary[keys.axis].attrs.get("units", "1")
    variables = {
        keys.axis + suffix: ((*curve.dims, number), column, {"long_name": text, "units": units})
        for (suffix, text), column in zip(_COLUMNS.items(), np.moveaxis(table, -1, 0), strict=True)
    }
    coords = {
        name: coordinate for name, coordinate in curve.coords.items() if name not in variables
    }
    return xr.Dataset(variables, coords | {number: np.arange(1, most + 1)}, summary.attrs)
