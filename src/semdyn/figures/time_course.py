"""Variables over time, at a few points of the sweep: strengths, losses and further measures."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr

from semdyn.figures.compose import compose
from semdyn.figures.plot import Plot
from semdyn.figures.results import Grouping, Place, Results
from semdyn.figures.scales import evenly_spaced
from semdyn.figures.slicing import Slice, View, slices
from semdyn.figures.style import PALETTE
from semdyn.sweep.figure_list import TIME

_MAX_COLUMNS = 4
_MAX_ITEMS = 64
_MAX_SERIES = 12
_MAX_PARAMETERS, _MAX_SEEDS = 10, 8  # every entry has to be read for a norm
_ROUNDING = 1e-9
# Whoever records fewer snapshots than this is not asking for the course of learning.
_MIN_SNAPSHOTS = 8


def few_points(results: Results, most: int) -> list[Place]:
    """Return all points if there are at most `most`, or else some along depth or the main axis."""
    axes = results.varied
    if math.prod(results.summary.sizes[axis] for axis in axes) <= most:
        return results.places(axes, most)
    axis = "depth" if "depth" in axes else axes[0]
    return results.places([axis], max(most - 1, 1))


def time_course(results: Results) -> Iterator[Plot]:
    """Draw each mode's strength and the loss over time, if some run has a trajectory."""
    names, trajectories = ["strength", "loss"], results.trajectories
    if not {TIME, *names} <= set(trajectories) or results.already_shown("strength", ["snapshot"]):
        return
    if trajectories.sizes["snapshot"] < _MIN_SNAPSHOTS:
        return
    count = trajectories.sizes["mode"]
    modes = np.arange(min(count, len(PALETTE)))
    if count > 2 * len(PALETTE):  # singular values fall off fast, so the weak modes are thinned
        modes = np.geomspace(1, count, len(PALETTE)).round().astype(int) - 1
    places = few_points(results, _MAX_COLUMNS)
    parts = slices(results, View(TIME, "mode", clock=results.clock), names, places, {"mode": modes})

    end = max((_settling_time(part) for part in parts if part.has("strength")), default=math.inf)
    lead = "The strength of each mode, and the loss."
    for plot in compose(parts, "time_course", "Learning over time", lead):
        axes = plot.figure.axes[0]  # all panels share its x
        if axes.get_xscale() == "linear" and 0 < 3 * end < axes.get_xlim()[1]:
            axes.set_xlim(-0.05 * end, 1.5 * end)
            plot = replace(plot, caption=f"{plot.caption} Time ends where nothing moves any more.")
        yield plot


def _settling_time(part: Slice) -> float:
    """Return the time after which all strengths stay within 1% of their ends; with phases, inf."""
    means = part.means("strength")
    final = means.mean[..., -1:]
    unsettled = np.abs(means.mean - final) > 0.01 * np.abs(final)
    if part.spans_phases or not unsettled.any():
        return math.inf
    return float(means.x[unsettled].max())


def generalisation(results: Results) -> Iterator[Plot]:
    """Draw the training and test loss over time, with a colour for each of a few points."""
    if "test_loss" not in results.trajectories or results.already_shown("test_loss", ["snapshot"]):
        return
    parts = slices(
        results,
        View(TIME, clock=results.clock),
        ["loss", "test_loss"],
        few_points(results, len(PALETTE)),
    )
    losses = [part.means("test_loss").mean for part in parts if part.has("test_loss")]
    if not losses:
        return
    title = "Training and test loss over time"
    lead = (
        "The loss on the entries that are trained on (a), and on what is held out or on the "
        "teacher's clean table (b)."
    )
    least = np.nanmin([*losses, *(part.means("loss").mean for part in parts)])
    is_signed = least < -_ROUNDING  # as a user's own objective may be
    scale = "log" if np.nanmax(losses) > 100 * np.nanmin(losses) and not is_signed else "linear"
    yield from compose(parts, "test_loss", title, lead, overlay=True, yscale=scale)


def further_courses(results: Results) -> Iterator[Plot]:
    """Draw a figure for each further time series that has at most one other dimension in a run."""
    # The items' errors come after their groups'.
    names = sorted(results.further_series, key=lambda name: name == "item_error")
    names = [name for name in names if name not in _arrays(results)]
    for name in names[:_MAX_SERIES]:
        dims = [dim for dim in results.inner_dims(name) if dim != "snapshot"]
        if len(dims) > 1 or results.already_shown(name, ["snapshot"]):
            continue
        if not dims:  # the colours are free, so the points share a panel
            parts = slices(
                results, View(TIME, clock=results.clock), [name], few_points(results, len(PALETTE))
            )
            yield from compose(parts, name, overlay=True)
            continue
        parts = slices(
            results,
            View(TIME, dims[0], clock=results.clock),
            [name],
            few_points(results, _MAX_COLUMNS),
        )
        if dims[0] in ("group", "item"):
            parts = [_by_group(part) for part in parts]
        yield from compose(parts, name)


def parameter_norms(results: Results) -> Iterator[Plot]:
    """Draw the norm of each of a module's parameters that is more than a single number.

    Their entries have no mean over seeds, since each seed puts its units in another order.
    """
    names = _arrays(results)[:_MAX_PARAMETERS]
    if not names:
        return
    norms = []
    for name in names:
        entries = [dim for dim in results.inner_dims(name) if dim != "snapshot"]
        norms.append((results.dataset[name] ** 2).sum(entries, min_count=1) ** 0.5)
    # Neither name can be that of a user's key or variable.
    stack = xr.concat([norm.reset_coords(drop=True) for norm in norms], "a parameter").variable
    stack = stack.transpose(..., "a parameter")
    stack.attrs = {"long_name": "norm"}
    dataset = results.dataset.assign({"its norm": stack}).assign_coords({"a parameter": names})
    positions = {"a parameter": np.arange(len(names)), "seed": results.order("seed")[:_MAX_SEEDS]}
    view = View(TIME, "a parameter", clock=results.clock)
    places = few_points(results, _MAX_COLUMNS)
    parts = slices(Results(dataset, dataset), view, ["its norm"], places, positions)
    lead = "The root of the sum of each parameter's squared entries."
    if len(names) < len(_arrays(results)):
        lead += f" It shows the first {len(names)} parameters."
    yield from compose(parts, "parameters", "The size of the parameters", lead)


def _arrays(results: Results) -> list[str]:
    """Return the parameters of a module that are more than a single number."""
    return [name for name in results.parameters if len(results.inner_dims(name)) > 1]


def _by_group(part: Slice) -> Slice:
    """If the items have groups, show one level of the groups, or many items in their colours."""
    results = part.results
    grouping = Grouping.at(results, {**results.centre(), **part.place})
    if grouping is None:
        return part
    if part.view.hue == "group":
        positions = {"group": grouping.positions}
    else:
        positions = {"item": evenly_spaced(len(grouping.group_of_item), _MAX_ITEMS)}
    return Slice(results, part.view, part.variables, at=part.place, positions=positions)
