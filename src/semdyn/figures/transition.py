"""The phase diagram of stage-like learning: how abrupt a transition is, against the start."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from semdyn import theory
from semdyn.arrays import Array
from semdyn.figures.chart import Chart, View, caveat
from semdyn.figures.marks import mean_of
from semdyn.figures.plot import Plot
from semdyn.figures.results import Results
from semdyn.figures.style import legend, panels

SHOWN = ("transition_ratio", "t_tot")


def transition(results: Results) -> Iterator[Plot]:
    """The transition against `eps0` or `init_std`, if one is an axis and some mode was learned."""
    x = next((axis for axis in results.varied if axis in ("eps0", "init_std")), None)
    if x is None or any(name not in results.summary for name in SHOWN):
        return
    others = sorted(results.varied, key=lambda axis: (axis != "depth", axis != "init"))
    view = View.choose(results, x, [*others, *["mode"] * (others == [x])])
    chart = Chart(results, view, SHOWN)
    if not chart.has(SHOWN[0]):
        return
    # Gaussian starts scatter closely about the decoupled one, and two lines would only blur.
    one_line = view.fill == "init" and x == "eps0" and chart.scale.continuous

    def curve(name: str, series: xr.Dataset) -> tuple[Array, Array] | None:
        if one_line and series["init"].item() != "decoupled":
            return np.empty(0), np.empty(0)
        return _smooth(name, series, chart.scale.between()) if x == "eps0" else None

    figure, grid = panels(2, height=2.6)
    for axes, name in zip(grid, SHOWN, strict=True):
        chart.draw(axes, name, curve)
        axes.set_title("")
    grid[0].set(yscale="linear", ylim=(0, 1.05))
    if grid[1].get_yscale() == "linear":
        grid[1].set_ylim(bottom=0)
    legend(figure, chart.handles())
    start = "a decoupled start" if one_line else "each run's own start"
    mode = "a mode's" if view.hue == "mode" else "the strongest mode's"
    caption = (
        f"(a) The share of {mode} learning time that it spends in transition, rising from the "
        "cutoff f·s to (1 − f)·s; the lower it is, the more learning looks like a sudden stage. "
        "(b) That learning time. "
    ) + chart.caption(f"Lines are the theory for {start}.{caveat(results)}")
    title = "Abruptness of learning against the size of the start"
    yield Plot("transition", title, caption, figure, SHOWN, chart.along)


def _smooth(name: str, series: xr.Dataset, grid: Array) -> tuple[Array, Array] | None:
    """The closed form on a fine grid, if it is what the runs recorded as their theory."""
    recorded = mean_of(series[f"{name}_theory"]).values
    known = np.isfinite(recorded)
    if not known.any() or series["depth"].ndim or series["cutoff"].ndim:
        return None
    s = series["singular_value"].values[known][0]  # (seed,)

    def mean(start: Array) -> Array:
        depth, cutoff = int(series["depth"]), float(series["cutoff"])
        times = getattr(theory.transition(depth, np.unique(s), start[:, None], cutoff), name)
        return np.asarray(mean_of(xr.DataArray(times, dims=("start", "seed"))).values)

    if not np.allclose(mean(series["eps0"].values)[known], recorded[known], rtol=1e-6, atol=0):
        return None
    starts = series["eps0"].values[known]
    grid = grid[(starts.min() <= grid) & (grid <= starts.max())]
    return grid, mean(grid)
