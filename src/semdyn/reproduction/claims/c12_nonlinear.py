"""C12: nonlinear networks learn in the linear network's order."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr

from semdyn.analysis.hidden_paths import unfolded
from semdyn.figures import Plot, legend, panels, theory_handle
from semdyn.figures.matrices import tick_names
from semdyn.figures.mds_paths import draw_paths
from semdyn.figures.time_course import draw_course
from semdyn.reproduction.claim import Check
from semdyn.reproduction.claims import c03_differentiation
from semdyn.reproduction.level_order import VARIABLES, head_start, in_order
from semdyn.reproduction.runs import pick
from semdyn.wording import listed

TITLE = "Nonlinear networks"
STATEMENT = (
    "Networks with nonlinear hidden units differentiate their items as the linear network does: in "
    "separate stages, and in the order of the table's singular values. The paper shows this for "
    "one network in one picture; we ask it of three kinds of unit."
)
SWEEPS = ("tree",)

SMOOTH = ["tanh", "sigmoid"]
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


def judge(tree: xr.Dataset) -> list[Check]:
    """The checks of smooth units, then those of rectifiers, so that a failure says which it is."""
    return [*_checks(tree, SMOOTH), *_checks(tree, ["relu"])]


def _checks(tree: xr.Dataset, units: list[str]) -> Iterator[Check]:
    """The order of the levels, on two tables that call for different orders."""
    deep = pick(tree, VARIABLES, depth=2, activation=units)
    both = deep.sel(model="tree"), deep.sel(model="hierarchy")
    for criterion, values in (
        (ORDER, [in_order(runs, BROAD_FIRST) for runs in both]),
        (SEPARATE, [head_start(runs, BROAD_FIRST).max("level", skipna=False) for runs in both]),
        (BY_STRENGTH, [in_order(runs, MIDDLE_FIRST) for runs in reversed(both)]),
    ):
        yield replace(criterion, statistic=f"{listed(units)}: {criterion.statistic}").judge(*values)


def draw(tree: xr.Dataset) -> list[Plot]:
    kinds = ["linear", *SMOOTH, "relu"]
    figure, grid = panels(2 * len(kinds), columns=len(kinds), height=1.8)
    variables = [*VARIABLES, "representation", "level_strength_theory"]
    angles = 2 * np.pi * (np.arange(tree.sizes["item"]) + 0.5) / tree.sizes["item"]
    guide = np.c_[-np.sin(angles), np.cos(angles)]
    for top, bottom, kind in zip(grid, grid[len(kinds) :], kinds, strict=False):
        runs = pick(tree, variables, model="tree", depth=2, activation=kind, seed=[0])
        activity = runs["representation"].sel(seed=0)
        draw_paths(top, unfolded(activity.values, guide), tick_names(activity, "item"))
        top.set_title(kind)
        top.set_axis_off()
        early = runs["time"].values[0] <= 1.6 * runs["level_t_half"].values.max()
        handles = draw_course(bottom, runs.isel(snapshot=early), "level_strength", "level")
        bottom.yaxis.label.set_visible(kind == kinds[0])
    legend(figure, [*handles, theory_handle()])
    caption = (
        "Four networks on one table from a 2 × 2 × 2 tree. (a–d) The paths of the eight items' "
        "hidden activities about their mean, from the start (+), by metric multidimensional "
        "scaling; siblings share a colour. (e–h) The strength of each level in the predictions. "
        "Only the linear network has a closed form."
    )
    return [Plot("c12_nonlinear", "Linear beside nonlinear", caption, figure)]
