"""The cells of a file in one Arrow table, and their exact conversion to numbers."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semdyn.arrays import Array
from semdyn.data.limits import USE_LESS_DATA, check_cells, check_memory, table_bytes
from semdyn.data.reading.names import is_plain, quoted, tidy
from semdyn.data.reading.options import Options
from semdyn.errors import InputError, keyed

Strings: TypeAlias = Any  # an Arrow array of text

# A record is a row's cells joined by ASCII's unit separator, which Python counts as white space.
JOINT = "\x1f"
BLOCK_SIZE = 1 << 20  # the characters, or the typed cells, that are converted at a time
# The memory for a cell and for a row, beside their text, and for a cell during its conversion.
_CELL_BYTES, _ROW_BYTES, _CONVERSION_BYTES = 4, 56, 40

# Spreadsheets write truth values in the language of their menus.
_TRUE = ("true", "t", "yes", "y", "present", "wahr", "vrai", "verdadero", "vero", "waar")
_FALSE = ("false", "f", "no", "n", "absent", "falsch", "faux", "falso", "onwaar")
_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", ".", "-", "–", "—")
_INFINITE = ("inf", "+inf", "-inf", "infinity", "-infinity")
TRUTHS = dict.fromkeys(_TRUE, 1.0) | dict.fromkeys(_FALSE, 0.0)
_WORDS = TRUTHS | dict.fromkeys(_MISSING + _INFINITE, np.nan)
_TO_ASCII = {ord("−"): ord("-")} | {code + 0xFEE0: code for code in b"0123456789+-.,"}  # full width
GROUPED = r"\d{1,3}(?:[.,]\d{3})+"  # a number whose marks could separate thousands
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[+-]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
# In files with these separators, a point is always a decimal point.
_DECIMAL_POINT = (",", None)


@dataclass(frozen=True, eq=False)
class Cells:
    """The cells of a text file or a sheet, as stripped text. Rows and columns count from 0.

    The table has a row for each row of the file that is not empty: its `line` number, and its
    `cells` as a list. Lists suit files whose rows differ in length, as titles and notes make them,
    and 10,000 columns cost no more than 10,000 rows.
    """

    source: str  # the file, and the sheet, for messages
    separator: str | None  # None unless the file is text; " " for any run of white space
    table: Any

    @cached_property
    def lines(self) -> Array:
        """Each row's line in the file, from 1."""
        return np.asarray(self.table["line"])

    @cached_property
    def widths(self) -> Array:
        """The number of cells in each row."""
        return np.asarray(pc.list_value_length(self.table["cells"]), dtype=np.int64)

    def __len__(self) -> int:
        return len(self.lines)

    def row(self, row: int) -> list[str]:
        return list(self.table["cells"][int(row)].values.to_pylist())

    def blocks(self, rows: Array, columns: Array) -> Iterator[tuple[slice, Strings]]:
        """Yield a rectangle of cells in blocks: a slice of `rows`, and its cells row by row.

        The rows and columns must be ascending. Cells beyond the end of a row are blank.
        """
        first = 0
        for chunk in self.table["cells"].chunks:
            span = slice(*np.searchsorted(rows, [first, first + len(chunk)]))
            if span.start < span.stop:
                index = chunk.offsets.to_numpy()[rows[span, None] - first] + columns
                beyond = columns >= self.widths[rows[span, None]]
                if beyond.any():
                    index = pa.array(index.ravel(), mask=beyond.ravel())
                    yield span, chunk.values.take(index).fill_null("")
                else:
                    yield span, chunk.values.take(index.ravel())
            first += len(chunk)

    def copy_typed(self, rows: Array, columns: Array, values: Array) -> Array:
        """Copy the columns that the file stores as numbers into `values`, and return their mask."""
        return np.zeros(len(columns), dtype=bool)

    def column(self, column: int, rows: Array) -> Strings:
        blocks = [block for _, block in self.blocks(rows, np.array([column]))]
        return pa.chunked_array(blocks, pa.string()).combine_chunks()

    def texts(self, column: int, rows: Array) -> list[str]:
        return list(self.column(column, rows).to_pylist())

    def first_filled(self, rows: Array, columns: Array) -> Array:
        """Return the first of `rows` that is not blank in each of `columns`, or -1."""
        found = np.full(len(columns), -1)
        for span, strings in self.blocks(rows, columns):
            if (found >= 0).all():
                break
            filled = pc.binary_length(strings).to_numpy().reshape(-1, len(columns)) > 0
            new = filled.any(axis=0) & (found < 0)
            found[new] = rows[span][filled.argmax(axis=0)[new]]
        return found

    def place(self, row: int, column: int | None = None) -> str:
        """Name a row or a cell as an editor or a spreadsheet does."""
        line = self.lines[row]
        if self.separator is not None:
            return f"line {line}" if column is None else f"line {line}, column {column + 1}"
        from openpyxl.utils import get_column_letter

        return f"row {line}" if column is None else f"cell {get_column_letter(column + 1)}{line}"

    def error(self, row: int, column: int | None, message: str, key: str = "path") -> InputError:
        return InputError(f"{self.source}, {self.place(row, column)}: " + message, key=key)


