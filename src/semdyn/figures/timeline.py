"""Curves with a band over seeds, on one time axis through all of a point's phases."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from semdyn.arrays import Array
from semdyn.figures.labels import name_axis
from semdyn.figures.marks import estimate, mean_of
from semdyn.figures.phases import first_phase
from semdyn.figures.results import Place, Results
from semdyn.figures.scales import spread, use_log
from semdyn.figures.style import GREY, INK
from semdyn.figures.time_course import MAX_SNAPSHOTS, is_logarithmic, places_along
from semdyn.summary.seed_means import CONFIDENCE

MAX_SEEDS = 64
# The names of more phases than this would run into each other.
MAX_NAMES = 6
LETTERS = 90
SHADE = "#F2F2F2"
THEORY: dict[str, Any] = {"color": INK, "linestyle": (0, (2, 2.5)), "linewidth": 0.7}


@dataclass(frozen=True, eq=False)
class Stretch:
    """One phase of one point: its runs, and the times of their snapshots since the first began."""

    name: str
    time: Array
    runs: xr.Dataset
    shared: bool = False  # whether it is one training for all the points that a figure shows


@dataclass(frozen=True, eq=False)
class Timeline:
    """One point's phases that have results, in order. A sweep without phases has one, unnamed."""

    place: Place
    stretches: list[Stretch]
    log: bool

    @classmethod
    def at(cls, results: Results, place: Place, names: Sequence[str], **within: Array) -> Self:
        """Load some variables and their twins. Keywords select positions, as for `Results.runs`."""
        variables = [*names, "time", *(f"{name}_theory" for name in names)]
        within["snapshot"] = spread(results.trajectories.sizes["snapshot"], MAX_SNAPSHOTS)
        stretches, log = [], False
        for position, name in enumerate(results.phases or [""]):
            here = {**place, "phase": position} if name else place
            runs = results.runs(here, variables, MAX_SEEDS, **within)
            if not runs[names[0]].count():
                continue
            time, log = mean_of(runs["time"]).values, not name and is_logarithmic(runs)
            kept = np.flatnonzero(time > 0 if log else np.isfinite(time))
            kept = kept if time[kept].any() else kept[:1]
            start = results.summary["phase_start"].isel(here, missing_dims="ignore") if name else 0
            stretches.append(Stretch(name, time[kept] + float(start), runs.isel(snapshot=kept)))
        return cls(place, stretches, log)

    def draw(self, axes: Axes, name: str, colours: Sequence[str], *, band: bool = True) -> None:
        """Draw a variable's means over seeds, and its twin. A phase of no length is a diamond.

        There is a colour for each position along the variable's own dimension, or one.
        """
        for stretch in self.stretches:
            runs, time = stretch.runs, stretch.time
            found = estimate(runs[name]) if band else None
            mean = _columns(found.mean if found else mean_of(runs[name]))
            look: dict[str, Any] = {
                "marker": "D" if len(time) == 1 else "",
                "linewidth": 1.2 if band else 0.7,
            }
            for curve, colour in zip(mean, colours, strict=True):
                axes.plot(time, curve, color=colour, gid="measured", **look)
            if found:
                least, most = _columns(runs[name].min("seed")), _columns(runs[name].max("seed"))
                lows, highs = _columns(found.low).clip(least), _columns(found.high).clip(max=most)
                limits = axes.dataLim.frozen()  # a few seeds' band must not squash the curves
                for low, high, colour in zip(lows, highs, colours, strict=True):
                    axes.fill_between(time, low, high, color=colour, alpha=0.2, lw=0, gid="band")
                axes.dataLim.set(limits)
            if f"{name}_theory" in runs and runs[f"{name}_theory"].count():
                theory = _columns(mean_of(runs[f"{name}_theory"]))
                axes.plot(time, theory.T, gid="theory", **THEORY)

    def frame(self, axes: Axes, name: str, *, named: bool = True) -> None:
        """Label a panel's axes, and mark the phases' borders and, if `named`, their names."""
        first, last = self.stretches[0], self.stretches[-1]
        if self.log:
            use_log(axes.xaxis)
        name_axis(axes.xaxis, first.runs["time"])
        name_axis(axes.yaxis, first.runs[name])
        for stretch in self.stretches[1:]:
            axes.axvline(stretch.time[0], color=GREY, linewidth=0.6, zorder=1, gid="border")
        for stretch in self.stretches:
            if stretch.shared:
                axes.axvspan(*stretch.time[[0, -1]], color=SHADE, lw=0, zorder=0, gid="shared")
        if not (named and first.name and len(self.stretches) <= MAX_NAMES):
            return
        # The names are ticks of an axis above the panel, so that the layout makes room for them.
        middles = [(stretch.time[0] + stretch.time[-1]) / 2 for stretch in self.stretches]
        texts, span = [stretch.name for stretch in self.stretches], last.time[-1] - first.time[0]
        spec = axes.get_subplotspec()
        letters = LETTERS / (spec.get_geometry()[1] if spec else 1)  # that fit along the panel
        for index in range(1, len(texts)):
            needed = (len(texts[index]) + len(texts[index - 1])) / 2 + 1
            crowded = (middles[index] - middles[index - 1]) * letters < needed * span
            texts[index] += "\n" * bool(crowded and "\n" not in texts[index - 1])
        above = axes.secondary_xaxis("top", gid="phases")
        above.set_ticks(middles, texts, color="#555555", size=7)
        above.tick_params(length=0, pad=1)
        above.spines["top"].set_visible(False)


