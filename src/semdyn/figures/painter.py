"""The drawing of slices into panels, with the scales and the colours that one figure shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from semdyn.arrays import Array
from semdyn.errors import InputError, keyed
from semdyn.figures.closed_forms import THRESHOLD, smooth
from semdyn.figures.groups import Grouping
from semdyn.figures.heat_map import colour_scale, draw_map, line_colour
from semdyn.figures.labels import name_axis, setting
from semdyn.figures.marks import Look, fit_values, theory_line
from semdyn.figures.means import Means
from semdyn.figures.results import OVERLAPS
from semdyn.figures.scales import Scale, is_numeric
from semdyn.figures.slicing import Slice
from semdyn.figures.style import GREY, INK, PALETTE
from semdyn.summary.seed_means import SHARES
from semdyn.sweep.figure_list import TIME
from semdyn.wording import listed, short, value_texts

# More curves than this are thin, and have no bands.
MAX_BANDS = 8
# The names of more phases than this would run into each other.
MAX_PHASE_NAMES = 6
# From a variable's name and one series of the summary to the theory's (x, y), or to None.
Curve = Callable[[str, xr.Dataset], tuple[Array, Array] | None]


@dataclass(eq=False)
class Painter:
    """Draws slices of one view. With `overlay` each has a colour, since they share panels."""

    slices: Sequence[Slice]
    overlay: bool = False
    xscale: str = "auto"
    yscale: str = "auto"
    contour: Sequence[float | str] = ()
    # What it has drawn, for the legend and the caption.
    panels: list[Axes] = field(default_factory=list)
    drawn: list[Means] = field(default_factory=list)
    series: dict[tuple[str, str], Look] = field(default_factory=dict)  # by hue's and fill's label
    levels: list[float] = field(default_factory=list)
    by_group: bool = False  # whether items have the colours of their groups

    def __post_init__(self) -> None:
        self.view, self.timed = self.slices[0].view, self.slices[0].view.x == TIME
        first = self.slices[0].settings
        self.held = [text for text in first if all(text in part.settings for part in self.slices)]

    def title(self, part: Slice) -> list[str]:
        """The settings in which a slice differs from the others."""
        return [text for text in part.settings if text not in self.held]

    def labels(self, part: Slice, dim: str | None) -> list[str]:
        """What the legend calls a slice's positions along the hue or the fill."""
        if dim is None:
            return [", ".join(self.title(part)) if self.overlay else ""]
        results, positions = part.results, part.positions[dim]
        if dim in results.axes:
            return results.settings(dim, positions)
        many = dim == "item" and len(positions) > len(PALETTE)
        if many and (grouping := Grouping.at(results, results.centre() | dict(part.place))):
            self.by_group = True
            return grouping.labels(positions)
        if is_numeric(ticks := part.ticks(dim)):
            return [setting(dim, text).replace(" = ", " ") for text in value_texts(ticks)]
        return [short(str(name), 40) for name in ticks]

    @cached_property
    def _hues(self) -> dict[Slice, list[str]]:
        return {part: self.labels(part, self.view.hue) for part in self.slices}

    @cached_property
    def looks(self) -> dict[str, Look]:
        """The look of each hue's label."""
        labels = dict.fromkeys(label for labels in self._hues.values() for label in labels)
        return dict(zip(labels, Look.several(len(labels)), strict=True))

    @cached_property
    def scale(self) -> Scale:
        """The scale of x."""
        if not self.timed:
            ticks = [part.ticks(self.view.x) for part in self.slices]
            return Scale.of(np.concatenate(ticks), self.xscale)
        log = all(
            not part.phased and np.all(part.data.coords.get("spacing") == "log")
            for part in self.slices
        )
        times = [part.means(name).x.ravel() for part in self.slices for name in part.variables]
        kind = self.xscale.replace("auto", "log" if log else "linear")
        return Scale.of(np.concatenate(times), kind)

    def draw(self, axes: Axes, part: Slice, name: str, curve: Curve | None = None) -> None:
        """One variable with its `_theory` twin. `curve` may offer a smooth line in its place."""
        self.panels.append(axes)
        values = np.concatenate([other.shown(name) for other in self.slices])
        if self.yscale == "log" and not (values > 0).any():
            raise InputError(f"{name} has no value above 0. Use linear.", key="yscale")
        zipped = part.results.zipped(self.view.x)
        note = f"with {listed(zipped)}" if zipped else ""
        name_axis(axes.xaxis, part.results.dataset[self.view.x], note)
        if name in OVERLAPS and self.view.x == "coherence":
            _mark_threshold(axes, self.scale, "white" if self.view.y else "#555555")
        share = name in SHARES or part.means(name).binomial.all()
        if self.view.y:
            self._draw_map(axes, part, name, np.array([0, 1]) if share else values)
            return
        self.scale.apply(axes.xaxis)
        self._draw_series(axes, part, name, curve)
        alike = all(other.within(name) == part.within(name) for other in self.slices)
        name_axis(axes.yaxis, part.results.dataset[name], part.within(name) * alike)
        if self.timed and any(other.diverged for other in self.slices) and self.yscale != "log":
            calm = [other.shown(name) for other in self.slices if not other.diverged]
            axes.set_ylim(_sane(np.concatenate(calm or [values]), 1 if calm else 0.5))
        elif share and self.yscale == "auto":
            axes.set_ylim(-0.03, 1.03)
        else:
            kind = self.yscale.replace("auto", "linear") if self.timed else self.yscale
            fit_values(axes, values, kind, falls=self.timed and name.endswith(("loss", "error")))

    def _draw_series(self, axes: Axes, part: Slice, name: str, curve: Curve | None) -> None:
        means, view, hues = part.means(name), self.view, self._hues[part]
        fills = self.labels(part, view.fill) if view.fill else [""]
        coloured = view.hue in (None, *part.results.dataset[name].dims)
        if name == "singular_value" and len(hues) > 1 and not self.overlay:
            coloured &= not all(_same(row, means.mean[0]) for row in means.mean)  # one table
        plain = Look(GREY if self.timed else INK)  # dashes show on grey
        beside = [other.means(name) for other in self.slices] if self.overlay else [means]
        alone = sum(other.incomplete.any(axis=-1).sum() for other in beside) == 1
        lines: list[tuple[Array, Array, Look]] = []
        for hue, fill in np.ndindex(means.mean.shape[:2]):
            one = means[hue, fill]
            if not self.timed:
                one = replace(one, x=self.scale.place(part.ticks(view.x)))
            one = one[(one.runs > 0) & (one.x > (0 if self.scale.kind == "log" else -np.inf))]
            if (
                np.isnan(one.course if self.timed else one.mean).all()
                and np.isnan(one.theory).all()
            ):
                continue
            label = hues[hue] if coloured else ""
            look = replace(self.looks[label] if coloured else plain, hollow=fill > 0)
            self.drawn.append(one)
            self.series[label, fills[fill]] = look
            if self.timed:
                one.draw_curve(axes, look, band=len(means.mean) <= MAX_BANDS and not part.diverged)
                least = one[np.nan_to_num(one.mean, nan=np.inf).argmin()]
                if name == "test_loss" and least.mean < 0.99 * one.mean[[0, -1]].min():
                    axes.plot(least.x, least.mean, "v", c=look.colour, ms=7, mec="w", gid="least")
                continue
            if self.scale.kind == "text" and coloured:  # side by side, so that ties stay visible
                rank = list(self.looks).index(label) - (len(self.looks) - 1) / 2
                one = replace(one, x=one.x + 0.5 * rank / len(self.looks))
            axes.update_datalim(np.c_[one.x, one.x], updatey=False)  # also where none has a value
            one.draw_points(axes, look, counts=alone)
            series = part.series(hue, fill)
            offered = curve(name, series) if curve and self.scale.continuous else None
            along, line = offered or smooth(name, series, view.x, self.scale) or (one.x, one.theory)
            lines += [(along, line, look)] * bool(np.isfinite(line).any())
        # Neighbouring samples differ in other keys too.
        samples = "sample" in part.data.coords and part.data["sample"].dims == (view.x,)
        _draw_theory(axes, lines, joined=self.scale.kind != "text" and not samples)
        if part.phased:
            alike = all(np.array_equal(other.x, means.x, equal_nan=True) for other in beside)
            _mark_phases(axes, part, means.x, named=alike and name == part.variables[0])

    def _draw_map(self, axes: Axes, part: Slice, name: str, values: Array) -> None:
        assert self.view.y
        means, y = part.means(name)[:, 0], part.ticks(self.view.y)
        x = np.fmax.reduce(means.x) if self.timed else part.ticks(self.view.x)
        if self.timed and not np.allclose(
            np.where(np.isnan(means.x), x, means.x), x, equal_nan=True
        ):
            mend = keyed("Use `by` in place of `y`, or give t_max a number in the sweep.")
            raise InputError("its points have snapshots at different times. " + mend, key="y")
        across, up = Scale.of(x, self.scale.kind if self.timed else self.xscale), Scale.of(y)
        if len(up.values) < len(y) or (len(across.values) < len(x) and is_numeric(x) > self.timed):
            raise InputError("a heat map needs distinct values on both axes. Use by.", key="y")
        last = {value: position for position, value in enumerate(x.tolist())}
        means = means[:, [last[value] for value in across.values.tolist()]]
        norm = colour_scale(values, self.yscale)
        levels = [float(level) for level in self.contour if level != "none"]
        swept = {*self.view.dims} <= {*part.results.axes, "snapshot"}
        if swept and not self.contour and "text" not in (across.kind, up.kind):
            levels = [float(f"{norm.inverse(0.5):.2g}")]
        mesh = draw_map(axes, across, up, means, norm, levels)
        self.drawn.append(means)
        self.levels += levels
        name_axis(axes.yaxis, part.results.dataset[self.view.y])
        axes.yaxis.set_inverted(self.view.y not in part.results.axes)  # as a matrix is read
        if part is self.slices[-1]:
            row = self.panels[-len(self.slices) :]
            bar = axes.figure.colorbar(mesh, ax=row, pad=0.02)
            name_axis(bar.ax.yaxis, part.results.dataset[name], part.within(name))
            for level in levels:
                bar.ax.plot([0, 1], [level, level], line_colour(norm), scalex=False, scaley=False)


