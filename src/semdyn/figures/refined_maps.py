"""A heat map along a refined axis, with its gaps filled and with intervals on its boundary."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, QuadMesh
from matplotlib.colors import LogNorm, Normalize

from semdyn.arrays import Array
from semdyn.figures.marks import OUTLINED, draw_heat_map
from semdyn.figures.means import Means
from semdyn.figures.scales import Scale
from semdyn.figures.style import INK
from semdyn.summary.boundary import crossings


def draw_refined_map(
    axes: Axes,
    x_scale: Scale,
    y_scale: Scale,
    means: Means,
    norm: Normalize,
    levels: Sequence[float],
    *,
    skipped: Array,
    upright: bool,
    log: bool,
) -> tuple[QuadMesh, Means]:
    """Draw a heat map of (y, x) means, and return it with the means of all its cells.

    The refined axis is x, or y if `upright`, and its steps were halved in the `log` or not. Cells
    that it has `skipped` are interpolated, and the others get a dot.
    """
    x, y = x_scale.place(x_scale.values), y_scale.place(y_scale.values)
    curves, along, across = (means.transposed(), y, x) if upright else (means, x, y)
    position = np.log(along) if log else along

    def fill(cells: Means) -> Means:
        if upright:
            return _filled(cells.transposed(), skipped.T, position).transposed()
        return _filled(cells, skipped, position)

    whole = fill(means)
    mesh = draw_heat_map(axes, x_scale, y_scale, whole, norm, levels, refined=True)
    if isinstance(norm, LogNorm):  # so that the colours change evenly between two runs
        logs = np.log(np.where(means.mean > 0, means.mean, np.nan))
        mesh.set_array(np.exp(fill(replace(means, mean=logs)).mean))
    if skipped.any():
        rows, columns = np.nonzero(~skipped)
        (dots,) = axes.plot(x[columns], y[rows], "o", gid="run", scalex=False, scaley=False)
        dots.set(color=INK, markersize=1.8, markeredgecolor="white", markeredgewidth=0.25)
    for level in levels:
        _draw_crossings(axes, curves, along, across, level, log=log, upright=upright)
    return mesh, whole


def _filled(means: Means, skipped: Array, position: Array) -> Means:
    """Interpolate each skipped cell between its neighbours along the last axis, at `position`.

    Each curve is refined at values of its own, so the others' values are skipped in it. Such a cell
    is incomplete if a neighbour is, and stays empty if a neighbour is empty or there is none.
    """
    cells = np.broadcast_to(np.arange(len(position)), skipped.shape)
    left = np.maximum.accumulate(np.where(skipped, 0, cells), axis=1)
    right = np.minimum.accumulate(np.where(skipped, len(position) - 1, cells)[:, ::-1], axis=1)
    right = right[:, ::-1]
    width = position[right] - position[left]
    share = (position - position[left]) / np.where(width > 0, width, 1)
    rows = np.arange(len(skipped))[:, None]
    before, after = means[rows, left], means[rows, right]
    mean = before.mean + share * (after.mean - before.mean)
    return replace(
        means,
        mean=mean,
        theory=before.theory + share * (after.theory - before.theory),
        count=np.where(before.incomplete, before.count, after.count) * np.isfinite(mean),
        runs=np.where(before.incomplete, before.runs, after.runs),
    )


def _draw_crossings(
    axes: Axes, means: Means, along: Array, across: Array, level: float, *, log: bool, upright: bool
) -> None:
    """Mark where each of some (across, along) curves passes a level, with bars for the intervals.

    `along` is the refined axis. It is the panel's x, or its y if `upright`.
    """
    first, last = sorted(axes.get_ylim() if upright else axes.get_xlim())
    points, bars = [], []
    for row, place in enumerate(across):
        curve = means[row]
        complete = np.where(curve.incomplete, np.nan, curve.mean)
        for crossing in crossings(along, complete, curve.low, curve.high, level, log=log):
            points.append((crossing.value, place))
            if not np.isnan(crossing.low):
                bars.append([(end, place) for end in np.clip(crossing[1:3], first, last)])
    order = [1, 0] if upright else [0, 1]
    if bars:
        lines = LineCollection(list(np.array(bars)[..., order]), gid="crossing interval", zorder=3)
        lines.set(color="white", linewidth=0.7, path_effects=OUTLINED)
        axes.add_collection(lines, autolim=False)
    if points:
        (marks,) = axes.plot(*np.array(points).T[order], "o", scalex=False, scaley=False)
        marks.set(gid="crossing", zorder=4, color="white", mec=INK, mew=0.5, markersize=3.8)
