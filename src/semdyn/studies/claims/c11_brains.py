"""C11: in brains too, behavioural similarity may be the square of neural similarity."""

from dataclasses import replace

import numpy as np
import xarray as xr

from semdyn.figures import Look, Plot, legend, panels, theory_handle
from semdyn.figures.style import INK
from semdyn.studies.claim import Check
from semdyn.studies.claims.c10_minimum_norm import SHARED, SIZES, small_and_large
from semdyn.wording import number_text

TITLE = "Neural and behavioural similarity"
STATEMENT = (
    "If brains learn as minimum-norm networks do, individuals share one neural similarity, and "
    "their behavioural similarity is its matrix square."
)
SWEEPS = ("starts",)
UNTESTABLE = "It is about brains; only its network half is measured."

SQUARE = replace(
    SHARED,
    statistic="in networks only: relative gap between YᵀY and (HᵀH)², from the smallest start",
)


def judge(starts: xr.Dataset) -> list[Check]:
    """Judge the half of the claim that is about networks."""
    small, large = small_and_large(starts)
    return [SQUARE.judge(small["squared_relation_error"], large["squared_relation_error"])]


def draw(starts: xr.Dataset) -> list[Plot]:
    figure, grid = panels(2, height=2.3)
    for axes, runs, size in zip(grid, small_and_large(starts), SIZES, strict=True):
        runs = runs.isel(seed=slice(8))
        hidden, behaviour = runs["hidden_similarity"].values, runs["behavioural_similarity"].values
        upper = (slice(None), *np.triu_indices(hidden.shape[1]))
        axes.axline((0, 0), slope=1, color=INK)
        square = (hidden @ hidden)[upper].ravel()
        axes.plot(square, behaviour[upper].ravel(), alpha=0.6, **Look.nth(0).markers())
        axes.set(xlabel="squared hidden similarity (HᵀH)²", ylabel="behavioural similarity YᵀY")
        axes.set_title(f"{size} start, ε₀ = {number_text(runs['eps0'].item())}")
    legend(figure, [Look.nth(0).handle("two items in one network"), theory_handle("equality")])
    caption = (
        "Networks, not brains. (a) From small weights, each entry of the behavioural similarity "
        "equals that of the hidden similarity's matrix square. (b) From large weights it does not, "
        "although the behaviour is the same."
    )
    return [Plot("c11_square", "The squared relation in networks", caption, figure)]
