"""The panels that several claims' figures share: curves over time, and signed matrices."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D

from semdyn.arrays import Array
from semdyn.figures import Look, legend, name_axis, panels, use_log
from semdyn.figures.labels import setting, tick_names
from semdyn.figures.marks import mean_of
from semdyn.figures.means import DASHED, Means
from semdyn.figures.scales import spread
from semdyn.figures.style import SIGNED_MAP
from semdyn.sweep.figure_list import TIME

MAX_NAMES = 16


def draw_course(
    axes: Axes, runs: xr.Dataset, name: str, dim: str | None, single: Look | None = None
) -> list[Line2D]:
    """One point's runs over time: a curve per position of `dim`, or one with the look `single`.

    Returns the legend's entries, with the theory's last if it has one.
    """
    time, dims = mean_of(runs[TIME]), [dim or "_hue", "snapshot"]
    means, handles = (
        Means.of(runs[name], dims, time, runs.get(f"{name}_theory"), runs.get("status")),
        [],
    )
    if "spacing" in runs.coords and runs["spacing"].item() == "log":
        means = means[:, time.values > 0]
        use_log(axes.xaxis)
    labels: Sequence[str] = tick_names(runs[name], dim) if dim else ["measured"]
    for index, label in enumerate(labels):
        if means.count[index].any():
            look = single or Look.nth(index)
            means[index].draw_curve(axes, look)
            text = setting(dim, label).replace(" = ", " ") if dim and label.isdigit() else label
            handles.append(Line2D([], [], color=look.colour, linewidth=1.5, label=text))
    name_axis(axes.xaxis, runs[TIME])
    name_axis(axes.yaxis, runs[name])
    return handles + [Line2D([], [], label="theory", **DASHED)] * bool(
        np.isfinite(means.theory).any()
    )


def course_panels(
    cases: Mapping[str, xr.Dataset], name: str, dim: str, *, until: float, height: float
) -> Figure:
    """A panel of `draw_course` for each titled case, up to the time `until`."""
    figure, grid = panels(len(cases), height=height, sharey=True)
    for axes, (title, runs) in zip(grid, cases.items(), strict=True):
        handles = draw_course(axes, runs.isel(snapshot=runs[TIME].values[0] <= until), name, dim)
        axes.set_title(title)
        axes.yaxis.label.set_visible(axes is grid[0])
    legend(figure, handles)
    return figure


def draw_matrix(
    axes: Axes,
    values: Array,
    rows: Sequence[str] = (),
    columns: Sequence[str] = (),
    limit: float | None = None,
) -> AxesImage:
    """Signed values as colours, from −`limit` to `limit`. Sides without names get no ticks."""
    limit = limit or float(np.nanmax(np.abs(values))) or 1.0
    image = axes.imshow(
        values, cmap=SIGNED_MAP, vmin=-limit, vmax=limit, interpolation="nearest", aspect="auto"
    )
    for axis, names in ((axes.yaxis, rows), (axes.xaxis, columns)):
        longest = max(map(len, names), default=0)
        shown = spread(len(names), MAX_NAMES if len(names) <= 8 or longest > 4 else 4)
        upright = axis is axes.xaxis and longest > 4
        axis.set_ticks(shown, [names[i] for i in shown], rotation=90 * upright)
    axes.spines[:].set_visible(True)
    axes.tick_params(length=0)
    return image
