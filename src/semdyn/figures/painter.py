"""Draws slices into panels, with the scales and colours that the panels of one figure share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from semdyn.arrays import Array
from semdyn.errors import InputError, keyed
from semdyn.figures.closed_forms import THRESHOLD, smooth_theory
from semdyn.figures.labels import name_axis, setting
from semdyn.figures.marks import (
    Look,
    contour_colour,
    draw_curve,
    draw_heat_map,
    draw_points,
    theory_line,
)
from semdyn.figures.means import Means
from semdyn.figures.refined_maps import draw_refined_map
from semdyn.figures.results import OVERLAPS, Grouping
from semdyn.figures.scales import Scale, colour_scale, fit_y_axis, is_numeric
from semdyn.figures.slicing import Slice, View
from semdyn.figures.style import GREY, INK, NOTE, PALETTE
from semdyn.figures.visibility import mark_start, reveal
from semdyn.summary.seed_means import SHARES
from semdyn.sweep.figure_list import TIME
from semdyn.wording import listed, short, value_texts

# More curves than this in a panel have no bands.
_MAX_BANDS = 8
# The names of more phases than this would run into each other.
_MAX_PHASE_NAMES = 6
# A loss falls to rounding errors, so a logarithmic scale follows it for so many powers of ten.
_MAX_DECADES = 12


class _Series(NamedTuple):
    """The means of one colour and fill in a panel."""

    hue: int
    fill: int
    means: Means
    look: Look
    label: str | None  # the colour's text in the legend, or None if it has no colour of its own


class _TheoryLine(NamedTuple):
    x: Array
    y: Array
    look: Look


@dataclass(eq=False)
class Painter:
    """Draws the slices of one figure as points, curves or heat maps, and records what it drew.

    Args:
        slices: The slices, which have one view.
        overlay: Whether the slices share panels, so that each needs a colour.
        xscale: `linear`, `log` or `auto`.
        yscale: The same for the values, which are colours in a heat map.
        contour: The levels of a heat map's contours, or `none`. By default `refine.level`, or
            else halfway up its colours.
        palette: The looks of the series in order, in place of the usual ones.
        shows_theory: Given the data of one series of points, says whether it gets a theory line.
    """

    slices: Sequence[Slice]
    overlay: bool = False
    xscale: str = "auto"
    yscale: str = "auto"
    contour: Sequence[float | str] = ()
    palette: Sequence[Look] = ()
    shows_theory: Callable[[xr.Dataset], bool] | None = None

    # The record, from which the legend and the caption are written.
    panels: list[Axes] = field(default_factory=list, init=False)
    drawn: list[Means] = field(default_factory=list, init=False)
    # By the labels of the hue and the fill.
    used_looks: dict[tuple[str, str], Look] = field(default_factory=dict, init=False)
    contour_levels: list[float] = field(default_factory=list, init=False)
    coloured_by_group: bool = field(default=False, init=False)
    notes: list[str] = field(default_factory=list, init=False)  # on what the panels cannot show

    @property
    def view(self) -> View:
        return self.slices[0].view

    @property
    def over_time(self) -> bool:
        return self.view.x == TIME

    @cached_property
    def shared_settings(self) -> list[str]:
        """The settings that all slices have in common, in words."""
        first = self.slices[0].settings
        return [text for text in first if all(text in part.settings for part in self.slices)]

    def own_settings(self, part: Slice) -> list[str]:
        """Return the settings in which a slice differs from the others."""
        return [text for text in part.settings if text not in self.shared_settings]

    @cached_property
    def x_scale(self) -> Scale:
        if not self.over_time:
            ticks = [part.ticks(self.view.x) for part in self.slices]
            kind = self.slices[0].results.scale_of(self.view.x, self.xscale)
            return Scale.of(np.concatenate(ticks), kind)
        kind = self.xscale
        if kind == "auto":
            kind = "log" if all(map(_has_log_times, self.slices)) else "linear"
        times = [part.means(name).x.ravel() for part in self.slices for name in part.variables]
        return Scale.of(np.concatenate(times), kind)

    @cached_property
    def looks(self) -> dict[str, Look]:
        """The look for each label of the hue. A label has the same look in every panel."""
        labels = dict.fromkeys(label for labels in self._hue_labels.values() for label in labels)
        looks = self.palette if self.palette else Look.distinct(len(labels))
        return dict(zip(labels, looks, strict=True))

    @cached_property
    def _hue_labels(self) -> dict[Slice, list[str]]:
        return {part: self._labels(part, self.view.hue) for part in self.slices}

    def _labels(self, part: Slice, dim: str | None) -> list[str]:
        """Return the legend's text for each of a slice's positions along the hue or the fill."""
        if dim is None:
            return [", ".join(self.own_settings(part)) if self.overlay else ""]
        results, positions = part.results, part.positions[dim]
        if dim in results.axes:
            return results.settings(dim, positions)
        if dim == "item" and len(positions) > len(PALETTE):
            grouping = Grouping.at(results, {**results.centre(), **part.place})
            if grouping:
                self.coloured_by_group = True
                return grouping.labels(positions)
        ticks = part.ticks(dim)
        if is_numeric(ticks):
            return [setting(dim, text).replace(" = ", " ") for text in value_texts(ticks)]
        return [short(str(name), 40) for name in ticks]

    def draw(self, axes: Axes, part: Slice, name: str) -> None:
        """Draw one variable of one slice, with its theory, and label the panel's axes."""
        self.panels.append(axes)
        # The scale of the values suits all slices, so that their panels can be compared.
        values = np.concatenate([other.values(name) for other in self.slices])
        if self.yscale == "log" and not (values > 0).any():
            raise InputError(f"{name} has no value above 0. Use linear.", key="yscale")
        is_share = name in SHARES or bool(part.means(name).binomial.all())

        zipped = part.results.zipped(self.view.x)
        note = f"with {listed(zipped)}" if zipped else ""
        name_axis(axes.xaxis, part.results.dataset[self.view.x_name], note)
        if name in OVERLAPS and self.view.x == "coherence":
            _mark_threshold(axes, self.x_scale, "white" if self.view.y else NOTE)
        if self.view.y:
            self._draw_heat_map(axes, part, name, np.array([0, 1]) if is_share else values)
            return

        self.x_scale.apply(axes.xaxis)
        series = list(self._series(part, name))
        if self.over_time:
            self._draw_curves(axes, part, name, series)
        else:
            self._draw_points(axes, part, name, series)
        starts = self._starts(part, name, series)
        axes.update_datalim([(1, start) for _, start in starts], updatex=False)
        notes = {other.held_within_run(name) for other in self.slices}
        name_axis(axes.yaxis, part.results.dataset[name], notes.pop() if len(notes) == 1 else "")
        self._fit_y_axis(axes, name, values, is_share=is_share)
        for each, start in starts:
            mark_start(axes, start, each.means.curve[0], each.look.colour)

    def _starts(
        self, part: Slice, name: str, curves: Sequence[_Series]
    ) -> list[tuple[_Series, float]]:
        """Return the curves whose time 0 a logarithmic axis leaves out, with their values then."""
        if not self.over_time or self.x_scale.kind != "log":
            return []
        firsts = [(each, part.means(name)[each.hue, each.fill, 0]) for each in curves]
        return [(each, float(first.curve)) for each, first in firsts if first.x == 0]

    def reveal(self) -> None:
        """Mark or note what the panels hide. Call this once their limits are final."""
        if not self.view.y:
            for axes in dict.fromkeys(self.panels):
                self.notes += reveal(axes)

    def _fit_y_axis(self, axes: Axes, name: str, values: Array, *, is_share: bool) -> None:
        if self.over_time and self.yscale != "log" and any(part.diverged for part in self.slices):
            stable = [part.values(name) for part in self.slices if not part.diverged]
            axes.set_ylim(_limits_for_divergence(values, stable))
        elif is_share and self.yscale == "auto":
            axes.set_ylim(-0.03, 1.03)
        elif self.over_time:
            kind = "linear" if self.yscale == "auto" else self.yscale
            floor = self._floor(name) if name.endswith(("loss", "error")) else 0
            fit_y_axis(axes, values, kind, floor=floor)
        else:
            fit_y_axis(axes, values, self.yscale)

    def _floor(self, name: str) -> float:
        """Return where a logarithmic scale stops: far below the top of even the lowest curve."""
        tops = []
        for means in (part.means(name) for part in self.slices):
            on_axis = means.x > 0 if self.x_scale.kind == "log" else np.isfinite(means.x)
            tops += np.fmax.reduce(np.where(on_axis, means.curve, 0), axis=-1).ravel().tolist()
        return float(min((top for top in tops if top > 0), default=0) / 10**_MAX_DECADES)

    def _series(self, part: Slice, name: str) -> Iterator[_Series]:
        """Yield each series that has something to draw, at its coordinates, and record it."""
        all_means = part.means(name)
        fill_labels = self._labels(part, self.view.fill) if self.view.fill else [""]
        coloured = self._needs_colours(part, name)
        neutral = Look(GREY if self.over_time else INK)  # the theory's dashes show on grey
        lowest_x = 0 if self.x_scale.kind == "log" else -np.inf
        for hue, fill in np.ndindex(all_means.mean.shape[:2]):
            means = all_means[hue, fill]
            if not self.over_time:
                means = replace(means, x=self.x_scale.place(part.ticks(self.view.x)))
            means = means[means.runs > 0]
            if not self.over_time and not (np.isfinite(means.x) & (means.x > lowest_x)).all():
                self.notes.append("Points that have no place on the horizontal scale are left out.")
            means = means[means.x > lowest_x]
            measured = means.curve if self.over_time else means.mean
            if np.isnan(measured).all() and np.isnan(means.theory).all():
                continue
            label = self._hue_labels[part][hue] if coloured else None
            look = replace(neutral if label is None else self.looks[label], hollow=fill > 0)
            self.drawn.append(means)
            self.used_looks[label or "", fill_labels[fill]] = look
            yield _Series(hue, fill, means, look, label)

    def _needs_colours(self, part: Slice, name: str) -> bool:
        """Return False for a variable that is the same for every hue."""
        if self.view.hue and self.view.hue not in part.results.dataset[name].dims:
            return False
        if name == "singular_value" and len(self._hue_labels[part]) > 1 and not self.overlay:
            mean = part.means(name).mean  # the hues may all have one table
            return not all(_same(row, mean[0]) for row in mean)
        return True

    def _means_in_panel(self, part: Slice, name: str) -> list[Means]:
        parts = self.slices if self.overlay else [part]
        return [other.means(name) for other in parts]

    def _draw_curves(self, axes: Axes, part: Slice, name: str, curves: Sequence[_Series]) -> None:
        means = part.means(name)
        band = len(means.mean) <= _MAX_BANDS and not part.diverged
        for series in curves:
            draw_curve(axes, series.means, series.look, band=band)
            if name == "test_loss":
                _mark_minimum(axes, series.means, series.look)
        if part.spans_phases:
            others = self._means_in_panel(part, name)
            same_times = all(np.array_equal(other.x, means.x, equal_nan=True) for other in others)
            _mark_phases(axes, part, means.x, named=same_times and name == part.variables[0])

    def _draw_points(self, axes: Axes, part: Slice, name: str, series: Sequence[_Series]) -> None:
        # Crosses get their counts only if they are all in one series, or the counts would collide.
        in_panel = self._means_in_panel(part, name)
        counts = sum(means.incomplete.any(axis=-1).sum() for means in in_panel) == 1
        lines = []
        for hue, fill, means, look, label in series:
            if self.x_scale.kind == "text" and label is not None:
                # The colours stand side by side, so that equal values stay visible.
                rank = list(self.looks).index(label) - (len(self.looks) - 1) / 2
                means = replace(means, x=means.x + 0.5 * rank / len(self.looks))
            # The axis also covers the positions that have no value.
            axes.update_datalim(np.c_[means.x, means.x], updatey=False)
            draw_points(axes, means, look, counts=counts)

            data = part.series(hue, fill)
            if self.shows_theory and self.x_scale.continuous and not self.shows_theory(data):
                continue
            smooth = smooth_theory(name, data, self.view.x, self.x_scale)
            x, y = (means.x, means.theory) if smooth is None else smooth
            if np.isfinite(y).any():
                lines.append(_TheoryLine(x, y, look))
        # Neighbouring samples differ in other keys too, so no line may join them.
        sampled = "sample" in part.data.coords and part.data["sample"].dims == (self.view.x,)
        _draw_theory_lines(axes, lines, joined=self.x_scale.kind != "text" and not sampled)

    def _draw_heat_map(self, axes: Axes, part: Slice, name: str, values: Array) -> None:
        """Draw a heat map, whose colours span `values`. The last slice gets the colour bar."""
        assert self.view.y
        means = part.means(name)[:, 0]
        y = part.ticks(self.view.y)
        if self.over_time:
            x = _shared_times(means.x)
            x_scale = Scale.of(x, self.x_scale.kind)
        else:
            x = part.ticks(self.view.x)
            x_scale = Scale.of(x, part.results.scale_of(self.view.x, self.xscale))
        y_scale = Scale.of(y, part.results.scale_of(self.view.y))
        repeated_x = not self.over_time and is_numeric(x) and len(x_scale.values) < len(x)
        if repeated_x or len(y_scale.values) < len(y):
            raise InputError("a heat map needs distinct values on both axes. Use by.", key="y")
        # A time occurs twice at the border of two phases. The later column is kept.
        columns = {value: position for position, value in enumerate(x.tolist())}
        kept = [columns[value] for value in x_scale.values.tolist()]
        means = means[:, kept]

        norm = colour_scale(values, self.yscale)
        if isinstance(norm, LogNorm) and (means.mean <= 0).any():
            self.notes.append(
                "Cells that are not above 0 are grey, since the scale is logarithmic."
            )
        refine = part.results.refine
        levels = [float(level) for level in self.contour if level != "none"]
        over_axes = set(self.view.dims) <= {*part.results.axes, "snapshot"}
        if not self.contour and refine and refine.measure == name and refine.level is not None:
            levels = [refine.level]
        elif not self.contour and over_axes and "text" not in (x_scale.kind, y_scale.kind):
            levels = [float(f"{norm.inverse(0.5):.2g}")]
        if refine and refine.axis in self.view.dims and not self.over_time:
            upright = refine.axis == self.view.y
            mesh, means = draw_refined_map(
                axes,
                x_scale,
                y_scale,
                means,
                norm,
                levels,
                skipped=part.skipped[:, kept],
                upright=upright,
                log=part.results.scale_of(refine.axis) == "log",
            )
        else:
            mesh = draw_heat_map(axes, x_scale, y_scale, means, norm, levels)
        self.drawn.append(means)
        self.contour_levels += levels

        name_axis(axes.yaxis, part.results.dataset[self.view.y])
        axes.yaxis.set_inverted(self.view.y not in part.results.axes)  # a matrix is read downwards
        if part is self.slices[-1]:
            row = self.panels[-len(self.slices) :]
            bar = axes.figure.colorbar(mesh, ax=row, pad=0.02).ax
            name_axis(bar.yaxis, part.results.dataset[name], part.held_within_run(name))
            for level in levels:
                bar.plot([0, 1], [level, level], contour_colour(norm), scalex=False, scaley=False)


