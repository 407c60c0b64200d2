"""A figure that a user asks for, with `semdyn plot` or in a sweep file's `figures`."""

import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from semdyn.errors import InputError, keyed, last_line
from semdyn.figures.chart import compose
from semdyn.figures.labels import words
from semdyn.figures.plot import Plot
from semdyn.figures.results import Results
from semdyn.figures.slicing import Slice, View, slices
from semdyn.store.block import Status
from semdyn.summary import select
from semdyn.summary.names import named_dims
from semdyn.summary.seed_means import identifiers, usable
from semdyn.summary.template import selectable
from semdyn.sweep.figure_list import MAX_PANELS, TIME, VARIABLE, FigureKeys, read_figures
from semdyn.sweep.where import key_in
from semdyn.usercode import UserFunction, names_function
from semdyn.wording import listed

_NUMBERS = ["mean", "low", "high", "count", "partial"]
Function = Callable[[xr.Dataset], Any]


def listed_makers(
    results: Results, code: Callable[[], Mapping[str, Any]] | None = None
) -> dict[str, Callable[[Results], Iterator[Plot]]]:
    """By name, what draws each of a sweep's `figures`. `code` gives the source of functions."""

    def make(keys: FigureKeys, results: Results) -> Iterator[Plot]:
        functions = {
            name: UserFunction.stored(entry, code()[entry]).apply
            for entry, name in zip(keys.show, keys.names, strict=True)
            if code and names_function(entry)
        }
        plot, _ = requested({"": results.dataset}, keys, functions)
        yield plot

    figures = read_figures(results.document.get("figures", []))
    return {
        k.stem: partial(make, k) for k in figures if code or not any(map(names_function, k.show))
    }


def requested(
    sweeps: Mapping[str, xr.Dataset], keys: FigureKeys, functions: Mapping[str, Function]
) -> tuple[Plot, list[Slice]]:
    """One figure of one sweep or several, and its slices. `functions` make variables by name."""
    known = {str(name) for dataset in sweeps.values() for name in dataset.coords}
    parts: list[Slice] = []
    for label, dataset in sweeps.items():
        try:
            chosen = _selected(dataset, keys.where, functions, known)
            chosen = _held_alike(chosen, parts[0], keys) if parts else chosen
            found = _slices(chosen, keys, compared=len(sweeps) > 1)
            if idle := select.without_effect(chosen, keys.where, keys.names):
                raise InputError(f"{idle} Leave that out.", key="where")
        except InputError as error:
            lead = f"{label}: " * (len(sweeps) > 1)
            raise InputError(lead + error.message, key=error.key) from None
        if not any(part.has(name) for part in found for name in part.variables):
            text = f"{keys.names[0]} has no value{f' in {label}' * (len(sweeps) > 1)} here. "
            raise InputError(text + keyed("Choose other points with `where`, or train more."))
        for part in found:
            part.sweep = label * (len(sweeps) > 1)
            part.settings[:0] = [part.sweep] * bool(part.sweep)
        parts += found
    overlay = len(sweeps) > 1 and not (parts[0].view.hue or keys.y or keys.panels)
    if not overlay and len(parts) * len(parts[0].variables) > MAX_PANELS:
        raise InputError(f"that is over {MAX_PANELS} panels. Compare fewer sweeps at once.")
    scales: dict[str, Any] = {"xscale": keys.xscale, "yscale": keys.yscale, "contour": keys.contour}
    lead = f"The variable{'s' * (len(keys.show) > 1)} {listed(keys.show)}."
    (plot,) = compose(parts, keys.stem, keys.title, lead, overlay=overlay, **scales)
    # A figure of part of the sweep does not stand in for an automatic one of all of it.
    part_only = any(chosen.sizes[a] < dataset.sizes[a] for a in Results(dataset, dataset).varied)
    return replace(plot, shows=() if part_only else tuple(keys.names)), parts


def _selected(
    dataset: xr.Dataset, where: Sequence[str], functions: Mapping[str, Function], known: set[str]
) -> xr.Dataset:
    """What `where` keeps, with the functions' variables. Only seeds are chosen before those."""
    keyed_by = [(key_in(condition), condition) for condition in where]
    dataset = select.where(dataset, [text for key, text in keyed_by if key == "seed"])
    for name, function in functions.items():
        dataset = dataset.drop_vars(f"{name}_theory", errors="ignore").assign(
            {name: _called(name, function, dataset)}
        )
    # Of several sweeps, some may lack a key.
    lacking = known - {*dataset.coords, *(f"{dim}_name" for dim in named_dims(dataset))}
    return select.where(dataset, [text for key, text in keyed_by if key not in lacking], match=True)


def _held_alike(dataset: xr.Dataset, first: Slice, keys: FigureKeys) -> xr.Dataset:
    """A further sweep at the item, or the like, at which the first is held, if it has that one."""
    for dim in {*named_dims(dataset)} - {axis for _, axis in keys.axes}:
        key = dim if dim == "group" else f"{dim}_name"
        ours, theirs = (each.coords.get(key) for each in (dataset, first.results.dataset))
        if ours is not None and theirs is not None and ours.ndim == theirs.ndim == 1:
            same = np.flatnonzero(ours.values == theirs.values[0])
            dataset = dataset.isel({dim: same}) if same.size else dataset
    return dataset


