"""Coupling, levels, ranks, norms and hidden paths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import pdist, squareform

from semdyn.errors import InputError

DECOUPLED = {"init": "decoupled"}
EXACT = {"n_features": "inf", "scale": "per_feature"}
S = np.sqrt([7, 3, 1, 1])


def test_the_gap_to_the_sigmoid_closes_with_the_start(train):
    network = {"hidden": 16, "init_std": [1e-2, 1e-4, 1e-6, 1e-9]}
    runs = train("coupling", network=network, train={"rtol": 1e-12, "t_max": 30}, seeds=8)
    gaps = runs.strength_gap.sel(mode=1).median("seed").values
    assert np.all(gaps[:3] < [6e-3, 2e-4, 9e-6])
    # When mode 1 rises, mode 2 has the strength σ^(2 − 2s₂/s₁), and shares a direction with it.
    slopes = np.diff(np.log(gaps)) / np.diff(np.log(network["init_std"]))
    assert_allclose(slopes[1:], 2 * (1 - S[1] / S[0]), atol=0.02)
    assert (runs.peak_coupling.diff("init_std") < 0).all()


@pytest.mark.slow
def test_effective_starts_and_their_gap(train):
    runs = train("coupling", network={"hidden": 6}, train={"t_max": 0}, seeds=200, snapshots=2)
    run = train("coupling", "weights", network={"hidden": 6}, snapshots=1000)
    u, _, vt = np.linalg.svd(run.table.values.T)
    first, second = ((run.w1.values[0] @ vt[n] + u[:, n] @ run.w2.values[0]) / 2 for n in (0, 1))
    second -= first * (first @ second) / (first @ first)
    start = np.array([first @ first, second @ second])
    assert_allclose(run.effective_start[:2], start)
    curve = S[:2] / (1 + (S[:2] / start - 1) * np.exp(-2 * S[:2] * run.time.values[:, None]))
    assert_allclose(
        run.strength_gap[:2], np.abs(run.strength[:, :2] - curve).max("snapshot") / S[:2]
    )
    assert_allclose(run.effective_start_theory, [1e-6, 5e-6 / 6, np.nan, np.nan])
    assert_allclose(runs.effective_start.mean("seed")[:2], [1e-6, 5e-6 / 6], rtol=0.13)


@pytest.mark.parametrize(
    ("branching", "eigenvalues"),
    [("2x2x2", [2.4408, 1.4996, 1.0098, 0.51]), ("2x3x2", [3.156, 1.745, 1.010, 0.510])],
)
def test_a_tree_is_learned_from_the_root_down(train, branching, eigenvalues):
    data = {"model": "tree", "branching": branching, **EXACT}
    run = train("levels", data=data, network=DECOUPLED, modes=1, train={"t_max": 20})
    s = run.level_singular_value.values
    assert run.level.values.tolist() == [0, 1, 2, 3]
    assert_allclose(s**2, eigenvalues, atol=5e-4)
    assert_allclose(run.level_singular_value_theory, s)
    assert_allclose(run.level_t_half, np.log(s / 1e-6 - 1) / (2 * s), rtol=1e-6)
    assert_allclose(run.level_t_half_theory, np.log(s / 1e-6 - 1) / (2 * s), rtol=1e-10)


def test_the_basic_level_is_learned_first_from_sampled_features(train):
    data = {"model": "hierarchy", "similarity": {0: 0.3, 1: 0.1, 2: 0.6}, "n_features": 4000}
    runs = train("levels", data={**data, "scale": "per_feature"}, seeds=4)
    assert_allclose(runs.level_singular_value.sel(level=[2, 1]).mean("seed") ** 2, [1.4, 0.6], 0.05)
    assert (runs.level_t_half.sel(level=2) < runs.level_t_half.sel(level=1)).all()
    assert_allclose(runs.level_strength.isel(snapshot=-1), runs.level_singular_value, rtol=1e-3)


def test_a_level_s_strength_is_the_mean_of_its_modes(train):
    data = {"model": "four_items", "input_correlation": 0.4}
    run = train("levels", data=data, network={"eps0": 1e-12})
    strength = run.strength.values
    expected = np.column_stack([strength[:, :2], strength[:, 2:].mean(1)])
    assert_allclose(run.level_strength, expected, atol=1e-8)
    assert_allclose(run.level_t_half[:2], run.t_half[:2], rtol=1e-4)


def test_levels_that_are_absent_or_unlearned_have_no_time(train):
    run = train("levels", data={"model": "four_items", "center": "features"}, train={"t_max": 5.5})
    assert run.level_t_half.isnull().values.tolist() == [True, False, True]
    assert run.level_t_half_theory.isnull().values.tolist() == [True, False, True]
    with pytest.raises(InputError, match="needs a model with levels"):
        train("levels", data={"model": "ring"})


def test_only_a_deep_network_passes_the_best_predictors(train):
    runs = train("best_rank", network={**DECOUPLED, "depth": [2, 1], "eps0": 1e-30})
    deep, shallow = runs.least_best_rank_distance.values
    assert np.all(deep[[0, 1, 3]] < 1e-3)
    assert np.all(shallow[:2] > 0.3)
    times, halves = runs.t_best_rank.sel(depth=2).values, runs.t_half.sel(depth=2).values
    assert halves[0] < times[0] < halves[1] < times[1] < halves[2]


def test_any_part_of_a_tied_block_is_a_best_predictor(train):
    runs = train("best_rank", network={"hidden": 3}, train={"t_max": 40}, seeds=3)
    assert runs.least_best_rank_distance.sel(mode=3).max() < 1e-6


@pytest.mark.parametrize(
    ("network", "least"),
    [({"eps0": 1e-9}, 12.7556), ({**DECOUPLED, "depth": 3, "eps0": 0.01}, 3 * sum(S ** (2 / 3)))],
)
def test_small_starts_end_at_the_minimum_norm(train, network, least):
    run = train("weight_norm", network=network, train={"t_max": 30}, snapshots=2)
    for name in ("final_weight_norm", "final_weight_norm_theory", "minimum_weight_norm"):
        assert round(float(run[name]), 4) == round(least, 4)
    assert abs(run.excess_weight_norm) < 1e-6


def test_a_large_start_stays_above_the_minimum_norm(train):
    run = train("weight_norm", network={"init_std": 1}, train={"t_max": 20}, snapshots=2)
    assert run.excess_weight_norm > 10
    assert_allclose(run.excess_weight_norm, run.final_weight_norm - 2 * S.sum(), rtol=1e-6)


def test_the_minimum_norm_allows_for_width_and_inputs(train):
    data = {"model": "four_items", "input_correlation": 0.5}
    network = {"hidden": 2, "eps0": 1e-12}
    run = train("weight_norm", data=data, network=network, train={"t_max": 60})
    expected = 2 * np.sum((S / np.sqrt(0.5 + 0.5 * S**2 / 3))[:2])
    assert_allclose([run.minimum_weight_norm, run.final_weight_norm], expected, rtol=1e-6)


@pytest.mark.parametrize("activation", ["linear", "tanh"])
def test_paths_are_the_classical_scaling_of_all_snapshots(train, activation):
    extra = {"representations": {"dimensions": 3}}
    run = train(extra, network={"activation": activation}, train={"t_max": 12}, snapshots=15)
    points = run.representation.transpose("snapshot", "item", "unit").values.reshape(60, -1)
    centring = np.eye(60) - 1 / 60
    values, vectors = np.linalg.eigh(-centring @ squareform(pdist(points)) ** 2 @ centring / 2)
    expected = (vectors[:, -3:] * np.sqrt(values[-3:]))[:, ::-1] * np.sign(vectors[-4, :-4:-1])
    assert_allclose(run.mds_path.values.reshape(60, 3), expected, atol=1e-9)
    assert_allclose(run.mds_share, values[:-4:-1] / values.sum())


def test_hidden_layers_hold_powers_of_the_strengths(train):
    extra = {"representations": {"layer": 2, "dimensions": 9}}
    runs = train(extra, "weights", network={**DECOUPLED, "depth": [2, 3], "eps0": 1e-2})
    assert runs.mds_path.sel(depth=2).isnull().all()
    run = runs.sel(depth=3)
    expected = np.linalg.svd(run.table.values)[0] * run.final_strength.values ** (2 / 3)
    hidden = run.representation.values[-1].T
    expected = np.pad(expected, [(0, 0), (0, 4)])
    assert_allclose(hidden @ orthogonal_procrustes(hidden, expected)[0], expected, atol=1e-9)
    assert not run.mds_path.sel(mds_axis=slice(5, None)).any()


def test_inputs_that_mix_the_modes_lead_to_reduced_rank_regression(train, tmp_path):
    rng = np.random.default_rng(0)
    inputs, targets = rng.normal(size=(9, 5)), rng.normal(size=(9, 6))
    np.savetxt(tmp_path / "table.csv", np.hstack([inputs, targets]), delimiter=",")
    data = {"model": "table", "path": str(tmp_path / "table.csv"), "header": False}
    run = train(
        *("best_rank", "typicality", "weight_norm"),
        data={**data, "input_columns": ["1-5"]},
        network={"hidden": 2, "eps0": 1e-9},
        train={"t_max": 30},
        modes=6,
    )
    regression = np.linalg.lstsq(inputs, targets)[0]
    top = np.linalg.svd(inputs @ regression)[2][:2]
    assert_allclose(np.abs(run.prototype.values[:2] @ top.T), np.eye(2), atol=1e-5)
    assert_allclose(run.typicality_alignment, [1, 1, *[np.nan] * 4], atol=1e-6)
    assert_allclose(run.minimum_weight_norm, 2 * np.linalg.norm(regression @ top.T, "nuc"))
    assert run.least_best_rank_distance.sel(mode=2) < 1e-5
    assert np.isnan(run.least_best_rank_distance.sel(mode=6))
    assert run.best_rank_distance_theory.isnull().all() and run.typicality_theory.isnull().all()
