"""C4: between stages, a deep network believes things that it was never shown."""

import xarray as xr

from semdyn.figures import Plot
from semdyn.studies.claim import Check, Criterion
from semdyn.studies.drawing import figure_over_time
from semdyn.studies.statistics import seed_mean
from semdyn.studies.sweeps import pick

TITLE = "Illusory correlations"
STATEMENT = (
    "Although the total error only falls, a deep network's prediction for one item and feature can "
    "move away from the truth for a whole stage, and then return. A shallow network's predictions "
    "never do."
)
SWEEPS = ("four_items",)

APPEARS = Criterion(
    statistic="how far “salmon can fly” rises and then falls again; mean of seeds",
    expected=0.5,
    tolerance=0.05,
    reason="The first two modes add ¼ each, and the last two take ½ away. From ε₀ = 10⁻⁶ the "
    "stages overlap enough to cost 0.022, and a random start can double that.",
    control="shallow networks",
)
ABSENT = Criterion(
    statistic="a shallow network's largest illusion, over all items and features",
    tolerance=1e-4,
    reason="Its predictions move straight to the truth. Only its start, of 10⁻⁶, and the "
    "integrator's error can add anything.",
    control="deep networks",
)
_RANDOM = {"init": "gaussian", "eps0": 1e-6}


def judge(four_items: xr.Dataset) -> list[Check]:
    runs = pick(four_items, ["prediction", "largest_illusion"], **_RANDOM)
    trace, largest = runs["prediction"].sel(pair_name="salmon: fly"), runs["largest_illusion"]
    ends = trace.isel(snapshot=[0, -1]).max("snapshot", skipna=False)
    size = seed_mean(trace.max("snapshot", skipna=False) - ends)
    return [APPEARS.judge_deep(size), ABSENT.judge_shallow(largest)]


def draw(four_items: xr.Dataset) -> list[Plot]:
    runs = pick(four_items, ["time", "prediction", "prediction_theory"], algorithm="sgd", **_RANDOM)
    cases = {"deep": runs.sel(depth=2), "shallow": runs.sel(depth=1)}
    figure = figure_over_time(cases, "prediction", "pair", until=12, height=2.3)
    caption = (
        "What networks predict for “can fly”, under online descent from random weights. Only the "
        "canary flies in the table. (a) While the deep network knows animals from plants, but not "
        "birds from fish, it holds that the salmon half flies. (b) The shallow one never does; its "
        f"salmon and oak coincide. Curves are means over {four_items.sizes['seed']} seeds."
    )
    return [Plot("c04_illusion", "An illusory correlation", caption, figure)]
