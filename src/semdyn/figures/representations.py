"""The items' hidden representations over time, as dendrograms and as paths in a plane (MDS)."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

from semdyn.arrays import Array
from semdyn.figures.labels import name_points, tick_names, wrapped
from semdyn.figures.plot import Plot
from semdyn.figures.results import Grouping, Results
from semdyn.figures.scales import evenly_spaced
from semdyn.figures.style import INK, PALETTE, legend, panels, subtitle
from semdyn.figures.time_course import few_points
from semdyn.wording import number_text, short

# A dendrogram loads at most so many input patterns and snapshots, and shows so many items.
_MAX_PATTERNS = 256
_MAX_SNAPSHOTS = 400
_MAX_LEAVES = 48
# Dendrograms show the end, and the ages at which the distances between the items have gone through
# these shares of all their change.
_EARLY_AGES = (0.2, 0.6)
_MAX_PATHS = 64
_MAX_PATH_PANELS = 3


def dendrograms(results: Results) -> Iterator[Plot]:
    """Draw the items' clustering at three ages, in a sweep with groups, contexts or phases."""
    if "representation" not in results.trajectories:
        return
    keys = {*results.document, *results.document.get("data", {})}
    if keys.isdisjoint({"groups_from", "context_columns", "phases"}):
        return
    sizes, place = results.trajectories.sizes, results.centre()
    patterns = evenly_spaced(sizes["item"], _MAX_PATTERNS)
    snapshots = evenly_spaced(sizes["snapshot"], _MAX_SNAPSHOTS)
    runs = results.runs(place, ["representation", "time"], 1, item=patterns, snapshot=snapshots)
    if not runs["representation"].count():
        return
    run = runs.isel(seed=0).dropna("item", how="all", subset=["representation"])
    run = run.dropna("unit", how="all", subset=["representation"]).dropna("snapshot")
    activity = run["representation"].transpose("snapshot", "item", "unit").values
    items, names = _distinct_items(activity, tick_names(run["representation"], "item"))
    shown = evenly_spaced(len(items), _MAX_LEAVES)
    if len(shown) < 3:
        return

    distances = np.array([pdist(state[items[shown]]) for state in activity])
    ages = _choose_ages(distances)
    grouping = Grouping.at(results, place)
    colours = grouping.colours(patterns[items[shown]]) if grouping else [INK] * len(shown)
    figure, grid = panels(len(ages), height=max(2.0, 0.6 + 0.12 * len(shown)), sharex=True)
    for axes, age in zip(grid, ages, strict=True):
        _draw_tree(axes, distances[age], [short(names[item]) for item in shown], colours)
        axes.set(title=_age_text(run.isel(snapshot=age)), xlabel="distance")
    grid[0].set_xlim(left=0)
    legend(figure, grouping.handles() if grouping else [])
    held = results.describe(place)
    subtitle(figure, held)

    caption = (
        "The items' hidden activities in the first seed, clustered by their mean Euclidean "
        "distance. The ages are those at which the distances have gone through 20%, 60% and "
        "all of their change."
    )
    if len(items) < activity.shape[1]:
        caption += " Patterns that this layer cannot tell apart are one item."
    if len(shown) < len(items) or len(patterns) < sizes["item"]:
        caption += f" It shows {len(shown)} of the items."
    if held:
        caption += f" Held fixed: {held}."
    yield Plot("dendrogram", "Hidden representations at three ages", caption, figure)


def _choose_ages(distances: Array) -> Array:
    """Return the snapshots to show, from (snapshot, pair of items) distances."""
    steps = np.linalg.norm(np.diff(distances, axis=0, prepend=distances[:1]), axis=1)
    change = np.cumsum(steps)
    early = np.searchsorted(change, change[-1] * np.array(_EARLY_AGES))
    return np.unique([*early, len(change) - 1])


def _draw_tree(axes: Axes, distances: Array, names: Sequence[str], colours: Sequence[str]) -> None:
    links = hierarchy.linkage(distances, "average", optimal_ordering=True)
    tree = hierarchy.dendrogram(links, no_plot=True)
    leaves = hierarchy.leaves_list(links).tolist()
    for positions, heights in zip(tree["icoord"], tree["dcoord"], strict=True):
        rows = (np.array(positions) - 5) / 10  # SciPy puts its leaves at 5, 15, 25, …
        axes.plot(heights, rows, color=INK, linewidth=0.8, gid="link")
    axes.set_yticks(range(len(names)), [names[leaf] for leaf in leaves])
    for text, leaf in zip(axes.get_yticklabels(), leaves, strict=True):
        text.set_color(colours[leaf])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params("y", length=0)
    axes.spines["left"].set_visible(False)


