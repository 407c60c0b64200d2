"""The hierarchical clustering of the items' hidden representations, at three ages."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from semdyn.arrays import Array
from semdyn.figures.groups import Grouping
from semdyn.figures.labels import tick_names
from semdyn.figures.plot import Plot
from semdyn.figures.results import Results
from semdyn.figures.scales import spread
from semdyn.figures.style import INK, legend, panels, subtitle
from semdyn.wording import number_text, short

MAX_PATTERNS = 256
MAX_ITEMS = 48
MAX_SNAPSHOTS = 400
# The ages, as shares of all the change that the distances between items go through.
AGES = (0.2, 0.6, 1.0)


def distinct_items(activity: Array, names: Sequence[str]) -> tuple[Array, list[str]]:
    """The first pattern of each item, and the items' names, from (snapshot, pattern, unit) values.

    Patterns are one item if the layer cannot tell them apart, neither first nor last.
    """
    same = np.ones((len(names), len(names)), dtype=bool)
    for state in activity[[0, -1]]:
        distances = squareform(pdist(state))
        same &= distances <= 1e-9 * distances.max()
    leaders = same.argmax(axis=1)
    firsts = np.unique(leaders)
    return firsts, [_shared(np.array(names)[leaders == first].tolist()) for first in firsts]


def _shared(names: Sequence[str]) -> str:
    """The words that all of some names have, or else the first name."""
    first, *rest = (re.findall(r"[^\s+,:/]+", name) for name in names)
    common = [word for word in first if all(word in other for other in rest)]
    return " ".join(common) if rest and common else names[0]


def dendrograms(results: Results) -> Iterator[Plot]:
    """The trees, if `representations` was recorded with groups, context inputs or phases."""
    keys = {*results.document, *results.document.get("data", {})}
    if "representation" not in results.trajectories:
        return
    if not keys & {"groups_from", "context_columns", "phases"}:
        return
    sizes, place = results.trajectories.sizes, results.centre()
    patterns = spread(sizes["item"], MAX_PATTERNS)
    snapshots = spread(sizes["snapshot"], MAX_SNAPSHOTS)
    runs = results.runs(place, ["representation", "time"], 1, item=patterns, snapshot=snapshots)
    if not runs["representation"].count():
        return
    run = runs.isel(seed=0).dropna("item", how="all", subset=["representation"])
    run = run.dropna("unit", how="all", subset=["representation"]).dropna("snapshot")
    activity = run["representation"].transpose("snapshot", "item", "unit").values
    firsts, names = distinct_items(activity, tick_names(run["representation"], "item"))
    shown = spread(len(firsts), MAX_ITEMS)
    if len(shown) < 3:
        return

    distances = np.array([pdist(state[firsts[shown]]) for state in activity])
    change = np.cumsum(np.linalg.norm(np.diff(distances, axis=0, prepend=distances[:1]), axis=1))
    ages = np.unique([*np.searchsorted(change, change[-1] * np.array(AGES[:-1])), len(change) - 1])
    grouping = Grouping.at(results, place)
    colours = grouping.colours(patterns[firsts[shown]]) if grouping else [INK] * len(shown)
    figure, grid = panels(len(ages), height=max(2.0, 0.6 + 0.12 * len(shown)), sharex=True)
    for axes, age in zip(grid, ages, strict=True):
        _draw_tree(axes, distances[age], [short(names[item]) for item in shown], colours)
        axes.set(title=_age(run.isel(snapshot=age)), xlabel="distance")
    grid[0].set_xlim(left=0)
    legend(figure, grouping.handles() if grouping else [])
    subtitle(figure, held := results.describe(place))
    merged = len(firsts) < activity.shape[1]
    thinned = len(shown) < len(firsts) or len(patterns) < sizes["item"]
    caption = (
        "The items' hidden activities in the first seed, clustered by their mean Euclidean "
        "distance. The ages are those at which the distances have gone through 20%, 60% and "
        "all of their change."
        + " Patterns that this layer cannot tell apart are one item." * merged
        + f" It shows {len(shown)} of the items." * thinned
        + f" Held fixed: {held}." * bool(held)
    )
    yield Plot("dendrogram", "Hidden representations at three ages", caption, figure)


def _draw_tree(axes: Axes, distances: Array, names: Sequence[str], colours: Sequence[str]) -> None:
    links = hierarchy.linkage(distances, "average", optimal_ordering=True)
    tree = hierarchy.dendrogram(links, no_plot=True)
    leaves = hierarchy.leaves_list(links).tolist()
    for across, heights in zip(tree["icoord"], tree["dcoord"], strict=True):
        axes.plot(heights, (np.array(across) - 5) / 10, color=INK, linewidth=0.8, gid="link")
    axes.set_yticks(range(len(names)), [names[leaf] for leaf in leaves])
    for text, leaf in zip(axes.get_yticklabels(), leaves, strict=True):
        text.set_color(colours[leaf])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params("y", length=0)
    axes.spines["left"].set_visible(False)


def _age(snapshot: xr.Dataset) -> str:
    time = float(snapshot["time"])
    rate = snapshot.coords.get("learning_rate")
    if rate is not None and rate.dtype.kind == "f" and rate > 0:
        return f"epoch {round(time / float(rate)):,}"
    return f"t = {number_text(float(f'{time:.3g}'))} τ"
