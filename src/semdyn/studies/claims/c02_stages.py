"""C2: a deep network learns in stages, and a shallow one does not."""

import numpy as np
import xarray as xr

from semdyn import theory
from semdyn.figures import (
    Look,
    Plot,
    legend,
    name_axis,
    panels,
    points,
    theory_handle,
    theory_line,
    use_log,
)
from semdyn.studies.claim import Check, Criterion
from semdyn.studies.drawing import draw_over_time
from semdyn.studies.statistics import seed_mean
from semdyn.studies.sweeps import pick
from semdyn.wording import number_text

TITLE = "Stage-like transitions"
STATEMENT = (
    "A deep network waits for a time proportional to 1/s and then learns a mode at once. The "
    "smaller the start, the smaller the share of the time that the transition takes. A shallow "
    "network learns all modes together, and is in transition throughout."
)
SWEEPS = ("stages",)

ABRUPT = Criterion(
    statistic="share of a mode's learning time spent in transition, from the smallest start",
    tolerance=0.1,
    reason="We call a transition a stage if it takes under a tenth of the time. Eq. 10 gives 0.06 "
    "at ε₀ = 10⁻⁶⁴, and 0 in the limit.",
    control="shallow networks",
)
RATIO = Criterion(
    statistic="that share's relative gap to Eq. 10, from every decoupled start",
    tolerance=1e-4,
    reason="An error of 10⁻⁶ s, at the cutoff of 0.01 s, moves a crossing by 10⁻⁴ of its width.",
    control="shallow networks",
)
GRADUAL = Criterion(
    statistic="that share in a shallow network, from every start",
    expected=1,
    tolerance=0.01,
    reason="By Eq. 11, only the rise to the cutoff is outside the transition: 0.2% of the time.",
    control="deep networks",
)
TIMING = Criterion(
    statistic="exponent of the learning time against s, from the smallest start",
    expected=-1,
    tolerance=0.05,
    reason="The time is ln(s/ε₀)/2s. At ε₀ = 10⁻⁶⁴, the logarithm and the scatter of a random "
    "start each move the exponent by about 0.01.",
    control="shallow networks, in which all modes take the same time",
)


def judge(stages: xr.Dataset) -> list[Check]:
    runs = pick(stages, ["transition_ratio", "t_half", "singular_value"])
    ratio, smallest = runs["transition_ratio"], runs.sel(eps0=runs["eps0"].min())

    exact = runs.sel(init="decoupled")
    expected = xr.apply_ufunc(
        lambda s, start, cutoff: theory.transition(2, s, start, cutoff).transition_ratio,
        *(exact[name] for name in ("singular_value", "eps0", "cutoff")),
    )
    gap = abs(exact["transition_ratio"] / expected - 1)

    # The least-squares slope of ln t_half against ln s.
    x, y = (xr.ufuncs.log(smallest[name]) for name in ("singular_value", "t_half"))
    x = x - x.mean("mode")
    exponent = seed_mean((x * y).sum("mode", skipna=False) / (x**2).sum("mode"))
    abrupt = smallest["transition_ratio"]
    return [
        ABRUPT.judge_deep(abrupt),
        RATIO.judge_deep(gap),
        GRADUAL.judge_shallow(ratio),
        TIMING.judge_deep(exponent),
    ]


def draw(stages: xr.Dataset) -> list[Plot]:
    figure, grid = panels(3, height=2.1)
    starts = stages["eps0"].values
    variables = ["time", "loss", "loss_theory", "transition_ratio", "singular_value"]
    handles = []
    for index, (depth, name) in enumerate([(2, "deep"), (1, "shallow")]):
        runs = pick(stages, variables, depth=depth, init="gaussian", mode=1)
        look = Look.nth(index)
        draw_over_time([grid[index]], [runs.sel(eps0=starts.min())], "loss", palette=[look])
        grid[index].set_title(f"{name}, ε₀ = {number_text(starts.min())}")
        points(grid[2], starts, runs["transition_ratio"], look=look)
        fine = np.geomspace(starts.min(), starts.max(), 200)
        s, cutoff = runs["singular_value"].values.flat[0], runs["cutoff"].item()
        theory_line(grid[2], fine, theory.transition(depth, s, fine, cutoff).transition_ratio, look)
        handles.append(look.handle(name))
    use_log(grid[2].xaxis)
    grid[2].set_ylim(0, 1.05)
    name_axis(grid[2].xaxis, stages["eps0"])
    name_axis(grid[2].yaxis, stages["transition_ratio"])
    legend(figure, [*handles, theory_handle()])
    caption = (
        "The four-item table from random weights. (a, b) The loss of a deep network falls in "
        "steps, and that of a shallow one at once. (c) The share of the first mode's learning time "
        f"that its transition takes. All are means over {stages.sizes['seed']} seeds. The theory "
        "is dashed in (a, b), and a line in (c)."
    )
    return [Plot("c02_stages", "Stages need depth and a small start", caption, figure)]
