"""Trained flows against the exact twins, and the twins against `semdyn.theory` from the start."""

import numpy as np
import pytest
from driving import CHECKOUT
from numpy.testing import assert_allclose

import semdyn
from semdyn import theory
from semdyn.measures import exact

FOUR, TIGHT = {"model": "four_items"}, {"rtol": 1e-12}
CORE = ("strength", "loss", "final_strength", "t_half", "t_trans", "t_tot", "transition_ratio")


def assert_twins(runs, names=CORE, atol=1e-8):
    for name in names:
        assert runs[f"{name}_theory"].notnull().any(), name
        assert_allclose(runs[name], runs[f"{name}_theory"], rtol=0, atol=atol, err_msg=name)


@pytest.mark.parametrize(
    ("network", "training"),
    [
        ({"eps0": [1e-100, 1e-4, 30], "imbalance": [0, 1e-9, 0.3, -5], "hidden": 4}, {}),
        pytest.param({"hidden": [1, 3, 16]}, {"weight_decay": [0, 0.005]}, marks=pytest.mark.slow),
    ],
)
def test_a_balanced_start_of_any_size_and_width(train, network, training):
    network = {"init": "balanced", **network}
    runs = train(network=network, train=TIGHT | {"t_max": 130} | training, spacing="log")
    assert_twins(runs)


def test_a_start_of_ones_own_has_twins_just_if_it_is_balanced(train, table, tmp_path):
    paths = [str(tmp_path / name) for name in ("even.npz", "uneven.npz")]
    for path, corner in zip(paths, (1, 1.001), strict=True):
        np.savez(path, w1=[[1.25, 0], [0, corner]], w2=[[0, 0], [0.45, 0], [-0.6, 0]])
    data = table([[2, 0, 1], [1, 1, -1]])
    extra = {"predictions": {"items": [1, 2], "features": [3]}}
    runs = train(extra, data=data, network={"init": paths}, train=TIGHT | {"t_max": 1})
    assert_allclose(runs.final_prediction_theory[0], [0.7396237525, -0.7721367967], atol=1e-10)
    assert_twins(runs.isel(init=0), ["prediction", "strength", "loss", "t_half"])
    assert runs.strength_theory[1].isnull().all()


@pytest.mark.parametrize(("rtol", "error"), [(1e-8, 1e-7), (1e-12, 1e-10)])
def test_the_lazy_and_rich_example_follows_one_solution_through_both_tables(rtol, error):
    path = CHECKOUT / "config" / "examples" / "lazy_rich.yaml"
    runs = semdyn.simulate(path, train={"rtol": rtol}, record={"extra": ["weights"]}, seeds=2)
    assert_twins(runs, atol=100 * error)
    for imbalance in runs.imbalance.values:
        run = runs.sel(imbalance=imbalance, seed=1).transpose("phase", ...)
        start = run.w1.values[0, 0], run.w2.values[0, 0]
        clock = (run.time + run.phase_start).values
        w1, w2 = theory.balanced_sequence(clock, run.table.values, clock[1:, 0], *start)
        assert_allclose(run.w2.values @ run.w1.values, w2 @ w1, rtol=0, atol=error)


def test_a_twin_ends_where_rounding_would_decide(train, tmp_path):
    """A table's negative takes a trained network to the saddle at 0, which it leaves by chance."""
    for name, sign in ("plus", 1), ("minus", -1):
        np.save(tmp_path / name, sign * np.array([[2, 0, 1], [1, 1, -1]]))
    run = train(
        data={"model": "table", "path": str(tmp_path / "plus.npy")},
        network={"init": "balanced", "hidden": 2},
        train=TIGHT | {"t_max": 40},
        phases={"first": {}, "reversed": {"path": str(tmp_path / "minus.npy")}},
    ).sel(phase="reversed")
    known = run.loss_theory.notnull().values
    assert run.final_loss < 1e-3 and known[:5].all() and not known[-1]
    assert_allclose(run.loss[known], run.loss_theory[known], rtol=0, atol=1e-8)


@pytest.mark.slow
def test_balanced_layers_with_the_wrong_determinant_lose_their_twin_on_the_saddle(train, table):
    network, training = {"init": "balanced", "hidden": 2}, TIGHT | {"t_max": 60}
    runs = train("weights", data=table(np.diag([2, 1])), network=network, train=training, seeds=6)
    wrong = np.linalg.det(runs.w2.values[:, 0] @ runs.w1.values[:, 0]) < 0
    assert 0 < wrong.sum() < 6
    assert (runs.final_loss_theory.isnull() == wrong).all()
    assert abs(runs.strength - runs.strength_theory).max() < 1e-8


def test_a_solution_past_the_limit_is_not_worked_out(train, monkeypatch):
    monkeypatch.setattr(exact, "MAX_STEPS", 10)
    runs = train(network={"init": "balanced", "hidden": 4}, train={"t_max": [10, 20]})
    assert runs.final_loss_theory.isnull().values.tolist() == [False, True]


def test_decoupled_modes_with_imbalance(train):
    network = {"init": "decoupled", "eps0": [1e-30, 1e-3], "imbalance": [-1e-8, 0, 2], "hidden": 4}
    runs = train("weight_norm", "induction", network=network, train=TIGHT)
    assert_twins(runs, [*CORE, "weight_norm", "new_item_projection", "new_feature_projection"])


@pytest.mark.slow
def test_a_shallow_network_with_frequencies_from_any_start(train):
    phases = {"first": {"frequency": {"rose": 0}}, "then": {"zipf": 1}}
    keys = {"network": {"depth": 1, "init_std": 1}, "train": TIGHT | {"t_max": 30}}
    runs = train("errors", phases=phases, **keys)
    assert_twins(runs, [*CORE, "item_error"])
    run = runs.sel(phase="then")
    fading = np.exp(-2 * run.time.values[:, None] / [1, 2, 3, 4])
    assert_allclose(run.item_error_theory, run.item_error.values[0] * fading, atol=1e-12)


@pytest.mark.slow
def test_a_deep_network_has_twins_just_for_frequencies_that_commute(train, table):
    keys = {"network": {"init": "decoupled", "hidden": 3}, "train": TIGHT}
    assert_twins(train(data=table(np.diag([3, 1, 2])) | {"zipf": 1}, **keys))
    assert train(data=FOUR | {"zipf": 1}, **keys).t_half_theory.isnull().all()


@pytest.mark.slow
def test_the_teachers_test_loss(train):
    data = {"model": "teacher", "n_items": 8, "n_features": 4}
    network = {"init": ["decoupled", "balanced"], "hidden": 4}
    runs = train(data=data, network=network, train=TIGHT | {"t_max": 20}, seeds=2)
    assert_twins(runs, ["test_loss", "least_test_loss"])
    # A minimum is flat, so values with 16 digits place it to 8.
    assert_twins(runs, ["t_least_test_loss"], atol=1e-7)
