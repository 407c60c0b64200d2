"""A trained network's analyzers, and those that its data model leads one to expect.

Statistics of the order in which a network learns the levels of a hierarchy.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.data import MODELS, Model
from semdyn.estimates.bootstrap import mean_interval, share_interval
from semdyn.studies.runs import seed_intervals, seed_mean

# Sampling mixes modes whose singular values lie closer than this share, so they count as one.
CLOSE = 0.1


def model_of(name: str, keys: Mapping[str, Any]) -> Model:
    """A generated data model with these keys."""
    return MODELS[name](**keys).settle(Path())


def trained_analyzers(similarity: Array) -> Array:
    """The eigenvectors of (…, item, item) similarities, as (…, item, mode), strongest first."""
    return np.asarray(np.linalg.eigh(similarity)[1][..., ::-1])


def shuffled(vectors: Array) -> Array:
    """(…, item, mode) vectors under one fixed, random relabelling of the items."""
    return vectors[..., np.random.default_rng(0).permutation(vectors.shape[-2]), :]


def agreement(trained: Array, model: Model) -> Array:
    """The share of each trained analyzer that lies among the expected ones of its strength."""
    s = model.spectrum()
    close = np.abs(np.log(s[:, None] / s)) <= np.log1p(CLOSE)
    return np.asarray(np.sum((model.analyzers().T @ trained) ** 2 * close, axis=-2))


def for_display(trained: Array, model: Model) -> Array:
    """One run's analyzers, with the sign and the basis that ties leave open taken from `model`."""
    s, expected, turned = model.spectrum(), model.analyzers(), trained.copy()
    for block in np.split(np.arange(len(s)), np.flatnonzero(~np.isclose(s[1:], s[:-1])) + 1):
        left, _, right = np.linalg.svd(trained[:, block].T @ expected[:, block])
        turned[:, block] = trained[:, block] @ left @ right
    return turned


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
