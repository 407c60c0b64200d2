"""C1: a mode's strength follows a sigmoid in a deep network, an exponential in a shallow one."""

from dataclasses import replace

import xarray as xr

from semdyn import theory
from semdyn.figures import Plot
from semdyn.studies.claim import Check, Criterion
from semdyn.studies.drawing import figure_over_time
from semdyn.studies.statistics import seed_mean
from semdyn.studies.sweeps import pick

TITLE = "Exact dynamics"
STATEMENT = (
    "A deep linear network learns each singular mode of its table along a sigmoid that has a "
    "closed form, and a shallow one along an exponential. The sigmoid is exact from a decoupled "
    "start, and describes online descent from small random weights closely."
)
SWEEPS = ("stages", "four_items")

SIGMOID = Criterion(
    statistic="largest gap to Eq. 6 under the flow from a decoupled start, over s",
    tolerance=1e-5,
    reason="The integrator errs by 10⁻⁸ a step, and a run takes a few hundred steps.",
    control="shallow networks",
)
EXPONENTIAL = replace(
    SIGMOID, statistic="a shallow network's largest gap to Eq. 9, over s", control="deep networks"
)
ONLINE = Criterion(
    statistic="largest gap to Eq. 6 under online descent from random weights, over s; seeds' mean",
    tolerance=0.05,
    reason="The step makes descent lag by 0.1 in the logit, or 0.025 s at the steepest point. As "
    "much again is left for the coupling that a random start brings.",
    control="shallow networks, trained the same way",
)
SMALL = 1e-6


def _gap(runs: xr.Dataset, start: xr.DataArray, *, depth: int) -> xr.DataArray:
    """Return each run's largest distance from the closed form of a network of `depth`."""
    s = runs["singular_value"]
    curve: xr.DataArray = xr.apply_ufunc(theory.strength, depth, runs["time"], s, start)
    return (abs(runs["strength"] - curve) / s).max(["snapshot", "mode"], skipna=False)


def judge(stages: xr.Dataset, four_items: xr.Dataset) -> list[Check]:
    variables = ["time", "strength", "singular_value"]
    exact = pick(stages, variables, init="decoupled")
    sigmoid, exponential = (_gap(exact, exact["eps0"], depth=depth) for depth in (2, 1))
    where = {"init": "gaussian", "algorithm": "sgd", "eps0": SMALL}
    online = pick(four_items, [*variables, "effective_start"], **where)
    gap = seed_mean(_gap(online, online["effective_start"].sel(depth=2), depth=2))
    return [
        SIGMOID.judge_deep(sigmoid),
        EXPONENTIAL.judge_shallow(exponential),
        ONLINE.judge_deep(gap),
    ]


def draw(stages: xr.Dataset, four_items: xr.Dataset) -> list[Plot]:
    runs = pick(four_items, ["time", "strength", "strength_theory"], eps0=SMALL).isel(seed=[0])
    cases = {
        "deep, decoupled, flow": runs.sel(depth=2, init="decoupled", algorithm="flow"),
        "deep, random, online": runs.sel(depth=2, init="gaussian", algorithm="sgd"),
        "shallow, random, online": runs.sel(depth=1, init="gaussian", algorithm="sgd"),
    }
    figure = figure_over_time(cases, "strength", "mode", until=12, height=2.1)
    caption = (
        "The four modes of the paper's four-item table, in one run each from ε₀ = 10⁻⁶. Lines are "
        "the trained network; dashes are Eq. 6 or Eq. 9 from the run's own start, with nothing "
        "fitted. (b) is trained as in the paper, one item at a time from random weights. Modes 3 "
        "and 4 have the same singular value."
    )
    return [Plot("c01_dynamics", "Learning curves against theory", caption, figure)]