def _called(name: str, function: Function, dataset: xr.Dataset) -> xr.DataArray:
    if name in (*dataset.coords, "status", TIME):
        raise InputError(f"the sweep already has a {name}. Rename the function.", key="show")
    status = dataset["status"]
    if (status == Status.DIVERGED).any():  # a function may average over seeds itself
        series = [v for v in dataset.values() if {"seed", "snapshot"} <= {*v.dims}]
        dataset = dataset.assign({v.name: usable(v, status) for v in series})
    try:
        values = function(selectable(dataset.copy()))
        if np.shape(values) == dataset["status"].shape and isinstance(values, np.ndarray):
            values = xr.DataArray(values, dims=dataset["status"].dims)
        if not isinstance(values, xr.DataArray) or values.dtype.kind not in "biuf":
            raise TypeError("it must give a DataArray of numbers, such as 2 * dataset.t_half")
        values = values.drop_vars(values.coords.keys() - values.dims).drop_attrs(deep=False)
        values = values.reindex({d: dataset[d] for d in values.indexes if d in dataset.indexes})
    except Exception as error:
        raise InputError(f"{name}: {last_line(error)}. Mend the function.", key="show") from error
    values = values if values.dtype == bool else values.astype(float)
    return values.assign_attrs(long_name=name.replace("_", " "))


def _slices(dataset: xr.Dataset, keys: FigureKeys, *, compared: bool) -> list[Slice]:
    """A slice for each panel."""
    for option, key in keys.axes:
        dims = dataset[key].dims if key in dataset.coords and key not in dataset.dims else None
        if dims == () and compared:  # another sweep may have it as an axis
            dataset = dataset.expand_dims(key)
        elif dims and len(dims) == 1 and dims[0] in dataset["status"].dims:  # zipped or derived
            if dims[0] in dict(keys.axes).values():
                raise InputError(f"{key} moves with {dims[0]}. Keep one of them.", key=option)
            dataset = dataset.swap_dims({dims[0]: key})
    results, names = Results(dataset, dataset), keys.names
    keys.check({str(name): results.inner(str(name)) for name in dataset}, results.axes)
    if dataset.sizes["seed"] > 1 and "seed" not in [axis for _, axis in keys.axes]:
        for name in {*names} & {*identifiers(dataset)}:
            mend = keyed("Show each seed, as with `by: seed`, or choose one with `where`.")
            raise InputError(f"{name} is a position, and has no mean. " + mend, key="show")
    if VARIABLE in keys.by and VARIABLE not in results.axes:
        dataset, names = _stacked(dataset, names)
        results = Results(dataset, dataset)
    keys.check_sizes({str(dim): size for dim, size in dataset.sizes.items()})
    view = View(keys.x, *keys.by[:2], y=keys.y or None)  # type: ignore[misc]
    return slices(results, view, names, results.places(keys.panels), whole=True)


def _stacked(dataset: xr.Dataset, names: Sequence[str]) -> tuple[xr.Dataset, list[str]]:
    """The dataset with some variables as one, along the dimension `variable`, and its name."""
    dataset = dataset.drop_vars(VARIABLE, errors="ignore")
    stem = os.path.commonprefix(list(names)).rpartition("_")[0]  # noqa: RUF071
    stem *= len(stem) > 1  # the t of t_half is no word
    texts = [name.removeprefix(f"{stem}_") if stem else words(dataset[name]) for name in names]
    units = {dataset[name].attrs.get("units", "1") for name in names}
    kind = stem.replace("_", " ") or ("time" if units == {"tau"} else "value")
    attrs = {"long_name": kind, "units": min(units) * (len(units) == 1)}
    name = listed(names)
    stack = xr.Dataset({own: dataset[own] for own in names}).to_dataarray(VARIABLE)
    dataset[name] = stack.assign_attrs(attrs, stacked=list(names))
    return dataset.assign_coords({f"{VARIABLE}_name": (VARIABLE, texts)}), [name]


def as_table(parts: Sequence[Slice], keys: FigureKeys) -> pd.DataFrame:
    """What slices show: a column for each axis, then `mean`, `low`, `high` and `count`.

    An incomplete mean is not in `mean`, but in a last column `partial`, as with `pull --reduce`.
    """
    frames = []
    for part, name in itertools.product(parts, parts[0].variables):
        means, view, data = part.means(name), part.view, part.data
        kept = (means.runs > 0) & np.isfinite(means.x)
        hue, fill, x = np.nonzero(kept)
        columns: dict[str, Any] = {"sweep": part.sweep} if part.sweep else {}
        columns |= {VARIABLE: name} if len(part.variables) > 1 else {}
        if part.phased:
            columns["phase"] = data["phase"].values[x // data.sizes["snapshot"]]
        columns[view.x] = means.x[kept] if view.x == TIME else data[view.x].values[x]
        for dim, at in ((view.x, x), (view.hue or view.y, hue), (view.fill, fill)):
            if dim and dim in part.results.dataset[name].dims:
                columns[dim] = data[dim].values[at]
                if dim != VARIABLE and part.ticks(dim).dtype != data[dim].dtype:
                    columns[f"{dim}_name"] = part.ticks(dim)[at]
        columns |= {dim: data[dim].item() for dim in keys.panels}
        one = means[kept]
        columns |= {n: np.where(one.incomplete, np.nan, getattr(one, n)) for n in _NUMBERS[:3]}
        columns |= {"count": one.count.astype(int), "partial": one.mean}
        frames.append(pd.DataFrame(columns))
    table = pd.concat(frames, ignore_index=True)
    table["partial"] = table["partial"].where(table["mean"].isna())
    table = table[[*table.columns.drop(_NUMBERS), *_NUMBERS]]
    return table if table["partial"].count() else table.drop(columns="partial")
