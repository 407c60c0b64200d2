"""People's judgements of items and of pairs, to set beside the theory's predictions."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.names import locate
from semdyn.data.reading.options import Options
from semdyn.data.reading.policies import distinct_names, merge
from semdyn.data.reading.similarity import keeping_gaps, stored_similarity
from semdyn.data.reading.source import open_grid, select
from semdyn.errors import InputError


def read_ratings(
    path: Path | str,
    column: str | None = None,
    options: Options | None = None,
    *,
    allow_missing: bool = False,
    keep_missing: bool = False,
) -> dict[str, float]:
    """One number for each named item, in the file's order.

    `column` is a heading, or a position among the columns after the names. By default it is the
    only such column, or the one headed `mean`. With `keep_missing`, unrated items are NaN; with
    `allow_missing`, they are left out.
    """
    options = options or Options()
    grid = open_grid(path, options, Path())
    headings = grid.columns.names or [""] * grid.columns.size
    if column is None and len(headings) > 1 and "mean" not in map(str.lower, headings):
        listed = ", ".join(heading or str(at) for at, heading in enumerate(headings[:12], 1))
        raise InputError(
            f"{grid.source} has {len(headings)} columns of ratings. Name one: {listed}"
            f"{', …' if len(headings) > 12 else '.'}",
            key="column",
        )
    if column is None:
        column = "1" if len(headings) == 1 else "mean"
    chosen = locate(column, headings, "column", grid.source, key="column")
    items = select(grid.rows, np.arange(grid.rows.size), "item", grid.source, options)
    names, groups = distinct_names(grid.rows, items, "item", grid.source, options)
    if names is None:
        raise InputError(f"{grid.source} does not name its items.", key="item_column")
    values = grid.read(items, np.array([chosen]))
    if not (allow_missing or keep_missing) and (gaps := np.isnan(values)).any():
        place = grid.place(items[gaps.argmax()], chosen)
        raise InputError(
            f"{grid.source}, {place}: the rating is missing. Fill it in, or remove the item.",
            key="path",
        )
    if groups is not None:
        values = merge(values, groups, options.duplicates)
    pairs = zip(names, values[:, 0].tolist(), strict=True)
    return {name: value for name, value in pairs if keep_missing or not np.isnan(value)}


def read_similarity(
    path: Path | str, options: Options | None = None, *, allow_missing: bool = False
) -> tuple[tuple[str, ...] | None, Array]:
    """The items' names, if the file has any, and their (item, item) similarities as stored.

    A pair given in one order serves for both. The diagonal is NaN where the file lacks it; with
    `allow_missing`, so are other pairs. The matrix need not be symmetric or definite.
    """
    options = keeping_gaps(replace(options or Options(), content="similarity"))
    grid = open_grid(path, options, Path())
    table, place = stored_similarity(grid, options)
    gaps = np.isnan(table.values) & ~np.eye(len(table.values), dtype=bool)
    if gaps.any() and not allow_missing:
        raise InputError(
            f"{grid.source}, {place(*divmod(int(gaps.argmax()), len(gaps)))}: the similarity is "
            "missing. Fill it in, or remove one of the items.",
            key="path",
        )
    return table.item_names, table.values
