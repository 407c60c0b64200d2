"""Variables over time, at a few points of the sweep: strengths, loss and further measures."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from semdyn.arrays import Array
from semdyn.figures import marks
from semdyn.figures.chart import caveat
from semdyn.figures.labels import name_axis, setting, words, wrapped
from semdyn.figures.marks import Look, estimate, intervals, mean_of, theory_handle, theory_line
from semdyn.figures.plot import Plot
from semdyn.figures.results import Place, Results
from semdyn.figures.scales import spread, use_log
from semdyn.figures.style import PALETTE, legend, panels, subtitle
from semdyn.store.block import Status
from semdyn.wording import sentence, value_text

VARIABLES = ("time", "strength", "strength_theory", "loss", "loss_theory")
MAX_COLUMNS = 3
MAX_SEEDS = 16
MAX_SNAPSHOTS = 1000
MARKERS_PER_CURVE = 16
# Each variable, and the dimension whose positions get a curve each.
COURSES = {
    "prediction": "pair",
    "level_strength": "level",
    "new_feature_projection": "item",
    "new_item_projection": "feature",
    "best_rank_distance": "mode",
    "weight_norm": None,
    "coupling": None,
}


# A point, its runs, and the settings in which it differs from the points beside it.
Column = tuple[Place, xr.Dataset, list[str]]


def time_course(results: Results) -> Iterator[Plot]:
    """Each mode's strength and the loss over time, if some run has a trajectory."""
    if any(name not in results.trajectories for name in ("time", "strength", "loss")):
        return
    sizes = results.trajectories.sizes
    modes = np.arange(min(sizes["mode"], len(PALETTE)))
    if sizes["mode"] > 2 * len(PALETTE):  # singular values fall off fast, so thin the weak ones
        modes = np.geomspace(1, sizes["mode"], len(PALETTE)).round().astype(int) - 1
    columns, held = shown_runs(results, VARIABLES, MAX_SEEDS, mode=modes)
    if not columns:
        return

    figure, grid = panels(2 * len(columns), columns=max(len(columns), 2), height=1.9)
    drawn, cropped = set(), False
    for index, (place, runs, settings) in enumerate(columns):
        top, bottom = grid[index], grid[index + len(columns)]
        log = is_logarithmic(runs)
        runs, cut = _interesting(runs, log=log)
        cropped |= cut
        time = mean_of(runs["time"]).values
        for number in range(len(modes)):
            if mean_curve(top, time, runs.isel(mode=number), "strength", Look.nth(number), log=log):
                drawn.add(number)
        mean_curve(bottom, time, runs, "loss", Look(), log=log)
        title = ", ".join(settings)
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

    handles = [Look.nth(n).handle(f"mode {modes[n] + 1}") for n in sorted(drawn)]
    lines = f"Lines are the theory from each run's own start, averaged likewise.{caveat(results)}"
    parts = ["The strength of each mode, and the loss, at some of the snapshots."]
    parts.append(_explain(figure, columns, handles, held, lines))
    parts += [f"It shows {len(modes)} of the {sizes['mode']} modes."] * (len(modes) < sizes["mode"])
    parts += ["Time is cut short where nothing moves any more."] * cropped
    parts += [f"Held fixed: {held}."] * bool(held)
    yield Plot("time_course", "Learning over time", " ".join(parts), figure)


def _explain(
    figure: Figure, columns: list[Column], handles: list[Line2D], held: str, lines: str
) -> str:
    """Add the legend and the subtitle. Returns the caption's words on points and on `lines`."""
    theory = any(line.get_gid() == "theory" for axes in figure.axes for line in axes.lines)
    legend(figure, handles + [theory_handle()] * theory)
    subtitle(figure, held)
    points = marks.points_text([runs.sizes["seed"] for _, runs, _ in columns])
    return f"{points} {lines if theory else 'No closed form holds here.'}"


def shown_runs(
    results: Results, variables: Sequence[str], seeds: int, **within: Array
) -> tuple[list[Column], str]:
    """The few points at which to show the first of `variables`, and what they hold fixed."""
    found = [(place, results.runs(place, variables, seeds, **within)) for place in _places(results)]
    found = [(place, runs) for place, runs in found if runs[variables[0]].count()]
    differing = [axis for axis in results.axes if len({place[axis] for place, _ in found}) > 1]
    held = {axis: at for place, _ in found for axis, at in place.items() if axis not in differing}
    columns = [
        (place, runs, [results.describe({axis: place[axis]}) for axis in differing])
        for place, runs in found
    ]
    return columns, results.describe(held)


