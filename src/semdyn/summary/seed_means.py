"""Means over seeds and their intervals, as tables, figures and estimates all compute them.

An interval is cut to the range of values that its variable can take.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from semdyn.intervals import CONFIDENCE, UPPER, binomial_interval
from semdyn.measures import Variable
from semdyn.store.block import Status

# The attributes of a variable that is 0 or 1 for each run, and whose mean is a share of runs.
FLAG = {"flag_values": np.array([0.0, 1.0]), "flag_meanings": "no yes"}
_NAMING = [f"naming_{kind}" for kind in ("correct", "superordinate", "wrong", "omitted")]
SHARES = (
    *("item_overlap", "feature_overlap", "transition_ratio", "mds_share", "shared_share"),
    *(prefix + name for prefix in ("", "final_") for name in _NAMING),
)
_COSINES = ("alignment", "agreement", "rsa")
# The last words of the built-in variables that cannot be negative, beside all times.
_SIZES = (
    *("loss", "error", "singular_value", "norm", "distance", "coupling", "gap", "spread"),
    *("count", "illusion", "size", "coherence", "frequency", "epoch"),
)
# These are settled before training begins, so a run that diverges has them as any other does.
_BEFORE_TRAINING = ("time", "epoch", "singular_value", "singular_value_theory")
# The attribute of a variable that some runs lack, because a measure has raised.
MEASURE_FAILED = "measure_failed"
_PARTS = {
    "": "mean over seeds",
    "_low": f"lower end of the mean's {CONFIDENCE:.0%} interval",
    "_high": f"upper end of the mean's {CONFIDENCE:.0%} interval",
    "_partial": "biased mean, over only those seeds that have a value",
    "_count": "seeds with a value",
}


def range_attrs(name: str, variable: Variable) -> dict[str, Any]:
    """Return the attribute `value_range` of a built-in variable, if it has a bound."""
    stem = name.removesuffix("_theory").removesuffix("_svd")
    if stem in SHARES:
        return {"value_range": np.array([0.0, 1.0])}
    if stem.endswith(_COSINES):
        return {"value_range": np.array([-1.0, 1.0])}
    if stem.endswith(_SIZES) or variable.units == "tau":
        return {"value_range": np.array([0.0, math.inf])}
    return {}


def value_range(variable: xr.DataArray) -> tuple[float, float]:
    """Return the least and the largest value that a variable can take."""
    if is_flag(variable):
        return 0.0, 1.0
    least, most = variable.attrs.get("value_range", (-math.inf, math.inf))
    return float(least), float(most)


def is_flag(variable: xr.DataArray) -> bool:
    """Return whether a variable is a yes or a no for each run."""
    return variable.dtype == bool or variable.attrs.get("flag_meanings") == FLAG["flag_meanings"]


@dataclass(frozen=True)
class Estimate:
    """A mean over the seeds whose value is not NaN, with its interval and their count."""

    mean: xr.DataArray
    low: xr.DataArray  # NaN for fewer than two seeds
    high: xr.DataArray
    count: xr.DataArray


def finished(status: xr.DataArray) -> xr.DataArray:
    """Return a mask of the runs that have been trained to their end."""
    return status.isin([Status.DONE, Status.DIVERGED])


def ended(status: xr.DataArray) -> xr.DataArray:
    """Return a mask of the finished and the failed runs. A mean that lacks one is biased."""
    return finished(status) | (status == Status.FAILED)


def usable(variable: xr.DataArray, status: xr.DataArray) -> xr.DataArray:
    """Replace by NaN the value of each run that must not enter a mean.

    Those are the runs that are not done, and those without a finite value. A boolean holds for
    every finished run, so a run that diverged counts as one that has not `converged`.
    """
    if variable.dtype == bool:
        return variable.where(finished(status)).assign_attrs(FLAG)
    runs = finished(status) if variable.name in _BEFORE_TRAINING else status == Status.DONE
    return variable.where(xr.ufuncs.isfinite(variable) & runs).assign_attrs(variable.attrs)


def over_seeds(variable: xr.DataArray) -> Estimate:
    """Return the mean over seeds of a `usable` variable. A lazy variable gives a lazy mean.

    A flag's interval is binomial. Any other is Student's, cut to the variable's range.
    """
    count, total = variable.count("seed"), variable.sum("seed")
    mean, several = total / count.where(count > 0), count.where(count > 1)
    if is_flag(variable):
        low, high = xr.apply_ufunc(
            binomial_interval, total, several, output_core_dims=[[], []], dask="parallelized"
        )
        return Estimate(mean, low, high, count)
    error = np.sqrt(((variable - mean) ** 2).sum("seed") / (several - 1) / count)
    half = error * xr.apply_ufunc(stdtrit, several - 1, UPPER, dask="parallelized")
    least, most = value_range(variable)
    # Rounding can put a mean just outside its range, and the interval must still hold it.
    low = xr.ufuncs.maximum(mean - half, mean.clip(max=least))
    high = xr.ufuncs.minimum(mean + half, mean.clip(min=most))
    return Estimate(mean, low, high, count)


def identifiers(dataset: xr.Dataset) -> list[str]:
    """Return the variables that point at an item, a feature or a group, and so have no mean."""
    names = {str(name): v.attrs.get("long_name", "") for name, v in dataset.variables.items()}
    return [name for name, words in names.items() if words.startswith("position of")]


def reduced(dataset: xr.Dataset) -> xr.Dataset:
    """Replace each variable by its mean over seeds, and add `_low`, `_high` and `_count`.

    `status` becomes the number of runs of each kind: `runs_done`, `runs_missing` and so on.
    `identifiers` are left out. A new name that the dataset already has gets `_over_seeds` added.

    Where some runs have diverged, failed or ended without a value, as when the slow ones never
    cross, the mean of the others is biased. It goes to `_partial`, and the plain mean is NaN. A
    lazy variable has a `_partial` only if runs diverged or failed, or its measure failed: finding
    other gaps would mean reading it twice.
    """
    status, result = dataset["status"], {}

    def add(name: str, array: xr.DataArray, long_name: str, units: str) -> None:
        result[name] = array.drop_attrs(deep=False).assign_attrs(long_name=long_name, units=units)

    def unused(name: str) -> str:
        while name in dataset.variables or name in result:
            name += "_over_seeds"
        return name

    counts = {flag: (status == flag).sum("seed") for flag in Status}
    for flag, count in counts.items():
        add(unused(f"runs_{flag.name.lower()}"), count, f"number of {flag.name.lower()} runs", "1")
    runs = ended(status).sum("seed")
    some_diverged = bool(((counts[Status.DIVERGED] > 0) & (counts[Status.DONE] > 0)).any())
    some_failed = bool(((counts[Status.FAILED] > 0) & finished(status).any("seed")).any())
    for name, variable in dataset.drop_vars(["status", *identifiers(dataset)]).items():
        if "seed" not in variable.dims:
            result[str(name)] = variable
            continue
        over = over_seeds(usable(variable, status))
        parts = {"": over.mean, "_low": over.low, "_high": over.high}
        incomplete = (over.count > 0) & (over.count < runs)
        parts = {suffix: part.where(~incomplete) for suffix, part in parts.items()}
        if variable.chunks is None:
            has_partial = bool(incomplete.any())
        else:
            diverged = some_diverged and name not in _BEFORE_TRAINING
            has_partial = diverged or some_failed or MEASURE_FAILED in variable.attrs
        if has_partial:
            parts["_partial"] = over.mean.where(incomplete)
        for suffix, part in (parts | {"_count": over.count}).items():
            units = "1" if suffix == "_count" else variable.attrs["units"]
            long_name = f"{variable.attrs['long_name']}: {_PARTS[suffix]}"
            add(unused(f"{name}{suffix}") if suffix else str(name), part, long_name, units)
    return xr.Dataset(result, dataset.drop_dims("seed").coords, dataset.attrs)
