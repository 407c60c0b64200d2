"""The stages in which a tied embedding is learned, and the items that each stage separates."""

from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from semdyn.arrays import Array
from semdyn.figures.labels import name_points, tick_names
from semdyn.figures.marks import theory_handle
from semdyn.figures.plot import Plot
from semdyn.figures.results import Place, Results
from semdyn.figures.style import GREY, INK, PALETTE, legend, panels, subtitle
from semdyn.wording import short

_VARIABLES = ("item_coordinate", "time", "strength", "strength_theory")
# The names at each end of a mode, and the most items whose points in a plane are named.
_NAMES_AT_AN_END, _MAX_NAMED_POINTS = 4, 24
# A mode is shown if it has reached this share of the strongest.
_FAINT = 1e-3


def stages(results: Results) -> Iterator[Plot]:
    """Draw one run's modes over time, and where they have put the items; once for each topology."""
    if not set(_VARIABLES) <= set(results.trajectories):
        return
    centre = results.centre(variables=["t_half"])
    if results.document["data"].get("model") != "kernel" or "topology" not in results.varied:
        yield from _stages_at(results, centre, "stages")
        return
    for position, topology in enumerate(results.summary["topology"].values):
        yield from _stages_at(results, centre | {"topology": position}, f"stages-{topology}")


def _stages_at(results: Results, place: Place, name: str) -> Iterator[Plot]:
    count = min(results.trajectories.sizes["mode"], len(PALETTE))
    runs = results.runs(place, _VARIABLES, seeds=1, mode=np.arange(count))
    if not runs["item_coordinate"].count():
        return
    run = runs.isel(seed=0).dropna("item", how="all", subset=["item_coordinate"])
    run = run.dropna("snapshot", subset=["time"])
    final = run["strength"][-1].fillna(0).values
    run = run.isel(mode=np.flatnonzero(final > _FAINT * final.max()))
    if not run.sizes["mode"]:
        return
    coordinates = run["item_coordinate"].transpose("item", "mode").values
    modes, names = run["mode"].values.tolist(), tick_names(run["item_coordinate"], "item")
    named = not all(text == str(position) for position, text in enumerate(names, 1))

    plane = not named and len(modes) >= 3
    figure, grid = panels(2 + plane, height=2.7)
    has_theory = _draw_course(grid[0], run)
    if named:
        _write_ends(grid[1], coordinates, names)
        what = "The items with the lowest and the highest coordinates along each mode, at the end."
    else:
        _draw_profiles(grid[1], coordinates)
        what = "Each item's coordinate along each mode, at the end."
    handles = [
        Line2D([], [], color=colour, label=f"mode {mode}")
        for mode, colour in zip(modes, PALETTE, strict=False)
    ]
    legend(figure, handles + ([theory_handle()] if has_theory else []))
    held = results.describe(place)
    subtitle(figure, held)
    caption = f"One run of the tied embedding. (a) The modes' strengths. (b) {what}"
    if plane:
        _draw_plane(grid[2], coordinates[:, 1:3], modes[1:3], names)
        caption += f" (c) The items in the plane of modes {modes[1]} and {modes[2]}."
    if held:
        caption += f" Held fixed: {held}."
    yield Plot(name, "What each stage of learning separates", caption, figure)


def _draw_course(axes: Axes, run: xr.Dataset) -> bool:
    """Draw the strengths until soon after they have settled. Return whether they have a twin."""
    time, strength, twin = (run[name].values for name in _VARIABLES[1:])
    axes.plot(time, strength, linewidth=2, gid="measured")
    axes.plot(time, twin, color=INK, linewidth=0.6, gid="theory")
    unsettled = (np.abs(strength - strength[-1]) > 0.02 * strength[-1]).any(axis=1)
    if unsettled[1:].any():
        axes.set_xlim(0, min(1.4 * time[unsettled].max(), time[-1]))
    axes.set(xlabel="time (τ)", ylabel="strength")
    return bool(np.isfinite(twin).any())


def _write_ends(axes: Axes, coordinates: Array, names: Sequence[str]) -> None:
    """Write a row for each mode, with the names at its two ends."""
    count = max(1, min(_NAMES_AT_AN_END, len(names) // 2))
    for row, (along, colour) in enumerate(zip(coordinates.T, PALETTE, strict=False)):
        order = np.argsort(along)
        for items, x, side in (order[:count], -0.1, "right"), (order[::-1][:count], 0.1, "left"):
            words = [short(names[item]) for item in items]
            lines = ", ".join(words[:2]), ", ".join(words[2:])
            text = "\n".join(filter(None, lines))
            axes.text(x, row, text, color=colour, ha=side, va="center", gid="names", clip_on=True)
        axes.text(0, row, "↔", color=GREY, ha="center", va="center")
    axes.set(xlim=(-1, 1), ylim=(coordinates.shape[1] - 0.5, -0.5))
    axes.set_axis_off()


def _draw_profiles(axes: Axes, coordinates: Array) -> None:
    axes.plot(np.arange(len(coordinates)) + 1, coordinates, gid="profile")
    axes.locator_params("x", integer=True)
    axes.set(xlabel="item", ylabel="coordinate")


def _draw_plane(axes: Axes, points: Array, modes: Sequence[int], names: Sequence[str]) -> None:
    axes.plot(*points.T, color=GREY, marker="o", markerfacecolor=INK, gid="plane")
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.2)
    axes.set(xlabel=f"mode {modes[0]}", ylabel=f"mode {modes[1]}")
    if len(names) <= _MAX_NAMED_POINTS:
        name_points(axes, points, names, avoid=points)
