"""The phase diagram of category recovery: overlap against coherence."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from semdyn import theory
from semdyn.arrays import Array
from semdyn.figures.chart import Chart, View
from semdyn.figures.marks import mean_of
from semdyn.figures.plot import Plot
from semdyn.figures.results import OVERLAPS, Results
from semdyn.figures.scales import Scale
from semdyn.figures.style import GREY, legend, panels

THRESHOLD = 1.0


def overlap(results: Results) -> Iterator[Plot]:
    """Both overlaps against `coherence`, if it is an axis and they were measured."""
    if "coherence" not in results.varied or OVERLAPS[0] not in results.summary:
        return
    others = sorted(results.varied, key=lambda axis: axis not in ("n_items", "n_features"))
    view = View.choose(results, "coherence", [*others, *results.inner(OVERLAPS[0])])
    chart = Chart(results, view, OVERLAPS)
    if not chart.has(OVERLAPS[0]):
        return

    def curve(name: str, series: xr.Dataset) -> tuple[Array, Array] | None:
        """The closed form on a fine grid, if it is what the runs recorded as their theory."""
        aspect = np.unique(series["n_items"].values / series["n_features"].values)
        recorded, side = mean_of(series[f"{name}_theory"]).values, OVERLAPS.index(name)
        known = np.isfinite(recorded)
        expected = theory.planted_overlaps(series["coherence"].values, aspect[0])[side]
        if len(aspect) > 1 or not known.any() or not np.allclose(expected[known], recorded[known]):
            return None
        grid = chart.scale.between()
        grid = np.union1d(grid, np.clip(THRESHOLD, grid[0], grid[-1]))
        return grid, theory.planted_overlaps(grid, aspect[0])[side]

    figure, grid = panels(2, height=2.6)
    for axes, name in zip(grid, OVERLAPS, strict=True):
        chart.draw(axes, name, curve)
        axes.set(yscale="linear", ylim=(-0.03, 1))
        if (x := threshold_line(axes, chart.scale, GREY)) is not None:
            gap, side = (4, "left") if chart.scale.values[-1] > THRESHOLD else (-4, "right")
            tag = axes.annotate("threshold, C = 1", (x, 0.98), (gap, 0), textcoords="offset points")
            tag.set(ha=side, va="top", color="#555555", size=7.5)
    legend(figure, chart.handles())
    caption = (
        "The squared overlap of the trained network's top singular vectors with the planted "
        "category's (a) items and (b) features. "
        + chart.caption("Lines are the theory for an infinitely large table (Eqs. S25–S26).")
        + " The dotted line is the threshold C = 1, below which that theory recovers nothing."
        * (x is not None)
    )
    title = "Category recovery against coherence"
    yield Plot("overlap", title, caption, figure, OVERLAPS, chart.along)


def threshold_line(axes: Axes, scale: Scale, colour: str) -> float | None:
    """Mark C = 1 if it lies within the scale, and return where."""
    if not scale.values[0] <= THRESHOLD <= scale.values[-1]:
        return None
    x = float(np.interp(THRESHOLD, scale.values, scale.place(scale.values)))
    axes.axvline(x, color=colour, linestyle=":", zorder=1.5, gid="threshold")
    return x
