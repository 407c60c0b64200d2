"""The figures of a table's analysis, and of its comparisons with people."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from semdyn.analysis.exponent import GRID, ExponentFit
from semdyn.analysis.hidden_paths import Paths
from semdyn.analysis.learning import Illusion
from semdyn.analysis.people import Comparison
from semdyn.analysis.table_analysis import Analysis
from semdyn.analysis.text import JUDGED, Result, interval_text, plot_names
from semdyn.arrays import Array
from semdyn.figures.labels import name_points
from semdyn.figures.plot import Plot
from semdyn.figures.style import BLANK, GREY, INK, PALETTE, WIDTH, legend, panels, style
from semdyn.intervals import CONFIDENCE
from semdyn.wording import counted, number_text, printable, short

MAX_SPECTRUM, MAX_ROWS, MAX_COLUMNS, MAX_TRACES = 40, 36, 16, 6
MAX_POINTS, MAX_NAMES = 5000, 40
_TIME = "time (τ)"


def draw_all(result: Result, comparisons: Sequence[Comparison]) -> dict[str, Plot]:
    """Return all figures that suit a result and its comparisons, by name."""
    with style():
        if isinstance(result, Analysis):
            plots = [_spectrum(result), _modes(result)]
            if result.illusions:
                plots.append(_illusions(result, result.illusions[:MAX_TRACES]))
            if result.paths:
                plots.append(_paths(result, result.paths))
        else:
            plots = [_exponent(result)]
        plots += map(_people, comparisons, plot_names(comparisons))
        return {plot.name: plot for plot in plots}


def _prediction_note(analysis: Analysis) -> str:
    how = "Predicted" if analysis.learning.exact else "Approximately predicted"
    return f"{how} by the theory, from ε₀ = {number_text(analysis.settings.eps0)}."


def _spectrum(analysis: Analysis) -> Plot:
    learning, floor = analysis.learning, analysis.floor
    figure, grid = panels(2 if learning.timed else 1)
    left, right = grid[0], grid[-1]
    s = learning.s[:MAX_SPECTRUM]
    numbers, mean = np.arange(1, len(s) + 1), analysis.is_mean[: len(s)]
    above = ~mean if analysis.above_floor is None else analysis.above_floor[: len(s)] & ~mean
    if floor:
        edges = np.arange(len(s) + 1) + 0.5
        left.stairs(floor.values[: len(s)], edges, fill=True, color=BLANK, label="noise floor")
    for chosen, label, colour, face in (
        (mean, "the mean", INK, INK),
        (above, "above the floor" if floor else "mode", PALETTE[0], PALETTE[0]),
        (~above & ~mean, "not above it", INK, "white"),
    ):
        if chosen.any():
            form = "s" if chosen is mean else "o"
            left.plot(numbers[chosen], s[chosen], form, c=colour, mfc=face, mew=0.6, label=label)
    left.set(xlabel="mode", ylabel="singular value s", xlim=(0.5 - len(s) / 50, len(s) + 0.5))
    left.set_ylim(bottom=0)
    left.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    left.legend(loc="upper right")
    shown = f"The first {len(s)} singular values" if len(s) < len(learning.s) else "Singular values"
    against = f", against the {floor.level:.0%} level of shuffled tables" if floor else ""
    if not learning.timed:
        return Plot("spectrum", "The modes", f"{shown} of the table{against}.", figure)

    count = len(analysis.modes)
    time = np.linspace(0, learning.end(count), 600)
    strength = learning.strength(time)[:, :count]
    right.set_prop_cycle(color=colormaps["viridis"](np.linspace(0, 0.85, count)))
    right.plot(time, strength)
    right.set(xlabel=_TIME, ylabel="mode strength a", xlim=(0, 1.1 * time[-1]), ylim=(0, None))
    _number_lines(right, time[-1], strength[-1])
    caption = (
        f"(a) {shown} of the table{against}. (b) Each mode's strength as it is learned; numbers "
        f"name the modes. {_prediction_note(analysis)}"
    )
    return Plot("spectrum", "The modes, and when they are learned", caption, figure)


def _number_lines(axes: Axes, x: float, ends: Array) -> None:
    """Number lines at their right ends. Lines that end too close together share a label: 3–5."""
    first = 0
    for last in range(len(ends)):
        if last + 1 == len(ends) or abs(ends[first] - ends[last + 1]) > 0.06 * ends.max():
            text = f"{first + 1}–{last + 1}" if last > first else f"{first + 1}"
            axes.text(1.015 * x, ends[first : last + 1].mean(), text, size=6.5, va="center")
            first = last + 1


def _modes(analysis: Analysis) -> Plot:
    learning, count = analysis.learning, min(len(analysis.modes), MAX_COLUMNS)
    sides = [((learning.v / np.sqrt(learning.gain))[:, :count], analysis.items, "typicality v")]
    if not analysis.from_similarities:
        sides.append((learning.u[:, :count], analysis.features, "weight in the prototype u"))
    chosen = [_rows_to_show(weights) for weights, _, _ in sides]
    figure, grid = panels(len(sides), height=0.6 + 0.118 * max(7, *map(len, chosen)))
    for axes, rows, (weights, names, label) in zip(grid, chosen, sides, strict=True):
        limit = np.abs(weights[rows]).max()
        edges = np.arange(count + 1) + 0.5, np.arange(len(rows) + 1) - 0.5
        mesh = axes.pcolormesh(*edges, weights[rows], cmap="RdBu_r", vmin=-limit, vmax=limit)
        mesh.set(edgecolor="white", linewidth=0.4)
        axes.set_yticks(range(len(rows)), [short(names[row]) for row in rows], size=6.5)
        axes.set(xticks=range(1, count + 1), xlabel="mode", ylim=(len(rows) - 0.5, -0.5))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        figure.colorbar(mesh, ax=axes, label=label, shrink=0.6, aspect=22).outline.set(lw=0.4)
    caption = "How typical each item is of each mode."
    if len(sides) > 1:
        caption = f"(a) {caption} (b) The features of each mode's prototype."
    if any(len(rows) < len(side[0]) for rows, side in zip(chosen, sides, strict=True)):
        caption += " Only the rows at the ends of the modes are shown."
    return Plot("modes", "What the modes distinguish", caption, figure)


def _rows_to_show(weights: Array) -> Sequence[int]:
    """Return all rows if they fit, and otherwise those at the modes' ends, grouped by mode."""
    if len(weights) <= MAX_ROWS:
        return range(len(weights))
    places: dict[int, tuple[int, float]] = {}
    for rank in np.argsort(-np.abs(weights).round(9), axis=0, kind="stable"):
        for mode, row in enumerate(rank.tolist()):
            if len(places) < MAX_ROWS:
                places.setdefault(row, (mode, -weights[row, mode]))
        if len(places) == MAX_ROWS:
            break
    return sorted(places, key=places.__getitem__)


