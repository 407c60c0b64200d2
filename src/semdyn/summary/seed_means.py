"""Means over seeds, with their intervals."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from semdyn.store.block import Status

CONFIDENCE = 0.95
_FINISHED = [Status.DONE, Status.DIVERGED]
_PARTS = {
    "": "mean over seeds",
    "_low": f"lower end of the mean's {CONFIDENCE:.0%} interval",
    "_high": f"upper end of the mean's {CONFIDENCE:.0%} interval",
    "_partial": "biased mean, over only those finished seeds that have a value",
    "_count": "seeds with a value",
}


@dataclass(frozen=True)
class Estimate:
    """A mean over the seeds whose value is not NaN, with its interval and their count."""

    mean: xr.DataArray
    low: xr.DataArray  # Student's interval for the mean; NaN for fewer than two seeds
    high: xr.DataArray
    count: xr.DataArray


def over_seeds(variable: xr.DataArray) -> Estimate:
    """A variable's mean over seeds. That of a lazy variable is lazy."""
    count = variable.count("seed")
    mean = variable.sum("seed") / count.where(count > 0)
    freedom = (count - 1).where(count > 1)
    error = np.sqrt(((variable - mean) ** 2).sum("seed") / freedom / count)
    half = error * xr.apply_ufunc(stdtrit, freedom, (1 + CONFIDENCE) / 2, dask="parallelized")
    return Estimate(mean, mean - half, mean + half, count)


def identifiers(dataset: xr.Dataset) -> list[str]:
    """The variables that point at an item, a feature or a group, and so have no mean."""
    return [str(n) for n, v in dataset.items() if v.attrs["long_name"].startswith("position of")]


def reduced(dataset: xr.Dataset) -> xr.Dataset:
    """Each variable's mean over seeds under its own name, beside `_low`, `_high` and `_count`.

    `status` becomes the number of runs of each kind: `runs_done`, `runs_missing` and so on.
    `identifiers` are left out. Where only some finished runs have a value, as when the slow ones
    never cross, their mean is biased: it goes to `_partial`, and the plain mean is NaN. That
    holds for the summary; a time series has only its `_count`.
    """
    status, result = dataset["status"], {}
    for flag in Status:
        attrs = {"long_name": f"number of {flag.name.lower()} runs", "units": "1"}
        result[f"runs_{flag.name.lower()}"] = _labelled((status == flag).sum("seed"), attrs)
    finished = result["runs_done"] + result["runs_diverged"]
    for name, variable in dataset.drop_vars(["status", *identifiers(dataset)]).items():
        if "seed" not in variable.dims:
            result[str(name)] = variable
            continue
        flags = variable.dtype == bool  # False also stands for no result
        over = over_seeds(variable.where(status.isin(_FINISHED)) if flags else variable)
        parts = {"": over.mean, "_low": over.low, "_high": over.high}
        if variable.chunks is None and (some := (over.count > 0) & (over.count < finished)).any():
            parts = {suffix: part.where(~some) for suffix, part in parts.items()}
            parts["_partial"] = over.mean.where(some)
        for suffix, part in (parts | {"_count": over.count}).items():
            units = "1" if suffix == "_count" else variable.attrs["units"]
            attrs = {
                "long_name": f"{variable.attrs['long_name']}: {_PARTS[suffix]}",
                "units": units,
            }
            result[f"{name}{suffix}"] = _labelled(part, attrs)
    return xr.Dataset(result, dataset.drop_dims("seed").coords, dataset.attrs)


def _labelled(array: xr.DataArray, attrs: dict[str, str]) -> xr.DataArray:
    return array.drop_attrs(deep=False).assign_attrs(attrs)
