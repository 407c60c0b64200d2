"""C6: one number, a category's coherence, says whether and how fast it is learned."""

from dataclasses import replace

import numpy as np
import xarray as xr

from semdyn import theory
from semdyn.errors import InputError
from semdyn.estimates import Interval, spike_threshold
from semdyn.estimates.bootstrap import resampled_means
from semdyn.figures import Plot, Results
from semdyn.figures.phase_diagrams import overlap
from semdyn.figures.results import OVERLAPS
from semdyn.studies.claim import Check, Criterion
from semdyn.studies.statistics import seed_mean
from semdyn.studies.sweeps import pick

TITLE = "Category coherence"
STATEMENT = (
    "A category hidden in noise is found only if its coherence C exceeds 1. Above that threshold, "
    "C and the table's shape fix how well it is recovered, and a more coherent category is learned "
    "sooner."
)
SWEEPS = ("threshold",)

# A finite table blurs the threshold over about N^(−1/3), so the limits are compared only out here.
BELOW, ABOVE = 0.5, 2

PLACED = Criterion(
    statistic="threshold for an infinite table, from the item overlaps at all sizes",
    expected=1,
    tolerance=0.25,
    reason="On synthetic tables, the quick size's interval reaches about 0.1 to either side of an "
    "estimate that scatters by 0.05. benchmarks/threshold.py trains enough networks for ± 0.05.",
    control="the same runs, with every coherence stated at twice its value",
)
AT_ONE = Criterion(
    statistic="distance from 1 to the threshold's interval",
    tolerance=0.03,
    reason="The interval covers the seeds' noise. On synthetic tables, the estimator's own error "
    "was up to 0.023.",
    control=PLACED.control,
)
RECOVERED = Criterion(
    statistic=f"gap between the mean item or feature overlap and Eqs. S25–S26, at C ≥ {ABOVE}",
    tolerance=0.05,
    reason="The formulas are limits. Corrections are of order 1/√N, which is 0.05 for 400 items.",
    control=f"networks at C ≤ {BELOW}, against the same overlaps",
)
LOST = Criterion(
    statistic=f"mean overlap at C ≤ {BELOW}",
    tolerance=0.05,
    reason="Below the threshold the overlap is of order 1/N; it gets the same allowance as above.",
    control=f"networks at C ≥ {ABOVE}",
)
FASTER = Criterion(
    statistic=f"speed-up of learning from C = {ABOVE} to the largest C, over that of the singular "
    "value; decoupled start",
    expected=1,
    tolerance=0.1,
    reason="The time is ln(s/ε₀)/2s, and the formula for s is off by a few percent in a finite "
    "table.",
    control=f"the speed-up from the smallest C to {BELOW}, where only noise is learned",
)
FASTER_FROM_RANDOM = replace(
    FASTER,
    statistic="that speed-up from random weights, with four hidden units",
    reason="The same. The paper's law is for independent modes; here the category must also win a "
    "hidden unit from hundreds of modes of noise.",
    beyond="the timing law from random weights in a narrow network",
)


def judge(threshold: xr.Dataset) -> list[Check]:
    """Judge the threshold from all sizes, and the overlaps and times on the largest table."""
    sizes = pick(threshold, ["item_overlap"], init="gaussian")
    located = _threshold(sizes)
    doubled = _threshold(sizes.assign_coords(coherence=2 * sizes["coherence"]))

    size = threshold["n_items"].max().item()
    runs = pick(threshold, [*OVERLAPS, "t_half"], n_items=size, mode=1)
    c, aspect = runs["coherence"].values, size / runs["n_features"].item()
    overlaps = seed_mean(runs[list(OVERLAPS)].sel(init="gaussian").to_dataarray("side")).values
    below, above = overlaps[:, c <= BELOW], overlaps[:, c >= ABOVE]
    expected = np.array(theory.planted_overlaps(c[c >= ABOVE], aspect))

    weak, strong = theory.planted_singular_value([ABOVE, c.max()], aspect)

    def speed_up(init: str, low: float, high: float) -> Interval:
        times = runs["t_half"].sel(init=init, coherence=[low, high]).transpose(..., "seed").values
        slow, fast = resampled_means(np.where(np.isfinite(times).all(), times, np.nan)).T
        return Interval.of(slow / fast * weak / strong, runs.sizes["seed"])

    # From random weights, a narrow network may never learn the noise's first mode.
    in_noise = speed_up("decoupled", c.min(), BELOW)
    return [
        PLACED.judge(located, doubled),
        AT_ONE.judge(PLACED.distances(located)[0], PLACED.distances(doubled)[0]),
        RECOVERED.judge(above - expected, below[..., None] - expected[:, None]),
        LOST.judge(below, above),
        FASTER.judge(speed_up("decoupled", ABOVE, c.max()), in_noise),
        FASTER_FROM_RANDOM.judge(speed_up("gaussian", ABOVE, c.max()), in_noise),
    ]


def _threshold(runs: xr.Dataset) -> Interval:
    try:
        return spike_threshold(runs)
    except InputError:  # curves that show no threshold fail the claim
        return Interval(np.nan, np.nan, np.nan)


def draw(threshold: xr.Dataset) -> list[Plot]:
    runs = threshold.sel(init="gaussian")
    plots = overlap(Results(runs.drop_dims("snapshot"), runs))
    return [replace(plot, name="c06_threshold") for plot in plots]
