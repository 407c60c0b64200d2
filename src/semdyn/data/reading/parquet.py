"""The cells of a Parquet file, so that it can have any layout that a text file can."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from semdyn.data.limits import PART, check_cells, check_memory
from semdyn.data.reading.cells import BLOCK_CHARACTERS, JOINT, Cells, Strings, check_ahead
from semdyn.data.reading.options import Options

_VALUE_BYTES = 12  # for a value while Arrow decodes it, and as a short text


class _ParquetCells(Cells):
    def place(self, row: int, column: int | None = None) -> str:
        where = f"row {self.lines[row]}" if self.lines[row] else "the header"
        return where + ("" if column is None else f", column {column + 1}")


def read_parquet(path: Path, options: Options) -> Cells:
    """The columns' names, and then the rows. An index that pandas stored comes first."""
    metadata = pq.read_metadata(path)
    _refuse_huge(path.name, metadata, options)
    # Text stays in its dictionary, as in the file, until it is known to fit.
    text = [c.path for c in metadata.schema if c.physical_type == "BYTE_ARRAY" and c.name == c.path]
    with pq.ParquetFile(path, metadata=metadata, read_dictionary=text) as file:
        table = file.read().flatten()
    check_memory(sum(map(_text_bytes, table.columns)), f"{path.name} holds too much text", PART)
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
        step = max(BLOCK_CHARACTERS // len(headings), 1000 if len(columns) > 100 else 1)
        for start in range(0, len(table), step):
            parts = (column.slice(start, step) for _, column in columns)
            yield from pc.binary_join_element_wise(
                *map(_spelled, parts, lengths), JOINT
            ).to_pylist()

    header = [(0, JOINT.join(headings))] if options.header else []
    return _ParquetCells.from_records(chain(header, enumerate(records(), 1)), path.name, None)


def _refuse_huge(source: str, metadata: Any, options: Options) -> None:
    """Judge a file by its footer, which counts every entry of a list."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    cells, rows = sum(chunk.num_values for chunk in chunks), metadata.num_rows
    loaded = max(_VALUE_BYTES * cells, sum(chunk.total_uncompressed_size for chunk in chunks))
    check_ahead(source, rows, cells // max(rows, 1), loaded, options)


def _text_bytes(column: Any) -> int:
    """The length of a dictionary's text once it is written out in every row; else 0."""
    if not pa.types.is_dictionary(column.type):
        return 0
    if column.type.value_type not in (pa.string(), pa.binary()):
        return 0
    lengths = (pc.binary_length(chunk.dictionary).take(chunk.indices) for chunk in column.chunks)
    return sum(pc.sum(each).as_py() or 0 for each in lengths)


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
