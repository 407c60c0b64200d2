"""The figures that a user asks for, with `semdyn plot` or under `figures` in a sweep file."""

import itertools
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from semdyn.errors import InputError, keyed, last_line
from semdyn.figures.compose import compose, variables_sentence
from semdyn.figures.labels import words
from semdyn.figures.plot import Plot
from semdyn.figures.representations import draw_diagram
from semdyn.figures.results import Results
from semdyn.figures.slicing import Slice, View, slices
from semdyn.store.block import Status
from semdyn.summary import select
from semdyn.summary.seed_means import identifiers, usable
from semdyn.summary.select import named_dims
from semdyn.summary.template import selectable
from semdyn.sweep.figure_list import DIAGRAMS, MAX_PANELS, TIME, VARIABLE, FigureKeys, read_figures
from semdyn.sweep.where import key_in, text_in, words_in
from semdyn.usercode import UserFunction, names_function
from semdyn.wording import listed

# A user's function, which makes a new variable from the dataset.
Function = Callable[[xr.Dataset], Any]
_NUMBER_COLUMNS = ["mean", "low", "high", "count", "partial"]


def listed_figures(
    results: Results, code: Callable[[], Mapping[str, Any]] | None = None
) -> dict[str, Callable[[Results], Iterator[Plot]]]:
    """Return a function that draws each figure in the sweep file's `figures`, by its name.

    `code` loads the stored source of the user's functions. Without it, the figures that show such a
    function are left out.
    """

    def draw(keys: FigureKeys, results: Results) -> Iterator[Plot]:
        functions = {}
        for entry, name in zip(keys.show, keys.names, strict=True):
            if code and names_function(entry):
                functions[name] = UserFunction.stored(entry, code()[entry]).apply
        plot, _ = draw_requested({"": results.dataset}, keys, functions)
        yield plot

    figures = read_figures(results.document.get("figures", []))
    if code is None:
        figures = [keys for keys in figures if not any(map(names_function, keys.show))]
    return {keys.stem: partial(draw, keys) for keys in figures}


def draw_requested(
    sweeps: Mapping[str, xr.Dataset], keys: FigureKeys, functions: Mapping[str, Function]
) -> tuple[Plot, Callable[[], pd.DataFrame]]:
    """Draw one figure of one sweep or several, with a function that tabulates its numbers.

    `sweeps` are datasets by the names that the figure uses. `functions` make further variables.
    """
    compared = len(sweeps) > 1
    conditions = _conditions(sweeps, keys.where) if compared else dict.fromkeys(sweeps, keys.where)
    left_out = [name for name in sweeps if name not in conditions]
    note = f" Left out, since it has no such points: {listed(left_out)}." if left_out else ""
    diagram = keys.diagram({name for dataset in sweeps.values() for name in map(str, dataset)})
    selections: dict[str, Results] = {}
    parts: list[Slice] = []
    lacks_panels = False
    for name, where in conditions.items():
        dataset = sweeps[name]
        try:
            selected = _select(dataset, where, functions)
            if parts:
                selected = _hold_like(selected, parts[0], keys)
            results = _checked(selected, keys, compared=compared)
            useless = select.without_effect(
                selected, where, [DIAGRAMS[diagram]] if diagram else keys.names
            )
            if useless:
                raise InputError(f"{useless} Leave that out.", key="where")
            if diagram:
                selections[name if compared else ""] = results
                continue
            new_parts = _panel_slices(results, keys, name if compared else "")
        except InputError as error:
            prefix = f"{name}: " if compared else ""
            raise InputError(prefix + error.message, key=error.key) from None
        if not any(part.has(variable) for part in new_parts for variable in part.variables):
            place = f"in {name} here" if compared else "here"
            fix = keyed("Choose other points with `where`, or train more.")
            raise InputError(f"{keys.names[0]} has no value {place}. " + fix)
        parts += new_parts
        if len(new_parts) < math.prod(results.dataset.sizes[dim] for dim in keys.panels):
            lacks_panels = True
    if diagram:
        plot, tabulate = draw_diagram(diagram, selections, keys)
        return replace(plot, caption=plot.caption + note), tabulate

    if lacks_panels:
        note += " Panels without a finished run are left out."
    # Each sweep gets a colour if the colours are free, and else its own panels.
    overlay = compared and not (parts[0].view.hue or keys.y or keys.panels)
    if not overlay and len(parts) * len(parts[0].variables) > MAX_PANELS:
        raise InputError(f"that is over {MAX_PANELS} panels. Compare fewer sweeps at once.")
    (plot,) = compose(
        parts,
        keys.stem,
        keys.title,
        variables_sentence(keys.show),
        keys=keys,
        overlay=overlay,
        xscale=_scale_for(keys.xscale, keys.xlim),
        yscale=keys.yscale if keys.y else _scale_for(keys.yscale, keys.ylim),
        contour=keys.contour,
    )
    # A figure of part of the sweep does not replace an automatic figure of all of it.
    axes = Results(dataset, dataset).varied
    is_partial = any(selected.sizes[axis] < dataset.sizes[axis] for axis in axes)
    plot = replace(plot, caption=plot.caption + note, shows=() if is_partial else tuple(keys.names))
    return plot, partial(_as_table, parts, keys)


