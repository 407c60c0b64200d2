"""Statistics of the order in which a network learns the levels of a hierarchy."""

import numpy as np
import xarray as xr

from semdyn.estimates.seed_bootstrap import mean_interval, share_interval
from semdyn.reproduction.runs import seed_intervals, seed_mean

VARIABLES = ("time", "level_strength", "level_singular_value", "level_t_half")
# Times that differ by less than this share are a tie, which is no order.
TIE = 0.02


def in_order(runs: xr.Dataset, levels: list[int]) -> xr.DataArray:
    """The share of the seeds that learn `levels` one after another, as intervals."""
    times = runs["level_t_half"].sel(level=levels)
    later = xr.ufuncs.log(times).diff("level")
    ordered = (later > np.log1p(TIE)).where(later.notnull()).min("level", skipna=False)
    return seed_intervals(ordered, share_interval)


def head_start(runs: xr.Dataset, levels: list[int]) -> xr.DataArray:
    """The share of a level that is learned when the one before it is half learned, as intervals.

    Of `levels`, it is the one whose mean over seeds is largest.
    """
    learned = runs["level_strength"] / runs["level_singular_value"]
    shares: xr.DataArray = xr.apply_ufunc(
        np.interp,
        runs["level_t_half"].sel(level=levels[:-1]).assign_coords(level=levels[1:]),
        runs["time"],
        learned.sel(level=levels[1:]),
        input_core_dims=[[], ["snapshot"], ["snapshot"]],
        vectorize=True,
    )
    worst = seed_mean(shares).fillna(np.inf).argmax("level")
    return seed_intervals(shares.isel(level=worst), mean_interval)
