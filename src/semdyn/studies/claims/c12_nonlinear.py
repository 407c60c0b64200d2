"""C12: nonlinear networks learn in the linear network's order."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr

from semdyn.analysis.hidden_paths import unfolded
from semdyn.figures import Plot, legend, panels
from semdyn.figures.labels import tick_names
from semdyn.figures.representations import draw_paths
from semdyn.studies.claim import Check
from semdyn.studies.claims import c03_differentiation
from semdyn.studies.drawing import draw_over_time
from semdyn.studies.statistics import LEVEL_VARIABLES, head_start, share_in_order
from semdyn.studies.sweeps import pick

TITLE = "Nonlinear networks"
STATEMENT = (
    "A nonlinear network differentiates its items as the linear network does: from broad to fine, "
    "and in separate stages. The paper shows this for one network of sigmoid units, in one "
    "picture. Beyond the paper, we ask the same of tanh and relu units, and whether the order is "
    "that of the singular values where those run against the hierarchy."
)
SWEEPS = ("tree", "levels")

UNITS = ["sigmoid", "tanh", "relu"]  # the paper's first
# The root tells no items apart, and units with a mean activity learn it as a bias would.
BROAD_FIRST, MIDDLE_FIRST = [1, 2, 3], [2, 1]

ORDER = replace(
    c03_differentiation.ORDER,
    statistic="share of the runs that learn a tree's distinctions from broad to fine",
    reason="The same as for linear networks in C3.",
    control="the same networks on a hierarchy whose level 2 is stronger than its level 1",
)
SEPARATE = replace(c03_differentiation.SEPARATE, reason=ORDER.reason, control=ORDER.control)
BY_STRENGTH = replace(
    ORDER,
    statistic="share of the runs that learn level 2 first, where it is stronger than level 1",
    control="the same networks on the tree",
)


def judge(_tree: xr.Dataset, levels: xr.Dataset) -> list[Check]:
    return [check for unit in UNITS for check in _checks(levels, unit)]


def _checks(levels: xr.Dataset, unit: str) -> Iterator[Check]:
    """Judge the order of the levels on two tables that call for different orders."""
    deep = pick(levels, LEVEL_VARIABLES, depth=2, activation=unit)
    tree, reordered = deep.sel(model="tree"), deep.sel(model="hierarchy")
    if unit == UNITS[0]:  # the paper's units, for which only the reordered hierarchy is new
        tree_topic, reordered_topic = "", "sigmoid units on a reordered hierarchy"
    else:
        tree_topic = reordered_topic = f"{unit} units"
    for criterion, statistic, order, measured, control, topic in (
        (ORDER, share_in_order, BROAD_FIRST, tree, reordered, tree_topic),
        (SEPARATE, head_start, BROAD_FIRST, tree, reordered, tree_topic),
        (BY_STRENGTH, share_in_order, MIDDLE_FIRST, reordered, tree, reordered_topic),
    ):
        named = replace(criterion, statistic=f"{unit}: {criterion.statistic}", beyond=topic)
        yield named.judge(statistic(measured, order), statistic(control, order))


def draw(tree: xr.Dataset, _levels: xr.Dataset) -> list[Plot]:
    kinds = ["linear", *UNITS]
    figure, grid = panels(2 * len(kinds), columns=len(kinds), height=1.8)
    variables = [*LEVEL_VARIABLES, "representation", "level_strength_theory"]
    angles = 2 * np.pi * (np.arange(tree.sizes["item"]) + 0.5) / tree.sizes["item"]
    # The items' places on a circle, which give all four embeddings the same orientation.
    guide = np.c_[-np.sin(angles), np.cos(angles)]
    top_row, bottom_row = grid[: len(kinds)], grid[len(kinds) :]
    handles = {}
    for top, bottom, kind in zip(top_row, bottom_row, kinds, strict=True):
        runs = pick(tree, variables, depth=2, activation=kind, seed=[0])
        activity = runs["representation"].sel(seed=0)
        draw_paths(top, unfolded(activity.values, guide), tick_names(activity, "item"))
        top.set_title(kind)
        top.set_axis_off()
        end = 1.6 * runs["level_t_half"].fillna(np.inf).values.max()
        early = runs.isel(snapshot=runs["time"].values[0] <= end)
        for handle in draw_over_time([bottom], [early], "level_strength", "level"):
            handles[handle.get_label()] = handle
        bottom.yaxis.label.set_visible(kind == kinds[0])
    legend(figure, list(handles.values()))
    caption = (
        "Four networks on one table from a 2 × 2 × 2 tree. (a–d) The paths of the eight items' "
        "hidden activities about their mean, from the start (+), by metric multidimensional "
        "scaling; siblings share a colour. (e–h) The strength of each level in the predictions. "
        "Only the linear network has a closed form."
    )
    return [Plot("c12_nonlinear", "Linear beside nonlinear", caption, figure)]
