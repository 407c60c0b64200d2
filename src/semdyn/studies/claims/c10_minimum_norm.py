"""C10: small starts lead to the smallest weights, and so to one hidden similarity."""

from collections.abc import Iterator
from dataclasses import replace

import xarray as xr

from semdyn.figures import Look, Plot, legend, name_axis, panels, points, theory_handle, use_log
from semdyn.figures.style import INK
from semdyn.studies.claim import Check, Criterion
from semdyn.studies.drawing import draw_matrix
from semdyn.wording import number_text

TITLE = "Minimum norm, shared similarity"
STATEMENT = (
    "Of all the networks that compute a table, training from small weights finds one with the "
    "least summed squared weights. All of those have the same hidden similarity. Networks from "
    "large weights behave the same, but differ inside."
)
SWEEPS = ("starts",)

SHARED = Criterion(
    statistic="relative spread of the hidden similarity over seeds, from the smallest start",
    tolerance=1e-3,
    reason="Training conserves the start's imbalance, which is about 10⁻⁷ of the weights' final "
    "size. The limit is far above that, and far below what a start of order 1 leaves.",
    control="networks from the largest start",
)
LEAST = replace(SHARED, statistic="summed squared weights, over the minimum 2Σs", expected=1)
SAME_TASK = Criterion(
    statistic="relative spread of the behavioural similarity over seeds, from the largest start",
    tolerance=1e-3,
    reason="These networks must have learned the table, or their differences would show nothing. "
    "The limit is the same as for the hidden similarity.",
    control="the hidden similarity of the same networks",
)
SEEDS = 4
SIZES = ("small", "large")


def small_and_large(starts: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset]:
    """Return the runs from the smallest start, and from the largest."""
    return starts.sel(eps0=starts["eps0"].min()), starts.sel(eps0=starts["eps0"].max())


def _relative_norm(runs: xr.Dataset) -> xr.DataArray:
    return runs["final_weight_norm"] / (2 * runs["singular_value"].sum("mode", skipna=False))


def judge(starts: xr.Dataset) -> list[Check]:
    small, large = small_and_large(starts)
    return [
        SHARED.judge(small["hidden_similarity_spread"], large["hidden_similarity_spread"]),
        LEAST.judge(_relative_norm(small), _relative_norm(large)),
        SAME_TASK.judge(large["behavioural_similarity_spread"], large["hidden_similarity_spread"]),
    ]


def draw(starts: xr.Dataset) -> Iterator[Plot]:
    figure, grid = panels(2 * SEEDS, columns=SEEDS, height=1.5)
    for row, runs, size in zip(
        (grid[:SEEDS], grid[SEEDS:]), small_and_large(starts), SIZES, strict=True
    ):
        matrices = runs["hidden_similarity"].isel(seed=slice(SEEDS))
        matrices = matrices / abs(matrices).max(["item", "other_item"])
        for axes, matrix in zip(row, matrices, strict=False):
            image = draw_matrix(axes, matrix.values, limit=1)
            axes.set(title=f"seed {matrix['seed'].item()}", aspect="equal")
        row[0].set_ylabel(f"{size} start\nε₀ = {number_text(runs['eps0'].item())}")
        figure.colorbar(image, ax=row, label="HᵀH, scaled", pad=0.02, shrink=0.9, aspect=12)
    caption = (
        "The hidden similarity of eight items, in networks that have all learned the same table. "
        "From small weights (a–d), every seed finds the same tree. From large ones (e–h), each "
        "has a pattern of its own. Each matrix is divided by its largest entry."
    )
    yield Plot("c10_similarity", "Similarity from small and large starts", caption, figure)

    figure, (norm, spread) = panels(2, height=2.2)
    x, looks = starts["eps0"].values, {"hidden": Look.nth(0), "behavioural": Look.nth(1)}
    norm.axhline(1, color=INK)
    points(norm, x, _relative_norm(starts), look=Look.nth(2))
    for kind, look in looks.items():
        points(spread, x, starts[f"{kind}_similarity_spread"], look=look)
    for axes, text in ((norm, "summed squared weights / 2Σs"), (spread, "spread over seeds")):
        use_log(axes.xaxis)
        use_log(axes.yaxis)
        name_axis(axes.xaxis, starts["eps0"])
        axes.set_ylabel(text)
    handles = [look.handle(f"{kind} similarity") for kind, look in looks.items()]
    legend(figure, [Look.nth(2).handle("weights"), theory_handle("minimum"), *handles])
    caption = (
        f"{starts.sizes['seed']} networks on one table, at each start. (a) Their weights against "
        "the least that can compute the table. (b) How much their similarities differ: behaviour "
        "agrees to the integrator's error from every start, and hidden layers only from small ones."
    )
    yield Plot("c10_norm", "Small starts find the smallest weights", caption, figure)