def _has_log_times(part: Slice) -> bool:
    return not part.spans_phases and bool(np.all(part.data.coords.get("spacing") == "log"))


def _shared_times(times: Array) -> Array:
    """Return the times that all rows of a heat map share, from (y, snapshot) times with gaps."""
    shared: Array = np.fmax.reduce(times)
    if not np.allclose(np.where(np.isnan(times), shared, times), shared, equal_nan=True):
        fix = keyed("Use `by` in place of `y`, or give t_max a number in the sweep.")
        raise InputError("its points have snapshots at different times. " + fix, key="y")
    return shared


def _draw_theory_lines(axes: Axes, lines: Sequence[_TheoryLine], *, joined: bool) -> None:
    """Draw each distinct line once. If several colours all have the same line, it is black."""
    distinct: list[_TheoryLine] = []
    for line in lines:
        if not any(_same(line.x, other.x) and _same(line.y, other.y) for other in distinct):
            distinct.append(line)
    shared = len(distinct) == 1 and len({line.look.colour for line in lines}) > 1
    for x, y, look in distinct:
        theory_line(axes, x, y, Look(INK) if shared else look, joined=joined)


def _same(a: Array, b: Array) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-6, atol=0, equal_nan=True)


def _mark_minimum(axes: Axes, means: Means, look: Look) -> None:
    """Put a triangle on a curve's least value, if that is clearly below both of its ends."""
    least = means[np.nan_to_num(means.mean, nan=np.inf).argmin()]
    if least.mean < 0.99 * means.mean[[0, -1]].min():
        axes.plot(least.x, least.mean, "v", c=look.colour, ms=7, mec="w", gid="least")


