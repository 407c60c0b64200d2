"""Similarities between items, and features that would give rise to them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from semdyn.data.limits import check_dense
from semdyn.data.reading.grid import Grid
from semdyn.data.reading.names import quoted
from semdyn.data.reading.options import Options
from semdyn.data.reading.policies import distinct_names, screen_missing
from semdyn.data.reading.source import select
from semdyn.data.table import Table
from semdyn.errors import InputError

# Asymmetry or a negative eigenvalue this small, against the largest, is put down to rounding.
TOLERANCE = 1e-9


def keeping_gaps(options: Options) -> Options:
    """Options for a grid that leaves NaN in place, since the mirrored pair may fill it."""
    return replace(options, missing="mean")


def stored_similarity(grid: Grid, options: Options) -> tuple[Table, Callable[[int, int], str]]:
    """The square matrix and the places of its entries. A gap takes its mirror's value, or NaN."""
    source, rows, columns = grid.source, grid.rows, grid.columns
    order = np.arange(rows.size)
    if rows.names and columns.names and rows.names != columns.names:
        for own, other, side in ((rows, columns, "column"), (columns, rows, "row")):
            known = set(other.names or ())
            for at, name in enumerate(own.names or ()):
                if name not in known:
                    raise InputError(
                        f"{source}, {own.place(at)}: {quoted(name)} has no {side}. Similarities "
                        "need the same items on both sides; for a list of pairs, set layout: long.",
                        key="content",
                    )
        refusing = replace(options, duplicates="error")
        for axis in (rows, columns):
            distinct_names(axis, np.arange(axis.size), "item", source, refusing)
        position = {name: at for at, name in enumerate(columns.names)}
        order = np.array([position[name] for name in rows.names])
    elif rows.size != columns.size:
        raise InputError(
            f"{source} has {rows.size} rows and {columns.size} columns, but similarities are "
            "square. For a list of pairs, set layout: long.",
            key="content",
        )
    axis = rows if rows.names else columns
    items = select(axis, np.arange(rows.size), "item", source, options)
    names, groups = distinct_names(axis, items, "item", source, options)
    if groups is not None:
        raise InputError(f"items of {source} cannot be merged. Use keep.", key="duplicates")
    ascending, back = np.unique(order[items], return_inverse=True)
    matrix = np.ascontiguousarray(grid.read(items, ascending)[:, back])
    np.copyto(matrix, matrix.T.copy(), where=np.isnan(matrix))
    if options.self_similarity is not None:
        np.fill_diagonal(matrix, options.self_similarity)
    return Table(matrix, names, names), lambda i, j: grid.place(items[i], order[items[j]])


def similarity_table(grid: Grid, options: Options) -> Table:
    """Complete, symmetric similarities that `features_of` may factorise."""
    table, place = stored_similarity(grid, options)
    matrix, source = table.values, grid.source
    check_dense(len(matrix), key="content")
    if not (known := np.nan_to_num(np.diag(matrix)) > 0).all():
        at = int(known.argmin())
        raise InputError(
            f"{source}, {place(at, at)}: an item needs a positive similarity to itself. Give the "
            "top of the scale as self_similarity. Distances must first be made similarities.",
            key="self_similarity",
        )
    screen_missing(matrix, options, lambda i, j: f"{source}, {place(i, j)}")
    if (gaps := np.isnan(matrix)).any():
        rated = matrix[~gaps & ~np.eye(len(matrix), dtype=bool)]
        if not len(rated):
            raise InputError(f"{source} has no similarity between two items.", key="missing")
        matrix[gaps] = np.cumsum(rated)[-1] / len(rated)  # summed in order, on any machine
    difference = np.abs(matrix - matrix.T)
    if options.asymmetric == "error" and difference.max() > TOLERANCE * np.abs(matrix).max():
        i, j = divmod(int(difference.argmax()), len(matrix))
        raise InputError(
            f"{source} has {matrix[i, j]:.10g} at {place(i, j)} but {matrix[j, i]:.10g} at "
            f"{place(j, i)}. Set asymmetric: mean to average the two orders of each pair.",
            key="asymmetric",
        )
    matrix = np.ascontiguousarray((matrix + matrix.T) / 2)
    if options.indefinite == "error":
        spectrum = np.linalg.eigvalsh(matrix)
        if spectrum[0] < -TOLERANCE * spectrum[-1]:
            raise InputError(
                f"no features give the similarities in {source}: the eigenvalues run from "
                f"{spectrum[0]:.3g} to {spectrum[-1]:.3g}. Set indefinite: clip to use the nearest "
                "matrix that has no negative ones.",
                key="indefinite",
            )
    return replace(table, values=matrix)


def features_of(similarity: Table) -> Table:
    """The table Y with Y Yᵀ = S, once the negative eigenvalues of S are set to 0.

    Of all such tables, the symmetric root alone does not depend on the signs of eigenvectors, or
    on the basis of a tie.
    """
    spectrum, vectors = np.linalg.eigh(similarity.values)
    # The root would turn rounding of 1e-16 into modes of 1e-8.
    spectrum[spectrum < len(spectrum) * np.finfo(float).eps * spectrum[-1]] = 0
    return replace(similarity, values=(vectors * np.sqrt(spectrum)) @ vectors.T)
