"""`converged` says that a run is at the optimum that its network can reach, and no sooner."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import semdyn

FOUR = {"model": "four_items"}
# The mode that rises first has s = 4.5 and removes 1.125; the other has s = 2 and removes 2.
SADDLE = [[3, 0, 1.5, 0], [0, 1, 0, 2]]
PATTERNS = {"input_columns": ["1-2"]}


def test_a_bottleneck_has_not_converged_on_the_mode_that_rose_first(train, table):
    keys = {"data": table(SADDLE) | PATTERNS, "network": {"hidden": 1, "eps0": 1e-8}}
    for t_max, loss in (5, 2), (60, 1.125), ("auto", 1.125):
        run = train(**keys, train={"t_max": t_max})
        assert run.final_loss == pytest.approx(loss, abs=1e-3)
        assert run.converged == (loss < 2)
        assert np.isnan(run.final_loss_theory)


def test_modes_that_are_not_recorded_must_be_learned_too(train, table):
    """Even those that a tolerance of 1% on the strongest would hide."""
    keys = {"data": table(np.diag([300, 2, 1, 0.5])), "network": {"hidden": 4}, "modes": 1}
    runs = train(**keys, train={"t_max": [0.2, 10, 60]})
    assert runs.t_tot.notnull().all()
    assert runs.converged.values.tolist() == [False, False, True]


def test_a_large_mean_does_not_hide_that_items_are_not_told_apart(train, table):
    data = table(100 + np.eye(4)) | {"holdout": 0.1}
    runs = train(data=data, network={"hidden": 4}, train={"t_max": [0.2, 30]})
    assert runs.final_loss[0] > 0.5
    assert runs.converged.values.tolist() == [False, True]


def test_t_max_waits_for_the_modes_that_a_measure_reads(train):
    keys = {"data": {"model": "hierarchy", "n_items": 16}, "modes": 2, "network": {"hidden": 16}}
    plain, searched = train(**keys), train("illusions", **keys)
    assert not plain.converged and searched.converged
    assert searched.t_max > 2 * plain.t_max


def test_that_wait_is_bounded_and_the_snapshots_still_show_the_recorded_modes(train):
    keys = {"data": {"model": "teacher", "n_items": 12, "n_features": 12}, "modes": 2}
    plain, longer = (train(*extra, **keys, network={"hidden": 12}) for extra in ([], ["errors"]))
    assert longer.t_max == 10 * plain.t_max
    assert longer.test_loss.min() < 1.05 * plain.least_test_loss
    assert np.ptp(np.diff(train("errors", **keys, spacing="linear").time)) < 1e-9


def test_strengths_in_place_are_not_enough(train, table, tmp_path):
    """Both starts have the right strengths: one has a tied block turned, and one a stray weight."""
    starts = {"turned": [[0, 1], [1, 0], [0, 0]], "stray": [[1, 0], [0, 1], [1, 0]]}
    for name, w1 in starts.items():
        np.savez(tmp_path / name, w1=w1)
    network = {"init": [str(tmp_path / f"{name}.npz") for name in starts]}
    runs = train(data=table(np.eye(2, 3)), network=network, train={"t_max": [0, 10]})
    assert_allclose(runs.final_strength.sel(t_max=0), 1)
    assert runs.converged.values.tolist() == [[False, True]] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "network", "training"),
    [
        ({}, {"hidden": 1, "bias": True}, {}),
        ({}, {"hidden": 2, "init_std": 1, "activation": "tanh"}, {"frozen": [1]}),
        ({}, {"hidden": 2, "init_std": 1}, {"frozen": [2]}),
        ({"zipf": 1}, {"hidden": 4}, {"weight_decay": 0.2}),
        ({"zipf": 1}, {"depth": 1}, {"weight_decay": 0.2}),
    ],
    ids=str,
)
def test_an_optimum_with_some_error_left_counts(train, data, network, training):
    runs = train(data=FOUR | data, network=network, train={"t_max": [1, 300, 600], **training})
    assert runs.final_loss[1] == pytest.approx(runs.final_loss[2])
    assert runs.final_loss[2] > 0.1
    assert runs.converged.values.tolist() == [False, True, True]


def test_descent_just_past_the_edge_of_stability_ends_in_a_cycle_of_two(path):
    run = semdyn.simulate(
        data=FOUR,
        network={"init": "decoupled", "hidden": 4},
        train={"algorithm": "gd", "relative_rate": 1.1, "allow_unstable": True, "epochs": 200},
        record={"snapshots": 201},
    ).isel(seed=0)
    assert (run.status, run.converged) == (0, False)
    cycle = run.strength.sel(mode=1).values[-20:].reshape(-1, 2)
    assert_allclose(np.sort(cycle), [[1.755441, 3.295539]] * 10, atol=1e-6)
    assert run.final_strength_theory.isnull().all()


@pytest.mark.slow
def test_a_catapult_is_a_result_if_instability_is_allowed():
    rates, allowed = [0.1, 0.12, 0.14, 0.17], [False, True]
    runs = semdyn.simulate(
        data=FOUR,
        network={"hidden": 32, "init_std": 0.5},
        train={"algorithm": "gd", "learning_rate": rates, "allow_unstable": allowed, "t_max": 100},
        record={"snapshots": 3, "extra": ["sharpness"]},
        seeds=4,
    )
    strict, lenient = (runs.sel(allow_unstable=value) for value in allowed)
    bounded = lenient.loss.isel(snapshot=-1) < 1e-20
    assert ((strict.status == 2).sum(), bounded.sum()) == (13, 13)
    assert ((lenient.status == 0) == bounded).all()
    assert (lenient.converged == bounded).all()
    rising = lenient.strength.isel(snapshot=0) < lenient.singular_value / 2
    assert rising.sum() > 16 and ((lenient.t_tot.notnull() == bounded) | ~rising).all()
    # A catapult throws a run from too sharp a start to where its step is stable.
    steepness = (lenient.sharpness * lenient.learning_rate).where(bounded & (strict.status == 2))
    assert steepness.isel(snapshot=0).min() > 1.9
    assert steepness.isel(snapshot=-1).max() < 2
