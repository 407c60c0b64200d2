"""The measures that need no asking for, and the weights, on trained networks."""

import numpy as np
import pytest
import realdata
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import semdyn

DECOUPLED = {"init": "decoupled"}
OVERLAPS = {"item": [0, 0.538, 0.704, 0.829], "feature": [0, 0.459, 0.625, 0.766]}
TIMES = ("t_half", "t_trans", "t_tot", "transition_ratio")


def test_transition_ratios(train, table):
    starts = [1e-4, 1e-8, 1e-16, 1e-64, 1e-100]
    network = {**DECOUPLED, "depth": [2, 1], "eps0": starts}
    runs = train(data=table(np.diag([3, 1])), network=network).sel(mode=2)
    deep = [0.665701, 0.399301, 0.221791, 0.060478, np.log(99**2) / np.log(99e100)]
    shallow = [0.997839, *[0.997818] * 4]
    assert_allclose(runs.transition_ratio, [deep, shallow], rtol=0, atol=1e-6)
    assert_allclose(runs.transition_ratio_theory, [deep, shallow], rtol=0, atol=1e-6)


def test_gaps_between_close_modes(train, table):
    # The cutoff is a share of s, so an absolute 1e-8 takes one cutoff for each mode.
    runs = train(
        data=table(np.diag([1, 0.95])),
        network={**DECOUPLED, "eps0": 1e-8},
        train={"rtol": 1e-13},
        cutoff=[0.01, 1e-8, 1e-8 / 0.95],
    )
    t_tot, t_half = runs.t_tot.values, runs.t_half.values
    assert round(t_tot[2, 1] - t_tot[1, 0], 4) == 0.9155
    assert t_half[0, 1] - t_half[0, 0] == pytest.approx(0.9155 / 2, abs=5e-5)
    assert round(t_tot[0, 1] - t_tot[0, 0], 3) == 0.579


@pytest.mark.parametrize(
    ("depth", "decay", "correlation"),
    [(3, 0, 0), (2, 0.005, 0), (2, 1.2, 0), (1, 0.005, 0), (2, 0, 0.5), (3, 0, 0.5)],
)
def test_strengths_and_twins_solve_the_equation_of_a_mode(train, depth, decay, correlation):
    run = train(
        data={"model": "four_items", "input_correlation": correlation},
        network={**DECOUPLED, "depth": depth, "eps0": 1e-3},
        train={"weight_decay": decay},
    )
    squares = np.array([7, 3, 1, 1])
    gain = 1 - correlation + correlation * squares / 3
    s, time = np.sqrt(squares * gain), run.time.values
    expected = solve_ivp(
        lambda _, a: depth * (np.abs(a) ** (2 - 2 / depth) * (s - gain * a) - decay * a),
        (0, time[-1]),
        np.full(4, 1e-3),
        "DOP853",
        time,
        rtol=1e-11,
        atol=1e-14,
    ).y.T
    loss = np.sum((np.sqrt(squares) - np.sqrt(gain) * expected) ** 2, axis=1) / 2
    for suffix in ("", "_theory"):
        assert_allclose(run[f"singular_value{suffix}"], s)
        assert_allclose(run[f"strength{suffix}"], expected, atol=1e-6)
        assert_allclose(run[f"loss{suffix}"], loss, atol=1e-6)
    assert np.isfinite(run.t_half[0])
    for name in TIMES:
        assert_allclose(run[name], run[f"{name}_theory"], rtol=1e-5)


def test_null_modes_have_no_times(train):
    run = train(data={"model": "four_items", "center": "features"}, modes=4)
    assert_allclose(run.singular_value, [3**0.5, 1, 1, 0])
    assert run.converged
    for name in TIMES:
        for variable in (run[name], run[f"{name}_theory"]):
            assert variable.isnull().values.tolist() == [False] * 3 + [True]


def test_a_run_cut_short_has_not_converged(train):
    runs = train(train={"t_max": [5, 20]})
    assert runs.converged.values.tolist() == [False, True]


@pytest.mark.slow
def test_close_modes_of_the_living_things_swap_in_a_quarter_of_seeds(train):
    path = realdata.path("rumelhart/Rumelhart_livingthings.csv")
    columns = {"item_column": "Item", "feature_column": "Attribute"}
    data = {"model": "table", "path": str(path), "layout": "long", **columns}
    network = {"hidden": 16, "init_std": 1e-6}  # larger starts swap more often
    runs = train(data=data, network=network, train={"t_max": 7}, seeds=200, modes=4, snapshots=2)
    assert_allclose(runs.singular_value[0, 2:], [3.044, 3.003], atol=5e-4)
    assert runs.t_tot.notnull().all()
    swapped = runs.t_half.diff("mode") < 0
    assert not swapped.sel(mode=2).any()
    assert abs(swapped.sel(mode=4).mean() - 0.25) < 0.09  # three standard errors


@pytest.mark.parametrize(
    ("network", "training", "coherences"),
    [({"hidden": 4}, {"t_max": 100}, [0.25, 2, 3, 5]), ({}, {}, [0.25, 2])],
    ids=["given", "auto"],
)
@pytest.mark.slow
def test_trained_overlaps_follow_the_theory(train, network, training, coherences):
    data = {"model": "planted", "n_items": 400, "n_features": 640, "coherence": coherences}
    mean = train(data=data, network=network, train=training, seeds=6, snapshots=2).mean("seed")
    for side, expected in OVERLAPS.items():
        assert_allclose(mean[f"{side}_overlap_theory"], expected[: len(coherences)], atol=5e-4)
        assert_allclose(mean[f"{side}_overlap"], expected[: len(coherences)], atol=0.05)


@pytest.mark.parametrize("network", [{}, {"activation": "tanh", "bias": True}])
def test_overlap_is_that_of_the_trained_map(train, forward, network):
    data = {"model": "planted", "n_items": 36, "n_features": 49, "coherence": 5}
    network = {**network, "hidden": 3}
    run = train("weights", data=data, network=network, train={"t_max": 1}, snapshots=2)
    trained = forward(run, **network)[1][-1]
    for suffix, matrix in ("", trained), ("_svd", run.table.values.T):
        u, _, vt = np.linalg.svd(matrix)
        assert_allclose(run[f"item_overlap{suffix}"], vt[0, :12].sum() ** 2 / 12)
        assert_allclose(run[f"feature_overlap{suffix}"], u[:14, 0].sum() ** 2 / 14)
    assert abs(run.item_overlap - run.item_overlap_svd) > 0.1


def test_under_decay_a_deep_mode_is_best_at_zero_if_it_costs_more_than_it_explains():
    runs = semdyn.simulate(
        {
            "data": {"model": "four_items"},
            "network": {"init": "decoupled", "depth": 3, "eps0": [0.05, 0.5]},
            "train": {"weight_decay": 0.44, "t_max": 300},
            "record": {"extra": ["weight_norm"], "snapshots": 3},
        }
    ).squeeze("seed")
    objective = runs.final_loss + 0.22 * runs.weight_norm.isel(snapshot=-1)
    assert objective[0] < objective[1] - 0.05
    assert runs.converged.values.tolist() == [1, 0]
