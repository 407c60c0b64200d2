"""C8: one network learns representations that mirror whichever form its world has."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from semdyn import theory
from semdyn.arrays import Array
from semdyn.data import Model
from semdyn.figures import Look, Plot, legend, theory_handle
from semdyn.figures.style import INK, WIDTH
from semdyn.studies.claim import Check, Criterion
from semdyn.studies.drawing import draw_matrix
from semdyn.studies.statistics import (
    agreement,
    aligned_to_model,
    data_model,
    shuffle_items,
    trained_analyzers,
)

TITLE = "Structural forms"
STATEMENT = (
    "With no form built in, the same network learns hidden representations that mirror the "
    "structure behind its features: blocks for clusters, wavelets for a tree, and waves for a "
    "ring, a chain, a grid or an ordering, with further dimensions for groups that cut across."
)
SWEEPS = ("forms",)

GEOMETRY = Criterion(
    statistic="relative gap between the hidden similarity and its form's V S Vᵀ; mean of seeds",
    tolerance=0.05,
    reason="Sampling N features for P items leaves a gap of up to about √(P/4N), which is 0.032.",
    control="the same networks against each of the other forms",
)
ANALYZERS = Criterion(
    statistic="share of the trained analyzers that lies in the form's own, of the same strength",
    expected=1,
    tolerance=0.05,
    reason="Modes within 10% count as one. Sampling leaks at most 0.007 into each other mode, and "
    "only a few are that near.",
    control="the same networks with their items shuffled",
)
TITLES = {"graph_tree": "tree", "crosscut": "cross-cutting"}
SHOWN_MODES = 6


def _models(sweep: xr.Dataset) -> dict[str, Model]:
    keys = {name: sweep[name].item() for name in ("n_items", "n_features", "scale")}
    return {name: data_model(name, keys) for name in sweep["model"].values.tolist()}


def _normalised(matrices: Array) -> Array:
    return np.asarray(matrices / np.linalg.norm(matrices, axis=(-2, -1), keepdims=True))


def judge(sweep: xr.Dataset) -> list[Check]:
    models, hidden = list(_models(sweep).values()), sweep["hidden_similarity"].values
    expected = np.array([theory.hidden_similarity(m.analyzers(), m.spectrum()) for m in models])
    # At unit size, so that two forms cannot be told apart by their scale alone.
    difference = _normalised(hidden)[:, None] - _normalised(expected)[:, None]
    gaps = np.linalg.norm(difference, axis=(-2, -1)).mean(axis=-1)  # (trained on, compared with)
    own = np.eye(len(models), dtype=bool)
    trained = trained_analyzers(hidden)
    matched, shuffled = (
        [agreement(v, model).mean() for v, model in zip(vectors, models, strict=True)]
        for vectors in (trained, shuffle_items(trained))
    )
    return [GEOMETRY.judge(gaps[own], gaps[~own]), ANALYZERS.judge(matched, shuffled)]


def draw(sweep: xr.Dataset) -> list[Plot]:
    models = _models(sweep)
    figure = Figure(figsize=(WIDTH, 4.3), layout="constrained")
    grid = figure.subplots(4, len(models))
    figure.set_layout_engine("constrained", w_pad=0.02, h_pad=0.03, wspace=0.02)
    for column, (name, model) in zip(grid.T, models.items(), strict=True):
        similarity, waves, layout, spectrum = column
        run = sweep.sel(model=name).isel(seed=0)
        hidden, s = run["hidden_similarity"].values, run["final_strength"].values
        vectors = aligned_to_model(trained_analyzers(hidden), model)
        between = np.abs(hidden[~np.eye(len(hidden), dtype=bool)]).max()
        draw_matrix(similarity, hidden, limit=1.3 * between)
        similarity.set_title(TITLES.get(name, name))
        draw_matrix(waves, vectors[:, :SHOWN_MODES].T)

        x, y = (vectors * np.sqrt(s))[:, 1:3].T
        layout.scatter(x, y, c=np.arange(len(x)), s=11, linewidths=0)
        layout.set(xticks=[], yticks=[])
        layout.set_aspect("equal", adjustable="datalim")
        layout.margins(0.15)
        layout.spines[:].set_visible(True)

        modes, top = np.arange(1, len(s) + 1), model.spectrum()[0]
        spectrum.plot(modes, model.spectrum() / top, color=INK, linewidth=0.7)
        spectrum.plot(modes, s / top, **Look.nth(0).markers(dense=True))
        spectrum.set(ylim=(0, 1.08), yticks=[0, 1], xticks=[1, len(s)], xlabel="mode")
        spectrum.tick_params(labelleft=spectrum is grid[3, 0])
    rows = ("hidden\nsimilarity", f"analyzers\n1 to {SHOWN_MODES}", "items on\nmodes 2 and 3")
    for axes, text in zip(grid[:, 0], (*rows, "strength\nover s₁"), strict=True):
        axes.set_ylabel(text)
    legend(figure, [Look.nth(0).handle("trained network"), theory_handle()])
    caption = (
        f"One trained network for each form, on {sweep['n_items'].item()} items and "
        f"{sweep['n_features'].item():,} sampled features. From the top: the items' hidden "
        "similarity (red is positive); its leading eigenvectors, one to a row, with tied ones "
        "turned to face the form's; the items' hidden coordinates on two modes, coloured in the "
        "table's order; and the modes' strengths against the form's spectrum."
    )
    return [Plot("c08_forms", "A gallery of structural forms", caption, figure)]
