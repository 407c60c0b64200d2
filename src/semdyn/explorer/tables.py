"""The numbers that the explorer shows, as arrays that are not yet read from the shards."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr

from semdyn.figures.results import MAIN, Results
from semdyn.store.block import Status
from semdyn.summary.seed_means import finished, identifiers, over_seeds, usable

# The variables against which time series are drawn, and where each stands as a phase begins.
CLOCKS = {"time": "phase_start", "epoch": "phase_start_epoch"}
MAIN_SERIES = ("strength", "loss", "test_loss")
# Their values mean something else in each run, so a mean over seeds would mislead.
_WITHOUT_MEAN = ("status", "table_fingerprint", "mds_path")


@dataclass(frozen=True)
class PageArray:
    """One array of the page, such as the lower ends of a variable's intervals.

    Its coordinates are positions from 0, so that a thinned array still says where it belongs.
    """

    sweep: int
    variable: str
    part: str
    values: xr.DataArray

    @property
    def over_time(self) -> bool:
        return "snapshot" in self.values.dims


def clocks(results: Results) -> list[str]:
    """Return the clocks that a sweep has. A summary alone has none."""
    names = [name for name in CLOCKS if name in results.dataset.data_vars]
    if results.phases:
        names = [name for name in names if CLOCKS[name] in results.dataset.coords]
    return [name for name in names if results.inner_dims(name) == ["snapshot"]]


def shown_variables(results: Results) -> list[str]:
    """Return the variables that have a mean over seeds, with the most telling ones first."""
    dataset = results.dataset
    twins = [f"{name}_theory" for name in dataset.data_vars]
    hidden = {*_WITHOUT_MEAN, *twins, *identifiers(dataset), *clocks(results)}
    first = [*results.own_variables, "final_test_loss", "least_test_loss", *MAIN, *MAIN_SERIES]
    names = [name for name in dict.fromkeys([*first, *map(str, dataset)]) if name not in hidden]
    arrays = [dataset[name] for name in names if name in dataset.data_vars]
    return [str(array.name) for array in arrays if array.size and array.dtype.kind in "biuf"]


def page_arrays(sweep: int, results: Results) -> list[PageArray]:
    """Return all arrays of the sweep with this number, in full detail."""
    dataset = results.dataset.drop_vars(list(results.dataset.coords))
    status = dataset["status"]
    parts = {"status": dict(_run_counts(status))}
    for name in clocks(results):
        parts[name] = {"clock": dataset[name].max("seed")}
        if results.phases:
            parts[name]["start"] = xr.DataArray(results.dataset[CLOCKS[name]].variable)
    for name in shown_variables(results):
        parts[name] = dict(_variable_parts(dataset[name], dataset.get(f"{name}_theory"), status))
    return [
        PageArray(sweep, name, part, _numbered(values))
        for name, arrays in parts.items()
        for part, values in arrays.items()
    ]


def _numbered(values: xr.DataArray) -> xr.DataArray:
    return values.assign_coords({dim: np.arange(size) for dim, size in values.sizes.items()})


def _run_counts(status: xr.DataArray) -> Iterator[tuple[str, xr.DataArray]]:
    for flag in (Status.DONE, Status.MISSING, Status.DIVERGED, Status.FAILED):
        yield flag.name.lower(), (status == flag).sum("seed")
    yield "seeds", status == Status.DIVERGED


def _variable_parts(
    variable: xr.DataArray, theory: xr.DataArray | None, status: xr.DataArray
) -> Iterator[tuple[str, xr.DataArray]]:
    if "seed" not in variable.dims:  # it compares the seeds
        yield "mean", variable
        return
    estimate = over_seeds(usable(variable, status))
    yield from vars(estimate).items()
    if theory is not None:
        twin = usable(theory, status)
        count = twin.count("seed")
        all_have_one = (count > 0) & (count >= (status == Status.DONE).sum("seed"))
        yield "theory", twin.sum("seed") / count.where(all_have_one)
    if "snapshot" in variable.dims:
        yield "seeds", variable.where(finished(status))  # a diverged run shows how it went wrong
