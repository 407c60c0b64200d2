"""Reads and writes datasets as netCDF files, even those larger than memory or mostly empty."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr
from dask.array.core import slices_from_chunks
from dask.base import compute

from semdyn.arrays import Array
from semdyn.store.block import Status
from semdyn.store.files import netcdf_errors, replacing
from semdyn.summary.trajectories import chunk_shape
from semdyn.sweep.sweep import NEARLY_FULL

# A dataset with many empty cells is stored in compressed tiles of this many numbers. A tile that
# is all NaN is not stored at all, and reads as NaN.
TILE = 8192
_COMPRESSED = {"zlib": True, "complevel": 4, "shuffle": False}


def read_netcdf(path: Path) -> xr.Dataset:
    """Load a file as it is now. Given a path, xarray may reuse its handle of a replaced file."""
    with netCDF4.Dataset(path) as file:
        # Unlike this, `xr.load_dataset` takes time in the square of the number of coordinates.
        return xr.decode_cf(xr.backends.NetCDF4DataStore(file)).load()  # type: ignore[no-untyped-call]


def stored_share(dataset: xr.Dataset) -> float:
    """Estimate the share of a dataset's numbers that take space in its file."""
    if "status" in dataset:
        share = dataset["status"].isin([Status.DONE, Status.DIVERGED]).mean().item()
    elif "runs_done" in dataset:  # it is reduced over seeds
        share = (dataset["runs_done"] > 0).mean().item()
    else:
        share = 1.0
    return 1.0 if share >= NEARLY_FULL else float(share)


def write_netcdf(dataset: xr.Dataset, path: Path) -> None:
    """Replace a file atomically, even while it is open elsewhere. Lazy data go chunk by chunk."""
    tiled = stored_share(dataset) < 1
    # Given them all at once, dask may load every chunk for one variable and keep it for the next.
    alike: dict[Hashable, list[xr.DataArray]] = defaultdict(list)
    for variable in dataset.values():
        if variable.chunks is not None:
            alike[variable.dims, variable.chunks].append(variable)
        elif tiled and variable.dtype.kind == "f" and variable.size > TILE:
            alike[variable.name].append(variable)
    in_memory = dataset.drop_vars([each.name for same in alike.values() for each in same])
    encoding: dict[Hashable, dict[str, Any]] = {n: {"_FillValue": None} for n in dataset.coords}
    for name, values in in_memory.variables.items():
        if tiled and values.size > TILE:  # text can be compressed only as an array of letters
            letters = {"dtype": "S1"} if values.dtype.kind in "UO" else {}
            encoding[name] = encoding.get(name, {}) | _COMPRESSED | letters
    # xarray compares each coordinate with all others, and each key of each phase is one. So the
    # scalars are written as variables, and the attribute `coordinates` turns them back.
    scalars = [name for name, values in dataset.coords.variables.items() if not values.dims]
    with replacing(path) as temporary, netcdf_errors(temporary):
        in_memory.reset_coords(scalars).to_netcdf(temporary, engine="netcdf4", encoding=encoding)
        with netCDF4.Dataset(temporary, "a") as file:
            for same in alike.values():
                _append(file, same, tiled)
            for name, variable in dataset.items():
                labels = [str(label) for label in variable.coords if label not in variable.dims]
                if labels:
                    file.variables[str(name)].coordinates = " ".join(labels)


def _append(file: Any, variables: Sequence[xr.DataArray], tiled: bool) -> None:
    """Write variables of equal chunks together, so a mean and its interval read the seeds once."""
    targets, first = [_create_variable(file, each, tiled) for each in variables], variables[0].data
    if isinstance(first, np.ndarray):
        _put(targets[0], tuple(slice(0, size) for size in first.shape), first)
        return
    places = slices_from_chunks(first.chunks)
    for index, place in zip(np.ndindex(first.numblocks), places, strict=True):
        parts = compute(*(each.data.blocks[index] for each in variables), scheduler="synchronous")
        for target, part in zip(targets, parts, strict=True):
            _put(target, place, part)


def _put(target: Any, place: tuple[slice, ...], values: Array) -> None:
    """Write values into their place, and skip the tiles that are all NaN."""
    if target.chunking() == "contiguous" or values.dtype.kind != "f":
        target[place] = values
        return
    for tile in tiles(values.shape, target.chunking()):
        if not np.isnan(values[tile]).all():
            pairs = zip(place, tile, strict=True)
            shifted = tuple(slice(p.start + t.start, p.start + t.stop) for p, t in pairs)
            target[shifted] = values[tile]


def tiles(shape: Sequence[int], steps: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    """Yield the slices of the tiles that cover an array, in C order. Each is at most `steps`."""
    sides = zip(shape, steps, strict=True)
    return product(
        *([slice(n, min(n + step, size)) for n in range(0, size, step)] for size, step in sides)
    )


def _create_variable(file: Any, variable: xr.DataArray, tiled: bool) -> Any:
    for dim in variable.sizes.keys() - file.dimensions.keys():
        file.createDimension(dim, variable.sizes[dim])
    how: dict[str, Any] = {"fill_value": np.nan if variable.dtype.kind == "f" else None}
    if tiled:
        how |= _COMPRESSED | {"chunksizes": chunk_shape(variable.shape, TILE)}
    target = file.createVariable(variable.name, variable.dtype, variable.dims, **how)
    target.setncatts(variable.attrs)
    return target
