"""The singular values of a study's table."""

import numpy as np
import xarray as xr

from semdyn.arrays import Array
from semdyn.errors import InputError

_TIED = 1e-9


def spectrum(runs: xr.Dataset) -> Array:
    """The recorded singular values, which all of these runs must share."""
    values = runs["singular_value"].transpose(..., "mode").values.reshape(-1, runs.sizes["mode"])
    values = values[np.isfinite(values).all(axis=1)]
    if not len(values):
        raise InputError("no run of a table has a result. See `semdyn status` for the cause.")
    if not np.allclose(values, values[0], rtol=_TIED, atol=0):
        raise InputError("the study needs one table for all seeds. Use n_features: inf.")
    return np.asarray(values[0])


def blocks(s: Array) -> list[Array]:
    """The positions of each group of tied modes, strongest first, without the null ones."""
    live = np.flatnonzero(s > _TIED * s[0])
    return np.split(live, np.flatnonzero(-np.diff(s[live]) > _TIED * s[0]) + 1)
