"""The formats that are read, by suffix, and the cells of workbooks and Parquet files."""

import os
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semdyn.arrays import Array
from semdyn.data.limits import USE_LESS_DATA, check_cells, check_memory
from semdyn.data.reading.cells import (
    BLOCK_SIZE,
    JOINT,
    Cells,
    Strings,
    check_estimate,
    is_value,
    split_records,
)
from semdyn.data.reading.names import locate, tidy
from semdyn.data.reading.options import Options
from semdyn.data.reading.text import SAMPLE_BYTES, SAMPLE_ROWS, read_text
from semdyn.errors import InputError, keyed

WORKBOOKS = {".xlsx", ".xlsm"}
PARQUET = {".parquet", ".pq"}
MATRIX_MARKET = {".mtx", ".mm"}
MATRICES = {".mat", ".npy", ".npz", ".nc", ".nc4", ".cdf", *MATRIX_MARKET}
PACKED = {".gz", ".bz2", ".xz", ".zip"}
UNSUPPORTED = {
    *(".xls", ".xlsb", ".ods", ".numbers", ".json", ".feather", ".h5", ".hdf5"),
    *(".pkl", ".pickle", ".pt", ".rds", ".rda", ".rdata", ".sav", *PACKED),
}
_XML_BYTES = 4  # of memory, for each byte of the parts that openpyxl loads whole
_PARQUET_BYTES = 12  # for a value while Arrow decodes it


def read_cells(path: Path, options: Options, names: Collection[str] = ()) -> Cells:
    """Read a text file, a sheet or Parquet. A sheet that holds one of `names` is preferred."""
    suffix = path.suffix.lower()
    if suffix in UNSUPPORTED | MATRICES:
        fix = "Unpack it first." if suffix in PACKED else "Save the table as CSV or .xlsx."
        raise InputError(f"{path.name}: {path.suffix} files are not read here. {fix}", key="path")
    check_file(path)
    if suffix in WORKBOOKS:
        with reporting_damage(path):
            return _read_workbook(path, options, names)
    if suffix in PARQUET:
        with reporting_damage(path):
            return _read_parquet(path, options)
    return read_text(path, options)


def resolve(path: Path | str, folder: Path) -> Path:
    """Resolve a user's path from `folder` or a home. A file's own name may start with a tilde."""
    return folder / os.path.expanduser(path)  # noqa: PTH111


def check_file(path: Path) -> None:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file.", key="path")
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.", key="path") from None


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """Report a damaged binary file, for which the libraries raise errors of every kind."""
    try:
        yield
    except (InputError, MemoryError, ImportError):
        raise
    except Exception as error:
        fault = f"{path.name} is damaged, or is not a {path.suffix} file. Save it again."
        raise InputError(fault, key="path") from error


