"""The marks inside a panel: points with bars, curves with bands, heat maps and theory lines.

Each artist gets an id (matplotlib's `gid`) that says what it is: `measured`, `interval`, `band`,
`incomplete`, `diverged`, `contour` or `theory`. Legends and captions are written from those ids.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, QuadMesh
from matplotlib.colors import CenteredNorm, Normalize, to_hex
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from numpy.typing import ArrayLike

from semdyn.arrays import Array
from semdyn.figures.means import Means
from semdyn.figures.scales import Scale
from semdyn.figures.style import BLANK, COLOUR_MAP, INK, MARKERS, MORE_COLOURS, PALETTE, SIGNED_MAP

# Options of `Axes.plot`, for the theory over a curve and for an incomplete mean.
DASHED: dict[str, Any] = {"color": INK, "linestyle": (0, (2.5, 2.5)), "linewidth": 0.7}
CROSS: dict[str, Any] = {"linestyle": "none", "marker": "x", "markersize": 4.5, "mew": 0.8}
# Makes a white line stand out on any colour.
OUTLINED: list[Any] = [withStroke(linewidth=1.7, foreground=INK)]

# A series of more points than this gets small markers and faint bars.
_DENSE = 60
# Up to this many crosses get their counts of seeds, and up to this many snapshots get dots.
_FEW = 12
# A PDF holds a heat map of more cells than this as an image.
_MAX_VECTOR_CELLS = 400


@dataclass(frozen=True)
class Look:
    """The colour and marker that tell one series from the others.

    Args:
        colour: A matplotlib colour.
        marker: A matplotlib marker.
        hollow: Whether markers are open and lines dashed.

    Methods:
        nth(index, hollow): Return the look of the palette's series with this index.
        markers(dense): Return the options of `Axes.plot` that draw its markers.
        handle(label): Return its entry for a legend.

    Example:
        >>> axes.plot([1, 2], [3, 4], **Look.nth(1, hollow=True).markers())
    """

    colour: str = INK
    marker: str = "o"
    hollow: bool = False

    @classmethod
    def nth(cls, index: int, *, hollow: bool = False) -> Self:
        return cls(PALETTE[index % len(PALETTE)], MARKERS[index % len(MARKERS)], hollow)

    @classmethod
    def distinct(cls, count: int) -> list[Self]:
        """Return `count` different looks. More than ten run from dark to light."""
        colours = [*PALETTE, *MORE_COLOURS]
        if count > len(colours):
            return [cls(to_hex(rgb)) for rgb in colormaps[COLOUR_MAP](np.linspace(0, 0.9, count))]
        return [cls(colours[index], MARKERS[index % len(MARKERS)]) for index in range(count)]

    def markers(self, *, dense: bool = False) -> dict[str, Any]:
        size, face, edge = 3.4, self.colour, 0.0
        if self.hollow:  # large enough to ring a filled marker
            size, face, edge = 6.2, "none", 0.3 if dense else 0.7
        return {
            "linestyle": "none",
            "color": self.colour,
            "marker": self.marker,
            "markersize": size / 1.6 if dense else size,
            "markerfacecolor": face,
            "markeredgewidth": edge,
        }

    def handle(self, label: str) -> Line2D:
        return Line2D([], [], label=label, **self.markers())


PLAIN = Look()


def points(
    axes: Axes,
    x: ArrayLike,
    measured: xr.DataArray,
    theory: xr.DataArray | None = None,
    *,
    look: Look = PLAIN,
    label: str = "",
) -> Line2D:
    """Draw means over seeds with their intervals, and a line through the theory's means.

    Where some seeds have no value, the mean of the others is a cross, with their count.

    Args:
        axes: The panel.
        x: The positions of the points.
        measured: Values along `seed` and one more dimension, which is drawn at `x`. They should be
            NaN for runs that are not done, as the summary's are.
        theory: The theory's values, along the same dimensions.
        look: The colour and marker.
        label: The points' text in a legend.

    Returns:
        The points' artist.

    Example:
        >>> points(axes, summary.eps0, summary.t_half.sel(depth=2, init="gaussian", mode=1))
    """
    dims = [str(dim) for dim in measured.dims if dim != "seed"]
    means = Means.of(measured, dims, xr.DataArray(np.asarray(x), dims=dims), theory)
    theory_line(axes, means.x, means.theory, look)
    return draw_points(axes, means, look, label)


def draw_points(
    axes: Axes, means: Means, look: Look, label: str = "", *, counts: bool = True
) -> Line2D:
    """Draw one series as points with bars.

    An incomplete mean is a cross. With `counts`, it is labelled with its seeds, as in `2/3`.
    """
    crosses = means[means.incomplete]
    if crosses.x.size:
        axes.plot(crosses.x, crosses.mean, color=look.colour, gid="incomplete", zorder=3, **CROSS)
    if counts and crosses.x.size <= _FEW:
        for index in range(crosses.x.size):
            text = f"{crosses.count[index]:.0f}/{crosses.runs[index]:.0f}"
            point = (crosses.x[index], crosses.mean[index])
            tag = axes.annotate(text, point, (0, 4), textcoords="offset points", ha="center")
            tag.set(size=6, color=look.colour, in_layout=False)
    mean, low, high = np.where(means.incomplete, np.nan, [means.mean, means.low, means.high])
    return draw_intervals(axes, means.x, mean, low, high, look, label)


def draw_intervals(
    axes: Axes, x: ArrayLike, mean: Array, low: Array, high: Array, look: Look, label: str = ""
) -> Line2D:
    """Draw points with bars from `low` to `high`, and return the points' artist."""
    x = np.asarray(x, dtype=float)
    dense = len(mean) > _DENSE
    known = np.isfinite(low) & np.isfinite(high)
    if known.any():
        ends = np.stack([np.c_[x, low], np.c_[x, high]], axis=1)[known]
        bars = LineCollection(list(ends), colors=look.colour, gid="interval", zorder=2.5)
        bars.set(linewidth=0.4 if dense else 0.8, alpha=0.3 if dense else 0.75)
        axes.add_collection(bars, autolim=False)
        # With two or three seeds the bars are very long. They widen the panel's range by a quarter
        # at most, so that they do not squash the points.
        least, most = np.nanmin(mean), np.nanmax(mean)
        margin = 0.25 * max(abs(least), abs(most))
        floor = max(least - margin, 0) if least >= 0 else least - margin
        axes.update_datalim(ends.reshape(-1, 2).clip((-np.inf, floor), (np.inf, most + margin)))
    (line,) = axes.plot(x, mean, label=label, gid="measured", zorder=3, **look.markers(dense=dense))
    return line


