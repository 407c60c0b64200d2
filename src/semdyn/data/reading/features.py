"""Tables of features: the chosen part of a file, cleaned, with any inputs that it gives."""

from dataclasses import replace

import numpy as np

from semdyn.arrays import Array
from semdyn.data.reading.cleaning import (
    distinct_names,
    fill_means,
    merge,
    refuse_totals,
    screen_missing,
    select,
)
from semdyn.data.reading.lazy_table import Labels, LazyTable
from semdyn.data.reading.options import Options
from semdyn.data.table import Table
from semdyn.errors import InputError, keyed


def feature_table(lazy: LazyTable, options: Options) -> Table:
    """The items × features that `options` choose, with no gap, total or repeated name."""
    source, rows, columns = lazy.source, lazy.rows, replace(lazy.columns, noun="feature")
    inputs = None
    if lazy.inputs:
        inputs = _inputs(lazy, options)
        if rows.names is None:
            rows = _named_by_inputs(lazy, inputs)
    features = select(columns, options, lazy.targets)
    if options.input_names_from and columns.names and not any(columns.names[j] for j in features):
        columns = replace(columns, names=None)  # only the inputs have names
    items = select(rows, options)

    values = lazy.read(items, features)
    item_names, item_groups = distinct_names(rows, items, options)
    feature_names, feature_groups = distinct_names(columns, features, options)
    refuse_totals(values, rows, items)
    refuse_totals(values.T, columns, features)
    screen_missing(values, options, lambda i, j: f"{source}, {lazy.place(items[i], features[j])}")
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


def _inputs(lazy: LazyTable, options: Options) -> Array:
    inputs = lazy.read(np.arange(lazy.rows.size), np.array(lazy.inputs))
    screen_missing(inputs, options, lambda i, j: f"{lazy.source}, {lazy.place(i, lazy.inputs[j])}")
    fill_means(inputs, lambda j: f"{lazy.source}: input {j + 1}")
    return inputs


def _named_by_inputs(lazy: LazyTable, inputs: Array) -> Labels:
    """Name each pattern by its active inputs, as in "Canary Can", where inputs are named bits."""
    names = np.array([lazy.columns.names[at] if lazy.columns.names else "" for at in lazy.inputs])
    if not (all(names) and np.isin(inputs, (0, 1)).all() and inputs.any(axis=1).all()):
        return lazy.rows
    return replace(lazy.rows, names=[" ".join(names[row == 1]) for row in inputs])


def _merged_inputs(inputs: Array, groups: Array | None, source: str) -> Array | None:
    """The inputs of the items that remain, or None if they are just one-hot."""
    if groups is not None:
        firsts = inputs[np.unique(groups, return_index=True)[1]]
        if not np.array_equal(firsts[groups], inputs):
            raise InputError(
                f"patterns in {source} share a name but not their inputs, and cannot be merged. "
                + keyed("Set `duplicates: keep`."),
                key="duplicates",
            )
        inputs = firsts
    square = inputs.shape[0] == inputs.shape[1]
    return None if square and np.array_equal(inputs, np.eye(len(inputs))) else inputs
