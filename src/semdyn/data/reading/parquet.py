"""The cells of a Parquet file, so that it can have any layout that a text file can."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from semdyn.data.limits import check_cells
from semdyn.data.reading.cells import BLOCK_CHARACTERS, JOINT, Cells, Strings
from semdyn.data.reading.options import Options


class _ParquetCells(Cells):
    def place(self, row: int, column: int | None = None) -> str:
        where = f"row {self.lines[row]}" if self.lines[row] else "the header"
        return where + ("" if column is None else f", column {column + 1}")


def read_parquet(path: Path, options: Options) -> Cells:
    """The columns' names, and then the rows. An index that pandas stored comes first."""
    with pq.ParquetFile(path) as file:
        check_cells(path.name, file.metadata.num_rows, file.metadata.num_columns)
        table = file.read().flatten()
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    columns = sorted(
        zip(table.column_names, table.columns, strict=True), key=lambda c: c[0] not in index
    )
    lengths = [_length(column) for _, column in columns]
    headings: list[str] = []
    for (name, _), length in zip(columns, lengths, strict=True):
        plain = "" if name.startswith("__index_level_") else name
        headings += [f"{name} {at + 1}" for at in range(length)] or [plain]
    check_cells(path.name, len(table), len(headings))

    def records() -> Iterator[str]:
        step = max(1000, BLOCK_CHARACTERS // len(headings))
        for start in range(0, len(table), step):
            parts = (column.slice(start, step) for _, column in columns)
            yield from pc.binary_join_element_wise(
                *map(_spelled, parts, lengths), JOINT
            ).to_pylist()

    header = [(0, JOINT.join(headings))] if options.header else []
    return _ParquetCells.from_records(chain(header, enumerate(records(), 1)), path.name, None)


def _length(column: Any) -> int:
    """The length of a column's lists of numbers, such as embeddings; 0 unless all agree."""
    if not (hasattr(column.type, "value_field") and pa.types.is_primitive(column.type.value_type)):
        return 0
    lengths = pc.list_value_length(column).unique().to_pylist()
    return int(lengths[0] or 0) if len(lengths) == 1 else 0


def _spelled(column: Any, length: int = 0) -> Strings:
    """Each row's cell or cells as text, from which every number is read back exactly."""
    if length:
        entries = _spelled(pc.list_flatten(column)).combine_chunks()
        rows = pa.ListArray.from_arrays(range(0, len(entries) + 1, length), entries)
        return pc.binary_join(rows, JOINT)
    if pa.types.is_floating(column.type):
        column = column.cast(pa.float64())
    try:
        texts = column.cast(pa.string())
    except pa.ArrowException:  # pictures, records and the like, which `omit_columns` can leave out
        return pa.repeat(str(column.type), len(column))
    # A row of blanks would be left out, and a row of missing numbers must not be.
    return texts.fill_null("NA" if pa.types.is_primitive(column.type) else "")
