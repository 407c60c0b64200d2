"""C12: nonlinear networks learn in the linear network's order."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr

from semdyn.analysis.hidden_paths import unfolded
from semdyn.figures import Plot, legend, panels
from semdyn.figures.labels import tick_names
from semdyn.figures.mds_paths import draw_paths
from semdyn.studies.claim import Check
from semdyn.studies.claims import c03_differentiation
from semdyn.studies.drawing import draw_course
from semdyn.studies.runs import pick
from semdyn.studies.statistics import VARIABLES, head_start, in_order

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
_REORDERED = "sigmoid units on a reordered hierarchy"


def judge(_tree: xr.Dataset, levels: xr.Dataset) -> list[Check]:
    return [check for unit in UNITS for check in _checks(levels, unit)]


def _checks(levels: xr.Dataset, unit: str) -> Iterator[Check]:
    """The order of the levels, on two tables that call for different orders."""
    deep = pick(levels, VARIABLES, depth=2, activation=unit)
    both, beyond = (deep.sel(model="tree"), deep.sel(model="hierarchy")), f"{unit} units"
    beyond *= unit != UNITS[0]
    for criterion, values, topic in (
        (ORDER, [in_order(runs, BROAD_FIRST) for runs in both], beyond),
        (SEPARATE, [head_start(runs, BROAD_FIRST) for runs in both], beyond),
        (BY_STRENGTH, [in_order(runs, MIDDLE_FIRST) for runs in both[::-1]], beyond or _REORDERED),
    ):
        named = replace(criterion, statistic=f"{unit}: {criterion.statistic}", beyond=topic)
        yield named.judge(*values)


def draw(tree: xr.Dataset, _levels: xr.Dataset) -> list[Plot]:
    kinds = ["linear", *UNITS]
    figure, grid = panels(2 * len(kinds), columns=len(kinds), height=1.8)
    variables = [*VARIABLES, "representation", "level_strength_theory"]
    angles = 2 * np.pi * (np.arange(tree.sizes["item"]) + 0.5) / tree.sizes["item"]
    guide = np.c_[-np.sin(angles), np.cos(angles)]
    handles = []
    for top, bottom, kind in zip(grid, grid[len(kinds) :], kinds, strict=False):
        runs = pick(tree, variables, depth=2, activation=kind, seed=[0])
        activity = runs["representation"].sel(seed=0)
        draw_paths(top, unfolded(activity.values, guide), tick_names(activity, "item"))
        top.set_title(kind)
        top.set_axis_off()
        early = runs["time"].values[0] <= 1.6 * runs["level_t_half"].fillna(np.inf).values.max()
        handles += draw_course(bottom, runs.isel(snapshot=early), "level_strength", "level")
        bottom.yaxis.label.set_visible(kind == kinds[0])
    legend(figure, [*{handle.get_label(): handle for handle in handles}.values()])
    caption = (
        "Four networks on one table from a 2 × 2 × 2 tree. (a–d) The paths of the eight items' "
        "hidden activities about their mean, from the start (+), by metric multidimensional "
        "scaling; siblings share a colour. (e–h) The strength of each level in the predictions. "
        "Only the linear network has a closed form."
    )
    return [Plot("c12_nonlinear", "Linear beside nonlinear", caption, figure)]
