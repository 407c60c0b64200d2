"""Measurements as points with intervals, and theory as lines."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from semdyn.arrays import Array
from semdyn.figures.scales import spans_decades, use_log
from semdyn.figures.style import COLOUR_MAP, INK, MARKERS, MORE_COLOURS, PALETTE
from semdyn.summary.seed_means import FLAG, Estimate, over_seeds

# Beyond this many points in a row, they shrink to dots.
DENSE = 60
# A diverging run passes through values whose squares overflow.
HUGE = 1e150
# A loss falls to rounding errors, so its logarithmic scale shows this many powers of ten at most.
DECADES = 8


@dataclass(frozen=True)
class Look:
    """How one series is told from the others. A `hollow` one has open markers and dashed lines.

    Example:
        >>> axes.plot([1, 2], [3, 4], **Look.nth(1, hollow=True).markers())
    """

    colour: str = INK
    marker: str = "o"
    hollow: bool = False

    @classmethod
    def nth(cls, index: int, *, hollow: bool = False) -> Self:
        """The look of the palette's `index`th series."""
        return cls(PALETTE[index % len(PALETTE)], MARKERS[index % len(MARKERS)], hollow)

    @classmethod
    def several(cls, count: int) -> list[Self]:
        """So many distinct looks. More than ten run from dark to light."""
        colours = [*PALETTE, *MORE_COLOURS]
        if count > len(colours):
            return [cls(to_hex(rgb)) for rgb in colormaps[COLOUR_MAP](np.linspace(0, 0.9, count))]
        return [cls(colours[at], MARKERS[at % len(MARKERS)]) for at in range(count)]

    def markers(self, *, dense: bool = False) -> dict[str, Any]:
        """Options of `Axes.plot`. An open marker is large enough to ring a filled one."""
        return {
            "linestyle": "none",
            "color": self.colour,
            "marker": self.marker,
            "markersize": (6.2 if self.hollow else 3.4) / (1.6 if dense else 1),
            "markerfacecolor": "none" if self.hollow else self.colour,
            "markeredgewidth": (0.3 if dense else 0.7) if self.hollow else 0,
        }

    def handle(self, label: str) -> Line2D:
        """Its entry in a legend."""
        return Line2D([], [], label=label, **self.markers())


PLAIN = Look()


def theory_handle(label: str = "theory") -> Line2D:
    """The legend's entry for lines.

    Args:
        label: Its text.

    Returns:
        A handle for `legend`.

    Example:
        >>> legend(figure, [Look.nth(0).handle("measured"), theory_handle()])
    """
    return Line2D([], [], color=INK, label=label)


def estimate(variable: xr.DataArray) -> Estimate:
    """`over_seeds` for any numeric variable: it may lack `seed`, or hold infinities."""
    bare = tame(variable)
    return over_seeds(bare if "seed" in bare.dims else bare.expand_dims("seed"))


def mean_of(variable: xr.DataArray) -> xr.DataArray:
    """The mean of `estimate` alone, which is much quicker."""
    bare = tame(variable)
    return bare.mean("seed") if "seed" in bare.dims else bare


def laid_out(variable: xr.Variable, sizes: Mapping[str, int]) -> Array:
    """A variable's values along some dimensions, repeated along those that it lacks."""
    return np.asarray(variable.set_dims(sizes).values)  # type: ignore[no-untyped-call]


def tame(variable: xr.DataArray) -> xr.DataArray:
    """A variable as floats without coordinates, and with NaN for what is too large to draw."""
    values = variable.values.astype(float)
    values = np.where(np.abs(values) < HUGE, values, np.nan)
    attrs = FLAG if variable.dtype == bool else variable.attrs
    return xr.DataArray(values, dims=variable.dims, attrs=attrs)


def intervals(
    axes: Axes, x: ArrayLike, mean: Array, low: Array, high: Array, look: Look, label: str = ""
) -> Line2D:
    """Points with bars. The artists' ids are `measured` and `interval`."""
    x, dense = np.asarray(x, dtype=float), len(mean) > DENSE
    if (known := np.isfinite(low) & np.isfinite(high)).any():
        ends = np.stack([np.c_[x, low], np.c_[x, high]], axis=1)[known]
        bars = LineCollection(list(ends), colors=look.colour, gid="interval", zorder=2.5)
        bars.set(linewidth=0.4 if dense else 0.8, alpha=0.3 if dense else 0.75)
        axes.add_collection(bars, autolim=False)
        # With two or three seeds the bars are very long, and must not squash the points.
        least, most = np.nanmin(mean), np.nanmax(mean)
        reach = 0.25 * max(abs(least), abs(most))
        floor = max(least - reach, 0) if least >= 0 else least - reach
        axes.update_datalim(ends.reshape(-1, 2).clip((-np.inf, floor), (np.inf, most + reach)))
    (line,) = axes.plot(x, mean, label=label, gid="measured", zorder=3, **look.markers(dense=dense))
    return line


def theory_line(
    axes: Axes, x: ArrayLike, y: Array, look: Look = PLAIN, *, joined: bool = True
) -> None:
    """Draw a line with the id `theory`. A value with no neighbour to join gets a short dash.

    Args:
        axes: The panel.
        x: The positions of the values.
        y: The values. NaN leaves a gap.
        look: The colour; a hollow look is dashed.
        joined: Whether neighbours are joined.

    Example:
        >>> theory_line(axes, [1, 2, 3], np.array([1, 4, 9]))
    """
    known = np.pad(np.isfinite(y), 1)
    if not known.any():
        return
    alone = known[1:-1] & ~((known[:-2] | known[2:]) & joined)
    (line,) = axes.plot(x, y, color=look.colour, gid="theory", zorder=2)
    line.set_linestyle(("--" if look.hollow else "-") if joined else "none")
    if alone.any():
        line.set(marker="_", markersize=11, markeredgewidth=1, markevery=alone.tolist())


def fit_values(axes: Axes, means: Array, kind: str = "auto", *, falls: bool = False) -> None:
    """Suit the y axis to the means: `linear`, `log` or either, and blind to rounding."""
    means = means[means > 0 if kind == "log" else np.isfinite(means)]
    if not means.size:
        return
    low, high = means.min(), means.max()
    if kind == "log" or (kind == "auto" and spans_decades(means)):
        low = max(low, falls * high / 10**DECADES)
        margin = np.exp(0.06 * (np.log(high) - np.log(low)) + 0.01)
        use_log(axes.yaxis)
        axes.set_ylim(low / margin, high * margin)
    elif max(high - low, np.ptp(axes.dataLim.intervaly)) < 1e-3 * abs(high):
        axes.set_ylim(low - 0.05 * abs(high), high + 0.05 * abs(high))


def seeds_text(counts: Collection[int]) -> str:
    """The seeds behind some means, from each one's count: `4 to 16 seeds`."""
    least, most = min(counts, default=0), max(counts, default=0)
    return f"{least} to " * (least < most) + f"{most} seeds"