def _scale_for(asked: str, limits: Sequence[float]) -> str:
    """Return the scale that was asked for, or `linear` for `auto` with limits that need it."""
    return "linear" if asked == "auto" and limits and min(limits) <= 0 else asked


def _conditions(
    sweeps: Mapping[str, xr.Dataset], where: Sequence[str]
) -> Mapping[str, Sequence[str]]:
    """Return the conditions for each sweep that has points to show.

    Of the values in a condition, each sweep takes those that it has. One that does not vary the key
    is shown as it is, and one that varies it over other values is left out. A value that no sweep
    has stays in all conditions, to be refused.
    """
    conditions: dict[str, list[str]] = {name: [] for name in sweeps}
    for key in dict.fromkeys(map(key_in, where)):
        given = [text for text in where if key_in(text) == key]
        known = {name: dataset for name, dataset in sweeps.items() if _selects(dataset, given)}
        words = [f"{key}={word}" for text in given for word in words_in(text_in(text))]
        met = {
            name: given if name in known else [word for word in words if _selects(dataset, [word])]
            for name, dataset in sweeps.items()
        }
        is_met = bool(known) or set(words) <= {word for own in met.values() for word in own}
        for name in list(conditions):
            coordinate = sweeps[name].coords.get(key, sweeps[name].coords.get(f"{key}_name"))
            if met[name] or not is_met:
                conditions[name] += met[name] if is_met else given
            elif coordinate is not None and coordinate.dims:
                del conditions[name]
    if not conditions:
        raise InputError("no sweep has such points. Leave a condition out.", key="where")
    return conditions


def _selects(dataset: xr.Dataset, conditions: Sequence[str]) -> bool:
    """Return whether a dataset has all the values that some conditions name."""
    try:
        select.where(dataset, conditions, match=True)
    except InputError:
        return False
    return True


def _select(
    dataset: xr.Dataset, where: Sequence[str], functions: Mapping[str, Function]
) -> xr.Dataset:
    """Add the functions' variables to a dataset, and return what `where` selects of it.

    Only seeds are selected before the functions run, so that a function can compare points.
    """
    dataset = select.where(dataset, [text for text in where if key_in(text) == "seed"])
    for name, function in functions.items():
        values = _call(name, function, dataset)
        dataset = dataset.drop_vars(f"{name}_theory", errors="ignore").assign({name: values})
    return select.where(dataset, where, match=True)


