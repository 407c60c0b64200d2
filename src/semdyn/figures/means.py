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
from semdyn.figures.marks import PLAIN, Look, estimate, intervals, laid_out, tame, theory_line
from semdyn.figures.style import INK
from semdyn.store.block import Status
from semdyn.summary.seed_means import ended, finished, is_flag, usable

DASHED: dict[str, Any] = {"color": INK, "linestyle": (0, (2.5, 2.5)), "linewidth": 0.7}
CROSS: dict[str, Any] = {"linestyle": "none", "marker": "x", "markersize": 4.5, "mew": 0.8}
# Up to this many in a row, incomplete means have their counts beside them, and snapshots are dots.
FEW = 12


@dataclass(frozen=True, eq=False)
class Means:
    """Means over seeds with all that is drawn beside them, in arrays of one shape."""

    x: Array
    mean: Array
    low: Array  # the ends of the mean's interval
    high: Array
    least: Array  # the seeds' range, or a flag's
    most: Array
    count: Array  # of the seeds that have a value
    runs: Array  # and of those that could have one
    theory: Array
    binomial: Array  # 1 where the mean is a share of runs
    runaway: Array  # where all runs diverged, the values of the first

    @classmethod
    def of(
        cls,
        values: xr.DataArray,
        dims: Sequence[str],
        x: xr.DataArray,
        theory: xr.DataArray | None = None,
        status: xr.DataArray | None = None,
    ) -> Self:
        """Along `dims`, with length 1 where `values` lacks one. By default all runs are done."""
        seeds, runaway = [dim for dim in values.dims if dim == "seed"], xr.DataArray(np.nan)
        runs = xr.DataArray(values.sizes.get("seed", 1))
        twin = xr.DataArray(np.nan) if theory is None else twin_mean(theory, status)
        if status is not None and seeds:
            runs = ended(status).sum("seed")
        if status is not None and {*status.dims} <= {*values.dims}:
            if (status == Status.DIVERGED).any():
                runaway = _runaway(values, status)
            # A run that stands for itself is no mean, and is shown even if it diverged.
            values = usable(values, status) if seeds else values.where(finished(status))
        found, bare, flag = estimate(values), values.variable, is_flag(values)
        sizes = {dim: values.sizes.get(dim, 1) for dim in dims}
        sizes |= {dim: size for dim, size in x.sizes.items() if dim == dims[-1]}
        parts = [x.variable, found.mean.variable, found.low.variable, found.high.variable]
        parts += (
            [xr.Variable((), 0), xr.Variable((), 1)] if flag else [bare.min(seeds), bare.max(seeds)]
        )
        parts += [found.count.variable, runs.variable, twin.variable]
        parts += [xr.Variable((), flag), runaway.variable]

        def spread(part: xr.Variable) -> Array:
            first = {dim: 0 for dim, size in part.sizes.items() if sizes.get(str(dim)) != size}
            return laid_out(part.isel(first), sizes).astype(float)

        return cls(*map(spread, parts))

    @classmethod
    def joined(cls, several: Sequence[Self], axis: int) -> Self:
        """Some means side by side, along an axis on which each has length 1."""
        fields = zip(*(vars(means).values() for means in several), strict=True)
        return cls(*(np.concatenate(np.broadcast_arrays(*parts), axis) for parts in fields))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(part[index] for part in vars(self).values()))

    @property
    def course(self) -> Array:
        """What a curve over time shows: the mean, or else a run that diverged."""
        return np.where(self.count > 0, self.mean, self.runaway)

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
        if np.isfinite(self.runaway).any():
            axes.plot(self.x, self.runaway, marker + "-", gid="diverged", **line)
        if twin:
            axes.plot(self.x, self.theory, gid="theory", zorder=3, **DASHED)


def twin_mean(theory: xr.DataArray, status: xr.DataArray | None) -> xr.DataArray:
    """The theory's mean over the runs that are done. It is NaN if one of them has no twin."""
    if "seed" not in theory.dims:
        return tame(theory)
    runs: xr.DataArray | int = theory.sizes["seed"]
    if status is not None:
        theory, runs = usable(theory, status), (status == Status.DONE).sum("seed")
    theory = tame(theory)
    return theory.mean("seed").where(theory.count("seed") >= runs)


def _runaway(values: xr.DataArray, status: xr.DataArray) -> xr.DataArray:
    """The values of a point's first diverged run, where none is done."""
    if "seed" not in status.dims or values.dtype == bool:
        return xr.DataArray(np.nan)
    diverged = (status == Status.DIVERGED) & ~(status == Status.DONE).any("seed")
    first = diverged & (diverged.cumsum("seed") == 1)
    return tame(values.where(first)).sum("seed", min_count=1)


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
    return means.draw_points(axes, look, label)
