"""The measures of frequencies, groups, held-out entries and damage, against plain formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import semdyn

KINDS = "item,kingdom,kind\n1,animal,bird\n2,animal,fish\n3,plant,green\n4,plant,green\n"
SHORT = {"t_max": 6}
FOUR = {"model": "four_items"}


@pytest.fixture
def grouped(tmp_path):
    names = ["item", "canary", "salmon", "oak", "rose"]
    rows = zip(names, KINDS.splitlines(), strict=True)
    (tmp_path / "kinds.csv").write_text("".join(f"{n},{r.partition(',')[2]}\n" for n, r in rows))
    return {"model": "four_items", "groups_from": str(tmp_path / "kinds.csv")}


def test_errors_of_items_groups_and_held_out_entries(train, forward, grouped):
    data = {**grouped, "frequency": {"oak": 0, "fish": 3}, "holdout": 0.25}
    run = train("errors", "weights", data=data, train=SHORT, snapshots=30)
    squares = (forward(run)[1] - run.table.values.T) ** 2 / 2
    assert run.item_frequency.values.tolist() == [1, 3, 0, 1]
    assert run.observed.sum() == 21
    assert_allclose(run.item_error, (squares * run.observed.values.T).sum(1), atol=1e-12)
    assert_allclose((run.item_error * run.item_frequency).sum("item"), run.loss, atol=1e-12)
    assert_allclose(run.group_error.sel(group="animal"), run.item_error[:, :2].mean("item"))
    assert_allclose(run.group_error.sel(group="fish"), run.item_error.sel(item_name="salmon"))
    assert run.group.values[run.item_group.values.astype(int) - 1].tolist() == [
        ["animal", "animal", "plant", "plant"],
        ["bird", "fish", "green", "green"],
    ]
    held_out = (squares * (1 - run.observed.values.T)).sum((1, 2))
    assert_allclose(run.test_loss, held_out)
    assert 0.99 * held_out.min() < run.least_test_loss <= held_out.min() + 1e-12
    assert abs(run.t_least_test_loss - run.time[held_out.argmin()]) < run.time[1]


def test_what_does_not_apply_is_absent(train):
    run = train("errors", "weights", train=SHORT, snapshots=3)
    new = {"group_error", "item_group", "test_loss", "observed", "item_frequency", "w_context"}
    assert not (new | {"group", "group_level", "context_input"}) & set(run.variables)


def test_a_teacher_is_tested_on_its_clean_table(train):
    data = {"model": "teacher", "n_items": 12, "signal": 3, "noise": [0, 1]}
    runs = train(data=data, network={"eps0": 1e-12}, snapshots=200)
    clean, noisy = runs.sel(noise=0), runs.sel(noise=1)
    assert_allclose(runs.test_loss.isel(snapshot=0), 3**2 / 2)
    assert_allclose(clean.test_loss, clean.loss, atol=1e-12)
    assert noisy.least_test_loss < 0.7 * noisy.test_loss[-1]


def test_the_levels_of_a_file_of_groups(train, tmp_path):
    """The four items in another order, with a level that splits nothing."""
    tree = train("levels", "weights", network={"init": "decoupled"})
    names, rows = "bdac", tree.table.values[[1, 3, 0, 2]]
    lines = [",".join(map(str, [n, *row])) for n, row in zip(names, rows, strict=True)]
    (tmp_path / "own.csv").write_text("\n".join(["item,t,u,v,w,x,y,z", *lines]))
    (tmp_path / "kinds.csv").write_text("item,all,kind\na,it,moves\nb,it,moves\nc,it,not\nd,it,not")
    files = {"path": str(tmp_path / "own.csv"), "groups_from": str(tmp_path / "kinds.csv")}
    own = train("levels", data={"model": "table", **files}, network={"init": "decoupled"})
    assert_allclose(own.level_singular_value, np.sqrt([7, 0, 3, 1]))
    assert_allclose(own.level_t_half[[0, 2, 3]], tree.t_half_theory[:3], rtol=1e-5)
    assert own.level_t_half[1].isnull() and own.level_singular_value_theory.isnull().all()


def test_the_levels_of_an_autoassociator_end_at_one(train):
    run = train("levels", data={**FOUR, "autoassociate": True}, train={"t_max": 30})
    assert_allclose(run.level_singular_value, [7, 3, 1])
    assert_allclose(run.level_strength[-1], 1, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("hidden", "loss"), [(1, 1.038829), (2, 0.462268), (3, 0.141936)])
def test_a_narrow_network_ends_at_the_best_map_of_the_weighted_problem(train, hidden, loss):
    runs = train(
        *("best_rank", "weight_norm"),
        data={**FOUR, "zipf": 1},
        network={"hidden": hidden, "init": "balanced", "eps0": 1e-6},
        train={"t_max": [4, 400]},
        modes=4,
    )
    run = runs.sel(t_max=400)
    assert_allclose(run.final_loss, loss, atol=1e-6)
    assert run.best_rank_distance.sel(mode=hidden)[-1] < 1e-5
    assert_allclose(run.final_weight_norm, run.minimum_weight_norm, rtol=1e-5)
    assert runs.converged.values.tolist() == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "network", "training"),
    [
        ({"holdout": 0.3}, {}, {}),
        ({"frequency": {"oak": 0}}, {}, {}),
        ({}, {"hidden": 12, "init_std": 0.3}, {"frozen": [1]}),
        ({}, {"output_activation": "sigmoid"}, {"objective": "cross_entropy"}),
    ],
)
def test_a_run_has_converged_once_it_fits_what_it_is_shown(train, data, network, training):
    runs = train(data=FOUR | data, network=network, train={"t_max": [1, 300], **training})
    assert runs.converged.values.tolist() == [False, True]


@pytest.mark.slow
def test_a_lesioned_network_converges_to_the_modes_that_it_has_room_for():
    phases = {"first": {}, "cut": {"lesion_units": 0.5, "t_max": 0}, "again": {"t_max": 100}}
    runs = semdyn.simulate(data=FOUR, network={"hidden": 4}, phases=phases, device="cpu")
    assert runs.converged.values.ravel().tolist() == [True, False, True]
    assert_allclose(runs.final_loss.sel(phase="again"), (1 + 1) / 2)


def test_a_blank_has_no_true_value_and_no_illusion(train, tmp_path):
    (tmp_path / "gap.csv").write_text("item,x,y,z\na,2,2,1\nb,2,,0\nc,1,0,2\n")
    data = {"model": "table", "path": str(tmp_path / "gap.csv"), "missing": "mask"}
    pairs = {"predictions": {"items": "b", "features": ["x", "y"]}}
    run = train(pairs, {"illusions": {"threshold": 1e-3}}, data=data, train={"t_max": 30})
    assert_allclose(run.true_value, [2, np.nan])
    assert np.ptp(run.prediction[20:, 1].values) > 0.01  # it rises, and falls back
    assert not ((run.illusion_item == 2) & (run.illusion_feature == 2)).any()


@pytest.mark.slow
def test_a_planted_autoassociator_has_the_overlaps_of_its_table(train):
    data = {"model": "planted", "n_items": 20, "n_features": 30, "coherence": 3}
    runs = train(
        data={**data, "autoassociate": [False, True]}, network={"hidden": 1}, train={"t_max": 60}
    )
    assert_allclose(*runs.item_overlap_svd)
    assert_allclose(runs.item_overlap, runs.item_overlap_svd, atol=1e-3)