def _illusions(analysis: Analysis, illusions: Sequence[Illusion]) -> Plot:
    height = 1.45 if len(illusions) > 1 else 2
    end = 0.0
    figure, grid = panels(len(illusions), height=height, sharex=True, sharey=True)
    for axes, one in zip(grid, illusions, strict=True):
        time, trace = one.course
        unsettled = np.flatnonzero(np.abs(trace - trace[-1]) > 0.1 * one.size)
        end = max(end, 1.25 * one.time, *1.25 * time[unsettled[-1:]])
        axes.axhline(one.truth, color=GREY, linestyle="--", linewidth=0.8)
        axes.plot(time, trace, color=PALETTE[0])
        axes.set_title(f"{short(one.item, 22)}:\n{short(one.feature, 26)}", size=7.5)
        axes.set(xlabel=_TIME, xlim=(0, end))
        axes.tick_params(labelbottom=True)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_ylabel("output")
    truth = Line2D([], [], color=GREY, linestyle="--", label="true value")
    legend(figure, [Line2D([], [], color=PALETTE[0], label="predicted output"), truth])
    caption = (
        f"The network's output for a feature that the item lacks. {_prediction_note(analysis)}"
    )
    return Plot("illusions", "The likeliest illusory correlations", caption, figure)


def _paths(analysis: Analysis, paths: Paths) -> Plot:
    extent = np.ptp(paths.points, axis=(0, 1))
    figure, (axes,) = panels(1, height=float(np.clip(5.2 * extent[1] / extent[0], 1.8, 4.6)))
    figure.set_figwidth(WIDTH)
    steps = np.stack([paths.points[:-1], paths.points[1:]], axis=2).reshape(-1, 2, 2)
    lines = LineCollection(list(steps), linewidths=0.8, capstyle="round")
    lines.set_array(np.repeat(paths.time[1:], len(paths.items)))
    lines.set_clim(0.6 * np.nanmin(analysis.learning.times.t_half), 0.9 * paths.time[-1])
    axes.add_collection(lines)
    axes.plot(*paths.points[-1].T, "o", color=INK, markersize=2.8)
    axes.plot(0, 0, "o", color=INK, markerfacecolor="white", markersize=4.5, markeredgewidth=0.7)
    axes.set(xlabel="MDS axis 1", ylabel="MDS axis 2")
    axes.margins(0.1, 0.07)
    axes.set_aspect("equal", adjustable="datalim")
    figure.colorbar(lines, ax=axes, label=_TIME, shrink=0.6, aspect=22).outline.set(lw=0.4)
    name_points(axes, paths.points[-1], paths.items, avoid=paths.points[::2].reshape(-1, 2))
    total = len(analysis.items)
    which = "the items" if len(paths.items) == total else f"{len(paths.items)} of {total:,} items"
    caption = (
        f"The hidden vectors of {which} leave the origin (ring) and part as each of the first "
        f"{counted(paths.modes, 'mode')} is learned. The plane is the linear projection that best "
        f"keeps their distances (stress {paths.stress:.2f}). Names are given where they fit. "
        f"{_prediction_note(analysis)}"
    )
    return Plot("paths", "Paths through the hidden layer", caption, figure)


