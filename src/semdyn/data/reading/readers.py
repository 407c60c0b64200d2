"""The readers that users call: of a table, ratings or similarities, in any format."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from semdyn.arrays import Array
from semdyn.data.limits import explain_memory_errors
from semdyn.data.reading.lazy_table import (
    LazyTable,
    distinct_names,
    feature_table,
    merge,
    refuse_totals,
    select,
)
from semdyn.data.reading.names import locate
from semdyn.data.reading.options import Options
from semdyn.data.reading.similarity import features_of, similarity_table, stored_similarity
from semdyn.data.table import Table
from semdyn.errors import InputError


def read_table(path: Path | str, options: Options | None = None, *, folder: Path = Path()) -> Table:
    """Read a table of items × features. Raises `InputError` where the file leaves doubt.

    Args:
        path: A text file, a workbook, word vectors, or a Parquet, MATLAB, NumPy or netCDF file.
        options: How to read it. By default a header names the features, and each row an item.
        folder: Where relative paths start, here and in `options`.

    Returns:
        The table. With `content="similarity"`, one whose features give the file's similarities.

    Example:
        >>> read_table("config/sweeps/living_things.csv", Options(omit_items=("oak",))).values.shape
        (16, 23)
    """
    options = Options() if options is None else options
    table = read_exact(path, options, folder)
    return features_of(table) if options.content == "similarity" else table


def read_exact(
    path: Path | str, options: Options, folder: Path, *, fill: bool = True, fill_inputs: bool = True
) -> Table:
    """Read a table as `read_table` does, but leave similarities unfactorised.

    The result has the same bits on every machine, so ids can hash it. `feature_table` explains
    the flags.
    """
    with explain_memory_errors(Path(path).name):
        lazy = _open(path, options, folder)
        if options.content == "similarity":
            table = similarity_table(lazy, options)
        else:
            table = feature_table(lazy, options, fill=fill, fill_inputs=fill_inputs)
    for array in (table.values, table.inputs, table.context):
        if array is not None:
            array += 0.0  # −0.0 equals 0.0, but would hash differently
    return table


def read_ratings(
    path: Path | str,
    column: str | None = None,
    options: Options | None = None,
    *,
    allow_missing: bool = False,
    keep_missing: bool = False,
    keep_totals: bool = False,
) -> dict[str, float]:
    """Read one number for each named item, such as its typicality.

    Args:
        path: A file with a row for each item.
        column: A heading, or a position among the columns after the names. By default, the only
            such column, or the one headed `mean`. `value_column` can take its place.
        options: How to read the file.
        allow_missing: Leave out unrated items, which are otherwise refused.
        keep_missing: Keep unrated items, as NaN.
        keep_totals: Keep a row such as `Total` that sums up the others, which is otherwise refused.

    Returns:
        Each item's rating by its name, in the file's order.

    Example:
        >>> read_ratings("config/sweeps/living_things.csv", "1")["robin"]
        1.0
    """
    options = Options() if options is None else options
    lazy = open_ratings(path, options)
    headings = lazy.columns.names_or_blanks
    if options.value_column is not None and options.layout == "wide":
        if column is not None:
            raise InputError("the column of ratings is named twice. Keep one.", key="value_column")
        chosen = _value_column(lazy, options.value_column)
    elif column is None and len(headings) > 1 and "mean" not in map(str.lower, headings):
        listed = ", ".join(name or str(at) for at, name in enumerate(headings[:12], 1))
        fault = f"{lazy.source} has {len(headings)} columns of ratings. Name one: {listed}"
        fix = " If they are raters, add a column called mean."
        raise InputError(fault + (", …" if len(headings) > 12 else ".") + fix, key="column")
    elif column is None and len(headings) == 1:
        chosen = 0
    else:
        chosen = locate(column or "mean", headings, "column", lazy.source, key="column")
    items = select(lazy.rows, options)
    names, groups = distinct_names(lazy.rows, items, options)
    if names is None:
        raise InputError(f"{lazy.source} does not name its items.", key="item_column")
    values = lazy.read(items, np.array([chosen]))
    if not keep_totals:
        refuse_totals(values, lazy.rows, items)
    gaps = np.isnan(values)
    if gaps.any() and not (allow_missing or keep_missing):
        fault = "the rating is missing. Fill it in, or remove the item."
        raise lazy.error(items[gaps.argmax()], chosen, fault)
    if groups is not None:
        values = merge(values, groups, options.duplicates)
    pairs = zip(names, values[:, 0].tolist(), strict=True)
    return {name: value for name, value in pairs if keep_missing or not np.isnan(value)}


def open_ratings(path: Path | str, options: Options) -> LazyTable:
    """Locate all columns of ratings. A pair that a long file does not list is missing, not 0."""
    if options.layout == "wide":
        options = replace(options, value_column=None)
    return _open(path, options, Path(), unlisted=np.nan)


def _value_column(lazy: LazyTable, word: str) -> int:
    """Return the table's column for `word`, which counts the columns of the file."""
    positions = lazy.positions or tuple(range(lazy.columns.size))
    headings = replace(lazy, positions=positions).headings
    position = locate(word, headings, "column", lazy.source, key="value_column")
    if position not in positions:
        fault = f"column {position + 1} of {lazy.source} holds names, is empty or is omitted."
        raise InputError(fault, key="value_column")
    return positions.index(position)


def read_similarity(
    path: Path | str,
    options: Options | None = None,
    *,
    allow_missing: bool = False,
    folder: Path = Path(),
) -> tuple[tuple[str, ...] | None, Array]:
    """Read a matrix of similarities, or a list of pairs, as stored.

    Args:
        path: A square matrix or, with `layout="long"`, a row for each pair. A pair that is given
            in one order serves for both.
        options: How to read the file.
        allow_missing: Give NaN for missing pairs, which are otherwise refused.
        folder: Where relative paths start, here and in `options`.

    Returns:
        The items' names, or None, and their similarities, (item, item). The diagonal is NaN where
        the file lacks it. The matrix need not be symmetric or definite.

    Example:
        >>> names, matrix = read_similarity("pairs.csv", Options(layout="long"))  # doctest: +SKIP
    """
    options = replace(Options() if options is None else options, content="similarity")
    lazy = _open(path, options, folder)
    table, place = stored_similarity(lazy, options)
    gaps = np.isnan(table.values) & ~np.eye(len(table.values), dtype=bool)
    if gaps.any() and not allow_missing:
        fault = f"{lazy.source}, {place(*np.argwhere(gaps)[0])}: the similarity is missing. "
        raise InputError(fault + "Fill it in, or remove one of the items.", key="path")
    return table.item_names, table.values


def _open(path: Path | str, options: Options, folder: Path, unlisted: float = 0) -> LazyTable:
    # Every job imports this module with the data models, so Arrow loads only once a file is read.
    from semdyn.data.reading.opening import open_table

    return open_table(path, options, folder, unlisted)
