"""Writes a dataset as netCDF, also one that is larger than memory."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from dask.array.core import slices_from_chunks
from dask.base import compute

from semdyn.store.files import netcdf_errors, replacing


def write_netcdf(dataset: xr.Dataset, path: Path) -> None:
    """Replace a file whole, even while it is open elsewhere. Lazy variables go chunk by chunk."""
    import netCDF4

    # Given them all at once, dask may load every chunk for one variable and keep it for the next.
    alike: dict[Hashable, list[xr.DataArray]] = defaultdict(list)
    for variable in dataset.values():
        if variable.chunks is not None:
            alike[variable.dims, variable.chunks].append(variable)
    at_hand = dataset.drop_vars([each.name for same in alike.values() for each in same])
    no_fill = {name: {"_FillValue": None} for name in dataset.coords}
    with replacing(path) as temporary, netcdf_errors(temporary):
        at_hand.to_netcdf(temporary, engine="netcdf4", encoding=no_fill)
        with netCDF4.Dataset(temporary, "a") as file:
            for same in alike.values():
                _append(file, same)


def _append(file: Any, variables: Sequence[xr.DataArray]) -> None:
    """Write variables of equal chunks together, so a mean and its interval read seeds once."""
    targets, first = [_declared(file, variable) for variable in variables], variables[0].data
    places = slices_from_chunks(first.chunks)
    for index, place in zip(np.ndindex(first.numblocks), places, strict=True):
        parts = compute(*(each.data.blocks[index] for each in variables), scheduler="synchronous")
        for target, part in zip(targets, parts, strict=True):
            target[place] = part


def _declared(file: Any, variable: xr.DataArray) -> Any:
    for dim in variable.sizes.keys() - file.dimensions.keys():
        file.createDimension(dim, variable.sizes[dim])
    fill = np.nan if variable.dtype.kind == "f" else None
    target = file.createVariable(variable.name, variable.dtype, variable.dims, fill_value=fill)
    target.setncatts(variable.attrs)
    if labels := [str(name) for name in variable.coords if name not in variable.dims]:
        target.coordinates = " ".join(labels)
    return target
