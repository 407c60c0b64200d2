"""The shipped sweeps, and their results as the claims read them."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import xarray as xr

from semdyn.api import open_summary, open_trajectories
from semdyn.arrays import Array
from semdyn.bundled import ROOT
from semdyn.estimates import Interval
from semdyn.figures.report import status_counts
from semdyn.sweep.yaml_file import read_yaml

FOLDER = ROOT / "config" / "reproduction"


def sweep_file(name: str) -> Path:
    """A shipped sweep's file."""
    return FOLDER / f"{name}.yaml"


def full_settings(name: str) -> list[str]:
    """The overrides that bring a sweep to its cluster size."""
    return list(read_yaml(FOLDER / "full.yaml")[name])


def open_runs(folder: Path) -> xr.Dataset:
    """A sweep's summary and its lazy trajectories in one dataset, as `simulate` gives them."""
    summary, trajectories = open_summary(folder), open_trajectories(folder)
    return xr.merge([summary, trajectories], compat="override", join="exact")


def lacking(runs: xr.Dataset) -> str:
    """The runs that have no result, as `3 missing, 1 failed`; empty if there are none."""
    counts, kinds = status_counts(runs), ("missing", "failed", "diverged")
    return ", ".join(f"{counts[kind]:,} {kind}" for kind in kinds if counts[kind])


def pick(runs: xr.Dataset, variables: Iterable[str], **where: Any) -> xr.Dataset:
    """Some variables at some values of the axes, in memory."""
    return runs[list(variables)].sel(where).compute(scheduler="synchronous")


def seed_mean(array: xr.DataArray) -> xr.DataArray:
    """The mean over seeds. A seed without a value makes it NaN, so that none drops out unseen."""
    return array.mean("seed", skipna=False)


def seed_intervals(array: xr.DataArray, interval: Callable[[Array], Interval]) -> xr.DataArray:
    """An array of `Interval` objects, each from the values along `seed`."""
    found: xr.DataArray = xr.apply_ufunc(
        interval, array, input_core_dims=[["seed"]], vectorize=True, output_dtypes=[object]
    )
    return found
