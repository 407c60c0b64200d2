"""All measures at once, on every kind of network, against plain NumPy on the weights."""

import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from semdyn.measures import AUTOMATIC, EXTRAS, best_rank, core, resolution
from semdyn.measures import run as run_module
from semdyn.sweep.schema import HOMES

EVERYWHERE = [
    *("weights", "coupling", "levels", "typicality", "best_rank", "weight_norm"),
    *("similarity_structure", "errors", "sharpness"),
    {"illusions": {"threshold": 0.01, "ignore_offset": False}},
    {"predictions": {"items": [2, 4], "features": [4, 1]}},
    {"measured_coherence": {"items": [1, 2]}},
]
DEEP = ["representations", {"induction": {"item": 1, "feature": 4, "target": 0.8}}]
DECOUPLED = {"init": "decoupled", "eps0": 1e-3}
SAMPLED = {"model": "tree", "branching": "2x3", "n_features": 40, "scale": "per_feature"}
GD = {"algorithm": "gd", "learning_rate": 0.05, "t_max": 20}

# data, network, train, and how close each twin must be to its measurement; None where none holds.
CASES = {
    "decoupled": ({}, DECOUPLED, {}, 1e-5),
    "gaussian": ({}, {"eps0": 1e-24, "hidden": 16}, {}, 1e-3),
    "sampled": (SAMPLED, DECOUPLED, {}, 1e-5),
    "shallow": ({}, {"depth": 1, "eps0": 1e-9}, {}, 1e-5),
    "depth 3": ({}, {**DECOUPLED, "depth": 3}, {}, 1e-5),
    "depth 4": ({}, {**DECOUPLED, "depth": 4, "eps0": 0.05}, {}, 1e-5),
    "decay": ({}, DECOUPLED, {"weight_decay": 0.1}, 1e-5),
    "correlated": ({"input_correlation": 0.5}, DECOUPLED, {}, 1e-5),
    "null mode": ({"center": "features"}, DECOUPLED, {}, 1e-5),
    "narrow": ({}, {**DECOUPLED, "hidden": 2}, {}, 1e-5),
    "cut tie": ({}, {"eps0": 1e-24, "hidden": 3}, {}, 1e-3),
    "random depth 3": ({}, {"depth": 3, "eps0": 1e-2}, {"t_max": 20}, None),
    "decay at depth 3": ({}, {**DECOUPLED, "depth": 3}, {"weight_decay": 0.01}, None),
    "large start": ({}, {"init_std": 1}, {"t_max": 5}, None),
    "imbalance": ({}, {"imbalance": 0.5}, {}, None),
    "bias": ({}, {"bias": True}, {"t_max": 15}, None),
    "tanh": ({"input_correlation": 0.3}, {"activation": "tanh"}, {"t_max": 15}, None),
    "sigmoid": ({}, {"activation": "sigmoid", "output_activation": "sigmoid"}, GD, None),
    "relu sgd": (
        {},
        {"activation": "relu", "bias": True, "depth": 3, "init_std": 0.3},
        {**GD, "algorithm": "sgd"},
        None,
    ),
    "autoassociator": ({"autoassociate": True}, DECOUPLED, {}, 1e-5),
    "widths": ({}, {**DECOUPLED, "depth": 3, "hidden": {1: 6, 2: 4}}, {}, 1e-5),
    "frequencies": ({"frequency": {"oak": 0, "rose": 3}}, DECOUPLED, {"t_max": 15}, None),
    "held out": ({"holdout": 0.2}, {}, {"t_max": 15}, None),
    "context": (
        {"model": "table", "input_columns": ["2-5"], "context_columns": ["is", "can"]},
        {"depth": 3, "hidden": {1: 3, 2: 5}, "init_std": 0.3, "bias": True},
        GD,
        None,
    ),
    "balanced, momentum": ({}, {"init": "balanced"}, {**GD, "momentum": 0.5}, None),
    "cross-entropy, Adam": (
        {},
        {"output_activation": "sigmoid", "init_std": 0.1},
        {**GD, "objective": "cross_entropy", "optimizer": "adam"},
        None,
    ),
    "frozen": ({}, {"init_std": 0.1, "hidden": 30}, {"frozen": [1], "t_max": 30}, None),
    "relearning": ({}, {"hidden": 8}, {"t_max": 8}, None),
}
# The phases of a case, of which the last is looked at.
PHASES = {"relearning": {"first": {}, "again": {"lesion_weights": 0.4, "weight_noise": 0.1}}}
RELATIONS = """pattern,oak,cod,is,can,alive,green,wet,grow,swim
oak is,1,0,1,0,1,1,0,0,0
oak can,1,0,0,1,0,0,0,1,0
cod is,0,1,1,0,1,0,1,0,0
cod can,0,1,0,1,0,0,0,1,1
"""
# Twins that come from the model's parameters, or are a mean over seeds.
OF_THE_MODEL = ("singular_value", "level_singular_value", "effective_start")
# Each case compiles a network of its own. These few reach most branches of the measures.
QUICK = ("decoupled", "shallow", "correlated", "cut tie", "relu sgd")
PARAMS = [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in CASES]


