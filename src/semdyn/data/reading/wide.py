"""Files with a row for each item, or for each feature, and a column for each of the others."""

import re

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.frame import NAME_HEADINGS, Frame, misfit
from semdyn.data.reading.grid import Axis, Grid
from semdyn.data.reading.names import locate_all, quoted, tidy
from semdyn.data.reading.numbers import is_value, mostly_words, read_numbers
from semdyn.data.reading.options import NO_COLUMN, Options
from semdyn.errors import InputError

_FEATURE_WORDS = ("feature", "attribute", "property", "propertie")


def wide_grid(frame: Frame, options: Options) -> Grid:
    """The grid of a wide or transposed file, the way that the file has it."""
    cells, rows = frame.cells, frame.rows
    key = "item_column" if options.layout == "wide" else "feature_column"
    inputs = locate_all(
        options.input_columns, frame.headings, "column", cells.source, key="input_columns"
    )
    if options.header and not frame.vouched:
        _refuse_values_as_header(frame)
    if options.header and options.layout == "wide" and options.item_column is None:
        _refuse_other_layouts(frame)
    naming = _name_column(frame, options, key, inputs)
    columns = frame.columns if naming is None else frame.columns[frame.columns != naming]
    if not len(columns):
        raise InputError(
            f"{cells.source} has names but no values. If its lines hold several cells, "
            "say what separates them.",
            key="separator",
        )
    if len(strays := np.setdiff1d(inputs, columns)):
        raise InputError(
            f"column {strays[0] + 1} of {cells.source} holds names, is empty or is omitted.",
            key="input_columns",
        )

    def advise(row: int, column: int) -> str:
        words = not any(map(is_value, filter(None, cells.row(row)[columns[0] :])))
        if words and not options.header and row == frame.top:
            return "If this row names the columns, set header: true; if a title, set skip_rows."
        if words and len(columns) > 2:
            return "Leave out rows above the header with skip_rows, and notes with skip_footer."
        if any(map(is_value, filter(None, cells.column(column, rows[:50]).to_pylist()))):
            return "Mend it, or give it a meaning with recode, as in [x=1] or [x=missing]."
        return (
            "If each row is an (item, feature) pair, set layout: long. Otherwise set "
            f"omit_columns: [{frame.label(column)}], {key} for names, or recode for codes."
        )

    def read(some_rows: Array, some_columns: Array) -> Array:
        at_rows, at_columns = rows[some_rows], columns[some_columns]
        # A sheet does not store blanks at the end of a row, nor does half a similarity matrix.
        if cells.separator is not None and options.content == "features":
            short = at_rows[cells.widths[at_rows] <= at_columns[-1]]
            if len(short):
                raise misfit(cells, short[0], frame.top)
        return read_numbers(cells, at_rows, at_columns, options, advise)

    row_names = None if naming is None else list(map(tidy, cells.column(naming, rows).to_pylist()))
    column_names = [frame.headings[column] for column in columns] if options.header else None
    return Grid(
        cells.source,
        Axis(len(rows), row_names, lambda i: cells.place(rows[i], naming)),
        Axis(len(columns), column_names, lambda j: cells.place(frame.top, columns[j])),
        read,
        lambda i, j: cells.place(rows[i], columns[j]),
        tuple(np.searchsorted(columns, inputs).tolist()),
    )


def _refuse_other_layouts(frame: Frame) -> None:
    """A header can say outright that the rows are not items."""
    headings = [frame.headings[column].casefold().removesuffix("s") for column in frame.columns]
    if len(headings) == 3 and headings[1] in _FEATURE_WORDS:
        layout, rows = "long", "pairs"
    elif headings[0] in _FEATURE_WORDS:
        layout, rows = "transposed", "features"
    else:
        return
    raise frame.cells.error(
        frame.top,
        None,
        f"by this header, the rows are {rows}. Set layout: {layout}; or, if they are items, "
        "item_column: 1.",
        key="layout",
    )


def _refuse_values_as_header(frame: Frame) -> None:
    corner, *rest = (frame.headings[column] for column in frame.columns)
    valued = frame.columns[1:] if rest else frame.columns
    if corner.casefold() in NAME_HEADINGS or not all(map(frame.headed_by_value, valued)):
        return
    if not is_value(corner) and rest == _first_column(frame):
        return  # a square matrix, with the same numbers as names on both sides
    raise frame.cells.error(
        frame.top,
        None,
        "this row holds values where the header should be. Set header: false; or, if these are "
        f"the columns' names, skip_rows: {frame.cells.lines[frame.top] - 1}."
        + (" The lines above were taken for a title." if frame.cells.lines[frame.top] > 1 else ""),
        key="header",
    )


def _first_column(frame: Frame) -> list[str]:
    return list(frame.cells.column(frame.columns[0], frame.rows).to_pylist())


def _name_column(frame: Frame, options: Options, key: str, inputs: Array) -> int | None:
    """The column that names the rows: the one chosen, or the first unless it holds values."""
    if (chosen := getattr(options, key)) is not None:
        absent = chosen.lower() == NO_COLUMN and chosen not in frame.headings
        return None if absent else frame.column(chosen, key)
    column, texts = int(frame.columns[0]), _first_column(frame)
    recoded = {tidy(entry.rpartition("=")[0]).lower() for entry in options.recode}
    uncoded = [text for text in texts if text.lower() not in recoded]
    if mostly_words(uncoded) or any(re.fullmatch(r"0\d+", text) for text in texts):
        return column
    named_elsewhere = getattr(options, key.replace("column", "names_from"))
    if not options.header:
        return None
    if frame.headings[column].casefold() in NAME_HEADINGS:
        return column
    if named_elsewhere or column in inputs:
        return None
    if texts == [frame.headings[other] for other in frame.columns[1:]]:
        return column
    raise frame.cells.error(
        frame.rows[0],
        column,
        f"the column {quoted(frame.headings[column])} could hold names or values. Set {key}: "
        f"{frame.label(column)} for names, or {key}: {NO_COLUMN} for values. "
        "If each row is a pair, set layout: long.",
        key=key,
    )