def split_records(records: Iterable[tuple[int, str]], source: str, separator: str | None) -> Cells:
    """Return the cells of (line number, record) pairs, stopping as soon as they are too many."""
    batches, n_rows, widest, tallest = [], 0, 0, 0
    for lines, block in _in_blocks(records):
        rows = pc.split_pattern(pa.array(block, pa.large_string()), JOINT)
        stripped = pc.utf8_trim_whitespace(rows.values).cast(pa.string())
        cells = pa.ListArray.from_arrays(rows.offsets, stripped)
        batches.append(pa.record_batch({"line": np.array(lines), "cells": cells}))
        n_rows += len(rows)
        widest = max(widest, pc.max(rows.value_lengths()).as_py())
        tallest = max(tallest, len(rows))
        check_cells(source, n_rows, widest, verb="holds at least")
        size = _CONVERSION_BYTES * tallest * widest + _ROW_BYTES * n_rows
        check_memory(size, f"{source} holds at least {n_rows:,} × {widest:,} cells", USE_LESS_DATA)
    if not batches:
        raise InputError(f"{source} is empty.", key="path")
    return Cells(source, separator, pa.Table.from_batches(batches))


def _in_blocks(records: Iterable[tuple[int, str]]) -> Iterator[tuple[list[int], list[str]]]:
    lines, block, size = [], [], 0
    for line, record in records:
        if record and not record.isspace():
            lines.append(line)
            block.append(record)
            size += len(record)
            if size >= BLOCK_SIZE:
                yield lines, block
                lines, block, size = [], [], 0
    if block:
        yield lines, block


def check_estimate(source: str, rows: int, columns: int, text: float, options: Options) -> None:
    """Refuse a file before it is read, by its estimated shape and bytes of `text`."""
    check_cells(source, rows, columns, verb="holds about")
    size = text + _CELL_BYTES * rows * columns + _ROW_BYTES * rows
    choices = options.keep_items, options.keep_features, options.value_column, options.omit_columns
    if options.layout in ("wide", "transposed") and not any(choices):
        size += table_bytes(rows, columns)
    check_memory(size, f"{source} holds about {rows:,} × {columns:,} cells", USE_LESS_DATA)


def _parse(text: str, marks: str = ".,") -> float | None:
    """Return a cell's number with the first decimal mark that fits, NaN if missing, else None."""
    text = tidy(text).lower().translate(_TO_ASCII)
    if text in _WORDS:
        return _WORDS[text]
    for mark in marks:
        if _NUMBER[mark].fullmatch(text):
            return float(re.sub(rf"[^\de+\-{mark}]", "", text).replace(mark, "."))
    return None


def is_value(text: str) -> bool:
    """Return whether a cell could be a number, a truth value or a missing value."""
    return _parse(text) is not None