def draw_curve(axes: Axes, means: Means, look: Look, *, band: bool = True) -> None:
    """Draw one series over time, with a band for its interval and with the theory dashed.

    The line is dotted where the mean is incomplete. Where all runs diverged, it follows the first.
    """
    has_theory = np.isfinite(means.theory).any()
    line: dict[str, Any] = {"color": look.colour, "linewidth": 1.5 if band or has_theory else 0.8}
    # Without dots, the straight lines between a few snapshots would pass for the true course.
    dotted = len(means.x) <= _FEW

    def draw(y: Array, dashes: str, gid: str) -> None:
        (curve,) = axes.plot(means.x, y, dashes, gid=gid, **line)
        dots = np.isfinite(y) if dotted else _isolated(np.isfinite(y))
        if dots.any():
            curve.set(marker="o", markevery=dots.tolist())

    draw(np.where(means.incomplete, np.nan, means.mean), "-." if look.hollow else "-", "measured")
    if means.incomplete.any():
        draw(np.where(means.incomplete, means.mean, np.nan), ":", "incomplete")

    known = np.isfinite(means.low) & ~means.incomplete
    if band and known.any():
        low, high = means.low.clip(min=means.minimum), means.high.clip(max=means.maximum)
        limits = axes.dataLim.frozen()
        area = axes.fill_between(means.x, low, high, known.tolist(), color=look.colour)
        area.set(alpha=0.2, linewidth=0, gid="band")
        axes.dataLim.set(limits)  # the wide band of a few seeds must not squash the curves

    if np.isfinite(means.diverged).any():
        draw(means.diverged, "-", "diverged")
    if has_theory:
        axes.plot(means.x, means.theory, gid="theory", zorder=3, **DASHED)


