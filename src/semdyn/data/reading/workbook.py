"""The cells of a sheet of an Excel workbook."""

import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from semdyn.data.limits import PART, check_memory
from semdyn.data.reading.cells import JOINT, Cells, check_ahead
from semdyn.data.reading.names import locate, tidy
from semdyn.data.reading.numbers import is_value
from semdyn.data.reading.options import Options
from semdyn.errors import InputError, keyed

_SAMPLE_ROWS = 50
_SAMPLE_BYTES = 1 << 22
_XML_BYTES = 4  # of memory, for each byte of the parts that openpyxl loads whole


def read_workbook(path: Path, options: Options, naming: Collection[str]) -> Cells:
    """The cells of one sheet below `skip_rows`. Formulas give their last computed values."""
    _refuse_long_texts(path)
    with warnings.catch_warnings():
        # openpyxl warns of styles and extensions that it would lose on saving.
        warnings.filterwarnings("ignore", module="openpyxl")
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs store a wrong extent
                _pass_over_empty_cells(sheet)
            sheet = _choose(book.worksheets, path.name, options, naming)
            source = f"{path.name}, sheet {sheet.title}"
            _refuse_huge(path, sheet._worksheet_path, source, options)
            return Cells.from_records(_records(sheet, options), source, None)


def _refuse_long_texts(path: Path) -> None:
    """Refuse a workbook by the unpacked size of its texts and styles."""
    with zipfile.ZipFile(path) as archive:
        parts = [p for p in archive.infolist() if re.search("sharedStrings|styles", p.filename)]
    size = sum(part.file_size for part in parts)
    check_memory(_XML_BYTES * size, f"{path.name} unpacks to {size / 1e9:,.1f} GB of text", PART)


def _refuse_huge(path: Path, part: str, source: str, options: Options) -> None:
    """Judge a large sheet's number of filled cells from its start."""
    with zipfile.ZipFile(path) as archive, archive.open(part) as file:
        sample, size = file.read(_SAMPLE_BYTES), archive.getinfo(part).file_size
    if size > _SAMPLE_BYTES:
        rows = len(re.findall(rb"[<:]row[ >]", sample)) or 1
        columns = len(re.findall(rb"<(?:\w+:)?(?:v|is)>", sample)) // rows
        check_ahead(source, rows * size // _SAMPLE_BYTES, columns, 0, options)


def _pass_over_empty_cells(sheet: Any) -> None:
    """End each row at its last value. openpyxl would fill it up to the last formatted cell."""
    padded_row = sheet._get_row

    def row(cells: list[dict[str, Any]], *how: Any) -> Any:
        return padded_row([cell for cell in cells if cell["value"] is not None], *how)

    sheet._get_row = row


def _choose(sheets: list[Any], source: str, options: Options, naming: Collection[str]) -> Any:
    """The sheet named, or else the only one that can hold the table."""
    if options.sheet is not None:
        titles = [sheet.title for sheet in sheets]
        return sheets[locate(options.sheet, titles, "sheet", source, key="sheet")]
    tops = {
        sheet: {cell for row in islice(sheet.values, _SAMPLE_ROWS) for cell in row} - {None}
        for sheet in sheets
    }
    columns = {options.item_column, options.feature_column, options.value_column} - {None}
    sheets = [s for s in sheets if s.sheet_state == "visible"] or sheets
    sheets = [s for s in sheets if tops[s]] or sheets[:1]
    sheets = [s for s in sheets if columns <= tops[s]] or sheets
    if len(sheets) > 1 and naming:
        names = {name.casefold() for name in naming}
        sheets = [s for s in sheets if not names.isdisjoint(_texts(s))] or sheets
    else:  # a sheet of nothing but prose holds notes
        sheets = [s for s in sheets if any(map(_could_be_value, tops[s]))] or sheets
    if len(sheets) > 1:
        listed = ", ".join(sheet.title for sheet in sheets)
        fault = f"{source} has several sheets: {listed}. " + keyed("Name one as `sheet`.")
        raise InputError(fault, key="sheet")
    return sheets[0]


def _texts(sheet: Any) -> Iterator[str]:
    return (tidy(str(cell)).casefold() for row in sheet.values for cell in row if cell is not None)


def _could_be_value(cell: Any) -> bool:
    """Whether a cell is a number, a truth value, or a single sign such as a cross."""
    return len(str(cell).strip()) == 1 or is_value(str(cell))


def _records(sheet: Any, options: Options) -> Iterator[tuple[int, str]]:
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
