"""A variable's means over seeds, and how they are drawn: as points, or as a curve over time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from semdyn.arrays import Array
from semdyn.figures.marks import PLAIN, Look, estimate, intervals, laid_out, mean_of, theory_line
from semdyn.figures.style import INK

DASHED: dict[str, Any] = {"color": INK, "linestyle": (0, (2.5, 2.5)), "linewidth": 0.7}
CROSS: dict[str, Any] = {"linestyle": "none", "marker": "x", "markersize": 4.5, "mew": 0.8}
# Up to this many in a row, incomplete means have their counts beside them, and snapshots are dots.
FEW = 12


@dataclass(frozen=True, eq=False)
class Means:
    """Means over seeds with all that is drawn beside them, in arrays of one shape."""

    x: Array
    mean: Array
    low: Array  # the ends of Student's interval
    high: Array
    least: Array  # the seeds' range
    most: Array
    count: Array  # of the seeds that have a value
    runs: Array  # and of those that could have one
    theory: Array

    @classmethod
    def of(
        cls,
        values: xr.DataArray,
        dims: Sequence[str],
        x: xr.DataArray,
        theory: xr.DataArray | None = None,
        runs: xr.DataArray | None = None,
    ) -> Self:
        """Along `dims`, with length 1 where `values` lacks one. All seeds are `runs` by default."""
        found, seeds = estimate(values), [dim for dim in values.dims if dim == "seed"]
        sizes = {dim: values.sizes.get(dim, 1) for dim in dims}
        sizes |= {dim: size for dim, size in x.sizes.items() if dim == dims[-1]}
        if runs is None or not seeds:
            runs = xr.DataArray(values.sizes.get("seed", 1))
        bare, twin = values.variable, xr.DataArray(np.nan) if theory is None else mean_of(theory)
        parts = [x.variable, found.mean.variable, found.low.variable, found.high.variable]
        parts += [bare.min(seeds), bare.max(seeds), found.count.variable, runs.variable]

        def spread(part: xr.Variable) -> Array:
            first = {dim: 0 for dim, size in part.sizes.items() if sizes.get(str(dim)) != size}
            return laid_out(part.isel(first), sizes).astype(float)

        return cls(*map(spread, [*parts, twin.variable]))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(part[index] for part in vars(self).values()))

    @property
    def incomplete(self) -> Array:
        """Which means leave out seeds that gave no value, such as those that never crossed."""
        return np.asarray((self.count > 0) & (self.count < self.runs))

    def draw_points(
        self, axes: Axes, look: Look, label: str = "", *, counts: bool = True
    ) -> Line2D:
        """One row as points with bars. An incomplete mean is a cross, with its seeds' `counts`."""
        short = self[self.incomplete]
        if short.x.size:
            axes.plot(short.x, short.mean, color=look.colour, gid="incomplete", zorder=3, **CROSS)
        for at in range(short.x.size if counts and short.x.size <= FEW else 0):
            text, point = (
                f"{short.count[at]:.0f}/{short.runs[at]:.0f}",
                (short.x[at], short.mean[at]),
            )
            tag = axes.annotate(text, point, (0, 4), textcoords="offset points", ha="center")
            tag.set(size=6, color=look.colour, in_layout=False)
        mean, low, high = np.where(self.incomplete, np.nan, [self.mean, self.low, self.high])
        return intervals(axes, self.x, mean, low, high, look, label)

    def draw_curve(self, axes: Axes, look: Look, *, band: bool = True) -> None:
        """One row as a line, dotted where it is incomplete, with a band and the theory dashed."""
        twin = np.isfinite(self.theory).any()
        line: dict[str, Any] = {"color": look.colour, "linewidth": 1.5 if band or twin else 0.8}
        whole = np.where(self.incomplete, np.nan, self.mean)
        marker = "o" * (len(whole) <= FEW)  # or they would pass for a straight course
        axes.plot(self.x, whole, marker + ("-." if look.hollow else "-"), gid="measured", **line)
        if self.incomplete.any():
            axes.plot(self.x, np.where(self.incomplete, self.mean, np.nan), ":", **line)
            axes.lines[-1].set_gid("incomplete")
        if band and (known := np.isfinite(self.low) & ~self.incomplete).any():
            low, high = self.low.clip(self.least), self.high.clip(max=self.most)
            limits = axes.dataLim.frozen()  # a few seeds' band must not squash the curves
            fill = axes.fill_between(self.x, low, high, known.tolist(), color=look.colour)
            fill.set(alpha=0.2, linewidth=0, gid="band")
            axes.dataLim.set(limits)
        if twin:
            axes.plot(self.x, self.theory, gid="theory", zorder=3, **DASHED)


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
        measured: Values along `seed` and one more dimension, which is drawn at `x`.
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
    return means.draw_points(axes, look, label)
