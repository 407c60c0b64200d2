"""The further measures that follow time: predictions, levels, induction, norms and coupling."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from semdyn.figures.labels import name_axis, sentence, setting, value_text, words
from semdyn.figures.marks import Look, mean_of, points_text, theory_handle
from semdyn.figures.plot import Plot
from semdyn.figures.results import Results
from semdyn.figures.scales import spread, use_log
from semdyn.figures.style import PALETTE, legend, panels, subtitle
from semdyn.figures.time_course import MAX_SEEDS, MAX_SNAPSHOTS, mean_curve, shown_places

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


def draw_course(
    axes: Axes, runs: xr.Dataset, name: str, dim: str | None, single: Look | None = None
) -> list[Line2D]:
    """One point's runs over time: a curve per position of `dim`, or one with the look `single`.

    Returns the legend's entries.
    """
    log = "spacing" in runs.coords and runs["spacing"].item() == "log"
    time = mean_of(runs["time"]).values
    kept = np.flatnonzero(time > 0 if log else np.isfinite(time))
    kept = kept[spread(len(kept), MAX_SNAPSHOTS)]
    runs, time, handles = runs.isel(snapshot=kept), time[kept], []
    for index in range(runs.sizes[dim] if dim else 1):
        one, look = runs.isel({dim: index} if dim else {}), single or Look.nth(index)
        if mean_curve(axes, time, one, name, look, log=log):
            handles.append(look.handle(_position(one, dim) if dim else "measured"))
    if log:
        use_log(axes.xaxis)
    name_axis(axes.xaxis, runs["time"])
    name_axis(axes.yaxis, runs[name])
    return handles


def _position(one: xr.Dataset, dim: str) -> str:
    if name := one.coords.get(f"{dim}_name", xr.DataArray("")).item():
        return value_text(name)
    return setting(dim, value_text(one[dim].values)).replace(" = ", " ")


def courses(results: Results) -> Iterator[Plot]:
    """One figure for each of `COURSES` that was recorded, at the points of the time course."""
    for name, dim in COURSES.items():
        if name in results.trajectories:
            yield from _course(results, name, dim)


def _course(results: Results, name: str, dim: str | None) -> Iterator[Plot]:
    size = results.trajectories.sizes[dim] if dim else 1
    within = {dim: np.arange(min(size, len(PALETTE)))} if dim else {}
    variables = ("time", name, f"{name}_theory")
    columns = [(p, results.runs(p, variables, MAX_SEEDS, **within)) for p in shown_places(results)]
    columns = [(place, runs) for place, runs in columns if runs[name].count()]
    if not columns:
        return

    # On a scale of its own, a coupling that is only rounding would look large.
    figure, grid = panels(len(columns), height=2.3, sharey=name == "coupling")
    differing = [axis for axis in results.axes if len({place[axis] for place, _ in columns}) > 1]
    handles: dict[object, Line2D] = {}
    for axes, (place, runs) in zip(grid, columns, strict=True):
        handles |= {handle.get_label(): handle for handle in draw_course(axes, runs, name, dim)}
        axes.set_title("\n".join(results.describe({axis: place[axis]}) for axis in differing))
        axes.yaxis.label.set_visible(axes is grid[0])
    theory = any(line.get_gid() == "theory" for axes in grid for line in axes.lines)
    legend(figure, [*handles.values(), *[theory_handle()] * theory])
    held = results.describe({a: p for a, p in columns[0][0].items() if a not in differing})
    subtitle(figure, held)

    parts = [f"The trajectories' variable {name}."]
    parts.append(points_text([runs.sizes["seed"] for _, runs in columns]))
    parts.append("Lines are the theory." if theory else "No closed form holds here.")
    parts += [f"It shows the first {len(PALETTE)} of the {size:,} {dim}s."] * (size > len(PALETTE))
    parts += [f"Held fixed: {held}."] * bool(held)
    title = f"{sentence(words(results.trajectories[name]))}, over time"
    yield Plot(name, title, " ".join(parts), figure)
