"""The panels that several claims' figures share: curves over time, and signed matrices."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D

from semdyn.arrays import Array
from semdyn.figures import Look, Results, legend, panels
from semdyn.figures.compose import legend_handles
from semdyn.figures.painter import Painter
from semdyn.figures.scales import evenly_spaced
from semdyn.figures.slicing import Slice, View
from semdyn.figures.style import SIGNED_MAP
from semdyn.sweep.figure_list import TIME

_MAX_NAMES = 16


def draw_over_time(
    grid: Sequence[Axes],
    points: Sequence[xr.Dataset],
    name: str,
    hue: str | None = None,
    palette: Sequence[Look] = (),
) -> list[Line2D]:
    """Draw a variable of each point's runs into a panel, and return the legend's entries."""
    parts = [Slice(Results(runs, runs), View(TIME, hue), [name], whole=True) for runs in points]
    painter = Painter(parts, palette=palette)
    for axes, part in zip(grid, parts, strict=True):
        painter.draw(axes, part, name)
    return legend_handles(painter)


def figure_over_time(
    cases: Mapping[str, xr.Dataset], name: str, hue: str, *, until: float, height: float
) -> Figure:
    """Draw a row of panels up to the time `until`. `cases` holds each one's title and runs."""
    figure, grid = panels(len(cases), height=height, sharey=True)
    early = [runs.isel(snapshot=runs[TIME].values[0] <= until) for runs in cases.values()]
    legend(figure, draw_over_time(grid, early, name, hue))
    for axes, title in zip(grid, cases, strict=True):
        axes.set_title(title)
        axes.yaxis.label.set_visible(axes is grid[0])
    return figure


def draw_matrix(
    axes: Axes,
    values: Array,
    rows: Sequence[str] = (),
    columns: Sequence[str] = (),
    limit: float | None = None,
) -> AxesImage:
    """Draw signed values as colours from −`limit` to `limit`. A side without names has no ticks."""
    if not limit:
        largest = float(np.nanmax(np.abs(values)))
        limit = largest if largest else 1.0
    image = axes.imshow(
        values, cmap=SIGNED_MAP, vmin=-limit, vmax=limit, interpolation="nearest", aspect="auto"
    )
    for axis, names in ((axes.yaxis, rows), (axes.xaxis, columns)):
        are_words = max(map(len, names), default=0) > 4  # and not numbers, of which a few suffice
        shown = evenly_spaced(len(names), _MAX_NAMES if are_words or len(names) <= 8 else 4)
        rotation = 90 if are_words and axis is axes.xaxis else 0
        axis.set_ticks(shown, [names[index] for index in shown], rotation=rotation)
    axes.spines[:].set_visible(True)
    axes.tick_params(length=0)
    return image
