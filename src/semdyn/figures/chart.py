"""Summary variables against one dimension, with others told apart by colour and by fill."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from semdyn.arrays import Array
from semdyn.figures import marks
from semdyn.figures.labels import name_axis, words, wrapped
from semdyn.figures.marks import Look, estimate, intervals, mean_of, theory_handle, theory_line
from semdyn.figures.results import Place, Results
from semdyn.figures.scales import Scale
from semdyn.figures.style import GREY, PALETTE
from semdyn.wording import listed

MAX_POINTS = 1000
MAX_INNER_COLOURS = 4

# From a variable's name and one series of the summary to the theory's (x, y), or to None.
Curve = Callable[[str, xr.Dataset], tuple[Array, Array] | None]


@dataclass(frozen=True)
class View:
    """The dimensions that a chart shows.

    Args:
        x: The one along the horizontal axis.
        hue: One that is told apart by colour.
        fill: One with two values, drawn filled and hollow.

    Example:
        >>> View("eps0", hue="depth")
    """

    x: str
    hue: str | None = None
    fill: str | None = None

    @classmethod
    def choose(cls, results: Results, x: str, others: Sequence[str]) -> Self:
        """Colour goes to the first of `others`, and fill to the next that has two values."""
        others = [dim for dim in others if dim != x]
        pairs = [dim for dim in others[1:] if results.summary.sizes[dim] == 2]
        roomy = pairs and results.summary.sizes[others[0]] <= 4
        return cls(x, others[0] if others else None, pairs[0] if roomy else None)

    @property
    def dims(self) -> tuple[str, ...]:
        """Those that are in use."""
        return tuple(dim for dim in (self.x, self.hue, self.fill) if dim)


class Chart:
    """One slice of a summary, drawn panel by panel; it then gives the legend and the caption.

    Args:
        results: The sweep's datasets.
        view: The dimensions to show. Others within a run are held at their first position.
        variables: Those to be drawn. The slice is where they have most values.

    Example:
        >>> Chart(Results(summary, summary), View("eps0"), ["t_half"]).draw(axes, "t_half")
    """

    def __init__(self, results: Results, view: View, variables: Sequence[str]) -> None:
        self.results, self.view = results, view
        self.place: Place = results.centre(view.dims, variables)
        self.positions = {view.x: results.some(view.x, MAX_POINTS)}
        if view.hue in results.axes:
            self.positions[view.hue] = results.some(view.hue, len(PALETTE))
        elif view.hue:
            self.positions[view.hue] = results.order(view.hue)[:MAX_INNER_COLOURS]
        if view.fill:
            self.positions[view.fill] = results.order(view.fill)
        self._x = results.names(view.x).values[self.positions[view.x]]
        self._counts: list[Array] = []
        self._series: set[tuple[int, int]] = set()
        self._theory = False

    @cached_property
    def data(self) -> xr.Dataset:
        """The summary with only the view's dimensions and `seed`."""
        summary, kept = self.results.summary, (*self.results.axes, *self.view.dims, "seed")
        first = {dim: 0 for dim, size in summary.sizes.items() if dim not in kept and size}
        data = summary.isel(first | dict(self.place)).isel(self.positions)
        # Along `seed`, each run stands for itself and there is nothing to average.
        return data.rename_dims(seed="_run") if self.view.x == "seed" else data

    @cached_property
    def scale(self) -> Scale:
        """The scale of x."""
        return Scale.of(self._x)

    @property
    def along(self) -> tuple[str, ...]:
        """x, and the other dimensions of the view that it shows in full."""
        sizes = self.results.summary.sizes
        whole = [dim for dim in self.view.dims[1:] if len(self.positions[dim]) == sizes[dim]]
        return (self.view.x, *whole)

    def has(self, name: str) -> bool:
        """Whether a variable has any value in the slice."""
        return name in self.data and bool(np.isfinite(self.data[name].values).any())

    def varies(self, name: str) -> bool:
        """Whether a variable changes along the sweep's axes by more than rounding."""
        mean = mean_of(self.data[name])
        dims = [dim for dim in mean.dims if dim in self.results.axes]
        return bool((mean.max(dims) - mean.min(dims) > 1e-7 * abs(mean).max()).any())

    def draw(self, axes: Axes, name: str, curve: Curve | None = None) -> None:
        """One variable with its `_theory` twin. `curve` may offer a smooth line in its place."""
        found = estimate(self.data[name])
        mean, low, high = (self._cube(part) for part in (found.mean, found.low, found.high))
        twin = f"{name}_theory"
        theory = self._cube(mean_of(self.data[twin])) if self.has(twin) else mean * np.nan
        theory = np.broadcast_to(theory, mean.shape)
        self._counts.append(found.count.values.ravel())
        self.scale.apply(axes.xaxis)

        lines: list[tuple[Array, Array, Look]] = []
        coloured = self.view.hue in found.mean.dims
        for hue, fill in product(range(mean.shape[0]), range(mean.shape[1])):
            if np.isnan(mean[hue, fill]).all() and np.isnan(theory[hue, fill]).all():
                continue
            plain = self.view.hue and not coloured
            look = Look(hollow=fill > 0) if plain else Look.nth(hue, hollow=fill > 0)
            self._series.add((hue if coloured else -1, fill))
            x = self.scale.place(self._x)
            if self.scale.kind == "text":  # side by side, so that equal values stay visible
                x = x + 0.5 * (hue - (len(mean) - 1) / 2) / len(mean)
            intervals(axes, x, mean[hue, fill], low[hue, fill], high[hue, fill], look)
            smooth = curve(name, self._one(hue, fill)) if curve and self.scale.continuous else None
            along, line = smooth or (x, theory[hue, fill])
            lines.append((along, line, look))
        self._draw_theory(axes, [line for line in lines if np.isfinite(line[1]).any()])

        zipped = self.results.zipped(self.view.x)
        note = f"with {listed(zipped)}" if zipped else ""
        name_axis(axes.xaxis, self.results.summary[self.view.x], note)
        name_axis(axes.yaxis, self.data[name])
        axes.set_title(wrapped(held_within(self.results, name, self.view.dims), 24))
        marks.fit_values(axes, mean)

    def _draw_theory(self, axes: Axes, lines: list[tuple[Array, Array, Look]]) -> None:
        """A line that several series share is drawn once, and in black if all do."""
        distinct: list[tuple[Array, Array, Look]] = []
        for line in lines:
            if not any(_same(line[0], x) and _same(line[1], y) for x, y, _ in distinct):
                distinct.append(line)
        for x, y, look in distinct:
            shared = len(distinct) == 1 and len({line[2].colour for line in lines}) > 1
            theory_line(axes, x, y, Look() if shared else look, joined=self.scale.kind != "text")
            self._theory = True

    def _cube(self, array: xr.DataArray) -> Array:
        """(hue, fill, x), with length 1 where the variable lacks the hue or the fill."""
        x = "_run" if self.view.x == "seed" else self.view.x
        dims = (self.view.hue or "_hue", self.view.fill or "_fill", x)
        lacking = [dim for dim in dims if dim not in array.dims]
        values = array.expand_dims(lacking).transpose(*dims).values
        return np.broadcast_to(values, (*values.shape[:2], len(self._x)))

    def _one(self, hue: int, fill: int) -> xr.Dataset:
        pairs = ((self.view.hue, hue), (self.view.fill, fill))
        return self.data.isel({dim: position for dim, position in pairs if dim})

    def handles(self) -> list[Line2D]:
        """The legend of all that has been drawn."""
        hue, fill, handles = self.view.hue, self.view.fill, []
        if hue:
            texts = self.results.settings(hue, self.positions[hue])
            used = sorted({index for index, _ in self._series if index >= 0})
            handles += [Look.nth(index).handle(texts[index]) for index in used]
        elif self._theory:
            handles.append(Look.nth(0).handle("measured"))
        if fill:
            texts = self.results.settings(fill, self.positions[fill])
            used = sorted({index for _, index in self._series})
            handles += [Look(GREY, hollow=index > 0).handle(texts[index]) for index in used]
        return [*handles, theory_handle()] if self._theory else handles

    def caption(self, lines: str = "Lines are the theory.") -> str:
        """What points, bars and lines are, and which part of the sweep is shown."""
        parts = [marks.points_text(np.concatenate(self._counts))]
        parts.append(lines if self._theory else "No closed form holds here.")
        if self.scale.kind == "ranked" and len(self.scale.values) > 2:
            parts.append("The horizontal axis is in order but not to scale.")
        for dim, positions in self.positions.items():
            if len(positions) < (size := self.results.summary.sizes[dim]):
                name = words(self.results.summary[dim])
                parts.append(f"It shows {len(positions):,} of the {size:,} values of {name}.")
        if self.place:
            parts.append(f"Held fixed: {self.results.describe(self.place)}.")
        return " ".join(parts)


def held_within(results: Results, name: str, shown: Sequence[str] = ()) -> str:
    """In words, the first position of a variable's dimensions within a run, but for the `shown`."""
    held = [d for d in results.inner(name) if d not in shown and results.summary.sizes[d] > 1]
    return results.describe(dict.fromkeys(held, 0))


def caveat(results: Results) -> str:
    """A caption's sentence on why runs may part from the theory of timing, if these can."""
    summary = results.summary
    if not {"hidden", "init", "n_items", "n_features"} <= set(summary.coords):
        return ""
    narrow = (summary["hidden"] < summary["n_items"]) & (summary["hidden"] < summary["n_features"])
    if not (narrow & (summary["init"] == "gaussian")).any():
        return ""
    return (
        " The theory of timing takes the modes to be independent; from a Gaussian start, close "
        "modes that compete for too few hidden units are learned more slowly."
    )


def _same(a: Array, b: Array) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-6, atol=0, equal_nan=True)
