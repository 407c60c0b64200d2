"""Similarities between items, and features that would give rise to them."""

import re
from dataclasses import replace

import numpy as np

from semdyn.arrays import Array
from semdyn.data.limits import check_diagonalising, check_table
from semdyn.data.reading.lazy_table import (
    Labels,
    LazyTable,
    Place,
    distinct_names,
    first_repeat,
    screen_missing,
    select,
)
from semdyn.data.reading.names import folded, quoted, word_for
from semdyn.data.reading.options import Options
from semdyn.data.table import Table
from semdyn.errors import InputError, keyed

# Asymmetry or a negative eigenvalue this small, against the largest, is put down to rounding.
TOLERANCE = 1e-9


def stored_similarity(lazy: LazyTable, options: Options) -> tuple[Table, Place]:
    """Read the square matrix, and the places of its entries. A gap takes its mirror's value."""
    source, rows, columns = lazy.source, lazy.rows, lazy.columns
    order = np.arange(rows.size)
    if rows.names and columns.names and rows.names != columns.names:
        order = _column_order(lazy, rows.names, columns.names)
    elif rows.size != columns.size:
        raise InputError(
            f"{source} has {rows.size} rows and {columns.size} columns, but similarities are "
            + "square. Give a row and a column for each item."
            + rows.hint,
            key="content",
        )
    labels = _item_labels(lazy)
    items = select(labels, options)
    check_table(source, len(items), len(items))
    names, groups = distinct_names(labels, items, options)
    if groups is not None:
        fault = f"items of {source} cannot be merged. "
        raise InputError(fault + keyed("Set `duplicates: keep`."), key="duplicates")
    ascending, back = np.unique(order[items], return_inverse=True)
    matrix = np.ascontiguousarray(lazy.read(items, ascending)[:, back])
    if options.asymmetric == "error":
        blank_unused_triangle(matrix)
    np.copyto(matrix, matrix.T.copy(), where=np.isnan(matrix))
    if options.self_similarity is not None:
        np.fill_diagonal(matrix, options.self_similarity)
    return Table(matrix, names, names), lambda i, j: lazy.place(items[i], order[items[j]])


def blank_unused_triangle(matrix: Array) -> None:
    """Set one triangle to NaN, in place, if it is all zeros and the other is complete.

    `numpy.triu` and MATLAB pad half a matrix with zeros, and a sparse file leaves it out.
    """
    below = np.tri(len(matrix), k=-1, dtype=bool)
    for half, other in ((below, below.T), (below.T, below)):
        if len(matrix) > 2 and not matrix[half].any() and np.isfinite(matrix[other]).all():
            matrix[half] = np.nan


def rated_pairs(matrix: Array, options: Options, name: str) -> Array:
    """Return people's similarities, with NaN for a pair that is rated in neither order.

    They need be neither symmetric nor definite. Distances are refused.
    """
    matrix = np.where(np.isfinite(matrix), matrix, np.nan)
    blank_unused_triangle(matrix)
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    pairs = matrix[~np.eye(len(matrix), dtype=bool)]
    if np.isnan(pairs).all():
        raise InputError(f"{name} has no similarity between two items.")
    if options.self_similarity is not None:
        np.fill_diagonal(matrix, options.self_similarity)
    elif np.all(np.diag(matrix) < np.nanmean(pairs)):
        raise InputError(
            f"in {name} items are less like themselves than like others. Distances must first be "
            "made similarities. If these are similarities, give the top of their scale as "
            + keyed("`self_similarity`."),
            key="self_similarity",
        )
    return matrix


def _item_labels(lazy: LazyTable) -> Labels:
    return lazy.rows if lazy.rows.names else lazy.columns


