"""Chooses the view on which the explorer opens."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from semdyn.figures.results import Results
from semdyn.sweep.figure_list import VARIABLE, FigureKeys, read_figures

_LEAST_MAP_SIDE = 5  # an axis with fewer values reads better as colours
_MOST_PANELS = 4


def opening_view(sweeps: Sequence[Results], means: Mapping[str, xr.DataArray]) -> dict[str, Any]:
    """Return the first view: its variable, the keys in each role, and the selected point.

    `means` are those of the first sweep, with the most telling variable first.
    """
    results, *others = sweeps
    figure = _listed_figure(results, means)
    if figure:
        view = _listed_view(figure)
    else:
        view = _roles(results, compared=bool(others))
        shared = {
            name: mean for name, mean in means.items() if all(name in o.dataset for o in others)
        }
        view["show"] = _telling_variable(results, shared if shared else means, view["x"])
    point = results.centre((), [view["show"]])
    for axis in point:  # sweeps are best compared where they meet
        values = results.dataset[axis].values
        in_all = np.ones(len(values), dtype=bool)
        for other in others:
            if axis in other.dataset.coords:
                in_all &= np.isin(values, other.dataset[axis].values)
        if in_all.any() and not in_all[point[axis]]:
            point[axis] = int(np.flatnonzero(in_all)[in_all.sum() // 2])
    for phase in results.phases:
        if figure and f"phase={phase}" in figure.where:
            view["allphases"], point["phase"] = "no", results.phases.index(phase)
    if "test_loss" in means:
        view["lower"] = "test_loss"
    return view | {"point": [point[axis] for axis in results.axes]}


def _listed_figure(results: Results, means: Mapping[str, xr.DataArray]) -> FigureKeys | None:
    """Return the first of the sweep file's `figures` that shows a variable along a varied axis."""
    for figure in read_figures(results.document.get("figures", [])):
        if figure.show[0] in means and {*_listed_view(figure).values()} & {*results.varied}:
            return figure
    return None


def _listed_view(figure: FigureKeys) -> dict[str, str]:
    """Return as much of a figure as the menus can say."""
    return {
        "show": figure.show[0],
        "x": figure.x,
        "y": figure.y,
        "by": next((axis for axis in figure.by if axis != VARIABLE), ""),
        "panels": figure.panels[0] if figure.panels else "",
        "xscale": figure.xscale,
        "yscale": figure.yscale,
    }


def _roles(results: Results, *, compared: bool) -> dict[str, str]:
    """Give the varied axes to x, y or colour, and panels. Compared sweeps need the colours."""
    sizes = results.dataset.sizes
    axes = list(results.varied)
    if results.refine and results.refine.axis in axes:
        axes.remove(results.refine.axis)
        axes.insert(0, results.refine.axis)
    if sizes.get("sample", 0) > 1:
        drawn = [name for name, key in results.dataset.coords.items() if key.dims == ("sample",)]
        axes.insert(0, str(next((name for name in drawn if name != "sample"), "sample")))
    if not axes:
        return {"x": "mode" if sizes.get("mode", 0) > 1 else ""}
    x, *rest = axes
    view = {"x": x}
    has_boundary = results.refine is not None and results.refine.level is not None
    if rest and (has_boundary or min(sizes.get(x, 0), sizes[rest[0]]) >= _LEAST_MAP_SIDE):
        view["y"] = rest.pop(0)
    elif rest and not compared:
        view["by"] = rest.pop(0)
    if rest and not compared and sizes[rest[0]] <= _MOST_PANELS:
        view["panels"] = rest[0]
    return view


def _telling_variable(results: Results, means: Mapping[str, xr.DataArray], x: str) -> str:
    """Return the refined measure, or else the first variable whose means change along `x`."""
    if results.refine and results.refine.measure in means:
        return results.refine.measure
    dim = str(results.dataset[x].dims[0]) if x else "snapshot"
    candidates = [name for name, mean in means.items() if dim in mean.dims]
    if results.phases:
        # A later phase starts from what is already learned, so the times of its modes say little.
        candidates.sort(key=lambda name: "mode" in means[name].dims)
    for name in candidates:
        mean = means[name].astype(float)
        if mean.count():
            change = mean.fillna(-np.inf).max(dim) - mean.fillna(np.inf).min(dim)
            if change.max() > 1e-6 * abs(mean).max():
                return name
    return next(iter(candidates if candidates else means))
