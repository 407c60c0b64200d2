"""Writes a results dataset as netCDF, CSV or Parquet, a chunk at a time."""

import json
import math
import shutil
from collections.abc import Hashable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import xarray as xr

from semdyn.errors import InputError
from semdyn.store.files import replacing
from semdyn.summary.netcdf import write_netcdf
from semdyn.summary.trajectories import chunk_shape

SUFFIXES = (".nc", ".nc4", ".csv", ".parquet")
MAX_BYTES = 1e12
ROWS_PER_CHUNK = 200_000
# The dimensions of a table's rows, beside the sweep's own, unless the user names variables.
USUAL_DIMS = {"seed", "snapshot", "mode", "category"}
# A spreadsheet would run a cell that begins like this.
_FORMULA = r"^(?=[=+\-@\t\r])"


def check_target(path: Path) -> None:
    """Refuse a file that could not be written, before any work is done."""
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise InputError(f"--to {path}: name a file that ends in .nc, .csv or .parquet.")


def beyond_rows(dataset: xr.Dataset, axes: Sequence[str], path: Path) -> list[str]:
    """The variables that would multiply a table's rows by dimensions of their own."""
    if path.suffix.lower().startswith(".nc"):
        return []
    return [str(name) for name, v in dataset.items() if not {*v.dims} <= {*axes, *USUAL_DIMS}]


def export(dataset: xr.Dataset, path: Path) -> None:
    """Replace `path` whole, in the format that its suffix names."""
    if path.suffix.lower().startswith(".nc"):
        _check_size(dataset.nbytes, path)
        write_netcdf(dataset, path)
        return
    import pyarrow
    import pyarrow.csv
    import pyarrow.parquet

    dims = list(dict.fromkeys(dim for variable in dataset.values() for dim in variable.dims))
    varying = [name for name, c in dataset.coords.items() if c.dims and {*c.dims} <= {*dims}]
    dataset = dataset.drop_vars([name for name in dataset.coords if name not in varying])
    _check_size(8 * math.prod(dataset.sizes[dim] for dim in dims) * len(dataset.variables), path)
    as_text = path.suffix.lower() == ".csv"
    tables = (
        pyarrow.Table.from_pandas(_escaped(frame) if as_text else frame, preserve_index=False)
        for frame in _frames(dataset, dims)
    )
    first = next(tables)
    about = {"semdyn": json.dumps({name: str(value) for name, value in dataset.attrs.items()})}
    kind = pyarrow.csv.CSVWriter if as_text else pyarrow.parquet.ParquetWriter
    with replacing(path) as temporary, kind(temporary, first.schema.with_metadata(about)) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _frames(dataset: xr.Dataset, dims: Sequence[Hashable]) -> Iterator[Any]:
    """One row for each combination of `dims`, in order, in frames of bounded length."""
    shape = chunk_shape([dataset.sizes[dim] for dim in dims], ROWS_PER_CHUNK)
    steps = dict(zip(dims, shape, strict=True))
    columns = [*dims, *(c for c in dataset.coords if c not in dims), *dataset.data_vars]
    for corner in product(*(range(0, dataset.sizes[dim], steps[dim]) for dim in dims)):
        part = {dim: slice(low, low + steps[dim]) for dim, low in zip(dims, corner, strict=True)}
        chunk = dataset.isel(part).compute(scheduler="synchronous")
        yield chunk.to_dataframe(dim_order=dims).reset_index()[columns]


def _escaped(frame: Any) -> Any:
    """The frame with a ' before each name that a spreadsheet would run as a formula."""
    for column in frame.select_dtypes(exclude=["number", "bool"]):
        frame[column] = frame[column].astype(object).str.replace(_FORMULA, "'", regex=True)
    return frame


def _check_size(size: float, path: Path) -> None:
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if size > (room := min(MAX_BYTES, shutil.disk_usage(folder).free)):
        raise InputError(
            f"--to {path}: the file would take about {size / 1e9:,.1f} GB, and there is room for "
            f"{room / 1e9:,.1f}. Choose less with --where, --variables or --reduce."
        )
