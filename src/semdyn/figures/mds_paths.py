"""The paths that the items' hidden representations take under multidimensional scaling."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from semdyn.arrays import Array
from semdyn.figures.dendrogram import distinct_items
from semdyn.figures.groups import Grouping
from semdyn.figures.labels import tick_names, wrapped
from semdyn.figures.plot import Plot
from semdyn.figures.point_names import name_points
from semdyn.figures.results import Results
from semdyn.figures.scales import spread
from semdyn.figures.style import INK, PALETTE, legend, panels, subtitle
from semdyn.figures.time_course import few_points

MAX_ITEMS = 64
MAX_COLUMNS = 3


def draw_paths(
    axes: Axes, paths: Array, names: Sequence[str] = (), colours: Sequence[str] = ()
) -> None:
    """(snapshot, item, 2) paths, named at their ends. By default, neighbours share a colour."""
    count = paths.shape[1]
    group = -(-count // len(PALETTE))
    colours = colours or [PALETTE[item // group] for item in range(count)]
    for item, path in enumerate(paths.transpose(1, 0, 2)):
        axes.plot(*path.T, color=colours[item], marker="o", markevery=[-1], gid="path")
    axes.plot(*paths[0].mean(axis=0), color=INK, marker="+", markersize=6)
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.16)
    if names:
        _name_ends(axes, paths, names)


def _name_ends(axes: Axes, paths: Array, names: Sequence[str]) -> None:
    shares = np.linspace(0, 1, 8)[:, None, None, None]
    along = paths[:-1] + shares * np.diff(paths, axis=0)
    name_points(axes, paths[-1], names, avoid=along.reshape(-1, 2))


def mds_paths(results: Results) -> Iterator[Plot]:
    """The paths, if `representations` was recorded with two axes or more."""
    if "mds_path" not in results.trajectories or results.trajectories.sizes["mds_axis"] < 2:
        return
    count = results.trajectories.sizes["item"]
    within = {"item": spread(count, MAX_ITEMS), "mds_axis": np.arange(2)}
    places = results.places(["phase"], MAX_COLUMNS) if results.phases else []
    places = places or few_points(results, MAX_COLUMNS)
    centre = results.centre([dim for place in places for dim in place])
    read = [(at, results.runs({**centre, **at}, ["mds_path"], 1, **within)) for at in places]
    found = [(at, runs["mds_path"]) for at, runs in read if runs["mds_path"].count()]
    if not found:
        return

    figure, grid = panels(len(found), height=2.8)
    context, ends = "context_columns" in results.document.get("data", {}), []
    for axes, (place, runs) in zip(grid, found, strict=True):
        path = runs.isel(seed=0).dropna("item", how="all").dropna("snapshot")
        items, names = np.arange(path.sizes["item"]), tick_names(path, "item")
        if context:
            items, names = distinct_items(path.values, names)
        grouping = Grouping.at(results, {**centre, **place})
        colours = grouping.colours(within["item"][items]) if grouping else ()
        draw_paths(axes, path.values[:, items], colours=colours)
        ends.append((axes, path.values[:, items], names))
        axes.set(
            xlabel="MDS axis 1", ylabel="MDS axis 2", title=wrapped(results.describe(place), 28)
        )
    corners = np.concatenate([axes.dataLim.get_points() for axes in grid])
    for axes in grid:  # so that all have one scale
        axes.update_datalim(corners)
    legend(figure, grouping.handles() if grouping else [])
    subtitle(figure, held := results.describe(centre))
    for end in ends:  # last, once the layout is known
        _name_ends(*end)
    caption = (
        "Each item's hidden activity in the first seed, from the start (+) to the end of training "
        "(dot), in one classical MDS embedding. Items that differ only along further axes "
        "coincide. Names are given where they fit."
        + f" It shows {MAX_ITEMS} of the {count:,} items." * (count > MAX_ITEMS)
        + f" Held fixed: {held}." * bool(held)
    )
    yield Plot("mds_paths", "Hidden representations over time", caption, figure)
