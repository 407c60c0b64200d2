"""C9: a new fact spreads by hidden similarity, and less widely as learning goes on."""

from dataclasses import replace

import numpy as np
import xarray as xr

from semdyn import theory
from semdyn.arrays import Array
from semdyn.figures import Plot
from semdyn.studies.claim import Check, Criterion
from semdyn.studies.drawing import figure_over_time
from semdyn.studies.statistics import data_model, seed_mean
from semdyn.studies.sweeps import pick

TITLE = "Inductive projection"
STATEMENT = (
    "A new feature taught for one item spreads to others by their hidden similarity, and a new "
    "item takes on features in the same way. As the representations differentiate, the spread "
    "narrows from all items to close relatives."
)
SWEEPS = ("four_items",)

SMALL, LARGE = 1e-6, 10
# The times at which one mode, two modes and all modes are learned, from the small start.
STAGES = [3, 5.5, 20]
_LARGE = "networks from a large random start"

NARROWS = Criterion(
    statistic="largest gap to Eq. 16 in the spread of the canary's new feature, after each of the "
    "three stages; mean of seeds from random weights",
    tolerance=0.05,
    reason="The salmon's share falls by 0.6 and the oak's by 0.8 over the stages. Between stages, "
    "a mode that is just starting moves a share by up to 0.05, and a random start can double that.",
    control=_LARGE,
)
NEW_FEATURE = Criterion(
    statistic="largest gap to Eq. 16 for a new feature, at any time from a decoupled start",
    tolerance=1e-5,
    reason="The integrator errs by 10⁻⁸ a step, and the new unit is trained to 10⁻¹².",
    control=_LARGE,
)
NEW_ITEM = replace(
    NEW_FEATURE,
    statistic="largest gap to Eq. 17 for a new item, at any time from a decoupled start",
)
FEATURE, ITEM = "new_feature_projection", "new_item_projection"


def _cases(four_items: xr.Dataset, *variables: str) -> dict[str, xr.Dataset]:
    runs = pick(four_items, ["time", *variables], depth=2, algorithm="flow")
    return {
        "small, decoupled start": runs.sel(init="decoupled", eps0=SMALL),
        "small, random start": runs.sel(init="gaussian", eps0=SMALL),
        "large, random start": runs.sel(init="gaussian", eps0=LARGE),
    }


def _expected(time: Array) -> dict[str, Array]:
    """Return, from the table alone, how the canary's new feature and a new flying item spread."""
    table = data_model("four_items", {}).table(0)
    assert table.item_names and table.feature_names
    v, s, ut = np.linalg.svd(table.values, full_matrices=False)  # independent of the measure's
    strengths = theory.deep_strength(time[:, None], s, SMALL)
    return {
        FEATURE: theory.induction(v, strengths)[:, table.item_names.index("canary")],
        ITEM: theory.induction(ut.T, strengths)[:, table.feature_names.index("fly")],
    }


def judge(four_items: xr.Dataset) -> list[Check]:
    exact, small, large = _cases(four_items, FEATURE, ITEM).values()
    time = exact["time"].values[0]
    expected = _expected(time)
    stages = np.abs(time[:, None] - STAGES).argmin(axis=0)  # the nearest snapshots

    def gap_of_mean(runs: xr.Dataset) -> float:
        return float(abs(seed_mean(runs[FEATURE]).values - expected[FEATURE])[stages].max())

    def gap_of_each(runs: xr.Dataset, name: str) -> Array:
        return np.asarray(abs(runs[name].values - expected[name]).max(axis=(1, 2)))

    return [
        NARROWS.judge(gap_of_mean(small), gap_of_mean(large)),
        NEW_FEATURE.judge(gap_of_each(exact, FEATURE), gap_of_each(large, FEATURE)),
        NEW_ITEM.judge(gap_of_each(exact, ITEM), gap_of_each(large, ITEM)),
    ]


def draw(four_items: xr.Dataset) -> list[Plot]:
    cases = _cases(four_items, FEATURE, f"{FEATURE}_theory")
    figure = figure_over_time(cases, FEATURE, "item", until=12, height=2.1)
    figure.axes[0].set_ylabel("the new feature's value")
    caption = (
        "At each time the network is frozen, and a new output unit is trained to give 1 for the "
        "canary. (a, b) Once the first mode is learned, the fact spreads to all living things; "
        "later only to animals; and at last mostly to the canary. (c) From a large start it "
        f"hardly spreads at any time. Curves are means over {four_items.sizes['seed']} seeds."
    )
    return [Plot("c09_induction", "Induction narrows with learning", caption, figure)]