def is_missing(text: str) -> bool:
    return tidy(text).lower() in _MISSING


def mostly_words(texts: list[str]) -> bool:
    """Return whether cells look like names. NA may be a name or a gap, and counts as neither."""
    values = [_parse(text) for text in texts[:1000]]
    n_numbers = sum(value is not None and not np.isnan(value) for value in values)
    return values.count(None) >= max(1, n_numbers)


def is_code(text: str, options: Options) -> bool:
    """Return whether `recode` gives a cell a meaning."""
    return any(tidy(entry.rpartition("=")[0]).lower() == text.lower() for entry in options.recode)


def _codes(options: Options) -> tuple[dict[str, float], dict[float, float]]:
    """Return the values that `recode` gives to words, in lower case, and to numbers."""
    words, numbers = {}, {}
    for entry in options.recode:
        code, equals, meaning = (tidy(part).lower() for part in entry.rpartition("="))
        value = np.nan if meaning == "missing" else _parse(meaning, ".")
        if not equals or not meaning or value is None:
            raise InputError(f"{quoted(entry)} is not like x=1 or -999=missing.", key="recode")
        if re.fullmatch(r"-?\d+(\.\d+)?", code):
            numbers[float(code)] = value
        else:
            words[code] = value
    return words, numbers


def recode_numbers(values: Array, options: Options) -> Array:
    """Replace numeric codes by their values, and infinities by NaN, in place."""
    changes = [(values == code, value) for code, value in _codes(options)[1].items()]
    for where, value in changes:
        values[where] = value
    values[np.isinf(values)] = np.nan
    return values


def advise_recoding(text: str) -> str:
    """Return the fix for a cell that holds text among numbers."""
    if not is_plain(tidy(text)):
        return keyed("Fix it, or say what it stands for with `recode`.")
    return keyed(
        "Fix it, or say what it stands for, as in `recode: [{x}=1]` or `recode: [{x}=missing]`.",
        x=tidy(text),
    )


def read_numbers(
    cells: Cells,
    rows: Array,
    columns: Array,
    options: Options,
    advise: Callable[[int, int], str] | None = None,
) -> Array:
    """Return the values of a rectangle of cells, (row, column), with NaN where they are missing.

    Typed columns are copied. Arrow converts each block of text that holds only plain numbers, and
    in any other block Python parses each distinct text once. The decimal mark takes a search of the
    whole rectangle, which is put off until a block needs it.

    `advise` gives the fix for other text at a row and column of the file; by default, to recode it.
    """
    words, _ = _codes(options)
    mark = cache(lambda: decimal_mark(cells, rows, columns, options))
    point_is_decimal = options.decimal != "comma" and cells.separator in _DECIMAL_POINT
    values = np.zeros((len(rows), len(columns)))
    typed = cells.copy_typed(rows, columns, values)
    if typed.any():
        recode_numbers(values, options)
        for word in filter(is_value, words):  # a code such as `NA` goes by a cell's spelling
            for span, strings in cells.blocks(rows, columns[typed]):
                coded = np.asarray(pc.equal(pc.utf8_lower(strings), word)).reshape(-1, typed.sum())
                values[span, typed] = np.where(coded, words[word], values[span, typed])
    if typed.all():
        return values

    def convert(strings: Strings, block_rows: Array) -> Array:
        plain, block_mark = None, "."
        # Where the point may mark thousands, a clean conversion proves nothing.
        if not words and (point_is_decimal or not _holds(strings, ".")):
            plain = _cast(strings, ".")
        if plain is None and pc.any(pc.match_substring_regex(strings, "[.,．，]")).as_py():
            block_mark = mark()
            plain = None if words else _cast(strings, block_mark)
        if plain is not None:
            return recode_numbers(plain, options)
        encoded = strings.dictionary_encode()
        texts, index = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        parsed = [_parse(text, block_mark) for text in texts]
        distinct = recode_numbers(np.array(parsed, dtype=float), options)
        for at, text in enumerate(texts):
            if words and tidy(text).lower() in words:
                distinct[at] = words[tidy(text).lower()]
            elif parsed[at] is None:
                i, j = divmod(int(np.argmax(index == at)), len(text_columns))
                row, column = int(block_rows[i]), int(text_columns[j])
                fix = advise(row, column) if advise else advise_recoding(text)
                raise cells.error(row, column, f"{quoted(text)} is not a number. " + fix)
        return np.asarray(distinct[index])

    text_columns = columns[~typed]
    target = ~typed if typed.any() else slice(None)  # a slice is filled faster than a mask
    for span, strings in cells.blocks(rows, text_columns):
        values[span, target] = convert(strings, rows[span]).reshape(-1, len(text_columns))
    return values