def _people(comparison: Comparison, name: str) -> Plot:
    predictors, observed = (*comparison.predictions, comparison.best_baseline), comparison.observed
    figure, grid = panels(len(predictors), height=5.4 / len(predictors), sharey=True)
    for axes, one in zip(grid, predictors, strict=True):
        is_baseline = one is predictors[-1]
        _scatter(axes, one.values, observed, GREY if is_baseline else PALETTE[0])
        axes.set_xlabel(f"{'best baseline' if is_baseline else 'theory'}: {one.name}")
        axes.set_title(f"ρ = {interval_text(one.rho, '.2f')}")
    grid[0].set_ylabel(JUDGED[comparison.kind])
    names, pairs = comparison.match.names, comparison.kind == "similarity"
    if not pairs and len(names) <= MAX_POINTS:
        outer = np.argsort(-np.abs(observed - np.median(observed)), kind="stable")[:MAX_NAMES]
        for axes, one in zip(grid, predictors, strict=True):
            points = np.column_stack([one.values, observed])
            name_points(axes, points[outer], [names[at] for at in outer], avoid=points)
    caption = (
        f"Each point is {'a pair of items' if pairs else 'an item'} in "
        f"{printable(comparison.source)}. Above each panel is Spearman's ρ, with its "
        f"{CONFIDENCE:.0%} interval from a bootstrap over items."
    )
    return Plot(name, f"The theory against {JUDGED[comparison.kind]}", caption, figure)


def _exponent(fit: ExponentFit) -> Plot:
    figure, (left, right) = panels(2)
    r, low, high = fit.profile.T
    best = fit.exponent
    left.fill_between(GRID, low, high, color=PALETTE[0], alpha=0.2, linewidth=0)
    handles = [
        *left.plot(GRID, r, color=PALETTE[0], label="correlation"),
        left.axvline(2, color=INK, linestyle="--", linewidth=0.7, label="theory: 2"),
        *left.plot(best.value, fit.r.value, "o", color=PALETTE[1], label="best exponent"),
    ]
    left.hlines(fit.r.value, best.low, best.high, color=PALETTE[1], linewidth=1.4, zorder=3)
    left.set(xscale="log", xlabel="exponent of the neural matrix", ylabel="Pearson's r")
    left.set_xticks(GRID[::24], [f"{exponent:g}" for exponent in GRID[::24]])
    left.xaxis.set_minor_locator(NullLocator())
    left.set_title(f"best exponent {interval_text(best, '.2f')}")
    _scatter(right, fit.squared, fit.observed, PALETTE[0])
    right.set(xlabel="entry of the squared neural matrix", ylabel="behavioural similarity")
    right.set_title(
        f"r = {interval_text(next(one.r for one in fit.rivals if one.exponent == 2), '.2f')}"
    )
    legend(figure, handles)
    caption = (
        "(a) How well each matrix power of the neural similarities goes with the behavioural "
        f"ones. The band and the bar are {CONFIDENCE:.0%} intervals from a bootstrap over items. "
        "(b) Each point is a pair of items; the neural matrix is scaled to a largest eigenvalue "
        "of 1."
    )
    return Plot("exponent", "The squared relation against other powers", caption, figure)


def _scatter(axes: Axes, x: Array, y: Array, colour: str) -> None:
    """Draw all points. Where they are many, make them faint, and a bitmap in the PDF."""
    many = len(x) > 200
    size, alpha = (2, float(np.clip(20 / np.sqrt(len(x)), 0.08, 0.6))) if many else (3.4, 1)
    axes.plot(x, y, "o", color=colour, ms=size, mew=0, alpha=alpha, rasterized=len(x) > MAX_POINTS)
    axes.margins(0.05 if many else 0.1)