def _hold_like(dataset: xr.Dataset, first: Slice, keys: FigureKeys) -> xr.Dataset:
    """Select the item, feature or group at which the first sweep is held, if this one has it."""
    shown = {axis for _, axis in keys.axes}
    for dim in set(named_dims(dataset)) - shown:
        key = dim if dim == "group" else f"{dim}_name"
        names, first_names = dataset.coords.get(key), first.results.dataset.coords.get(key)
        if names is None or first_names is None or names.ndim != 1 or first_names.ndim != 1:
            continue
        matches = np.flatnonzero(names.values == first_names.values[0])
        if matches.size:
            dataset = dataset.isel({dim: matches})
    return dataset


def _call(name: str, function: Function, dataset: xr.Dataset) -> xr.DataArray:
    """Call a user's function, and return its result as a variable that fits the dataset."""
    if name in (*dataset.coords, "status", TIME):
        raise InputError(f"the sweep already has a {name}. Rename the function.", key="show")
    status = dataset["status"]
    if (status == Status.DIVERGED).any():  # hidden, since the function may average over seeds
        series = [array for array in dataset.values() if {"seed", "snapshot"} <= set(array.dims)]
        dataset = dataset.assign({array.name: usable(array, status) for array in series})
    try:
        values = function(selectable(dataset.copy()))
        if np.shape(values) == status.shape and isinstance(values, np.ndarray):
            values = xr.DataArray(values, dims=status.dims)
        if not isinstance(values, xr.DataArray) or values.dtype.kind not in "biuf":
            raise TypeError("it must give a DataArray of numbers, such as 2 * dataset.t_half")
        values = values.drop_vars(values.coords.keys() - values.dims).drop_attrs(deep=False)
        indexed = [dim for dim in values.indexes if dim in dataset.indexes]
        values = values.reindex({dim: dataset[dim] for dim in indexed})
    except Exception as error:
        raise InputError(f"{name}: {last_line(error)}. Fix the function.", key="show") from error
    if values.dtype != bool:
        values = values.astype(float)
    return values.assign_attrs(long_name=name.replace("_", " "))


def _checked(dataset: xr.Dataset, keys: FigureKeys, *, compared: bool) -> Results:
    """Return a sweep's results with the axes that a figure names, or refuse the figure."""
    dataset = _make_dimensions(dataset, keys, compared=compared)
    results = Results(dataset, dataset)
    keys.check({str(name): results.inner_dims(str(name)) for name in dataset}, results.axes)
    return results


def _panel_slices(results: Results, keys: FigureKeys, sweep: str) -> list[Slice]:
    """Return each panel's slice. `sweep` is the name of one of several that are compared."""
    dataset, variables = results.summary, keys.names
    averaged = dataset.sizes["seed"] > 1 and all(axis != "seed" for _, axis in keys.axes)
    positions = [variable for variable in variables if variable in identifiers(dataset)]
    if averaged and positions:
        fix = keyed("Show each seed, as with `by: seed`, or choose one with `where`.")
        raise InputError(f"{positions[0]} is a position, and has no mean. " + fix, key="show")
    if VARIABLE in keys.by and VARIABLE not in results.axes:
        dataset, stacked = _stack(dataset, variables)
        results, variables = Results(dataset, dataset), [stacked]
    keys.check_sizes({str(dim): size for dim, size in dataset.sizes.items()})

    hue, fill, *_ = (*keys.by, None, None)
    view = View(keys.x, hue, fill, y=keys.y if keys.y else None)
    if keys.clock(results.axes):
        view = replace(view, x=TIME, clock=keys.x)
    places = results.places(keys.panels)
    return slices(results, view, variables, places, whole=True, sweep=sweep)