def _columns(values: xr.DataArray) -> Array:
    """(curve, snapshot) values."""
    return np.atleast_2d(values.transpose(..., "snapshot").values)


def timelines(
    results: Results, names: Sequence[str], most: int, **within: Array
) -> tuple[dict[str, Timeline], str]:
    """At most `most` points, by the settings in which they differ, and what they hold fixed.

    They are all points if there are so few, and else they lie along the main axis.
    """
    varied, places = results.varied, list[Place]()
    centre = {a: at for a, at in results.centre().items() if not results.is_phase(a)}
    if math.prod(results.summary.sizes[axis] for axis in varied) <= most:
        cells = itertools.product(*(results.order(axis).tolist() for axis in varied))
        places += [centre | dict(zip(varied, cell, strict=True)) for cell in cells]
    else:
        places += places_along(results, varied[0], centre, most)
    lines = [Timeline.at(results, place, names, **within) for place in places]
    lines = [line for line in lines if line.stretches]
    differing = [axis for axis in varied if len({line.place[axis] for line in lines}) > 1]
    held = {a: at for line in lines for a, at in line.place.items() if a not in differing}
    shared = results.phases[: min((first_phase(results, a) for a in differing), default=0)]
    for line in lines:
        line.stretches[:] = [replace(s, shared=s.name in shared) for s in line.stretches]
    titled = {results.describe({a: line.place[a] for a in differing}): line for line in lines}
    return titled, results.describe(held)


def curves_text(lines: Sequence[Timeline], held: str, *, band: bool = True) -> str:
    """A caption's sentences on what curves, bands and marks are."""
    stretches = [stretch for line in lines for stretch in line.stretches]
    seeds = max(stretch.runs.sizes["seed"] for stretch in stretches)
    parts = [f"Curves are means over {seeds} seeds." if seeds > 1 else "Curves are single runs."]
    if band and seeds > 1:
        parts.append(f"Bands are Student's {CONFIDENCE:.0%} intervals, cut to the seeds' range.")
    parts += ["Upright lines are the borders of the phases."] * (len(stretches) > len(lines))
    if any(stretch.shared for stretch in stretches):
        parts.append("A shaded phase comes before the points differ, and is one training for all.")
    if any(len(stretch.time) == 1 for stretch in stretches):
        parts.append("A diamond is a phase of no length.")
    return " ".join(parts + [f"Held fixed: {held}."] * bool(held))