def _read_workbook(path: Path, options: Options, names: Collection[str]) -> Cells:
    """Read one sheet below `skip_rows`. Formulas give their last computed values."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        sizes = {part.filename: part.file_size for part in archive.infolist()}
        text = sum(size for name, size in sizes.items() if re.search("sharedStrings|styles", name))
    check_memory(
        _XML_BYTES * text, f"{path.name} unpacks to {text / 1e9:,.1f} GB of text", USE_LESS_DATA
    )
    with warnings.catch_warnings():
        # openpyxl warns of styles and extensions that it would lose on saving.
        warnings.filterwarnings("ignore", module="openpyxl")
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs store a wrong extent
                _end_rows_at_last_value(sheet)
            sheet = _choose_sheet(book.worksheets, path.name, options, names)
            source, size = f"{path.name}, sheet {sheet.title}", sizes[sheet._worksheet_path]
            if size > SAMPLE_BYTES:
                with sheet._get_source() as file:
                    xml = file.read(SAMPLE_BYTES)
                rows = max(len(re.findall(rb"[<:]row[ >]", xml)), 1)
                columns = len(re.findall(rb"<(?:\w+:)?(?:v|is)>", xml)) // rows
                check_estimate(source, rows * size // SAMPLE_BYTES, columns, 0, options)
            return split_records(_sheet_records(sheet, options), source, None)


def _end_rows_at_last_value(sheet: Any) -> None:
    """Stop openpyxl from padding each row up to its last formatted cell, of 16,384."""
    padded_row = sheet._get_row

    def row(cells: list[dict[str, Any]], *arguments: Any) -> Any:
        return padded_row([cell for cell in cells if cell["value"] is not None], *arguments)

    sheet._get_row = row


def _choose_sheet(sheets: list[Any], source: str, options: Options, names: Collection[str]) -> Any:
    """Return the sheet that `sheet` names, or else the only one that can hold the table."""
    if options.sheet is not None:
        titles = [sheet.title for sheet in sheets]
        return sheets[locate(options.sheet, titles, "sheet", source, key="sheet")]
    tops = {
        sheet: {cell for row in islice(sheet.values, SAMPLE_ROWS) for cell in row} - {None}
        for sheet in sheets
    }
    columns = {options.item_column, options.feature_column, options.value_column} - {None}
    wanted = {name.casefold() for name in names}

    def holds_data(sheet: Any) -> bool:
        if wanted:
            cells = (cell for row in sheet.values for cell in row if cell is not None)
            return any(tidy(str(cell)).casefold() in wanted for cell in cells)
        # A single sign may be a tick. A sheet of nothing but prose holds notes.
        return any(len(text.strip()) == 1 or is_value(text) for text in map(str, tops[sheet]))

    # Each test narrows the choice, unless no sheet passes it.
    for test in (
        lambda sheet: sheet.sheet_state == "visible",
        lambda sheet: bool(tops[sheet]),
        lambda sheet: columns <= tops[sheet],
        holds_data,
    ):
        if len(sheets) > 1 and any(map(test, sheets)):
            sheets = list(filter(test, sheets))
    if len(sheets) > 1 and tops[sheets[0]]:
        fault = f"{source} has several sheets: {', '.join(sheet.title for sheet in sheets)}. "
        raise InputError(fault + keyed("Name one as `sheet`."), key="sheet")
    return sheets[0]


def _sheet_records(sheet: Any, options: Options) -> Iterator[tuple[int, str]]:
    # True numbers are spelled with the same mark as those that the sheet stores as text.
    mark = "," if options.decimal == "comma" else "."

    def spell(cell: Any) -> str:
        if isinstance(cell, bool):
            return str(cell).upper()
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", mark)
        return "" if cell is None else str(cell)

    for number, row in islice(enumerate(sheet.values, 1), options.skip_rows, None):
        yield number, JOINT.join(map(spell, row)).rstrip()


@dataclass(frozen=True, eq=False)
class ParquetCells(Cells):
    """The cells of a Parquet file. The table is the file's own, and keeps its types.

    Numbers are copied as they are. A cell is spelled as text only when it is asked for as a name,
    or as a sample of the layout. A field that holds equally long lists of numbers counts as one
    column for each entry. The header, if there is one, is line 0.
    """

    headings: list[str]  # one for each column
    lengths: Array  # of each field's lists, or 0
    row_lines: Array

    @cached_property
    def lines(self) -> Array:
        return self.row_lines

    @cached_property
    def widths(self) -> Array:
        return np.full(len(self), len(self.headings))

    @cached_property
    def _top_rows(self) -> list[list[str]]:
        return self._rows(np.arange(min(len(self), SAMPLE_ROWS)))

    def row(self, row: int) -> list[str]:
        return self._top_rows[row] if row < SAMPLE_ROWS else self._rows(np.array([row]))[0]

    def _rows(self, rows: Array) -> list[list[str]]:
        return list(self._spell(rows, np.arange(len(self.headings))).tolist())

    def blocks(self, rows: Array, columns: Array) -> Iterator[tuple[slice, Strings]]:
        for span in _spans(len(rows), len(columns)):
            yield span, pa.array(self._spell(rows[span], columns).ravel(), pa.string())

    def copy_typed(self, rows: Array, columns: Array, values: Array) -> Array:
        typed = np.zeros(len(columns), dtype=bool)
        if not self.lines[rows].all():  # the header is text
            return typed
        for span in _spans(len(rows), len(columns)):
            for part, field in self._fields(self.lines[rows[span]], columns):
                if _is_numeric(field.type):
                    if pa.types.is_decimal(field.type):  # only text gives the nearest float
                        field = field.cast(pa.string())
                    numbers = np.asarray(field.cast(pa.float64(), safe=False))
                    values[span, part] = numbers.reshape(-1, part.stop - part.start)
                    typed[part] = True
        return typed

    def place(self, row: int, column: int | None = None) -> str:
        where = f"row {self.lines[row]}" if self.lines[row] else "the header"
        return where if column is None else f"{where}, column {column + 1}"

    def _spell(self, rows: Array, columns: Array) -> Array:
        """Return a rectangle of cells as Python strings, (row, column)."""
        texts = np.full((len(rows), len(columns)), "", dtype=object)
        columns, lines = columns[columns < len(self.headings)], self.lines[rows]
        texts[lines == 0, : len(columns)] = [self.headings[column].strip() for column in columns]
        for part, field in self._fields(lines[lines > 0], columns):
            texts[lines > 0, part] = np.asarray(_as_text(field)).reshape(-1, part.stop - part.start)
        return texts

    def _fields(self, lines: Array, columns: Array) -> Iterator[tuple[slice, Any]]:
        """Yield the slice of `columns` that each field holds, and its typed cells row by row."""
        starts = np.append(0, np.maximum(self.lengths, 1).cumsum())
        cuts, rows = np.searchsorted(columns, starts), pa.array(lines - 1)
        for at in np.flatnonzero(np.diff(cuts)).tolist():
            part, field = slice(cuts[at], cuts[at + 1]), self.table.column(at).take(rows)
            if self.lengths[at]:
                firsts = self.lengths[at] * np.arange(len(lines))[:, None]
                field = pc.list_flatten(field).take((firsts + columns[part] - starts[at]).ravel())
            yield part, field


def _read_parquet(path: Path, options: Options) -> Cells:
    import pyarrow.parquet as pq

    # The footer counts every entry of a list.
    metadata = pq.read_metadata(path)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    n_cells, n_rows = sum(chunk.num_values for chunk in chunks), metadata.num_rows
    size = max(_PARQUET_BYTES * n_cells, sum(chunk.total_uncompressed_size for chunk in chunks))
    check_estimate(path.name, n_rows, n_cells // max(n_rows, 1), size, options)

    # Text stays in its dictionary, as in the file, until it is known to fit.
    text = [c.path for c in metadata.schema if c.physical_type == "BYTE_ARRAY" and c.name == c.path]
    with pq.ParquetFile(path, metadata=metadata, read_dictionary=text) as file:
        table = file.read().flatten()
    check_memory(
        sum(map(_text_bytes, table.columns)), f"{path.name} holds too much text", USE_LESS_DATA
    )

    # An index that pandas stored comes first.
    index, names = (table.schema.pandas_metadata or {}).get("index_columns", []), table.column_names
    table = table.select(sorted(range(len(names)), key=lambda at: names[at] not in index))
    lengths, headings = np.array([_list_length(field) for field in table.columns]), []
    for name, length in zip(table.column_names, lengths, strict=True):
        if length:
            headings += [f"{name} {at + 1}" for at in range(length)]
        else:
            headings.append("" if name.startswith("__index_level_") else name)
    check_cells(path.name, n_rows, len(headings))

    lines = np.arange(0 if options.header else 1, n_rows + 1)
    cells = ParquetCells(path.name, None, table.combine_chunks(), headings, lengths, lines)
    if not (lengths.any() or any(map(pa.types.is_primitive, table.schema.types))):
        # Empty rows are left out, as in a text file. A row with a missing number is not empty.
        blocks = cells.blocks(np.arange(len(cells)), np.arange(len(headings)))
        filled = [pc.binary_length(strings).to_numpy() > 0 for _, strings in blocks]
        filled_rows = np.concatenate([[], *filled]).reshape(-1, len(headings)).any(axis=1)
        cells = replace(cells, row_lines=lines[filled_rows])
    if not len(cells):
        raise InputError(f"{path.name} is empty.", key="path")
    return cells


def _spans(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Cut rows into blocks, tall enough to be worth a call to Arrow for each column."""
    step = max(BLOCK_SIZE // max(n_columns, 1), 200)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def _is_numeric(kind: Any) -> bool:
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean
    return any(test(kind) for test in tests)


def _text_bytes(field: Any) -> int:
    """Return the length of a dictionary's text once it is written out in every row, or else 0."""
    if not pa.types.is_dictionary(field.type):
        return 0
    if field.type.value_type not in (pa.string(), pa.binary()):
        return 0
    lengths = (pc.binary_length(chunk.dictionary).take(chunk.indices) for chunk in field.chunks)
    return sum(pc.sum(each, min_count=0).as_py() for each in lengths)


def _list_length(field: Any) -> int:
    """Return the length of a field's lists of numbers, such as embeddings; 0 unless all agree."""
    if not (hasattr(field.type, "value_field") and pa.types.is_primitive(field.type.value_type)):
        return 0
    lengths = pc.list_value_length(field).fill_null(0).unique().to_pylist()
    return int(lengths[0]) if len(lengths) == 1 else 0


def _as_text(field: Any) -> Strings:
    if pa.types.is_floating(field.type):
        field = field.cast(pa.float64())
    try:
        texts = pc.utf8_trim_whitespace(field.cast(pa.string()))
    except pa.ArrowException:  # pictures, records and the like, which `omit_columns` can leave out
        return pa.repeat(str(field.type), len(field))
    return texts.fill_null("NA" if pa.types.is_primitive(field.type) else "")