def _column_order(lazy: LazyTable, rows: list[str], columns: list[str]) -> Array:
    """Match each row to its column by name, in any case or as R respells it: `polar.bear`."""
    respelled = [
        re.sub(r"[^\w.]", ".", re.sub(r"^(?![^\W\d_]|\.(?!\d))", "X", name)) for name in rows
    ]
    if set(respelled) == set(columns):
        rows = respelled
    headings = {name.casefold(): name for name in columns}
    if len(headings) == len(columns) and headings.keys() == {name.casefold() for name in rows}:
        rows = [headings[name.casefold()] for name in rows]
    lone_rows = np.flatnonzero(~np.isin(rows, columns)).tolist()
    lone_columns = np.flatnonzero(~np.isin(columns, rows)).tolist()
    if lone_rows:
        name, fix = rows[lone_rows[0]], "Add its column, or remove the row."
        if lone_columns:
            alike = [at for at in lone_columns if folded(columns[at]) == folded(name)]
            other = quoted(columns[alike[0] if alike else lone_columns[0]])
            fix = f"The column {other} has no row. Spell the names alike on both sides."
            if not alike and len(lone_rows) == len(rows):
                fix += lazy.rows.hint
        raise lazy.rows.error(lone_rows[0], f"{quoted(name)} has no column. " + fix, key="content")
    if lone_columns:
        at, fix = lone_columns[0], "Add its row, or remove the column."
        if lazy.positions:
            word = word_for(lazy.positions[at], lazy.headings)
            fix = keyed("Add its row, or set `omit_columns: [{word}]`.", word=word)
        raise lazy.columns.error(at, f"{quoted(columns[at])} has no row. " + fix, key="content")
    for labels, names in ((lazy.rows, rows), (lazy.columns, columns)):
        repeat = first_repeat(np.array(names))
        if repeat:
            fault = f"{quoted(names[repeat[1]])} repeats {labels.place(repeat[0])}. Rename one."
            raise labels.error(repeat[1], fault)
    position = {name: at for at, name in enumerate(columns)}
    return np.array([position[name] for name in rows])


def similarity_table(lazy: LazyTable, options: Options) -> Table:
    """Read similarities, and make them complete and symmetric for `features_of`."""
    check_diagonalising(len(select(_item_labels(lazy), options)), key="content")
    table, place = stored_similarity(lazy, options)
    matrix, source = table.values, lazy.source
    positive = np.nan_to_num(np.diag(matrix)) > 0
    if not positive.all():
        at = int(positive.argmin())
        raise InputError(
            f"{source}, {place(at, at)}: an item needs a positive similarity to itself. "
            + keyed("Give the top of the scale as `self_similarity`. ")
            + "Distances must first be made similarities.",
            key="self_similarity",
        )
    screen_missing(matrix, options, source, place)
    gaps = np.isnan(matrix)
    if gaps.any():
        rated = matrix[~gaps & ~np.eye(len(matrix), dtype=bool)]
        if not len(rated):
            raise InputError(f"{source} has no similarity between two items.", key="missing")
        matrix[gaps] = np.cumsum(rated)[-1] / len(rated)  # summed in order, on any machine
    difference = np.abs(matrix - matrix.T)
    if options.asymmetric == "error" and difference.max() > TOLERANCE * np.abs(matrix).max():
        i, j = divmod(int(difference.argmax()), len(matrix))
        raise InputError(
            f"{source} has {matrix[i, j]:.10g} at {place(i, j)} but {matrix[j, i]:.10g} at "
            f"{place(j, i)}. "
            + keyed("Set `asymmetric: mean` to average the two orders of each pair."),
            key="asymmetric",
        )
    matrix = np.ascontiguousarray((matrix + matrix.T) / 2)
    if options.indefinite == "error":
        spectrum = np.linalg.eigvalsh(matrix)
        if spectrum[0] < -TOLERANCE * spectrum[-1]:
            raise InputError(
                f"no features give the similarities in {source}: the eigenvalues run from "
                f"{spectrum[0]:.3g} to {spectrum[-1]:.3g}. Set "
                + keyed("`indefinite: clip` to use the nearest matrix that has no negative ones."),
                key="indefinite",
            )
    return replace(table, values=matrix)


def features_of(similarity: Table) -> Table:
    """Return the table Y with Y Yᵀ = S, once the negative eigenvalues of S are set to 0.

    Of all such tables, the symmetric root alone does not depend on the signs of eigenvectors, or
    on the basis of a tie.
    """
    spectrum, vectors = np.linalg.eigh(similarity.values)
    # The root would turn rounding of 1e-16 into modes of 1e-8.
    spectrum[spectrum < len(spectrum) * np.finfo(float).eps * spectrum[-1]] = 0
    return replace(similarity, values=(vectors * np.sqrt(spectrum)) @ vectors.T)
