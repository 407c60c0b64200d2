"""The main measures over two axes at once."""

from collections.abc import Iterator

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from semdyn.figures.category_recovery import threshold_line
from semdyn.figures.chart import held_within
from semdyn.figures.labels import name_axis, words
from semdyn.figures.marks import mean_of
from semdyn.figures.plot import Plot
from semdyn.figures.results import OVERLAPS, Results
from semdyn.figures.scales import Scale
from semdyn.figures.style import BLANK, COLOUR_MAP, panels, subtitle
from semdyn.wording import listed, sentence

MAX_SIDE = 400
# Beyond this many cells, the PDF holds the map as an image.
MAX_VECTOR_CELLS = 400


def heat_map(results: Results) -> Iterator[Plot]:
    """A map over the two longest axes if both have three values, or over coherence and another."""
    summary = results.summary
    ranked = sorted(results.varied, key=lambda axis: (axis != "coherence", -summary.sizes[axis]))
    if len(ranked) < 2 or (summary.sizes[ranked[1]] < 3 and ranked[0] != "coherence"):
        return
    x, y = ranked[:2]
    wanted = [*OVERLAPS, *results.further[:1], "t_half", "transition_ratio", "final_loss"]
    wanted = [name for name in wanted if name in summary and {x, y} <= set(summary[name].dims)]
    place = results.centre((x, y), wanted)
    positions = {dim: results.some(dim, MAX_SIDE) for dim in (x, y)}
    data = summary[wanted].isel(place, missing_dims="ignore")
    data = data.isel({dim: 0 for name in wanted for dim in results.inner(name)}).isel(positions)
    names = [name for name in wanted if np.isfinite(data[name].values).any()][:2]
    if not names:
        return

    figure, grid = panels(len(names), height=2.1)
    blank = marked = False
    for axes, name in zip(grid, names, strict=True):
        mean = mean_of(data[name]).transpose(y, x).rename(name).assign_attrs(data[name].attrs)
        mean = mean.assign_coords({dim: data[dim].variable for dim in (x, y)})
        cells(axes, mean, limits=(0, 1) if name in OVERLAPS else None)
        axes.set_title(held_within(results, name))
        blank |= bool(mean.isnull().any())
        if name in OVERLAPS and x == "coherence":
            marked = threshold_line(axes, Scale.of(mean[x].values), "white") is not None
    subtitle(figure, results.describe(place))

    parts = ["Each cell is one point of the sweep; its colour is the mean over seeds."]
    parts += ["Grey cells have no value."] * blank
    parts += ["The dotted line is the threshold C = 1."] * marked
    if any(summary.sizes[dim] > MAX_SIDE for dim in positions):
        parts.append(f"It shows at most {MAX_SIDE} evenly spaced values of each axis.")
    parts += [f"Zipped to {d}: {listed(keys)}." for d in (x, y) if (keys := results.zipped(d))]
    if place:
        parts.append(f"Held fixed: {results.describe(place)}.")
    measures = sentence(listed(words(summary[name]) for name in names))
    title = f"{measures} over {words(summary[x])} and {words(summary[y])}"
    yield Plot("heat_map", title, " ".join(parts), figure)


def cells(axes: Axes, values: xr.DataArray, *, limits: tuple[float, float] | None = None) -> None:
    """Draw a heat map with a labelled colour bar.

    Args:
        axes: The panel.
        values: Values along (y, x). Numeric coordinates must ascend.
        limits: The values at the ends of the colours (default: the least and the largest).

    Example:
        >>> cells(axes, summary.final_loss.sel(init="gaussian").mean("seed").sortby("eps0"))
    """
    y, x = (values[dim] for dim in values.dims)
    across, up = Scale.of(x.values), Scale.of(y.values)
    low, high = limits or (float(values.min()), float(values.max()))
    norm = Normalize(low, high)
    if low > 0 and high > 100 * low:
        norm = LogNorm(low, high)
    elif high - low < 1e-3 * abs(high):  # or colour would show nothing but rounding
        norm = Normalize(low - 0.05 * abs(high), high + 0.05 * abs(high))
    cmap = mpl.colormaps[COLOUR_MAP].with_extremes(bad=BLANK)
    mesh = axes.pcolormesh(across.edges(), up.edges(), values.values, norm=norm, cmap=cmap)
    mesh.set_rasterized(values.size > MAX_VECTOR_CELLS)
    for axis, scale, coordinate in ((axes.xaxis, across, x), (axes.yaxis, up, y)):
        scale.apply(axis)
        name_axis(axis, coordinate)
    axes.spines[:].set_visible(True)
    name_axis(axes.figure.colorbar(mesh, ax=axes, pad=0.02).ax.yaxis, values)