@pytest.fixture(scope="module", params=PARAMS)
def case(request, train, tmp_path_factory):
    data, network, training, tolerance = CASES[request.param]
    extra = EVERYWHERE + DEEP * (network.get("depth") != 1)
    if data.get("model") == "table":
        folder = tmp_path_factory.mktemp("relations")
        (folder / "table.csv").write_text(RELATIONS)
        groups = "pattern,item\noak is,oak\noak can,oak\ncod is,cod\ncod can,cod\n"
        (folder / "groups.csv").write_text(groups)
        data = data | {"path": f"{folder}/table.csv", "groups_from": f"{folder}/groups.csv"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run_module, "CHUNK_SIZE", 2000)  # several chunks, as for a large table
        # Peaks are checked against the stored weights here. test_resolution.py looks between them.
        patch.setattr(resolution, "BEND", np.inf)
        patch.setattr(best_rank, "FLAT", np.inf)
        data = {"model": "four_items", **data}
        keys = {"data": data, "network": network, "train": training}
        run = train(*extra, **keys, phases=PHASES.get(request.param), snapshots=60, modes=4)
    return run.isel(phase=-1, missing_dims="ignore"), network, tolerance


def frequencies(run):
    return run.item_frequency.values if "item_frequency" in run else np.ones(run.sizes["item"])


def nonlinear(network):
    return bool({"activation", "output_activation", "bias"} & set(network))


def absent(run, network):
    """The measurements that have no meaning for a run, each for a reason."""
    depth, gaussian = network.get("depth", 2), network.get("init") != "decoupled"
    goal = run.singular_value.where(run.singular_value > 0)
    later, masked = "phase" in run.coords, "observed" in run
    reasons = {
        # One seed has nothing to agree with.
        "(hidden|behavioural)_similarity_(agreement|spread)": True,
        "illusion_.*(?<!count)": run.illusion_count == 0,
        "hidden_similarity(_error)?|squared_relation_error": depth == 1,
        "(minimum|excess)_weight_norm": nonlinear(network),
        "minimum_weight_norm": later or masked or "frozen" in run.coords,
        "(least_)?best_rank_distance|t_best_rank": masked,
        ".*coupling|effective_start|strength_gap|.*_alignment|hidden_similarity_error": masked,
        "(level_)?(singular_value|t_half)": masked,
        # The network is still on its way to each predictor, or stays there.
        "t_best_rank": not (run.best_rank_distance[-1] > run.least_best_rank_distance + 1e-6).any(),
        "effective_start": gaussian and depth > 2,
        "effective_start|strength_gap": later or network.get("init") == "balanced",
        "strength_gap": depth > 2 and (gaussian or "weight_decay" in run.coords),
        "t_tot|t_trans|transition_ratio": not (run.strength >= 0.99 * goal).any(),
        # Sigmoid units stay below 1, which bounds the drive of the feature that is taught 0.8.
        "new_item_projection": network.get("output_activation") == "sigmoid"
        and run.w2.sel(feature=4).clip(min=0).sum("unit").max() < np.log(0.8 / 0.2),
    }
    patterns = "|".join(pattern for pattern, holds in reasons.items() if holds)
    return {name for name in run if re.fullmatch(patterns, name)}


def test_every_measurement_has_a_value_unless_it_has_no_meaning(case):
    run, network, _ = case
    blank = {name for name in run if "_theory" not in name and run[name].isnull().all()}
    assert not blank - absent(run, network)


def test_twins_are_right_or_absent(case):
    run, network, tolerance = case
    names = [name.removesuffix("_theory") for name in run if name.endswith("_theory")]
    for name in sorted(set(names) - set(OF_THE_MODEL)):
        measured, twin = run[name].values, run[f"{name}_theory"].values
        known = ~np.isnan(twin)
        if tolerance is None:
            assert not known.any(), name
            continue
        # A flat minimum has no twin for its time.
        assert known.any() or name in {*absent(run, network), "t_best_rank"}, name
        limit = max(tolerance, 1e-3) if name == "level_t_half" else tolerance  # it is interpolated
        if name == "illusion_time":  # the highest snapshot of a flat peak
            assert np.all(np.abs(measured - twin)[known] < 1.01 * run.time.values[1])
            continue
        assert_allclose(measured[known], twin[known], rtol=limit, atol=limit, err_msg=name)


def test_predictions_and_loss(case, forward):
    run, network, _ = case
    predictions, truth = forward(run, **network)[1], run.table.values.T
    counted = run.observed.values.T if "observed" in run else 1
    errors = np.sum(counted * (predictions - truth) ** 2, axis=1) / 2
    assert_allclose(run.item_error, errors, atol=1e-12)
    if "objective" not in run.coords:
        assert_allclose(run.loss, errors @ frequencies(run), atol=1e-12)
    assert_allclose(run.prediction, predictions[:, [3, 0], [1, 3]], atol=1e-12)
    assert_allclose(run.true_value, truth[[3, 0], [1, 3]])