def is_logarithmic(runs: xr.Dataset) -> bool:
    """Whether a point's snapshots are evenly spaced in the logarithm of time."""
    return "spacing" in runs.coords and runs["spacing"].item() == "log"


def _places(results: Results) -> list[Place]:
    """Points that differ in depth, or else along the main axis."""
    if not results.varied:
        return [results.centre()]
    axis = "depth" if "depth" in results.varied else results.varied[0]
    places = places_along(results, axis, results.centre([axis]), MAX_COLUMNS)
    others = [other for other in results.varied if other != axis]
    if places and others and len(places) < MAX_COLUMNS:
        ends = places_along(results, others[0], places[-1], 2)
        places += [place for place in ends if place != places[-1]][:1]
    return places


def places_along(results: Results, axis: str, held: Place, most: int) -> list[Place]:
    """At most `most` points that have run, spread along one axis."""
    rest = {name: position for name, position in held.items() if name != axis}
    status = results.summary["status"].isel(rest).transpose(axis, ...).values
    ran = np.isin(status, (Status.DONE, Status.DIVERGED)).reshape(len(status), -1).any(axis=1)
    order = results.order(axis)
    order = order[np.asarray(ran)[order]]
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


def draw_course(
    axes: Axes, runs: xr.Dataset, name: str, dim: str | None, single: Look | None = None
) -> list[Line2D]:
    """One point's runs over time: a curve per position of `dim`, or one with the look `single`.

    Returns the legend's entries.
    """
    log, time = is_logarithmic(runs), mean_of(runs["time"]).values
    kept = np.flatnonzero(time > 0 if log else np.isfinite(time))
    kept = kept[spread(len(kept), MAX_SNAPSHOTS)]
    runs, time, handles = runs.isel(snapshot=kept), time[kept], []
    for index in range(runs.sizes[dim] if dim else 1):
        one, look = runs.isel({dim: index} if dim else {}), single or Look.nth(index)
        if mean_curve(axes, time, one, name, look, log=log):
            handles.append(look.handle(position_name(one, dim) if dim else "measured"))
    if log:
        use_log(axes.xaxis)
    name_axis(axes.xaxis, runs["time"])
    name_axis(axes.yaxis, runs[name])
    return handles


def course_panels(
    cases: Mapping[str, xr.Dataset], name: str, dim: str, *, until: float, height: float
) -> Figure:
    """A panel of `draw_course` for each titled case, up to the time `until`."""
    figure, grid = panels(len(cases), height=height, sharey=True)
    for axes, (title, runs) in zip(grid, cases.items(), strict=True):
        handles = draw_course(axes, runs.isel(snapshot=runs["time"].values[0] <= until), name, dim)
        axes.set_title(title)
        axes.yaxis.label.set_visible(axes is grid[0])
    legend(figure, [*handles, theory_handle()])
    return figure


def position_name(one: xr.Dataset, dim: str) -> str:
    """What a legend calls the position along `dim` that a dataset was selected at."""
    if name := one.coords.get(f"{dim}_name", xr.DataArray("")).item():
        return value_text(name)
    if dim == "group":
        return value_text(one[dim].values)
    return setting(dim, value_text(one[dim].values)).replace(" = ", " ")


def courses(results: Results) -> Iterator[Plot]:
    """One figure for each of `COURSES` that was recorded, at the points of the time course."""
    for name, dim in COURSES.items():
        if name in results.trajectories:
            yield from _course(results, name, dim)


def _course(results: Results, name: str, dim: str | None) -> Iterator[Plot]:
    size = results.trajectories.sizes[dim] if dim else 1
    within = {dim: np.arange(min(size, len(PALETTE)))} if dim else {}
    columns, held = shown_runs(results, (name, "time", f"{name}_theory"), MAX_SEEDS, **within)
    if not columns:
        return

    # On a scale of its own, a coupling that is only rounding would look large.
    figure, grid = panels(len(columns), height=2.3, sharey=name == "coupling")
    handles: dict[object, Line2D] = {}
    for axes, (_, runs, settings) in zip(grid, columns, strict=True):
        handles |= {handle.get_label(): handle for handle in draw_course(axes, runs, name, dim)}
        axes.set_title("\n".join(settings))
        axes.yaxis.label.set_visible(axes is grid[0])
    parts = [f"The trajectories' variable {name}."]
    parts.append(_explain(figure, columns, [*handles.values()], held, "Lines are the theory."))
    parts += [f"It shows the first {len(PALETTE)} of the {size:,} {dim}s."] * (size > len(PALETTE))
    parts += [f"Held fixed: {held}."] * bool(held)
    title = f"{sentence(words(results.trajectories[name]))}, over time"
    yield Plot(name, title, " ".join(parts), figure)
