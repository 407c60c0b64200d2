"""C7: a middle level can be learned before the one above it."""

from dataclasses import replace

import numpy as np
import xarray as xr

from semdyn import theory
from semdyn.arrays import Array
from semdyn.figures import Look, Plot, legend, panels, points, theory_handle, theory_line
from semdyn.figures.style import GREY
from semdyn.studies.claim import Check, Criterion
from semdyn.studies.drawing import draw_over_time
from semdyn.studies.statistics import seed_mean, share_in_order
from semdyn.studies.sweeps import pick

TITLE = "The basic level"
STATEMENT = (
    "A category's coherence is its similarity within, less its similarity to its sibling. A middle "
    "level of a hierarchy is therefore learned before the level above it exactly when its sibling "
    "categories are less alike than its cousins."
)
SWEEPS = ("basic_level",)

SUPERORDINATE, BASIC = 1, 2
NAMES = ("root", "superordinate", "basic", "subordinate")
# Nearer than this to the crossover, a random start can swap the two levels.
MARGIN = 0.09

BASIC_FIRST = Criterion(
    statistic="share of the runs that learn the basic level first, where siblings are less alike "
    "than cousins",
    expected=1,
    tolerance=0.05,
    reason="At least 0.1 from the crossover, the two times differ by 19% or more, and a random "
    "start moves each by under 2%. No interval could show a share of exactly 1.",
    control="hierarchies whose similarity rises with depth",
)
BROAD_FIRST = replace(
    BASIC_FIRST,
    statistic="share that learn the superordinate level first, where similarity rises with depth",
    control="hierarchies whose siblings are less alike than their cousins",
)
ADVANTAGE = Criterion(
    statistic="ratio of the two levels' learning times, over that from their coherences (Eq. S30)",
    expected=1,
    tolerance=0.05,
    reason="The logarithm of a random start scatters by 0.25 in 18, or 1.4% of each time.",
    control="each hierarchy against the coherences of one on the other side of the crossover",
)


def _times(sweep: xr.Dataset, siblings: Array) -> Array:
    """Return the theory's (hierarchy, level) half-rise times, for each similarity of `siblings`."""
    cousins, within = (sweep[f"similarity_{level}"].item() for level in (0, 2))
    branching = [int(part) for part in sweep["branching"].item().split("x")]
    s = np.sqrt([theory.tree_eigenvalues(branching, [cousins, q, within, 1]) for q in siblings])
    return theory.time_between(2, s, sweep["eps0"].item(), s / 2)


def judge(sweep: xr.Dataset) -> list[Check]:
    runs = pick(sweep, ["level_t_half"])
    siblings = runs["similarity_1"].values
    rise = siblings - runs["similarity_0"].item()
    falls, rises = rise < -MARGIN, rise > MARGIN
    basic = share_in_order(runs, [BASIC, SUPERORDINATE]).values
    broad = share_in_order(runs, [SUPERORDINATE, BASIC]).values
    measured, expected = (
        times[:, SUPERORDINATE] / times[:, BASIC]
        for times in (seed_mean(runs["level_t_half"]).values, _times(runs, siblings))
    )
    return [
        BASIC_FIRST.judge(basic[falls], basic[rises]),
        BROAD_FIRST.judge(broad[rises], broad[falls]),
        ADVANTAGE.judge(measured / expected, measured[falls, None] / expected[rises]),
    ]


def draw(sweep: xr.Dataset) -> list[Plot]:
    figure, grid = panels(3, height=2.1)
    siblings, cousins = sweep["similarity_1"].values, sweep["similarity_0"].item()
    variables = ["time", "level_strength", "level_strength_theory"]
    for axes, q in zip(grid, (siblings.min(), siblings.max()), strict=False):
        runs = pick(sweep, variables, similarity_1=q)
        draw_over_time([axes], [runs], "level_strength", "level")
        axes.set_title(f"siblings' similarity {q:g}")
    grid[0].sharey(grid[1])
    fine = np.linspace(siblings.min(), siblings.max(), 100)
    for level in (SUPERORDINATE, BASIC):
        points(grid[2], siblings, sweep["level_t_half"].sel(level=level), look=Look.nth(level))
        theory_line(grid[2], fine, _times(sweep, fine)[:, level], Look.nth(level))
    grid[2].axvline(cousins, color=GREY, linestyle=":")
    grid[2].set(xlabel="siblings' similarity", ylabel="time to half strength (τ)")
    legend(figure, [*(Look.nth(n).handle(name) for n, name in enumerate(NAMES)), theory_handle()])
    caption = (
        "A 2 × 2 × 2 hierarchy in which cousins, in different superordinate groups, overlap by "
        f"{cousins:g}. (a) If sibling basic categories overlap less than that, the basic level is "
        "learned first. (b) If they overlap more, the broad level is. (c) The order turns where "
        f"the two are equal (dotted). All are means over {sweep.sizes['seed']} seeds. The "
        "theory is dashed in (a, b), and a line in (c)."
    )
    return [Plot("c07_basic_level", "The basic level", caption, figure)]
