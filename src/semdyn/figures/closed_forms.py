"""Smooth theory lines between a sweep's points.

A sweep records the theory only at its own points. For the overlaps against coherence, and for the
times against the start, the closed form is also evaluated in between. That line is used only if it
passes through the recorded values, so it cannot show a theory that does not hold for these runs.
"""

import numpy as np
import xarray as xr

from semdyn import theory
from semdyn.arrays import Array
from semdyn.figures.means import mean_over_seeds, theory_mean
from semdyn.figures.results import OVERLAPS
from semdyn.figures.scales import Scale

THRESHOLD = 1.0  # the coherence below which no category is recovered
_TIMING = ("t_half", "t_trans", "t_tot", "transition_ratio")


def smooth_theory(
    name: str, series: xr.Dataset, dim: str, scale: Scale
) -> tuple[Array, Array] | None:
    """Return a variable's closed form as (x, y) along `dim`, or None if none is known to hold."""
    if name in OVERLAPS and dim == "coherence":
        closed_form, needed = _overlap, {"n_items", "n_features"}
    elif name in _TIMING and dim == "eps0":
        closed_form, needed = _timing, {"depth", "cutoff", "singular_value"}
    else:
        return None
    if not scale.continuous or not {f"{name}_theory", *needed} <= set(series.variables):
        return None

    if "depth" in needed and series["depth"].isnull().any():  # a module, beside dense networks
        return None
    recorded = theory_mean(series[f"{name}_theory"], series["status"]).values
    known = np.isfinite(recorded)
    if not known.any():
        return None
    series = series.isel({dim: known})
    x = series[dim].values
    if not np.allclose(closed_form(name, series, x), recorded[known], rtol=1e-6, atol=1e-12):
        return None
    grid = np.union1d(scale.fine_grid(), THRESHOLD)  # the overlaps have a kink there
    grid = grid[(x.min() <= grid) & (grid <= x.max())]
    return grid, closed_form(name, series, grid)


def _overlap(name: str, series: xr.Dataset, x: Array) -> Array:
    aspect = (series["n_items"] / series["n_features"]).values.flat[0]
    return np.asarray(theory.planted_overlaps(x, aspect)[OVERLAPS.index(name)])


def _timing(name: str, series: xr.Dataset, x: Array) -> Array:
    depth, cutoff = (series[key].values.flat[0] for key in ("depth", "cutoff"))
    s = np.unique(series["singular_value"].isel(eps0=0))
    times = getattr(theory.transition(int(depth), s, x[:, None], cutoff), name)
    return np.asarray(mean_over_seeds(xr.DataArray(times, dims=("start", "seed"))).values)
