"""Means over seeds, with their intervals."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from semdyn.store.block import Status

CONFIDENCE = 0.95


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


def reduced(dataset: xr.Dataset) -> xr.Dataset:
    """Each variable's mean over seeds under its own name, beside `_low`, `_high` and `_count`.

    `status` becomes the number of runs of each kind: `runs_done`, `runs_missing` and so on.
    """
    status, result = dataset["status"], {}
    for flag in Status:
        attrs = {"long_name": f"number of {flag.name.lower()} runs", "units": "1"}
        result[f"runs_{flag.name.lower()}"] = _labelled((status == flag).sum("seed"), attrs)
    for name, variable in dataset.drop_vars("status").items():
        if "seed" not in variable.dims:
            result[str(name)] = variable
            continue
        flags = variable.dtype == bool  # False also stands for no result
        estimate = over_seeds(variable.where(status == Status.DONE) if flags else variable)
        for suffix, part, meaning in (
            ("", estimate.mean, "mean over seeds"),
            ("_low", estimate.low, f"lower end of the mean's {CONFIDENCE:.0%} interval"),
            ("_high", estimate.high, f"upper end of the mean's {CONFIDENCE:.0%} interval"),
            ("_count", estimate.count, "seeds with a value"),
        ):
            units = "1" if suffix == "_count" else variable.attrs["units"]
            attrs = {"long_name": f"{variable.attrs['long_name']}: {meaning}", "units": units}
            result[f"{name}{suffix}"] = _labelled(part, attrs)
    return xr.Dataset(result, dataset.drop_dims("seed").coords, dataset.attrs)


def _labelled(array: xr.DataArray, attrs: dict[str, str]) -> xr.DataArray:
    return array.drop_attrs(deep=False).assign_attrs(attrs)
