"""C3: a tree's broad distinctions are learned before its fine ones."""

import xarray as xr

from semdyn import theory
from semdyn.data import Layered
from semdyn.figures import Plot, legend, panels
from semdyn.figures.labels import tick_names
from semdyn.studies.claim import Check, Criterion
from semdyn.studies.drawing import draw_matrix, draw_over_time
from semdyn.studies.statistics import (
    LEVEL_VARIABLES,
    agreement,
    aligned_to_model,
    data_model,
    head_start,
    seed_mean,
    share_in_order,
    shuffle_items,
    trained_analyzers,
)
from semdyn.studies.sweeps import pick

TITLE = "Progressive differentiation"
STATEMENT = (
    "When features diffuse down a tree, the table's modes are the tree's branchings, and the "
    "broader ones are stronger. A deep network therefore learns broad distinctions before fine "
    "ones, level by level."
)
SWEEPS = ("tree", "levels")

ORDER = Criterion(
    statistic="share of the runs that learn the levels from the root down",
    expected=1,
    tolerance=0.05,
    reason="Neighbouring levels differ in strength by 22% or more, which is about four standard "
    "deviations of the sampling, so a swap should be rare.",
    control="shallow networks",
)
SEPARATE = Criterion(
    statistic="share of a level that is learned when the level above is half learned",
    tolerance=0.25,
    reason="It is 0 for separate stages and ½ for levels learned together. The limit is halfway.",
    control="shallow networks",
)
TIMES = Criterion(
    statistic="relative gap of a level's learning time to that of the tree's spectrum; worst level",
    tolerance=0.1,
    reason="With 400 features, a level's singular value scatters by up to 4% in a seed, and a "
    "random start shifts the time by 2%. The mean over seeds should stay within twice their sum.",
    control="shallow networks",
)
WAVELETS = Criterion(
    statistic="share of a trained analyzer that lies in its level's tree wavelets; worst mode",
    expected=1,
    tolerance=0.1,
    reason="Sampling leaks λλ′/N(λ − λ′)² into each mode of another level, about 0.06 in all.",
    control="the same networks with their items shuffled",
)
_LINEAR = {"activation": "linear"}


def _model(tree: xr.Dataset) -> Layered:
    keys = {name: tree[name].item() for name in ("flip", "n_features", "n_items")}
    model = data_model("tree", keys)
    assert isinstance(model, Layered)
    return model


def judge(tree: xr.Dataset, levels: xr.Dataset) -> list[Check]:
    by_level = pick(levels, LEVEL_VARIABLES, model="tree", **_LINEAR)
    root_first = levels["level"].values.tolist()
    order, ahead = share_in_order(by_level, root_first), head_start(by_level, root_first)

    runs, model = pick(tree, ["level_t_half", "behavioural_similarity"], **_LINEAR), _model(tree)
    s = model.level_spectrum()
    times = seed_mean(runs["level_t_half"]) / theory.time_between(2, s, runs["eps0"].item(), s / 2)
    gap = abs(times - 1).max("level", skipna=False)

    trained = trained_analyzers(runs["behavioural_similarity"].sel(depth=2).values)
    own, shuffled = (
        agreement(vectors, model).mean(axis=0).min()
        for vectors in (trained, shuffle_items(trained))
    )
    return [
        ORDER.judge_deep(order),
        SEPARATE.judge_deep(ahead),
        TIMES.judge_deep(gap),
        WAVELETS.judge(own, shuffled),
    ]


def draw(tree: xr.Dataset, _levels: xr.Dataset) -> list[Plot]:
    figure, grid = panels(4, height=2.3)
    variables = ["time", "level_strength", "level_strength_theory", "behavioural_similarity"]
    runs, model = pick(tree, variables, seed=[0], **_LINEAR), _model(tree)
    similarity = runs["behavioural_similarity"].sel(depth=2, seed=0) / model.shape[1]
    items = tick_names(similarity, "item")
    image = draw_matrix(grid[0], similarity.values, items, items)
    figure.colorbar(image, label="YᵀY per feature", pad=0.03)
    grid[0].set(title="learned similarity", xlabel="item", ylabel="item")

    vectors = aligned_to_model(trained_analyzers(similarity.values), model)
    mode_levels = [str(n) for n, basis in enumerate(model.level_analyzers()) for _ in basis.T]
    figure.colorbar(draw_matrix(grid[1], vectors.T, mode_levels, items), label="v", pad=0.03)
    grid[1].set(title="learned analyzers", xlabel="item", ylabel="the mode's level")

    deep_and_shallow = [runs.sel(depth=2), runs.sel(depth=1)]
    legend(figure, draw_over_time(grid[2:], deep_and_shallow, "level_strength", "level"))
    grid[2].set_title("deep")
    grid[3].set_title("shallow")
    caption = (
        "One table of 400 features that diffused down a 2 × 2 × 2 tree. (a) The similarity of a "
        "trained network's predictions, and (b) its eigenvectors, each of which splits one node. "
        "Within a level they are turned to face the tree's wavelets. (c) A deep network learns one "
        "level after another, and (d) a shallow one all together."
    )
    return [Plot("c03_differentiation", "A tree is learned from the root down", caption, figure)]