def _draw_theory(axes: Axes, lines: list[tuple[Array, Array, Look]], *, joined: bool) -> None:
    """A line that several series share is drawn once, and in black if all do."""
    distinct: list[tuple[Array, Array, Look]] = []
    for line in lines:
        if not any(_same(line[0], x) and _same(line[1], y) for x, y, _ in distinct):
            distinct.append(line)
    for x, y, look in distinct:
        shared = len(distinct) == 1 and len({line[2].colour for line in lines}) > 1
        theory_line(axes, x, y, Look(INK) if shared else look, joined=joined)


def _same(a: Array, b: Array) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-6, atol=0, equal_nan=True)


def _mark_threshold(axes: Axes, scale: Scale, colour: str) -> None:
    drawn = any(line.get_gid() == "threshold" for line in axes.lines)
    if scale.values[0] <= THRESHOLD <= scale.values[-1] and not drawn:
        x = float(np.interp(THRESHOLD, scale.values, scale.place(scale.values)))
        axes.axvline(x, color=colour, linestyle=":", zorder=1.5, gid="threshold")
        gap, side = (4, "left") if scale.values[-1] > THRESHOLD else (-4, "right")
        tag = axes.annotate("threshold, C = 1", (x, 1), (gap, -2), textcoords="offset points")
        tag.set(ha=side, va="top", color=colour, size=7.5)
        tag.xycoords = axes.get_xaxis_transform()


