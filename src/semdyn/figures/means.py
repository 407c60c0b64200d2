"""The numbers that figures show: means over seeds, with their intervals and their theory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.store.block import Status
from semdyn.summary.seed_means import FLAG, Estimate, ended, finished, is_flag, over_seeds, usable

# Larger values are dropped. A diverging run reaches them, and their squares would overflow.
_LARGEST = 1e150


@dataclass(frozen=True, eq=False)
class Means:
    """A variable's means over seeds, and what is drawn beside them, as arrays of one shape.

    Indexing selects from all arrays at once.
    """

    x: Array
    mean: Array
    low: Array  # the ends of the mean's interval
    high: Array
    minimum: Array  # the range of the seeds' values; 0 and 1 for a boolean
    maximum: Array
    count: Array  # the number of seeds that have a value
    runs: Array  # the number of seeds that have ended, and so should have one
    theory: Array
    binomial: Array  # 1 where the mean is a share of runs
    diverged: Array  # where all runs diverged, the values of the first; NaN elsewhere

    @classmethod
    def of(
        cls,
        values: xr.DataArray,
        dims: Sequence[str],
        x: xr.DataArray,
        theory: xr.DataArray | None = None,
        status: xr.DataArray | None = None,
    ) -> Self:
        """Average a variable over `seed`, if it has that dimension.

        The arrays lie along `dims`, with length 1 for a dimension that `values` lacks. `x` gives
        the positions along the last of them. Without a `status`, all runs count as done.
        """
        seed_dims = ["seed"] if "seed" in values.dims else []
        runs = xr.DataArray(values.sizes.get("seed", 1))
        if status is not None and seed_dims:
            runs = ended(status).sum("seed")

        diverged = xr.DataArray(np.nan)
        if status is not None and set(status.dims) <= set(values.dims):
            diverged = _first_diverged(values, status)
            # A single run enters no mean, so it is shown even if it diverged.
            values = usable(values, status) if seed_dims else values.where(finished(status))

        estimate = seed_estimate(values)
        binomial = is_flag(values)
        fields = {
            "x": x,
            "mean": estimate.mean,
            "low": estimate.low,
            "high": estimate.high,
            "minimum": xr.DataArray(0) if binomial else values.min(seed_dims),
            "maximum": xr.DataArray(1) if binomial else values.max(seed_dims),
            "count": estimate.count,
            "runs": runs,
            "theory": xr.DataArray(np.nan) if theory is None else theory_mean(theory, status),
            "binomial": xr.DataArray(binomial),
            "diverged": diverged,
        }
        sizes = {dim: values.sizes.get(dim, 1) for dim in dims}
        if dims[-1] in x.dims:
            sizes[dims[-1]] = x.sizes[dims[-1]]
        return cls(**{name: _fitted(field.variable, sizes) for name, field in fields.items()})

    @classmethod
    def concatenate(cls, several: Sequence[Self], axis: int) -> Self:
        """Join means along an axis on which each has length 1."""
        fields = zip(*(vars(means).values() for means in several), strict=True)
        return cls(*(np.concatenate(np.broadcast_arrays(*arrays), axis) for arrays in fields))

    def reshape(self, *shape: int) -> Self:
        return type(self)(*(array.reshape(shape) for array in vars(self).values()))

    def transposed(self) -> Self:
        return type(self)(*(array.T for array in vars(self).values()))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(array[index] for array in vars(self).values()))

    @property
    def curve(self) -> Array:
        """The values of a curve over time: the mean, or a diverged run where there is none."""
        return np.where(self.count > 0, self.mean, self.diverged)

    @property
    def incomplete(self) -> Array:
        """Which means leave out seeds that gave no value, such as those that never crossed."""
        return np.asarray((self.count > 0) & (self.count < self.runs))


def seed_estimate(variable: xr.DataArray) -> Estimate:
    """Return the mean over seeds with its interval. `variable` may lack `seed`, or be infinite."""
    values = _drawable(variable)
    if "seed" not in values.dims:
        values = values.expand_dims("seed")
    return over_seeds(values)


def mean_over_seeds(variable: xr.DataArray) -> xr.DataArray:
    """Return only the mean of `seed_estimate`, which is much quicker."""
    values = _drawable(variable)
    return values.mean("seed") if "seed" in values.dims else values


def theory_mean(theory: xr.DataArray, status: xr.DataArray | None) -> xr.DataArray:
    """Return the theory's mean over the runs that are done, or NaN if one of them has no theory."""
    if "seed" not in theory.dims:
        return _drawable(theory)
    runs: xr.DataArray | int = theory.sizes["seed"]
    if status is not None:
        theory = usable(theory, status)
        runs = (status == Status.DONE).sum("seed")
    theory = _drawable(theory)
    return theory.mean("seed").where(theory.count("seed") >= runs)


def broadcast(variable: xr.Variable, sizes: Mapping[str, int]) -> Array:
    """Return a variable's values along the given dimensions, repeated along those that it lacks."""
    return np.asarray(variable.set_dims(sizes).values)  # type: ignore[no-untyped-call]


def _fitted(variable: xr.Variable, sizes: Mapping[str, int]) -> Array:
    """Broadcast to `sizes`, after taking the first position of each dimension that does not fit."""
    first = {dim: 0 for dim, size in variable.sizes.items() if sizes.get(str(dim)) != size}
    return broadcast(variable.isel(first), sizes).astype(float)


def _drawable(variable: xr.DataArray) -> xr.DataArray:
    """Return a variable as floats without coordinates, with NaN for values too large to draw."""
    values = variable.values.astype(float)
    values = np.where(np.abs(values) < _LARGEST, values, np.nan)
    attrs = FLAG if variable.dtype == bool else variable.attrs
    return xr.DataArray(values, dims=variable.dims, attrs=attrs)


def _first_diverged(values: xr.DataArray, status: xr.DataArray) -> xr.DataArray:
    """Return the values of the first diverged run, at each point where no run is done."""
    diverged = status == Status.DIVERGED
    if "seed" not in status.dims or values.dtype == bool or not diverged.any():
        return xr.DataArray(np.nan)
    diverged = diverged & ~(status == Status.DONE).any("seed")
    first = diverged & (diverged.cumsum("seed") == 1)
    return _drawable(values.where(first)).sum("seed", min_count=1)
