"""The figures of comparisons with people. Draw them inside `style()`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from semdyn.analysis.exponent import GRID, ExponentFit
from semdyn.analysis.item_bootstrap import CONFIDENCE
from semdyn.analysis.people import Comparison
from semdyn.arrays import Array
from semdyn.figures.plot import Plot
from semdyn.figures.point_names import name_points
from semdyn.figures.style import GREY, INK, PALETTE, legend, panels
from semdyn.wording import bounds, printable

MAX_POINTS, MAX_NAMES = 5000, 40
JUDGED = {
    "typicality": "rated typicality",
    "acquisition": "age of acquisition",
    "similarity": "rated similarity",
}


def comparison_plot(comparison: Comparison) -> Plot:
    """The judgements against each predictor."""
    predictors, observed = (*comparison.predictions, comparison.baseline), comparison.observed
    figure, grid = panels(len(predictors), height=5.4 / len(predictors), sharey=True)
    for axes, one in zip(grid, predictors, strict=True):
        plain = one is comparison.baseline
        _scatter(axes, one.values, observed, GREY if plain else PALETTE[0])
        axes.set_xlabel(f"{'baseline' if plain else 'theory'}: {one.name}")
        axes.set_title(f"ρ = {bounds(one.rho, '.2f')}")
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
    return Plot(comparison.kind, f"The theory against {JUDGED[comparison.kind]}", caption, figure)


def exponent_plot(fit: ExponentFit) -> Plot:
    """The correlation at every exponent, and the pairs at the theory's."""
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
    left.set_title(f"best exponent {bounds(best, '.2f')}")
    _scatter(right, fit.squared, fit.observed, PALETTE[0])
    right.set(xlabel="entry of the squared neural matrix", ylabel="behavioural similarity")
    right.set_title(f"r = {bounds(next(one.r for one in fit.rivals if one.exponent == 2), '.2f')}")
    legend(figure, handles)
    caption = (
        "(a) How well each matrix power of the neural similarities goes with the behavioural "
        f"ones. The band and the bar are {CONFIDENCE:.0%} intervals from a bootstrap over items. "
        "(b) Each point is a pair of items; the neural matrix is scaled to a largest eigenvalue "
        "of 1."
    )
    return Plot("exponent", "The squared relation against other powers", caption, figure)


def _scatter(axes: Axes, x: Array, y: Array, colour: str) -> None:
    """All points; where they are many they are faint, and a bitmap in the PDF."""
    many = len(x) > 200
    size, alpha = (2, float(np.clip(20 / np.sqrt(len(x)), 0.08, 0.6))) if many else (3.4, 1)
    axes.plot(x, y, "o", color=colour, ms=size, mew=0, alpha=alpha, rasterized=len(x) > MAX_POINTS)
    axes.margins(0.05 if many else 0.1)