def _mark_phases(axes: Axes, part: Slice, time: Array, *, named: bool) -> None:
    """Draw the phases' borders, and name the phases above the panel if all curves share them."""
    names = part.results.phases
    ends = np.fmax.reduce(time.reshape(-1, len(names), part.data.sizes["snapshot"]), axis=2)
    for end in np.unique(ends[:, :-1][np.isfinite(ends[:, 1:])]):
        axes.axvline(end, color=GREY, linewidth=0.6, zorder=1, gid="border")
    edges = np.append(0, np.fmax.reduce(ends))
    alike = not (ends < edges[1:]).any() and len(names) <= MAX_PHASE_NAMES
    if named and alike and not any(text.get_gid() == "phase" for text in axes.texts):
        for name, start, end in zip(names, edges, edges[1:], strict=False):
            if np.isfinite(end):  # a short phase's name stands above its neighbours'
                text = short(name, 14) + "\n" * bool(end - start < 0.15 * np.nanmax(edges))
                tag = axes.annotate(
                    text, ((start + end) / 2, 1), xycoords=axes.get_xaxis_transform()
                )
                tag.set(ha="center", va="bottom", size=7, color="#555555", gid="phase")


def _sane(values: Array, share: float) -> tuple[float, float]:
    """Limits that show how a run diverged, and not only its last, huge values."""
    values = np.append(values[np.isfinite(values)], 0)
    reach = (2 if share == 1 else 10) * float(np.quantile(np.abs(values), share)) or 1.0
    return (-reach if values.min() < -0.05 * reach else -0.05 * reach), reach