def _holds(strings: Strings, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(strings, mark)).as_py())


def _cast(strings: Strings, mark: str) -> Array | None:
    """Convert plain numbers and blanks in bulk. Return None if there is anything else."""
    if mark == ",":
        if _holds(strings, "."):
            return None
        strings = pc.replace_substring(strings, ",", ".")
    blank = pc.is_in(strings, pa.array(["", "NA"]))
    if pc.any(blank).as_py():
        strings = pc.if_else(blank, "nan", strings)
    try:
        strings[:64].cast(pa.float64())  # a cast that fails is slow, so try a few cells first
        return np.array(strings.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


class _Match(NamedTuple):
    row: int
    column: int
    text: str


def decimal_mark(cells: Cells, rows: Array, columns: Array, options: Options) -> str:
    """Return the decimal mark that `decimal` names, or else that the numbers prove.

    0,5 and 1.234,5 prove the comma, and so does 2.345.678, where the point must mark thousands.
    1,234 and 1.234 prove nothing, and are refused if no other number settles them.
    """
    if options.decimal is not None:
        return "," if options.decimal == "comma" else "."

    def find(mark: str, pattern: str) -> _Match | None:
        for span, strings in cells.blocks(rows, columns):
            if _holds(strings, mark):
                hits = pc.match_substring_regex(strings, rf"^[+\-−]?(?:{pattern})$")
                at = pc.index(hits, True).as_py()
                if at >= 0:
                    i, j = divmod(at, len(columns))
                    return _Match(int(rows[span][i]), int(columns[j]), strings[at].as_py())
        return None

    def find_decimal(mark: str, other: str) -> _Match | None:
        not_three_digits_after = rf"\d*[{mark}](\d{{1,2}}|\d{{4,}}|\d*[eE][+-]?\d+)"
        no_group_before = rf"(0\d*|\d{{4,}})?[{mark}]\d{{3}}"
        after_thousands = rf"\d{{1,3}}([{other}'’\pZ]\d{{3}})+[{mark}]\d+"
        return find(mark, f"{not_three_digits_after}|{no_group_before}|{after_thousands}")

    point, comma = find_decimal(".", ","), find_decimal(",", ".")
    if not (point or comma):
        point, comma = (find(mark, rf"\d{{1,3}}([{mark}]\d{{3}}){{2,}}") for mark in ",.")
    if not point and cells.separator in _DECIMAL_POINT:
        point = find(".", r"[\d,]*\.\d[^,.]*")
    if point and comma:
        fault = f"{quoted(comma.text)} needs the comma as its decimal mark, but "
        fault += f"{quoted(point.text)} at {cells.place(point.row, point.column)} seems to have "
        fault += "the point. Use one mark throughout, " + keyed("or name it as `decimal`.")
        raise cells.error(comma.row, comma.column, fault, key="decimal")
    if point or comma:
        return "." if point else ","
    for mark in ",.":
        unclear = find(mark, GROUPED)
        if unclear:
            fault = f"in {quoted(unclear.text)}, the {unclear.text[-4]!r} could mark decimals or "
            fault += "thousands. Say which is the decimal mark, "
            fault += keyed("with `decimal: point` or `decimal: comma`.")
            raise cells.error(unclear.row, unclear.column, fault, key="decimal")
    return "."