def _mark_threshold(axes: Axes, scale: Scale, colour: str) -> None:
    """Draw a dotted line at the coherence 1, if the axis reaches it and has none yet."""
    if any(line.get_gid() == "threshold" for line in axes.lines):
        return
    if not scale.values[0] <= THRESHOLD <= scale.values[-1]:
        return
    x = float(np.interp(THRESHOLD, scale.values, scale.place(scale.values)))
    axes.axvline(x, color=colour, linestyle=":", zorder=1.5, gid="threshold")
    gap, side = (4, "left") if scale.values[-1] > THRESHOLD else (-4, "right")
    tag = axes.annotate("threshold, C = 1", (x, 1), (gap, -2), textcoords="offset points")
    tag.set(ha=side, va="top", color=colour, size=7.5)
    tag.xycoords = axes.get_xaxis_transform()


def _mark_phases(axes: Axes, part: Slice, time: Array, *, named: bool) -> None:
    """Draw the borders of the phases, and name the phases if all curves have the same borders."""
    names = part.results.phases
    # The time at which each phase ends, as (curve, phase).
    ends = np.fmax.reduce(time.reshape(-1, len(names), part.data.sizes["snapshot"]), axis=2)
    has_next_phase = np.isfinite(ends[:, 1:])
    for end in np.unique(ends[:, :-1][has_next_phase]):
        axes.axvline(end, color=GREY, linewidth=0.6, zorder=1, gid="border")

    edges = np.append(0, np.fmax.reduce(ends))
    if not named or len(names) > _MAX_PHASE_NAMES or (ends < edges[1:]).any():
        return
    if any(text.get_gid() == "phase" for text in axes.texts):
        return
    for name, start, end in zip(names, edges, edges[1:], strict=False):
        if not np.isfinite(end):
            continue
        text = short(name, 14)
        if end - start < 0.15 * np.nanmax(edges):
            text += "\n"  # a short phase's name stands above those of its neighbours
        tag = axes.annotate(text, ((start + end) / 2, 1), xycoords=axes.get_xaxis_transform())
        tag.set(ha="center", va="bottom", size=7, color=NOTE, gid="phase")


def _limits_for_divergence(values: Array, stable: Sequence[Array]) -> tuple[float, float]:
    """Return y limits that show how a run diverged, and not only its last, huge values.

    They reach twice as far as the `stable` slices do, or without any, ten times the median value.
    """
    factor, quantile = 10, 0.5
    if stable:
        values = np.concatenate(stable)
        factor, quantile = 2, 1
    values = np.append(values[np.isfinite(values)], 0)
    top = factor * float(np.quantile(np.abs(values), quantile))
    if top == 0:
        top = 1.0
    bottom = -top if values.min() < -0.05 * top else -0.05 * top
    return bottom, top
