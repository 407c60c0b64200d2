"""What the figures of attention.yaml, routing.yaml and double_descent.yaml show."""

import xarray as xr

from semdyn import theory


def lag(runs: xr.Dataset) -> xr.DataArray:
    """How many times longer attention needs for half of its last dimension than of its first."""
    half = runs.time.where(runs.dimension_learned >= 0.5).min("snapshot")
    return half.max("dimension", skipna=False) / half.min("dimension")


def transfers(runs: xr.Dataset) -> xr.DataArray:
    """Whether the untrained routes have lost 99% of their error."""
    return runs.final_test_loss < 0.01 * runs.test_loss.isel(snapshot=0)


def test_error(runs: xr.Dataset) -> xr.DataArray:
    return 2 * runs.test_loss / runs.n_test_examples


def stopped_early(runs: xr.Dataset) -> xr.DataArray:
    return 2 * runs.least_test_loss / runs.n_test_examples


def large_limit(runs: xr.Dataset) -> xr.DataArray:
    """The test error that a regression tends to as its dimensions and examples grow together."""
    time, alpha = runs.time.isel(snapshot=-1).compute(), runs.n_examples / runs.n_dimensions
    error: xr.DataArray = xr.apply_ufunc(theory.regression_test_error, time, alpha, runs.noise)
    return error
