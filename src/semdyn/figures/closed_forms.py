"""Smooth theory lines between a sweep's points, drawn only where they match the recorded twin."""

import numpy as np
import xarray as xr

from semdyn import theory
from semdyn.arrays import Array
from semdyn.figures.marks import mean_of
from semdyn.figures.means import twin_mean
from semdyn.figures.results import OVERLAPS, TIMING
from semdyn.figures.scales import Scale

THRESHOLD = 1.0  # the coherence below which no category is recovered


def smooth(name: str, series: xr.Dataset, x: str, scale: Scale) -> tuple[Array, Array] | None:
    """A variable's closed form on a fine grid along `x`, or None if none is known to hold."""
    if name in OVERLAPS and x == "coherence":
        form, keys = _overlap, {"n_items", "n_features"}
    elif name in TIMING and x == "eps0":
        form, keys = _timing, {"depth", "cutoff", "singular_value"}
    else:
        return None
    if not (scale.continuous and {f"{name}_theory", *keys} <= {*series.variables}):
        return None
    recorded = twin_mean(series[f"{name}_theory"], series["status"]).values
    series, recorded = series.isel({x: np.isfinite(recorded)}), recorded[np.isfinite(recorded)]
    at = series[x].values
    if not at.size or not np.allclose(form(name, series, at), recorded, rtol=1e-6, atol=1e-12):
        return None
    grid = np.union1d(scale.between(), THRESHOLD)
    grid = grid[(at.min() <= grid) & (grid <= at.max())]
    return grid, form(name, series, grid)


def _overlap(name: str, series: xr.Dataset, x: Array) -> Array:
    aspect = (series["n_items"] / series["n_features"]).values.flat[0]
    return np.asarray(theory.planted_overlaps(x, aspect)[OVERLAPS.index(name)])


def _timing(name: str, series: xr.Dataset, x: Array) -> Array:
    depth, cutoff = (series[key].values.flat[0] for key in ("depth", "cutoff"))
    s = np.unique(series["singular_value"].isel(eps0=0))
    times = getattr(theory.transition(int(depth), s, x[:, None], cutoff), name)
    return np.asarray(mean_of(xr.DataArray(times, dims=("start", "seed"))).values)
