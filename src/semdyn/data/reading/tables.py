"""Read a table."""

from pathlib import Path

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.grid import Axis, Grid
from semdyn.data.reading.options import Options
from semdyn.data.reading.policies import (
    distinct_names,
    fill_means,
    merge,
    refuse_totals,
    screen_missing,
)
from semdyn.data.reading.similarity import features_of, keeping_gaps, similarity_table
from semdyn.data.reading.source import open_grid, select, targets
from semdyn.data.table import Table
from semdyn.errors import InputError


def read_table(path: Path | str, options: Options | None = None, *, folder: Path = Path()) -> Table:
    """The items × features table in a file. Raises `InputError` where the file leaves doubt.

    Relative paths, here and in `options`, start at `folder`.
    """
    options = options or Options()
    table = read_exact(path, options, folder)
    return features_of(table) if options.content == "similarity" else table


def read_exact(path: Path | str, options: Options, folder: Path) -> Table:
    """`read_table`, short of factorising similarities: the same bits on every machine."""
    if options.content == "similarity":
        table = similarity_table(open_grid(path, keeping_gaps(options), folder), options)
    else:
        table = _features(open_grid(path, options, folder), options)
    for array in (table.values, table.inputs):
        if array is not None:
            array += 0.0  # −0.0 equals 0.0, but would hash differently
    return table


def _features(grid: Grid, options: Options) -> Table:
    source, rows, columns = grid.source, grid.rows, grid.columns
    inputs = None
    if grid.inputs:
        inputs = _inputs(grid, options)
        if rows.names is None:
            rows = _named_by_inputs(grid, inputs)
    features = select(columns, targets(grid), "feature", source, options)
    if options.input_names_from and columns.names and not any(columns.names[j] for j in features):
        columns = Axis(columns.size, None, columns.place)  # only the inputs have names
    items = select(rows, np.arange(rows.size), "item", source, options)

    values = grid.read(items, features)
    item_names, item_groups = distinct_names(rows, items, "item", source, options)
    feature_names, feature_groups = distinct_names(columns, features, "feature", source, options)
    refuse_totals(values, rows, items, "item", source)
    refuse_totals(values.T, columns, features, "feature", source)
    screen_missing(values, options, lambda i, j: f"{source}, {grid.place(items[i], features[j])}")
    if item_groups is not None:
        values = merge(values, item_groups, options.duplicates)
    if feature_groups is not None:
        values = np.ascontiguousarray(merge(values.T, feature_groups, options.duplicates).T)
    fill_means(
        values,
        lambda j: f"{source}: feature {feature_names[j] if feature_names else features[j] + 1}",
    )
    if options.binarize_above is not None:
        values = (values > options.binarize_above).astype(np.float64)
    if inputs is not None:
        inputs = _merged_inputs(inputs[items], item_groups, source)
    return Table(values, item_names, feature_names, inputs)


def _inputs(grid: Grid, options: Options) -> Array:
    inputs = grid.read(np.arange(grid.rows.size), np.array(grid.inputs))
    screen_missing(inputs, options, lambda i, j: f"{grid.source}, {grid.place(i, grid.inputs[j])}")
    fill_means(inputs, lambda j: f"{grid.source}: input {j + 1}")
    return inputs


def _named_by_inputs(grid: Grid, inputs: Array) -> Axis:
    """Name each pattern by its active inputs, as in "Canary Can", where inputs are named bits."""
    names = np.array([grid.columns.names[at] if grid.columns.names else "" for at in grid.inputs])
    if not (all(names) and np.isin(inputs, (0, 1)).all() and inputs.any(axis=1).all()):
        return grid.rows
    return Axis(len(inputs), [" ".join(names[row == 1]) for row in inputs], grid.rows.place)


def _merged_inputs(inputs: Array, groups: Array | None, source: str) -> Array | None:
    """The inputs of the items that remain, or None if they are just one-hot."""
    if groups is not None:
        firsts = inputs[np.unique(groups, return_index=True)[1]]
        if not np.array_equal(firsts[groups], inputs):
            raise InputError(
                f"patterns in {source} share a name but not their inputs, and cannot be merged. "
                "Set duplicates: keep.",
                key="duplicates",
            )
        inputs = firsts
    square = inputs.shape[0] == inputs.shape[1]
    return None if square and np.array_equal(inputs, np.eye(len(inputs))) else inputs
