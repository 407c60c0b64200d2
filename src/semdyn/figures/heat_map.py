"""Values over two axes at once, as colours with contour lines."""

from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import CenteredNorm, LogNorm, Normalize

from semdyn.arrays import Array
from semdyn.figures.labels import name_axis
from semdyn.figures.means import Means
from semdyn.figures.scales import Scale, spans_decades
from semdyn.figures.style import BLANK, COLOUR_MAP, INK, SIGNED_MAP

# Beyond this many cells, the PDF holds the map as an image.
MAX_VECTOR_CELLS = 400


def cells(axes: Axes, values: xr.DataArray, *, limits: tuple[float, float] | None = None) -> None:
    """Draw a heat map with a labelled colour bar.

    Args:
        axes: The panel.
        values: Values along (y, x). Numeric coordinates must ascend.
        limits: The values at the ends of the colours (default: the least and the largest).

    Example:
        >>> cells(axes, summary.final_loss.sel(init="gaussian", seed=0).sortby("eps0"))
    """
    y, x = (values[dim] for dim in values.dims)
    norm = colour_scale(np.array(limits) if limits else values.values)
    mesh = draw_mesh(axes, Scale.of(x.values), Scale.of(y.values), values.values, norm)
    name_axis(axes.xaxis, x)
    name_axis(axes.yaxis, y)
    name_axis(axes.figure.colorbar(mesh, ax=axes, pad=0.02).ax.yaxis, values)


def colour_scale(values: Array, kind: str = "auto") -> Normalize:
    """The scale of colours for some values: `linear`, `log`, or whichever suits them.

    Values of both signs get a scale that is centred on 0.
    """
    values = values[values > 0 if kind == "log" else np.isfinite(values)]
    low, high = float(values.min()), float(values.max())
    if kind == "log" or (kind == "auto" and spans_decades(values)):
        return LogNorm(low, high)
    if min(-low, high) > 0.1 * max(-low, high):
        return CenteredNorm(halfrange=max(-low, high))
    margin = 0.05 * abs(high) * (high - low < 1e-3 * abs(high))  # or colour would show rounding
    return Normalize(low - margin, high + margin)


def line_colour(norm: Normalize) -> str:
    """A colour that shows on the middle of a scale."""
    return INK if isinstance(norm, CenteredNorm) else "white"


def draw_mesh(axes: Axes, across: Scale, up: Scale, values: Array, norm: Normalize) -> QuadMesh:
    """(y, x) values as cells, which are grey where there is none."""
    signed = isinstance(norm, CenteredNorm)
    cmap = mpl.colormaps[SIGNED_MAP if signed else COLOUR_MAP].with_extremes(bad=BLANK)
    mesh = axes.pcolormesh(across.edges(), up.edges(), values, norm=norm, cmap=cmap)
    mesh.set_rasterized(values.size > MAX_VECTOR_CELLS)
    across.apply(axes.xaxis)
    up.apply(axes.yaxis)
    axes.spines[:].set_visible(True)
    return mesh


def draw_map(
    axes: Axes, across: Scale, up: Scale, means: Means, norm: Normalize, levels: Sequence[float]
) -> QuadMesh:
    """(y, x) means as cells, hatched if incomplete, with their contours and the theory's."""
    mesh = draw_mesh(axes, across, up, means.mean, norm)
    if means.incomplete.any():
        short = np.ma.masked_equal(means.incomplete.astype(float), 0)
        hatched = axes.pcolor(across.edges(), up.edges(), short, hatch="////", gid="incomplete")
        hatched.set(facecolor="none", edgecolor="white", linewidth=0)
    # Lines are found where the panel and the colours are linear, and not between raw values.
    centres = [
        axis.get_transform().transform(scale.place(scale.values))
        for axis, scale in ((axes.xaxis, across), (axes.yaxis, up))
    ]
    whole, heights = np.where(means.incomplete, np.nan, means.mean), norm(np.sort(levels))
    for values, gid, look in ((whole, "contour", "solid"), (means.theory, "theory", "dashed")):
        values = norm(np.ma.masked_invalid(values))
        inside = values.count() and any(values.min() < at < values.max() for at in heights)
        if inside and min(values.shape) > 1:
            lines = axes.contour(
                *centres, values, heights, colors=line_colour(norm), linestyles=look
            )
            lines.set(transform=axes.transLimits + axes.transAxes, gid=gid, linewidth=1)
    axes.set(xlim=across.edges()[[0, -1]], ylim=up.edges()[[0, -1]])
    return mesh
