"""Statistics that several claims share: on seeds, on the order of levels, and on analyzers."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.data import MODELS, Model
from semdyn.estimates import Interval
from semdyn.estimates.bootstrap import mean_interval, share_interval

# What `share_in_order` and `head_start` read.
LEVEL_VARIABLES = ("time", "level_strength", "level_singular_value", "level_t_half")
# Times that differ by less than this share are a tie, and do not count as being in order.
_TIED_TIMES = 0.02
# Sampling mixes modes whose singular values differ by less than this share, so they count as one.
_CLOSE_MODES = 0.1


def seed_mean(array: xr.DataArray) -> xr.DataArray:
    """Return the mean over seeds. It is NaN if one has no value, so that none drops out unseen."""
    return array.mean("seed", skipna=False)


def _seed_intervals(array: xr.DataArray, interval: Callable[[Array], Interval]) -> xr.DataArray:
    """Apply `interval` to the values along `seed`, and return an array of `Interval` objects."""
    intervals: xr.DataArray = xr.apply_ufunc(
        interval, array, input_core_dims=[["seed"]], vectorize=True, output_dtypes=[object]
    )
    return intervals


def share_in_order(runs: xr.Dataset, levels: list[int]) -> xr.DataArray:
    """Return the share of the seeds that learn `levels` one after another, as intervals."""
    delays = xr.ufuncs.log(runs["level_t_half"].sel(level=levels)).diff("level")
    later = (delays > np.log1p(_TIED_TIMES)).where(delays.notnull())
    return _seed_intervals(later.min("level", skipna=False), share_interval)


def head_start(runs: xr.Dataset, levels: list[int]) -> xr.DataArray:
    """Return how much of a level is learned when the one before it is half learned, as intervals.

    Of `levels`, it takes the one whose mean over seeds is largest.
    """
    learned = runs["level_strength"] / runs["level_singular_value"]
    previous_half = runs["level_t_half"].sel(level=levels[:-1]).assign_coords(level=levels[1:])
    shares: xr.DataArray = xr.apply_ufunc(
        np.interp,
        previous_half,
        runs["time"],
        learned.sel(level=levels[1:]),
        input_core_dims=[[], ["snapshot"], ["snapshot"]],
        vectorize=True,
    )
    worst = seed_mean(shares).fillna(np.inf).argmax("level")
    return _seed_intervals(shares.isel(level=worst), mean_interval)


def data_model(name: str, keys: Mapping[str, Any]) -> Model:
    """Return a built-in data model with these keys."""
    return MODELS[name](**keys).settle(Path())


def trained_analyzers(similarity: Array) -> Array:
    """Return (…, item, mode) eigenvectors of (…, item, item) similarities, strongest first."""
    return np.asarray(np.linalg.eigh(similarity)[1][..., ::-1])


def shuffle_items(vectors: Array) -> Array:
    """Return (…, item, mode) vectors with their items in one fixed, random order."""
    return vectors[..., np.random.default_rng(0).permutation(vectors.shape[-2]), :]


def agreement(trained: Array, model: Model) -> Array:
    """Return the share of each trained analyzer that lies among the model's of like strength."""
    s = model.spectrum()
    close = np.abs(np.log(s[:, None] / s)) <= np.log1p(_CLOSE_MODES)
    return np.asarray(np.sum((model.analyzers().T @ trained) ** 2 * close, axis=-2))


def aligned_to_model(trained: Array, model: Model) -> Array:
    """Rotate one run's analyzers towards the model's, for display.

    The sign of an eigenvector is arbitrary, and so is the basis within a block of tied modes. Each
    block gets the rotation that brings it nearest to the model's (orthogonal Procrustes).
    """
    s, expected = model.spectrum(), model.analyzers()
    aligned = trained.copy()
    for block in np.split(np.arange(len(s)), np.flatnonzero(~np.isclose(s[1:], s[:-1])) + 1):
        left, _, right = np.linalg.svd(trained[:, block].T @ expected[:, block])
        aligned[:, block] = trained[:, block] @ left @ right
    return aligned