def _make_dimensions(dataset: xr.Dataset, keys: FigureKeys, *, compared: bool) -> xr.Dataset:
    """Make a dimension of each key that the figure shows, and that is only a coordinate.

    A zipped or derived key replaces the axis that it moves with. A constant key becomes an axis of
    one value if sweeps are compared, since another sweep may vary it.
    """
    shown = dict(keys.axes).values()
    for option, key in keys.axes:
        if key not in dataset.coords or key in dataset.dims:
            continue
        dims = dataset[key].dims
        if not dims and compared:
            dataset = dataset.expand_dims(key)
        elif len(dims) == 1 and dims[0] in dataset["status"].dims:
            if dims[0] in shown:
                raise InputError(f"{key} moves with {dims[0]}. Keep one of them.", key=option)
            dataset = dataset.swap_dims({dims[0]: key})
    return dataset


def _stack(dataset: xr.Dataset, names: Sequence[str]) -> tuple[xr.Dataset, str]:
    """Stack variables along the new dimension `variable`, and return the dataset and their name.

    If their names begin with the same words, those label the axis and the rest label the colours.
    """
    dataset = dataset.drop_vars(VARIABLE, errors="ignore")
    units = {dataset[name].attrs.get("units", "1") for name in names}
    prefix = os.path.commonprefix(list(names)).rpartition("_")[0]  # noqa: RUF071
    if len(prefix) > 1:  # the t of t_half is no word
        long_name = prefix.replace("_", " ")
        labels = [name.removeprefix(f"{prefix}_") for name in names]
    else:
        long_name = "time" if units == {"tau"} else "value"
        labels = [words(dataset[name]) for name in names]
    stack = xr.Dataset({name: dataset[name] for name in names}).to_dataarray(VARIABLE)
    dataset[listed(names)] = stack.assign_attrs(
        long_name=long_name, units=units.pop() if len(units) == 1 else "", stacked=list(names)
    )
    return dataset.assign_coords({f"{VARIABLE}_name": (VARIABLE, labels)}), listed(names)


def _as_table(parts: Sequence[Slice], keys: FigureKeys) -> pd.DataFrame:
    """Return the drawn numbers: a column for each axis, then `mean`, `low`, `high` and `count`.

    An incomplete mean is not in `mean`, but in a last column `partial`, as with `pull --reduce`.
    """
    pairs = itertools.product(parts, parts[0].variables)
    table = pd.concat([_rows(part, name, keys.panels) for part, name in pairs], ignore_index=True)
    table = table[[*table.columns.drop(_NUMBER_COLUMNS), *_NUMBER_COLUMNS]]
    return table if table["partial"].count() else table.drop(columns="partial")


def _rows(part: Slice, name: str, panel_dims: Sequence[str]) -> pd.DataFrame:
    """Return the table's rows for one variable of one slice."""
    view, data, means = part.view, part.data, part.means(name)
    drawn = (means.runs > 0) & np.isfinite(means.x)
    hue, fill, x = np.nonzero(drawn)
    means = means[drawn]

    columns: dict[str, Any] = {}
    if part.sweep:
        columns["sweep"] = part.sweep
    if len(part.variables) > 1:
        columns[VARIABLE] = name
    if part.spans_phases:
        columns["phase"] = data["phase"].values[x // data.sizes["snapshot"]]
    columns[view.x_name] = means.x if view.x == TIME else data[view.x].values[x]
    for dim, positions in ((view.x, x), (view.hue or view.y, hue), (view.fill, fill)):
        if dim and dim in part.results.dataset[name].dims:
            columns[dim] = data[dim].values[positions]
            has_names = part.ticks(dim).dtype != data[dim].dtype
            if has_names and dim != VARIABLE:
                columns[f"{dim}_name"] = part.ticks(dim)[positions]
    for dim in panel_dims:
        columns[dim] = data[dim].item()

    for column in ("mean", "low", "high"):
        columns[column] = np.where(means.incomplete, np.nan, getattr(means, column))
    columns["count"] = means.count.astype(int)
    columns["partial"] = np.where(means.incomplete, means.mean, np.nan)
    return pd.DataFrame(columns)
