"""Files with a row for each item, or for each feature, and a column for each of the others."""

import re

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.lazy_table import Labels, LazyTable
from semdyn.data.reading.names import locate_all, quoted, tidy
from semdyn.data.reading.numbers import is_value, mostly_words, read_numbers
from semdyn.data.reading.options import NO_COLUMN, Options
from semdyn.data.reading.region import NAME_HEADINGS, Region, misfit
from semdyn.errors import InputError, keyed

_FEATURE_WORDS = ("feature", "attribute", "property", "propertie")
_HEADER = keyed("If this row names the columns, set `header: true`; if a title, set `skip_rows`.")
_NOTES = keyed("Leave out rows above the header with `skip_rows`, and notes with `skip_footer`.")
_CODES = keyed("Mend it, or give it a meaning, as in `recode: [x=1]` or `recode: [x=missing]`.")


def open_wide(region: Region, options: Options) -> LazyTable:
    """The table of a wide or transposed file, the way that the file has it."""
    cells, top, rows = region.cells, region.top, region.rows
    key = "item_column" if options.layout == "wide" else "feature_column"
    inputs = locate_all(
        options.input_columns, region.headings, "column", cells.source, key="input_columns"
    )
    if options.header and not region.header_confirmed:
        _refuse_values_as_header(region)
    if options.header and options.layout == "wide" and options.item_column is None:
        _refuse_other_layouts(region)
    naming = _name_column(region, options, key, inputs)
    columns = region.columns if naming is None else region.columns[region.columns != naming]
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
        if words and not options.header and row == top:
            return _HEADER
        if words and len(columns) > 2:
            return _NOTES
        if any(map(is_value, filter(None, cells.column(column, rows[:50]).to_pylist()))):
            return _CODES
        return keyed(
            "If each row is an (item, feature) pair, set `layout: long`. Otherwise set "
            "`omit_columns: [{label}]`, `{key}` for names, or `recode` for codes.",
            label=region.label(column),
            key=key,
        )

    def read(some_rows: Array, some_columns: Array) -> Array:
        at_rows, at_columns = rows[some_rows], columns[some_columns]
        # A sheet does not store blanks at the end of a row, nor does half a similarity matrix.
        if cells.separator is not None and options.content == "features":
            short = at_rows[cells.widths[at_rows] <= at_columns[-1]]
            if len(short):
                raise misfit(cells, short[0], top)
        return read_numbers(cells, at_rows, at_columns, options, advise)

    row_names = None if naming is None else list(map(tidy, region.texts(naming)))
    headings = [region.headings[column] for column in columns] if options.header else None
    return LazyTable(
        Labels(cells.source, len(rows), row_names, lambda i: cells.place(rows[i], naming)),
        Labels(cells.source, len(columns), headings, lambda j: cells.place(top, columns[j])),
        read,
        lambda i, j: cells.place(rows[i], columns[j]),
        tuple(np.searchsorted(columns, inputs).tolist()),
        tuple(columns.tolist()),
    )


def _refuse_other_layouts(region: Region) -> None:
    """A header can say outright that the rows are not items."""
    headings = [region.headings[column].casefold().removesuffix("s") for column in region.columns]
    if len(headings) == 3 and headings[1] in _FEATURE_WORDS:
        layout, rows = "long", "pairs"
    elif headings[0] in _FEATURE_WORDS:
        layout, rows = "transposed", "features"
    else:
        return
    raise region.header_error(
        "by this header, the rows are {rows}. Set `layout: {layout}`; or, if they are items, "
        "`item_column: 1`.",
        key="layout",
        rows=rows,
        layout=layout,
    )


def _refuse_values_as_header(region: Region) -> None:
    corner, *rest = (region.headings[column] for column in region.columns)
    valued = region.columns[1:] if rest else region.columns
    if corner.casefold() in NAME_HEADINGS or not all(map(region.headed_by_value, valued)):
        return
    if not is_value(corner) and rest == region.texts(region.columns[0]):
        return  # a square matrix, with the same numbers as names on both sides
    titled = region.cells.lines[region.top] > 1
    raise region.header_error(
        "this row holds values where the header should be. Set `header: false`; or, if these are "
        "the columns' names, `skip_rows: {above}`."
        + (" The lines above were taken for a title." if titled else "")
    )


def _name_column(region: Region, options: Options, key: str, inputs: Array) -> int | None:
    """The column that names the rows: the one chosen, or the first unless it holds values."""
    if (chosen := getattr(options, key)) is not None:
        absent = chosen.lower() == NO_COLUMN and chosen not in region.headings
        return None if absent else region.column(chosen, key)
    column, texts = int(region.columns[0]), region.texts(region.columns[0])
    recoded = {tidy(entry.rpartition("=")[0]).lower() for entry in options.recode}
    uncoded = [text for text in texts if text.lower() not in recoded]
    if mostly_words(uncoded) or any(re.fullmatch(r"0\d+", text) for text in texts):
        return column
    named_elsewhere = getattr(options, key.replace("column", "names_from"))
    if not options.header:
        return None
    if region.headings[column].casefold() in NAME_HEADINGS:
        return column
    if named_elsewhere or column in inputs:
        return None
    if texts == [region.headings[other] for other in region.columns[1:]]:
        return column
    raise region.cells.error(
        region.rows[0],
        column,
        f"the column {quoted(region.headings[column])} could hold names or values. "
        + keyed("Set `{key}: {label}` for names, ", key=key, label=region.label(column))
        + keyed("or `{key}: none` for values. If each row is a pair, set `layout: long`.", key=key),
        key=key,
    )
