"""Writes a results dataset as netCDF, CSV, Parquet or a workbook, a chunk at a time."""

import io
import json
import math
import re
import sys
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import xarray as xr

from semdyn.errors import InputError
from semdyn.planning.plan import free_bytes
from semdyn.store.outputs import check_output, output
from semdyn.summary.netcdf import stored_share, tiles, write_netcdf
from semdyn.summary.trajectories import chunk_shape

SUFFIXES = (".nc", ".nc4", ".csv", ".parquet", ".xlsx")
MAX_BYTES = 1e12
ROWS_PER_CHUNK = 200_000
# What a sheet of Excel holds: rows below its header, and the whole numbers that keep their digits.
MAX_SHEET_ROWS, MAX_SHEET_NUMBER = 2**20 - 1, 10**15 - 1
# The dimensions of a table's rows, beside the sweep's own, unless the user names variables.
USUAL_DIMS = {"seed", "snapshot", "mode", "category"}
# A spreadsheet would run a cell that begins like this.
_FORMULA = r"^(?=[=+\-@\t\r])"
# What a workbook's XML cannot hold, and the _ of text that looks like its escape for that.
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_LESS = "Choose less with --where, --variables or --reduce"


def check_target(path: Path) -> None:
    """Refuse a file that could not be written, before any work is done."""
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise InputError(f"--to {path}: name a file that ends in .nc, .csv, .xlsx or .parquet.")
    check_output(path)


def beyond_rows(dataset: xr.Dataset, axes: Sequence[str], path: Path) -> list[str]:
    """Return the variables whose own dimensions would multiply the rows of an exported table."""
    if path.suffix.lower().startswith(".nc"):
        return []
    return [str(name) for name, v in dataset.items() if not {*v.dims} <= {*axes, *USUAL_DIMS}]


def export(dataset: xr.Dataset, path: Path) -> None:
    """Write a dataset to `path` atomically, in the format that its suffix names."""
    suffix = path.suffix.lower()
    if suffix.startswith(".nc"):
        _check_size(dataset.nbytes * stored_share(dataset), path)
        check_output(path)
        write_netcdf(dataset, path)
        return
    dims = list(dict.fromkeys(dim for variable in dataset.values() for dim in variable.dims))
    varying = [name for name, c in dataset.coords.items() if c.dims and {*c.dims} <= {*dims}]
    dataset = dataset.drop_vars([name for name in dataset.coords if name not in varying])
    rows = math.prod(dataset.sizes[dim] for dim in dims)
    _check_size(8 * rows * len(dataset.variables), path)
    if suffix == ".xlsx" and rows > MAX_SHEET_ROWS:
        raise InputError(
            f"--to {path}: the table has {rows:,} rows, and a sheet holds {MAX_SHEET_ROWS:,}. "
            f"{_LESS}, or pull a .csv."
        )
    with output(path) as temporary:
        if suffix == ".parquet":
            _write_parquet(_frames(dataset, dims), temporary, dataset.attrs)
        elif suffix == ".csv":
            _write_csv(_frames(dataset, dims), temporary)
        else:
            _write_workbook(_frames(dataset, dims), temporary)


def _frames(dataset: xr.Dataset, dims: Sequence[Hashable]) -> Iterator[Any]:
    """Yield data frames of bounded length, with one row for each combination of `dims`."""
    shape = [dataset.sizes[dim] for dim in dims]
    columns = [*dims, *(c for c in dataset.coords if c not in dims), *dataset.data_vars]
    for tile in tiles(shape, chunk_shape(shape, ROWS_PER_CHUNK)):
        chunk = dataset.isel(dict(zip(dims, tile, strict=True))).compute(scheduler="synchronous")
        if dims:
            yield chunk.to_dataframe(dim_order=dims).reset_index()[columns]
        else:  # the means of a single point
            yield chunk.expand_dims("run").to_dataframe()[columns]


def _write_parquet(frames: Iterable[Any], path: Path, attrs: dict[Any, Any]) -> None:
    import pyarrow.parquet

    tables = (pyarrow.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables)
    about = {"semdyn": json.dumps({name: str(value) for name, value in attrs.items()})}
    with pyarrow.parquet.ParquetWriter(path, first.schema.with_metadata(about)) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _write_csv(frames: Iterable[Any], path: Path) -> None:
    import pyarrow.csv

    with path.open("wb") as file:
        for number, frame in enumerate(frames):
            table = pyarrow.Table.from_pandas(escaped(frame), preserve_index=False)
            options = pyarrow.csv.WriteOptions(include_header=number == 0)
            text = io.BytesIO()
            pyarrow.csv.write_csv(table, text, options)
            # R reads `true` as text. pyarrow quotes all text, so outside quotes it is a boolean.
            parts = text.getvalue().split(b'"')
            parts[::2] = [
                p.replace(b"true", b"TRUE").replace(b"false", b"FALSE") for p in parts[::2]
            ]
            file.write(b'"'.join(parts))


def escaped(frame: Any) -> Any:
    """Put a ' before each text that a spreadsheet would run as a formula. Changes the frame."""
    for column in frame.select_dtypes(exclude=["number", "bool"]):
        frame[column] = frame[column].astype(object).str.replace(_FORMULA, "'", regex=True)
    return frame


def _write_workbook(frames: Iterable[Any], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("results")
    sheet.freeze_panes = "A2"

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            if math.isnan(value):
                return None
            if abs(value) <= (MAX_SHEET_NUMBER if isinstance(value, int) else sys.float_info.max):
                return value
        text = WriteOnlyCell(sheet, _NOT_XML.sub(lambda at: f"_x{ord(at[0]):04X}_", str(value)))
        text.data_type = "s"  # also if it reads =1+1 or #N/A
        return text

    for number, frame in enumerate(frames):
        if number == 0:
            sheet.append(list(map(cell, frame.columns)))
        for row in frame.itertuples(index=False, name=None):
            sheet.append(list(map(cell, row)))
    book.save(path)


def _check_size(size: float, path: Path) -> None:
    available = min(MAX_BYTES, free_bytes(path))
    if size > available:
        raise InputError(
            f"--to {path}: the file would take about {size / 1e9:,.1f} GB, and there is room for "
            f"{available / 1e9:,.1f}. {_LESS}."
        )
