"""The readers that users call: of a table, of ratings of items, and of similarities of pairs."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.cleaning import distinct_names, merge, select
from semdyn.data.reading.features import feature_table
from semdyn.data.reading.names import locate
from semdyn.data.reading.opening import open_table
from semdyn.data.reading.options import Options
from semdyn.data.reading.similarity import (
    features_of,
    keeping_gaps,
    similarity_table,
    stored_similarity,
)
from semdyn.data.table import Table
from semdyn.errors import InputError


def read_table(path: Path | str, options: Options | None = None, *, folder: Path = Path()) -> Table:
    """Read a table of items × features. Raises `InputError` where the file leaves doubt.

    Args:
        path: A text file, a workbook, or a MATLAB, NumPy or netCDF file.
        options: How to read it. By default a header names the features, and each row an item.
        folder: Where relative paths start, here and in `options`.

    Returns:
        The table. With `content="similarity"`, one whose features give the file's similarities.

    Example:
        >>> read_table("config/sweeps/living_things.csv", Options(omit_items=("oak",))).values.shape
        (16, 23)
    """
    options = options or Options()
    table = read_exact(path, options, folder)
    return features_of(table) if options.content == "similarity" else table


def read_exact(path: Path | str, options: Options, folder: Path) -> Table:
    """`read_table`, short of factorising similarities: the same bits on every machine."""
    if options.content == "similarity":
        table = similarity_table(open_table(path, keeping_gaps(options), folder), options)
    else:
        table = feature_table(open_table(path, options, folder), options)
    for array in (table.values, table.inputs):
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
) -> dict[str, float]:
    """Read one number for each named item, such as its typicality.

    Args:
        path: A file with a row for each item.
        column: A heading, or a position among the columns after the names. By default, the only
            such column, or the one headed `mean`.
        options: How to read the file.
        allow_missing: Leave out unrated items, which are otherwise refused.
        keep_missing: Keep unrated items, as NaN.

    Returns:
        Each item's rating by its name, in the file's order.

    Example:
        >>> read_ratings("config/sweeps/living_things.csv", "1")["robin"]
        1.0
    """
    options = options or Options()
    lazy = open_table(path, options, Path())
    headings = lazy.columns.names or [""] * lazy.columns.size
    if column is None and len(headings) > 1 and "mean" not in map(str.lower, headings):
        listed = ", ".join(heading or str(at) for at, heading in enumerate(headings[:12], 1))
        raise InputError(
            f"{lazy.source} has {len(headings)} columns of ratings. Name one: {listed}"
            f"{', …' if len(headings) > 12 else '.'}",
            key="column",
        )
    if column is None:
        column = "1" if len(headings) == 1 else "mean"
    chosen = locate(column, headings, "column", lazy.source, key="column")
    items = select(lazy.rows, options)
    names, groups = distinct_names(lazy.rows, items, options)
    if names is None:
        raise InputError(f"{lazy.source} does not name its items.", key="item_column")
    values = lazy.read(items, np.array([chosen]))
    if not (allow_missing or keep_missing) and (gaps := np.isnan(values)).any():
        place = lazy.place(items[gaps.argmax()], chosen)
        raise InputError(
            f"{lazy.source}, {place}: the rating is missing. Fill it in, or remove the item.",
            key="path",
        )
    if groups is not None:
        values = merge(values, groups, options.duplicates)
    pairs = zip(names, values[:, 0].tolist(), strict=True)
    return {name: value for name, value in pairs if keep_missing or not np.isnan(value)}


def read_similarity(
    path: Path | str, options: Options | None = None, *, allow_missing: bool = False
) -> tuple[tuple[str, ...] | None, Array]:
    """Read a matrix of similarities, or a list of pairs, as stored.

    Args:
        path: A square matrix or, with `layout="long"`, a row for each pair. A pair that is given
            in one order serves for both.
        options: How to read the file.
        allow_missing: Give NaN for missing pairs, which are otherwise refused.

    Returns:
        The items' names, or None, and their similarities, (item, item). The diagonal is NaN where
        the file lacks it. The matrix need not be symmetric or definite.

    Example:
        >>> names, matrix = read_similarity("pairs.csv", Options(layout="long"))  # doctest: +SKIP
    """
    options = keeping_gaps(replace(options or Options(), content="similarity"))
    lazy = open_table(path, options, Path())
    table, place = stored_similarity(lazy, options)
    gaps = np.isnan(table.values) & ~np.eye(len(table.values), dtype=bool)
    if gaps.any() and not allow_missing:
        raise InputError(
            f"{lazy.source}, {place(*divmod(int(gaps.argmax()), len(gaps)))}: the similarity is "
            "missing. Fill it in, or remove one of the items.",
            key="path",
        )
    return table.item_names, table.values
