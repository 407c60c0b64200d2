"""The cells of a text file or a sheet, as text, with the places where the user sees them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semdyn.arrays import Array
from semdyn.data.limits import PART, check_cells, check_memory, table_bytes
from semdyn.data.reading.options import Options
from semdyn.errors import InputError

Strings: TypeAlias = Any  # an Arrow array of text: many cells, and no Python object for each

# A record is a row's cells joined by ASCII's unit separator, which Python counts as white space.
JOINT = "\x1f"
BLOCK_CHARACTERS = 1 << 20
# The memory for a cell and for a row, beside their text; and for a cell of the block at hand.
CELL_BYTES, ROW_BYTES, TAKING_BYTES = 4, 56, 40


@dataclass(frozen=True, eq=False)
class Cells:
    """The cells of a text file or a sheet, as `read_cells` returns them.

    Cells are text, stripped of spaces. Empty rows are left out; rows and columns count from 0.

    Example:
        >>> from semdyn.data.reading import read_cells
        >>> header, *rows = read_cells("config/sweeps/living_things.csv")
    """

    source: str  # the file, and the sheet, for messages
    separator: str | None  # None for a sheet; " " for any run of white space
    lines: Array  # (row,), the number of each row's line in the file, from 1
    widths: Array  # (row,), the number of cells in each row
    blocks: tuple[Strings, ...]  # the cells of some rows in reading order, then one blank
    bounds: Array  # (block + 1,), each block's first row
    starts: Array  # (row,), where each row starts in its block

    @classmethod
    def from_records(
        cls, records: Iterable[tuple[int, str]], source: str, separator: str | None
    ) -> Self:
        """The cells of (line number, record) pairs."""
        blocks, lines, widths, starts, bounds, widest = [], [], [], [], [0], 0
        tallest = 0
        for numbers, batch in _batches(records):
            rows = pc.split_pattern(pa.array([*batch, ""], pa.large_string()), JOINT)
            offsets = rows.offsets.to_numpy()[:-1].astype(np.int64)
            blocks.append(pc.utf8_trim_whitespace(rows.values).cast(pa.string()))
            lines.append(np.array(numbers))
            widths.append(np.diff(offsets))
            starts.append(offsets[:-1])
            bounds.append(bounds[-1] + len(batch))
            widest = max(widest, int(widths[-1].max()))
            check_cells(source, bounds[-1], widest, verb="holds at least")
            tallest = max(tallest, len(batch))
            what = f"{source} holds at least {bounds[-1]:,} × {widest:,} cells"
            check_memory(TAKING_BYTES * tallest * widest + ROW_BYTES * bounds[-1], what, PART)
        if not blocks:
            raise InputError(f"{source} is empty.", key="path")
        line, width, start = map(np.concatenate, (lines, widths, starts))
        return cls(source, separator, line, width, tuple(blocks), np.array(bounds), start)

    def __len__(self) -> int:
        return len(self.lines)

    def __iter__(self) -> Iterator[list[str]]:
        return map(self.row, range(len(self)))

    def row(self, row: int) -> list[str]:
        """The cells of one row."""
        block = self.blocks[np.searchsorted(self.bounds, row, side="right") - 1]
        return list(block.slice(self.starts[row], self.widths[row]).to_pylist())

    def column(self, column: int, rows: Array) -> Strings:
        """The cells of one column in some rows, which must not be none."""
        parts = [part for _, part in self.take(rows, np.array([column]))]
        return pa.chunked_array(parts).combine_chunks()

    def take(self, rows: Array, columns: Array) -> Iterator[tuple[slice, Strings]]:
        """A rectangle of cells, as slices of the ascending `rows` with their cells, row by row.

        Cells beyond the end of a row are blank.
        """
        cuts = np.searchsorted(rows, self.bounds)
        for block, first, last in zip(self.blocks, cuts[:-1], cuts[1:], strict=True):
            if first < last:
                here = rows[first:last, None]
                index = np.where(
                    columns < self.widths[here], self.starts[here] + columns, len(block) - 1
                )
                yield slice(first, last), block.take(index.ravel())

    def first_filled(self, rows: Array, columns: Array) -> Array:
        """For each of `columns`, the first of `rows` that has something in it, or -1."""
        found = np.full(len(columns), -1)
        if len(columns):
            for span, strings in self.take(rows, columns):
                filled = pc.binary_length(strings).to_numpy().reshape(-1, len(columns)) > 0
                new = filled.any(axis=0) & (found < 0)
                found[new] = rows[span][filled.argmax(axis=0)[new]]
        return found

    def place(self, row: int, column: int | None = None) -> str:
        """A row or a cell, in the words of an editor or a spreadsheet."""
        line = self.lines[row]
        if self.separator is not None:
            return f"line {line}" + ("" if column is None else f", column {column + 1}")
        from openpyxl.utils import get_column_letter

        return f"row {line}" if column is None else f"cell {get_column_letter(column + 1)}{line}"

    def error(self, row: int, column: int | None, message: str, key: str = "path") -> InputError:
        """An error that starts with the file and the place."""
        return InputError(f"{self.source}, {self.place(row, column)}: " + message, key=key)


def check_ahead(source: str, rows: int, columns: int, text: float, options: Options) -> None:
    """Refuse a file by an estimate of its shape and of the bytes of its text, before it is read."""
    check_cells(source, rows, columns, verb="holds about")
    size = text + CELL_BYTES * rows * columns + ROW_BYTES * rows
    chosen = options.keep_items or options.keep_features or options.value_column
    if options.layout in ("wide", "transposed") and not (chosen or options.omit_columns):
        size += table_bytes(rows, columns)
    check_memory(size, f"{source} holds about {rows:,} × {columns:,} cells", PART)


def _batches(records: Iterable[tuple[int, str]]) -> Iterator[tuple[list[int], list[str]]]:
    numbers: list[int] = []
    batch: list[str] = []
    size = 0
    for number, record in records:
        if record and not record.isspace():
            numbers.append(number)
            batch.append(record)
            size += len(record)
            if size >= BLOCK_CHARACTERS:
                yield numbers, batch
                numbers, batch, size = [], [], 0
    if batch:
        yield numbers, batch