def test_coupling(case, forward):
    run, network, _ = case
    if "observed" in run:
        assert run.coupling.isnull().all()
        return
    inputs = run.inputs.values if "inputs" in run else np.eye(run.sizes["item"])
    u, s, vt = np.linalg.svd(run.table.values.T * frequencies(run) @ inputs, full_matrices=False)
    u, s, vt = u[:, s > 1e-9], s[s > 1e-9], vt[s > 1e-9]
    block = u.T @ forward(run, **network)[1] @ np.linalg.pinv(inputs.T) @ vt.T
    squares = (block * ~np.isclose(s, s[:, None])) ** 2
    assert_allclose(run.coupling, np.sqrt(squares.sum((1, 2))), atol=1e-12)
    first = np.sqrt(squares[:, 0].sum(1) + squares[:, :, 0].sum(1))
    assert_allclose(run.peak_mode_coupling[0], first.max(), atol=1e-12)


def test_illusions(case, forward):
    run, network, _ = case
    error = forward(run, **network)[1] - run.table.values.T
    sizes = np.zeros(error.shape[1:])
    for one_way in (np.maximum(error, 0), np.maximum(-error, 0)):
        for peak in range(1, len(error) - 1):
            base = np.maximum(one_way[:peak].min(0), one_way[peak + 1 :].min(0))
            sizes = np.maximum(sizes, one_way[peak] - base)
    counted = np.sort(sizes[sizes >= 0.01 * np.abs(run.table.values).max()])[::-1]
    assert run.illusion_count == len(counted)
    assert_allclose(run.largest_illusion, sizes.max(), atol=1e-12)
    found = run.dropna("illusion", subset=["illusion_size"])
    assert_allclose(found.illusion_size, counted[:8])
    pairs = (found[f"illusion_{side}"].values.astype(int) - 1 for side in ("feature", "item"))
    assert_allclose(found.illusion_size, sizes[tuple(pairs)])


def test_best_rank(case, forward):
    run, network, _ = case
    if "observed" in run:
        assert run.best_rank_distance.isnull().all()
        return
    roots, fit = np.sqrt(frequencies(run)), run.table.values
    if "context" in run:
        inputs = np.hstack([run.inputs, run.context])
        fit = inputs @ np.linalg.lstsq(inputs, fit)[0]
    u, s, vt = np.linalg.svd(fit.T * roots)
    best = s[0] * np.outer(u[:, 0], vt[0])
    distance = np.linalg.norm(forward(run, **network)[1] * roots - best, axis=(1, 2)) / s[0]
    assert_allclose(run.best_rank_distance.sel(mode=1), distance, atol=1e-7)
    assert_allclose(run.least_best_rank_distance.sel(mode=1), distance.min(), atol=1e-7)
    passed = distance[-1] > distance.min() + 1e-6
    assert_allclose(run.t_best_rank[0], run.time[distance.argmin()] if passed else np.nan)


def test_weight_norm(case):
    run, network, _ = case
    first = "w_input" if "inputs" in run else "w1"
    names = ["w2"] if network.get("depth") == 1 else [first, "w_inner", "w_context", "w2"]
    squares = [
        (run[name].fillna(0).values ** 2).reshape(60, -1).sum(1) for name in names if name in run
    ]
    assert_allclose(run.weight_norm, sum(squares))
    linear = not nonlinear(network)
    assert run.excess_weight_norm > -1e-9 if linear else np.isnan(run.minimum_weight_norm)


def test_similarities_and_representations(case, forward):
    run, network, _ = case
    hidden, predictions = forward(run, **network)
    inner, outer = hidden[0][-1].T @ hidden[0][-1], predictions[-1].T @ predictions[-1]
    assert_allclose(run.behavioural_similarity, outer, atol=1e-12)
    if network.get("depth") == 1:
        assert run.hidden_similarity.isnull().all()
        return
    assert_allclose(run.hidden_similarity, inner, atol=1e-12)
    error = np.linalg.norm(inner @ inner - outer) / np.linalg.norm(outer)
    assert_allclose(run.squared_relation_error, error, atol=1e-12)
    assert_allclose(run.representation.dropna("unit"), hidden[0], atol=1e-12)


def test_a_new_feature_spreads_by_hidden_overlap(case, forward):
    run, network, _ = case
    if network.get("depth") == 1:
        assert "new_feature_projection" not in run
        return
    hidden = forward(run, **network)[0][-1]
    overlaps = np.einsum("tu,tui->ti", hidden[:, :, 0], hidden)
    assert_allclose(run.new_feature_projection, 0.8 * overlaps / overlaps[:, :1], atol=1e-9)


def test_names_are_distinct():
    variables = [*core.VARIABLES.items()]
    for measure in (*AUTOMATIC, *EXTRAS.values()):
        variables += measure.variables.items()
    names = [name for name, _ in variables]
    dims = {dim for _, variable in variables for dim in variable.dims}
    assert len(set(names)) == len(names)
    assert not dims & set(names)
    assert not {*dims, *names} & {*HOMES, "method", "tolerance", "drop", "indexers"}


def test_importing_the_measures_loads_nothing_heavy():
    code = "import sys, semdyn.measures; print(*{'torch', 'xarray', 'scipy'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()
