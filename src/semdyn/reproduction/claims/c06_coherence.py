"""C6: one number, a category's coherence, says whether and how fast it is learned."""

from dataclasses import replace

import numpy as np
import xarray as xr

from semdyn import theory
from semdyn.figures import Plot, Results
from semdyn.figures.category_recovery import overlap
from semdyn.figures.results import OVERLAPS
from semdyn.reproduction.claim import Check, Criterion
from semdyn.reproduction.runs import pick, seed_mean

TITLE = "Category coherence"
STATEMENT = (
    "A category hidden in noise is found only if its coherence C exceeds 1. Above that threshold, "
    "C and the table's shape fix how well it is recovered, and a more coherent category is learned "
    "sooner."
)
SWEEPS = ("threshold",)

# A finite table blurs the threshold over about N^(−1/3), so points near C = 1 are not judged.
BELOW, ABOVE = 0.5, 2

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
    "table. That law needs independent modes: from a random start, a weak category must also win "
    "one of four hidden units from the noise, and the speed-up is larger.",
    control=f"the speed-up from the smallest C to {BELOW}, where only noise is learned",
)


def judge(threshold: xr.Dataset) -> list[Check]:
    """Overlaps and learning times on the largest table."""
    size = threshold["n_items"].max().item()
    runs = pick(threshold, [*OVERLAPS, "t_half"], n_items=size, mode=1)
    c, aspect = runs["coherence"].values, size / runs["n_features"].item()
    overlaps = seed_mean(runs[list(OVERLAPS)].sel(init="gaussian").to_dataarray("side")).values
    below, above = overlaps[:, c <= BELOW], overlaps[:, c >= ABOVE]
    expected = np.array(theory.planted_overlaps(c[c >= ABOVE], aspect))

    time = seed_mean(runs["t_half"].sel(init="decoupled"))
    weak, strong = theory.planted_singular_value([ABOVE, c.max()], aspect)
    speed_ups = (
        time.sel(coherence=low).item() / time.sel(coherence=high).item() * weak / strong
        for low, high in ((ABOVE, c.max()), (c.min(), BELOW))
    )
    return [
        RECOVERED.judge(above - expected, below[..., None] - expected[:, None]),
        LOST.judge(below, above),
        FASTER.judge(*speed_ups),
    ]


def draw(threshold: xr.Dataset) -> list[Plot]:
    runs = threshold.sel(init="gaussian")
    plots = overlap(Results(runs.drop_dims("snapshot"), runs))
    return [replace(plot, name="c06_threshold") for plot in plots]
