"""Variables over time, at a few points of the sweep: strengths, losses and further measures."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from semdyn.figures.chart import compose
from semdyn.figures.groups import Grouping
from semdyn.figures.plot import Plot
from semdyn.figures.results import Place, Results
from semdyn.figures.scales import spread
from semdyn.figures.slicing import Slice, View, slices
from semdyn.figures.style import PALETTE
from semdyn.sweep.figure_list import TIME

MAX_COLUMNS, MAX_ITEMS, MAX_COURSES = 4, 64, 12
FEWEST_SNAPSHOTS = 8  # with fewer, a sweep's author did not ask for the course of learning


def few_points(results: Results, most: int) -> list[Place]:
    """All points if there are at most `most`; else some that differ in depth or the main axis."""
    axes = results.varied
    if math.prod(results.summary.sizes[axis] for axis in axes) > most:
        axes, most = ("depth",) if "depth" in axes else axes[:1], max(most - 1, 1)
    return results.places(axes, most)


def time_course(results: Results) -> Iterator[Plot]:
    """Each mode's strength and the loss over time, if some run has a trajectory."""
    names = ["strength", "loss"]
    if not {TIME, *names} <= {*results.trajectories} or results.shown("strength", ["snapshot"]):
        return
    if results.trajectories.sizes["snapshot"] < FEWEST_SNAPSHOTS:
        return
    count = results.trajectories.sizes["mode"]
    modes = np.arange(min(count, len(PALETTE)))
    if count > 2 * len(PALETTE):  # singular values fall off fast, so thin the weak ones
        modes = np.geomspace(1, count, len(PALETTE)).round().astype(int) - 1
    places = few_points(results, MAX_COLUMNS)
    parts = slices(results, View(TIME, "mode"), names, places, {"mode": modes})
    end = max((_settled(part) for part in parts if part.has("strength")), default=math.inf)
    lead = "The strength of each mode, and the loss."
    for plot in compose(parts, "time_course", "Learning over time", lead):
        axes = plot.figure.axes[0]
        if axes.get_xscale() == "linear" and 0 < 3 * end < axes.get_xlim()[1]:
            axes.set_xlim(-0.05 * end, 1.5 * end)
            yield replace(plot, caption=f"{plot.caption} Time ends where nothing moves any more.")
        else:
            yield plot


def _settled(part: Slice) -> float:
    """The time after which no strength moves by 1%, or never if there are phases."""
    means = part.means("strength")
    away = np.abs(means.mean - means.mean[..., -1:]) > 0.01 * np.abs(means.mean[..., -1:])
    return float(means.x[away].max()) if away.any() and not part.phased else math.inf


def generalisation(results: Results) -> Iterator[Plot]:
    """Training and test loss over time, with a colour for each point, if something is tested."""
    if "test_loss" not in results.trajectories or results.shown("test_loss", ["snapshot"]):
        return
    parts = slices(results, View(TIME), ["loss", "test_loss"], few_points(results, len(PALETTE)))
    tested = [part.means("test_loss").mean for part in parts if part.has("test_loss")]
    lead = (
        "The loss on the entries that are trained on (a), and on the held-out entries or the "
        "teacher's clean table (b)."
    )
    if tested:
        scale = "log" if np.nanmax(tested) > 100 * np.nanmin(tested) else "linear"
        title = "Training and test loss over time"
        yield from compose(parts, "test_loss", title, lead, overlay=True, yscale=scale)


def courses(results: Results) -> Iterator[Plot]:
    """A figure for each further time series with at most one dimension of its own."""
    for name in sorted(results.series, key="item_error".__eq__)[:MAX_COURSES]:
        dims = [dim for dim in results.inner(name) if dim != "snapshot"]
        if len(dims) > 1 or results.shown(name, ["snapshot"]):
            continue
        places = few_points(results, MAX_COLUMNS if dims else len(PALETTE))
        parts = slices(results, View(TIME, *dims), [name], places)
        centre = results.centre()
        for index, part in enumerate(parts):
            if dims in (["group"], ["item"]) and (
                grouping := Grouping.at(results, {**centre, **part.place})
            ):
                items = spread(len(grouping.of_item), MAX_ITEMS)
                shown = {dims[0]: grouping.positions if dims == ["group"] else items}
                parts[index] = Slice(results, part.view, [name], at=part.place, positions=shown)
        yield from compose(parts, name, overlay=not dims)
