"""Strengths and loss over time, at a few points of the sweep."""

import re
from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from semdyn.arrays import Array
from semdyn.figures.chart import caveat
from semdyn.figures.labels import name_axis, wrapped
from semdyn.figures.marks import (
    Look,
    estimate,
    intervals,
    mean_of,
    points_text,
    theory_handle,
    theory_line,
)
from semdyn.figures.plot import Plot
from semdyn.figures.results import Place, Results
from semdyn.figures.scales import spread, use_log
from semdyn.figures.style import PALETTE, legend, panels, subtitle
from semdyn.store.block import Status

VARIABLES = ("time", "strength", "strength_theory", "loss", "loss_theory")
MAX_COLUMNS = 3
MAX_SEEDS = 16
MAX_SNAPSHOTS = 1000
MARKERS_PER_CURVE = 16


def time_course(results: Results) -> Iterator[Plot]:
    """Drawn when some run has a trajectory."""
    if any(name not in results.trajectories for name in ("time", "strength", "loss")):
        return
    sizes = results.trajectories.sizes
    modes = np.arange(min(sizes["mode"], len(PALETTE)))
    if sizes["mode"] > 2 * len(PALETTE):  # singular values fall off fast, so thin the weak ones
        modes = np.geomspace(1, sizes["mode"], len(PALETTE)).round().astype(int) - 1
    columns = [
        (p, results.runs(p, VARIABLES, MAX_SEEDS, mode=modes)) for p in shown_places(results)
    ]
    columns = [(place, runs) for place, runs in columns if runs["time"].count()]
    if not columns:
        return

    figure, grid = panels(2 * len(columns), columns=max(len(columns), 2), height=1.9)
    differing = [axis for axis in results.axes if len({place[axis] for place, _ in columns}) > 1]
    counts, drawn, cropped = [], set(), False
    for index, (place, runs) in enumerate(columns):
        top, bottom = grid[index], grid[index + len(columns)]
        log = "spacing" in runs.coords and runs["spacing"].item() == "log"
        runs, cut = _interesting(runs, log=log)
        cropped |= cut
        time = mean_of(runs["time"]).values
        for number in range(len(modes)):
            if mean_curve(top, time, runs.isel(mode=number), "strength", Look.nth(number), log=log):
                drawn.add(number)
        mean_curve(bottom, time, runs, "loss", Look(), log=log)
        counts.append(runs.sizes["seed"])
        title = results.describe({axis: place[axis] for axis in differing})
        if not (results.summary["status"].isel(place).values == Status.DONE).any():
            title = f"{title} (a diverged run)".strip()
            top.set_ylim(_sane(runs["strength"].values))
            bottom.set_ylim(_sane(runs["loss"].values))
        top.set_title(wrapped(re.sub(r" \(depth \d\)", "", title), 28))
        for axes, name in ((top, "strength"), (bottom, "loss")):
            if log:
                use_log(axes.xaxis)
            axes.locator_params("y", nbins=5, steps=[1, 2, 5, 10])
            name_axis(axes.xaxis, runs["time"])
            if index == 0:
                name_axis(axes.yaxis, runs[name])

    theory = any(line.get_gid() == "theory" for axes in grid for line in axes.lines)
    handles = [Look.nth(n).handle(f"mode {modes[n] + 1}") for n in sorted(drawn)]
    legend(figure, handles + [theory_handle()] * theory)
    held = results.describe({a: p for a, p in columns[0][0].items() if a not in differing})
    subtitle(figure, held)
    parts = ["The strength of each mode, and the loss, at some of the snapshots."]
    parts.append(points_text(counts))
    parts.append(
        f"Lines are the theory from each run's own start, averaged likewise.{caveat(results)}"
        if theory
        else "No closed form holds here."
    )
    parts += [f"It shows {len(modes)} of the {sizes['mode']} modes."] * (len(modes) < sizes["mode"])
    parts += ["Time is cut short where nothing moves any more."] * cropped
    parts += [f"Held fixed: {held}."] * bool(held)
    yield Plot("time_course", "Learning over time", " ".join(parts), figure)


def shown_places(results: Results) -> list[Place]:
    """Points that differ in depth, or else along the main axis."""
    if not results.varied:
        return [results.centre()]
    axis = "depth" if "depth" in results.varied else results.varied[0]
    places = _along(results, axis, results.centre([axis]), MAX_COLUMNS)
    others = [other for other in results.varied if other != axis]
    if places and others and len(places) < MAX_COLUMNS:
        ends = _along(results, others[0], places[-1], 2)
        places += [place for place in ends if place != places[-1]][:1]
    return places


def _along(results: Results, axis: str, held: Place, most: int) -> list[Place]:
    rest = {name: position for name, position in held.items() if name != axis}
    status = results.summary["status"].isel(rest).values
    ran = np.asarray(np.isin(status, (Status.DONE, Status.DIVERGED)).any(axis=-1))
    order = results.order(axis)
    order = order[ran[order]]
    return [{**held, axis: int(position)} for position in order[spread(len(order), most)]]


def _interesting(runs: xr.Dataset, *, log: bool) -> tuple[xr.Dataset, bool]:
    """The snapshots worth drawing, and whether a long, flat end was dropped."""
    time = mean_of(runs["time"]).values
    kept = np.flatnonzero(time > 0 if log and (time > 0).any() else np.isfinite(time))
    strength = np.nan_to_num(mean_of(runs["strength"]).transpose("snapshot", ...).values)
    away = np.abs(strength[kept] - strength[kept[-1]]) > 0.01 * np.abs(strength).max(axis=0)
    moving = np.flatnonzero(away.any(axis=1))
    end = max(10, int(1.5 * (moving[-1] + 1))) if len(moving) else len(kept)
    cut = not log and end < len(kept) / 2
    kept = kept[:end] if cut else kept
    return runs.isel(snapshot=kept[spread(len(kept), MAX_SNAPSHOTS)]), cut


def mean_curve(
    axes: Axes, time: Array, runs: xr.Dataset, name: str, look: Look, *, log: bool
) -> bool:
    """Draw one variable, with points evenly spaced along its path. False if it has no value."""
    found = estimate(runs[name])
    mean = found.mean.values
    known = np.flatnonzero(np.isfinite(mean))
    if not len(known):
        return False
    if f"{name}_theory" in runs:
        theory_line(axes, time, mean_of(runs[f"{name}_theory"]).values, look)
    x = np.log(time[known]) if log and time[known].min() > 0 else time[known]
    steps = [np.diff(part, prepend=part[0]) / (np.ptp(part) or 1) for part in (x, mean[known])]
    path = np.cumsum(np.hypot(*steps))
    # Each colour starts at its own offset, so that tied modes do not hide each other.
    offset = PALETTE.index(look.colour) * 0.4 % 1 if look.colour in PALETTE else 0
    stops = (np.arange(MARKERS_PER_CURVE) + offset) / (MARKERS_PER_CURVE - 1)
    at = known[np.unique(np.searchsorted(path, path[-1] * stops[stops <= 1]))]
    intervals(axes, time[at], mean[at], found.low.values[at], found.high.values[at], look)
    return True


def _sane(values: Array) -> tuple[float, float]:
    """Limits that show how a run diverged, and not only its last, huge values."""
    values = values[np.isfinite(values)]
    if not values.size:
        return 0, 1
    reach = 10 * float(np.quantile(np.abs(values), 0.5)) or 1.0
    low, high = np.clip([values.min(), values.max()], -reach, reach)
    margin = 0.05 * (high - low) or 1.0
    return low - margin, high + margin
