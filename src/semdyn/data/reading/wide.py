"""Files with a row for each item, or for each feature, and a column for each of the others."""

import re

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.lazy_table import Labels, LazyTable
from semdyn.data.reading.names import locate_all, quoted, tidy
from semdyn.data.reading.numbers import (
    advise_recoding,
    is_code,
    is_value,
    mostly_words,
    read_numbers,
)
from semdyn.data.reading.options import NO_COLUMN, Options
from semdyn.data.reading.region import (
    FEATURE_HEADINGS,
    HEADER_ADVICE,
    NAME_HEADINGS,
    Region,
    name_key,
)
from semdyn.errors import InputError, keyed

_PAIRS = keyed(" If each row is a pair, set `layout: long`.")


def open_wide(region: Region, options: Options) -> LazyTable:
    """The table of a wide or transposed file, the way that the file has it."""
    cells, top, rows = region.cells, region.top, region.rows
    key = name_key(options)
    inputs = locate_all(
        options.input_columns, region.headings, "column", cells.source, key="input_columns"
    )
    if options.header and not region.confirmed:
        _refuse_values_as_header(region, options)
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
        text, words = cells.row(row)[column], not any(map(is_value, filter(None, cells.row(row))))
        mend = advise_recoding(text)
        if words and not options.header and row == top:
            title = keyed(" If it is a title, set `skip_rows: {n}`.", n=cells.lines[row])
            return "This row holds no values." + HEADER_ADVICE + title
        if words and len(columns) > 1:
            return mend + (region.title_advice() if row == rows[0] else region.footer_advice(row))
        if any(map(is_value, filter(None, region.first_texts(column)))):
            return mend
        return mend + keyed(
            " For a column of words, set `omit_columns: [{label}]`, `{key}: {label}` if they are "
            "the names, or `layout: long` if each row is a pair.",
            label=region.label(column),
            key=key,
        )

    def read(some_rows: Array, some_columns: Array) -> Array:
        at_rows, at_columns = rows[some_rows], columns[some_columns]
        # A sheet does not store blanks at the end of a row, nor does half a similarity matrix.
        if cells.separator is not None and options.content == "features":
            short = at_rows[cells.widths[at_rows] <= at_columns[-1]]
            if len(short):
                raise region.misfit(short[0], options)
        return read_numbers(cells, at_rows, at_columns, options, advise)

    row_names = None if naming is None else list(map(tidy, region.texts(naming)))
    headings = [region.headings[column] for column in columns] if options.header else None
    return LazyTable(
        Labels(
            cells.source, len(rows), row_names, lambda i: cells.place(rows[i], naming), hint=_PAIRS
        ),
        Labels(
            cells.source,
            len(columns),
            headings,
            lambda j: cells.place(top, columns[j]),
            leading=int((columns < (naming or 0)).sum()),
            inputs=tuple(np.searchsorted(columns, inputs).tolist()),
            hint=region.title_advice(),
        ),
        read,
        lambda i, j: cells.place(rows[i], columns[j]),
        tuple(columns.tolist()),
    )


def _refuse_other_layouts(region: Region) -> None:
    """A header can say outright that the rows are not items."""
    headings = [region.headings[column].casefold() for column in region.columns]
    if len(headings) == 3 and headings[1] in FEATURE_HEADINGS:
        layout, rows = "long", "pairs"
    elif headings[0] in FEATURE_HEADINGS:
        layout, rows = "transposed", "features"
    else:
        return
    mend = keyed("Set `layout: {layout}`; or, if they are items, `item_column: 1`.", layout=layout)
    fault = f"by this header, the rows are {rows}. "
    raise region.cells.error(region.top, None, fault + mend, key="layout")


def _refuse_values_as_header(region: Region, options: Options) -> None:
    """A row that has values in all columns but one is the header only if the user says so."""
    headings, naming = region.headings, region.columns[0]
    corner, spaced = headings[naming].casefold(), region.cells.separator == " "
    if corner in NAME_HEADINGS and not (corner and spaced and "." in headings[-1]):
        return  # among word vectors, `name` and `object` are words like any other
    if is_value(corner) and not corner.isalpha():
        naming = next((at for at in region.columns if not is_value(headings[at])), naming)
    valued = np.setdiff1d(region.columns, naming) if len(region.columns) > 1 else region.columns
    if not region.headed_by_values(valued, options):
        return
    word = not is_value(headings[naming])
    if word and [headings[at] for at in valued] == region.texts(naming):
        return  # a square matrix, with the same numbers as names on both sides
    fault = "this row holds values where the header should be. "
    if options.skip_rows is None and region.cells.lines[region.top] > 1:
        fault += "The lines above were taken for a title. "
    if spaced and word:
        fault += keyed("For word vectors, set `layout: vectors`. ")
    raise region.header_question(fault, name_key(options), naming)


def _name_column(region: Region, options: Options, key: str, inputs: Array) -> int | None:
    """The column that names the rows: the one chosen, or the first unless it holds values."""
    if (chosen := getattr(options, key)) is not None:
        absent = chosen.lower() == NO_COLUMN and chosen not in region.headings
        return None if absent else region.column(chosen, key)
    column, texts = int(region.columns[0]), region.texts(region.columns[0])
    uncoded = [text for text in texts if not is_code(text, options)]
    if mostly_words(uncoded) or any(re.fullmatch(r"0\d+", text) for text in texts):
        return column
    if not options.header:
        counts = [[*map(str, range(start, start + len(texts)))] for start in (0, 1)]
        if len(texts) > 3 and texts in counts and column not in inputs:
            fault: str = keyed(
                "this column seems to number the rows. Set `{key}: {c}` for names, or "
                "`{key}: none` for values.",
                key=key,
                c=column + 1,
            )
            raise region.cells.error(region.rows[0], column, fault, key=key)
        return None
    if region.headings[column].casefold() in NAME_HEADINGS:
        return column
    if getattr(options, key.replace("column", "names_from")) or column in inputs:
        return None
    if texts == [region.headings[other] for other in region.columns[1:]]:
        return column
    mend, first = "Set ", region.cells.row(region.rows[0])
    worded = (at for at in region.columns if at < len(first) and not is_value(first[at]))
    if (other := next(worded, None)) is not None and not is_code(first[other], options):
        mend += keyed(
            "`{key}: {c}` if that column has the names; else ", key=key, c=region.label(other)
        )
    mend += keyed(
        "`{key}: {c}` for names, or `{key}: none` for values.", key=key, c=region.label(column)
    )
    fault = f"the column {quoted(region.headings[column])} could hold names or values. "
    raise region.cells.error(region.rows[0], column, fault + mend + _PAIRS, key=key)
