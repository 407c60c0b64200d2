"""The paths that the items' hidden representations take under multidimensional scaling."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from semdyn.arrays import Array
from semdyn.figures.dendrogram import distinct_items
from semdyn.figures.groups import Grouping
from semdyn.figures.labels import wrapped
from semdyn.figures.matrices import tick_names
from semdyn.figures.plot import Plot
from semdyn.figures.results import Results
from semdyn.figures.scales import spread
from semdyn.figures.style import INK, PALETTE, legend, panels, subtitle
from semdyn.figures.time_course import shown_runs

MAX_ITEMS = 64
MAX_LABELS = 32
# Paths that end closer than this share of the picture have one label.
TOGETHER = 0.05


def draw_paths(axes: Axes, paths: Array, names: Sequence[str], colours: Sequence[str] = ()) -> None:
    """(snapshot, item, 2) paths, named at their ends. By default, neighbours share a colour."""
    group = -(-len(names) // len(PALETTE))
    colours = colours or [PALETTE[item // group] for item in range(len(names))]
    for item, path in enumerate(paths.transpose(1, 0, 2)):
        axes.plot(*path.T, color=colours[item], marker="o", markevery=[-1], gid="path")
    axes.plot(*paths[0].mean(axis=0), color=INK, marker="+", markersize=6)
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.16)
    if len(names) > MAX_LABELS:
        return
    ends = paths[-1]
    near = np.linalg.norm(ends[:, None] - ends, axis=2) <= TOGETHER * np.ptp(paths)
    leaders = near.argmax(axis=1)
    for leader in np.unique(leaders):
        outward = ends[leader] - ends.mean(axis=0)
        offset = 8 * outward / (np.linalg.norm(outward) or 1)
        text = wrapped(", ".join(np.array(names)[leaders == leader]), 16)
        tag = axes.annotate(text, ends[leader], offset, textcoords="offset points")
        tag.set(ha="center", va="center", size=7)


def mds_paths(results: Results) -> Iterator[Plot]:
    """The paths, if `representations` was recorded with two axes or more."""
    if "mds_path" not in results.trajectories or results.trajectories.sizes["mds_axis"] < 2:
        return
    count = results.trajectories.sizes["item"]
    within = {"item": spread(count, MAX_ITEMS), "mds_axis": np.arange(2)}
    columns, held = shown_runs(results, ["mds_path"], 1, **within)
    if not columns:
        return

    figure, grid = panels(len(columns), height=2.6)
    context = "context_columns" in results.document.get("data", {})
    for axes, (place, runs, settings) in zip(grid, columns, strict=True):
        path = runs["mds_path"].isel(seed=0).dropna("item", how="all").dropna("snapshot")
        items, names = np.arange(path.sizes["item"]), tick_names(path, "item")
        if context:
            items, names = distinct_items(path.values, names)
        grouping = Grouping.at(results, place)
        colours = grouping.colours(within["item"][items]) if grouping else ()
        draw_paths(axes, path.values[:, items], names, colours)
        axes.set(xlabel="MDS axis 1", ylabel="MDS axis 2", title="\n".join(settings))
    legend(figure, grouping.handles() if grouping else [])
    subtitle(figure, held)
    caption = (
        "Each item's hidden activity in the first seed, from the start (+) to the end of training "
        "(dot), in one classical MDS embedding. Items that differ only along further axes coincide."
        + f" It shows {MAX_ITEMS} of the {count:,} items." * (count > MAX_ITEMS)
        + f" Held fixed: {held}." * bool(held)
    )
    yield Plot("mds_paths", "Hidden representations over time", caption, figure)