def _age_text(snapshot: xr.Dataset) -> str:
    """Return a snapshot's epoch if training had a learning rate, and else its time."""
    time = float(snapshot["time"])
    rate = snapshot.coords.get("learning_rate")
    if rate is not None and rate.dtype.kind == "f" and rate > 0:
        return f"epoch {round(time / float(rate)):,}"
    return f"t = {number_text(float(f'{time:.3g}'))} τ"


def mds_paths(results: Results) -> Iterator[Plot]:
    """Draw the items' paths, if `representations` was recorded with two axes or more."""
    if "mds_path" not in results.trajectories or results.trajectories.sizes["mds_axis"] < 2:
        return
    count = results.trajectories.sizes["item"]
    patterns = evenly_spaced(count, _MAX_PATHS)
    places = results.places(["phase"], _MAX_PATH_PANELS) if results.phases else []
    if not places:
        places = few_points(results, _MAX_PATH_PANELS)
    centre = results.centre([dim for place in places for dim in place])
    within = {"item": patterns, "mds_axis": np.arange(2)}
    loaded = []
    for place in places:
        runs = results.runs({**centre, **place}, ["mds_path"], seeds=1, **within)
        if runs["mds_path"].count():
            paths = runs["mds_path"].isel(seed=0).dropna("item", how="all").dropna("snapshot")
            loaded.append((place, paths))
    if not loaded:
        return

    figure, grid = panels(len(loaded), height=2.8)
    to_name = []
    for axes, (place, paths) in zip(grid, loaded, strict=True):
        items, names = np.arange(paths.sizes["item"]), tick_names(paths, "item")
        if "context_columns" in results.document.get("data", {}):
            items, names = _distinct_items(paths.values, names)
        grouping = Grouping.at(results, {**centre, **place})
        colours = grouping.colours(patterns[items]) if grouping else ()
        draw_paths(axes, paths.values[:, items], colours=colours)
        to_name.append((axes, paths.values[:, items], names))
        title = wrapped(results.describe(place), 28)
        axes.set(xlabel="MDS axis 1", ylabel="MDS axis 2", title=title)
    corners = np.concatenate([axes.dataLim.get_points() for axes in grid])
    for axes in grid:  # so that all panels have one scale
        axes.update_datalim(corners)
    legend(figure, grouping.handles() if grouping else [])
    held = results.describe(centre)
    subtitle(figure, held)
    for axes, coordinates, names in to_name:  # last, once the layout is known
        _name_ends(axes, coordinates, names)

    caption = (
        "Each item's hidden activity in the first seed, from the start (+) to the end of training "
        "(dot), in one classical MDS embedding. Items that differ only along further axes "
        "coincide. Names are given where they fit."
    )
    if count > _MAX_PATHS:
        caption += f" It shows {_MAX_PATHS} of the {count:,} items."
    if held:
        caption += f" Held fixed: {held}."
    yield Plot("mds_paths", "Hidden representations over time", caption, figure)


def draw_paths(
    axes: Axes, paths: Array, names: Sequence[str] = (), colours: Sequence[str] = ()
) -> None:
    """Draw (snapshot, item, 2) paths, named at their ends. By default neighbours share a colour."""
    count = paths.shape[1]
    if not colours:
        items_per_colour = math.ceil(count / len(PALETTE))
        colours = [PALETTE[item // items_per_colour] for item in range(count)]
    for item in range(count):
        axes.plot(*paths[:, item].T, color=colours[item], marker="o", markevery=[-1], gid="path")
    axes.plot(*paths[0].mean(axis=0), color=INK, marker="+", markersize=6)
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.16)
    if names:
        _name_ends(axes, paths, names)


def _name_ends(axes: Axes, paths: Array, names: Sequence[str]) -> None:
    """Name the ends of paths. The names keep clear of eight points on each step of each path."""
    shares = np.linspace(0, 1, 8)[:, None, None, None]
    on_paths = paths[:-1] + shares * np.diff(paths, axis=0)
    name_points(axes, paths[-1], names, avoid=on_paths.reshape(-1, 2))


def _distinct_items(activity: Array, names: Sequence[str]) -> tuple[Array, list[str]]:
    """Merge the input patterns that have the same activity at both the first and last snapshot.

    Such patterns are one item in several contexts. `activity` is (snapshot, pattern, unit). Returns
    the position of each item's first pattern, and the items' names.
    """
    same = np.ones((len(names), len(names)), dtype=bool)
    for state in activity[[0, -1]]:
        distances = squareform(pdist(state))
        same &= distances <= 1e-9 * distances.max()
    first_equal = same.argmax(axis=1)
    items = np.unique(first_equal)
    return items, [_common_words(np.array(names)[first_equal == item].tolist()) for item in items]


def _common_words(names: Sequence[str]) -> str:
    """Return the words that occur in all of several names, or else the first name."""
    first, *rest = (re.findall(r"[^\s+,:/]+", name) for name in names)
    common = [word for word in first if all(word in other for other in rest)]
    return " ".join(common) if rest and common else names[0]
