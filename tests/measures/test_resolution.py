"""Peaks, minima and crossings are the run's own, wherever its snapshots fall."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from semdyn.measures import resolution

MEASURES = "levels", "illusions", "best_rank", "coupling"
CASES = {
    "flow": ({}, {}),
    "sgd": ({"activation": "tanh"}, {"algorithm": "sgd", "learning_rate": 0.02}),
}


@pytest.mark.parametrize("name", CASES)
def test_coarse_snapshots_give_what_dense_ones_do(train, name, monkeypatch):
    network, training = CASES[name]
    with monkeypatch.context() as patch:
        patch.setattr(resolution, "MAX_REPETITIONS", 0)  # so these are its snapshots alone
        dense = train(*MEASURES, network=network, train=training | {"t_max": 20}, snapshots=1001)
    runs = train(*MEASURES, network=network, train=training | {"t_max": [20, 400, 5000]})
    for run in (runs.sel(t_max=t_max) for t_max in runs.t_max):
        assert run.sizes["snapshot"] == 100
        assert run.illusion_count == dense.illusion_count > 0
        for variable, tolerance in {
            "level_t_half": {"rtol": 0.003},
            "illusion_size": {"atol": 0.01},
            "illusion_duration": {"rtol": 0.05},
            "least_best_rank_distance": {"atol": 0.01},
            "peak_coupling": {"rtol": 0.03},
        }.items():
            found, expected = (np.sort(each[variable].values, None) for each in (run, dense))
            assert_allclose(found, expected, equal_nan=False, err_msg=variable, **tolerance)
        assert_allclose(run.t_best_rank[:2], dense.t_best_rank[:2], rtol=0.05, equal_nan=False)


def test_two_snapshots_find_the_salmons_illusion(train):
    extra = {"illusions": {"strongest": 28}}
    run = train(extra, "levels", network={"init": "decoupled"}, train={"t_max": 300}, snapshots=2)
    (salmon,) = np.flatnonzero((run.illusion_item == 2) & (run.illusion_feature == 4))
    assert_allclose(run.illusion_prediction[salmon], 0.47809, atol=0.01)
    assert_allclose(run.illusion_time[salmon], 5.13, rtol=0.05)
    s = np.sqrt([7, 3, 1])
    assert_allclose(run.level_t_half, np.log(s / 1e-6 - 1) / (2 * s), rtol=1e-6)


def test_a_level_that_is_learned_in_steps_is_timed_at_the_right_one(train):
    keys = {"data": {"model": "tree"}, "network": {"depth": 3}, "seeds": 2}
    usual, dense = (train("levels", **keys, snapshots=count) for count in (100, 3000))
    assert_allclose(usual.level_t_half, dense.level_t_half, rtol=0.01, equal_nan=False)


def test_what_cannot_be_resolved_is_nan(train, monkeypatch):
    monkeypatch.setattr(resolution, "MAX_REPETITIONS", 0)
    run = train(*MEASURES, train={"t_max": 2000})
    for name in "level_t_half", "illusion_count", "least_best_rank_distance", "peak_coupling":
        assert run[name].isnull().all(), name
    assert run.level_strength.notnull().all()