def theory_line(
    axes: Axes, x: ArrayLike, y: Array, look: Look = PLAIN, *, joined: bool = True
) -> None:
    """Draw the theory as a line. A value with no neighbour to join gets a short dash.

    Args:
        axes: The panel.
        x: The positions of the values.
        y: The values. NaN leaves a gap.
        look: The colour. A hollow look is dashed.
        joined: Whether neighbours are joined.

    Example:
        >>> theory_line(axes, [1, 2, 3], np.array([1, 4, 9]))
    """
    known = np.isfinite(y)
    if not known.any():
        return
    (line,) = axes.plot(x, y, color=look.colour, gid="theory", zorder=2)
    if joined:
        line.set_linestyle("--" if look.hollow else "-")
        isolated = _isolated(known)
    else:
        line.set_linestyle("none")
        isolated = known
    if isolated.any():
        line.set(marker="_", markersize=11, markeredgewidth=1, markevery=isolated.tolist())


def _isolated(known: Array) -> Array:
    """Return which known values have no known neighbour, so that no line would show them."""
    padded = np.pad(known, 1)
    return np.asarray(known & ~padded[:-2] & ~padded[2:])


def theory_handle(label: str = "theory") -> Line2D:
    """Return the legend's entry for theory lines.

    Args:
        label: Its text.

    Returns:
        A handle for `legend`.

    Example:
        >>> legend(figure, [Look.nth(0).handle("measured"), theory_handle()])
    """
    return Line2D([], [], color=INK, label=label)


def draw_cells(
    axes: Axes,
    x_scale: Scale,
    y_scale: Scale,
    values: Array,
    norm: Normalize,
    colour_map: str = COLOUR_MAP,
) -> QuadMesh:
    """Draw (y, x) values as coloured cells in a frame. A cell without a value is grey."""
    colours = colormaps[colour_map].with_extremes(bad=BLANK)
    mesh = axes.pcolormesh(x_scale.edges(), y_scale.edges(), values, norm=norm, cmap=colours)
    axes.spines[:].set_visible(True)
    return mesh


def draw_heat_map(
    axes: Axes,
    x_scale: Scale,
    y_scale: Scale,
    means: Means,
    norm: Normalize,
    levels: Sequence[float],
    *,
    refined: bool = False,
) -> QuadMesh:
    """Draw (y, x) means as cells, with their contours at `levels` and the theory's dashed.

    An incomplete cell is hatched, and left out of the contours. Those of a `refined` map are its
    boundary, so they are interpolated in the values, as its table is, whatever the colours' scale.
    """
    colour_map = SIGNED_MAP if isinstance(norm, CenteredNorm) else COLOUR_MAP
    mesh = draw_cells(axes, x_scale, y_scale, means.mean, norm, colour_map)
    mesh.set_rasterized(means.mean.size > _MAX_VECTOR_CELLS)
    x_scale.apply(axes.xaxis)
    y_scale.apply(axes.yaxis)
    x_edges, y_edges = x_scale.edges(), y_scale.edges()
    if means.incomplete.any():
        incomplete = np.ma.masked_equal(means.incomplete.astype(float), 0)
        hatched = axes.pcolor(x_edges, y_edges, incomplete, hatch="////", gid="incomplete")
        hatched.set(facecolor="none", edgecolor="white", linewidth=0)

    # Contours are interpolated linearly. So positions and values are first taken through their
    # scales, which puts a line where the eye expects it on a logarithmic one too.
    x = axes.xaxis.get_transform().transform(x_scale.place(x_scale.values))
    y = axes.yaxis.get_transform().transform(y_scale.place(y_scale.values))
    height_of = Normalize(0, 1) if refined else norm
    heights = height_of(np.unique(levels))
    complete = np.where(means.incomplete, np.nan, means.mean)
    for values, gid, line in ((complete, "contour", "solid"), (means.theory, "theory", "dashed")):
        values = height_of(np.ma.masked_invalid(values))
        if not values.count() or min(values.shape) < 2:
            continue
        if any(values.min() < height < values.max() for height in heights):
            lines = axes.contour(
                x, y, values, heights, colors=contour_colour(norm), linestyles=line
            )
            lines.set(transform=axes.transLimits + axes.transAxes, gid=gid, linewidth=1)
            if refined and gid == "contour":
                lines.set(edgecolor="white", path_effects=OUTLINED)
    axes.set(xlim=x_edges[[0, -1]], ylim=y_edges[[0, -1]])
    return mesh


def contour_colour(norm: Normalize) -> str:
    """Return a colour that stands out against the middle of a colour scale."""
    return INK if isinstance(norm, CenteredNorm) else "white"
