"""Held-out entries leave the table before anything is computed from it."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plain import seeds

import semdyn
from semdyn.data import MODELS

TRAINED = ("w1", "w2", "loss", "strength", "time", "converged", "hidden", "t_max", "modes")


def model_of(values, folder, **keys):
    np.save(folder / "table.npy", values)
    return MODELS["table"](path="table.npy", **keys).settle(folder)


def held_out(table):
    return ~np.isnan(table.test_values)


def drawn(rng):
    """A table of low rank, perhaps symmetric or with blanks, and a sweep on it."""

    def one_of(*values):
        return values[rng.integers(len(values))]

    left, right = rng.normal(size=(6, 2)), rng.normal(size=(2, 7))
    values = one_of(left @ right, left @ left.T) / 2 + 1
    data = {"holdout": 0.25, "center": one_of("none", "features", "items", "grand")}
    data |= one_of({}, {}, {"autoassociate": True}, {"input_correlation": 0.5}, {"zipf": 1})
    data |= one_of({}, {"scale": "per_feature"})
    if (missing := one_of("error", "mean", "mean", "mask")) != "error":
        values[[0, 3, 4], [2, 5, 2]] = np.nan
        data |= {"missing": missing} | one_of({}, {"binarize_above": 1.0})
    network = one_of({}, {"init": "decoupled"}, {"init": "balanced"}, {"activation": "tanh"})
    train = one_of({}, {"algorithm": "gd", "epochs": 200}, {"algorithm": "sgd", "epochs": 50})
    return values, data, {"network": network | {"eps0": 0.01}, "train": train}


@pytest.mark.parametrize("seed", seeds(2, 12))
def test_changing_the_held_out_entries_changes_no_bit_of_training(seed, tmp_path):
    rng = np.random.default_rng([5, seed])
    values, data, sections = drawn(rng)
    data_seed = int(rng.integers(3))
    held = held_out(model_of(values, tmp_path, **data).table(data_seed))
    data |= {"model": "table", "path": str(tmp_path / "table.npy")}
    data |= {"data_seed": data_seed} if data_seed else {}
    record = {"extra": ["weights"], "snapshots": 3}

    first = semdyn.simulate(data=data, record=record, **sections)
    np.save(tmp_path / "table.npy", np.where(held, 1 - 30 * (values - 1), values))
    second = semdyn.simulate(data=data, record=record, **sections)
    for name in TRAINED:
        assert_array_equal(first[name], second[name], err_msg=name)
    assert first.loss[0, -1] < first.loss[0, 0]
    assert (first.test_loss != second.test_loss).all()


def test_an_own_start_is_not_shown_the_held_out_entries(tmp_path):
    source = "def start(table):\n    return [table.T]\n"
    (tmp_path / "own.py").write_text(source)
    runs = semdyn.simulate(
        data={"model": "tree", "n_features": 5, "holdout": 0.3},
        network={"init": f"{tmp_path}/own.py:start", "depth": 1},
        train={"t_max": 0},
    )
    assert runs.test_loss[0, 0] == 12 / 2  # twelve entries of ±1, each predicted as 0
    assert runs.loss[0, 0] == 0


def test_noise_cannot_be_predicted_after_centring(tmp_path):
    """With the held-out entries in the means, the test loss fell to a third."""
    np.save(tmp_path / "noise.npy", np.random.default_rng(7).normal(size=(8, 100)))
    data = {"model": "table", "path": str(tmp_path / "noise.npy"), "center": "features"}
    loss = semdyn.simulate(data=data | {"holdout": 0.1}, seeds=16).test_loss.mean("seed")
    assert 1 < loss[-1] / loss[0] < 1.2


def test_blanks_get_the_means_of_the_training_entries_and_are_never_tested(tmp_path):
    values = np.random.default_rng(0).normal(size=(9, 4))
    values[[1, 2, 7], [0, 0, 3]] = np.nan
    table = model_of(values, tmp_path, holdout=0.3, missing="mean").table(0)
    held, blank = held_out(table), np.isnan(values)
    assert held.sum() == 10 and not (held & blank).any()
    means = np.nanmean(np.where(held, np.nan, values), axis=0)
    assert_allclose(table.values, np.where(blank, means, values), rtol=1e-14)
    assert_array_equal(table.observed, ~held)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("item,feature,value\na,x,1\na,y,2\nb,x,3\nc,y,1\n", {"layout": "long"}),
        ("n,i,j,p,q\na,1,,1,2\nb,0,1,,3\nc,1,1,2,1\n", {"input_columns": ("i", "j")}),
        ("n,p,q\na,1,2\nb,,3\nc,4,1\n", {"binarize_above": 0.5}),
    ],
)
def test_a_holdout_changes_no_entry_that_is_not_a_mean(text, keys, tmp_path):
    (tmp_path / "t.csv").write_text(text)
    whole, split = (
        MODELS["table"](path="t.csv", missing="mean", holdout=share, **keys)
        .settle(tmp_path)
        .table(0)
        for share in (0, 0.2)
    )
    assert held_out(split).sum() == 1
    assert (whole.values != split.values).sum() <= ("input_columns" in keys)
    assert_array_equal(whole.inputs, split.inputs)


@pytest.mark.parametrize("sign", [1, -1])
def test_an_entry_of_a_symmetric_table_leaves_with_its_mirror_image(sign, tmp_path):
    values = np.random.default_rng(0).normal(size=(9, 9))
    fewer, more = (
        held_out(model_of(values + sign * values.T, tmp_path, holdout=share).table(4))
        for share in (0.2, 0.5)
    )
    assert_array_equal(more, more.T)
    assert fewer.sum() in (16, 17) and (more >= fewer).all() and not more.all(axis=1).any()
    single = held_out(model_of(values, tmp_path, holdout=0.2).table(4))
    assert single.sum() == 16 and (single != single.T).any()


def test_a_table_with_gaps_has_the_modes_that_the_network_finds(tmp_path):
    rng = np.random.default_rng(0)
    values = np.outer(rng.uniform(1, 2, 10), rng.uniform(1, 2, 12))
    np.save(tmp_path / "gaps.npy", np.where(rng.random(values.shape) > 0.2, values, np.nan))
    data = {"model": "table", "path": str(tmp_path / "gaps.npy"), "missing": "mask"}
    run = semdyn.simulate(data=data).squeeze("seed")
    assert run.converged
    assert_allclose(run.final_strength, np.linalg.svdvals(values)[:8], atol=1e-3)
    for name in ("singular_value", "singular_value_theory", "t_half", "t_tot", "transition_ratio"):
        assert run[name].isnull().all(), name


@pytest.mark.parametrize("keys", [{"bias": True}, {"output_activation": "sigmoid"}, {"depth": 1}])
def test_those_strengths_are_the_singular_values_of_the_predictions(keys):
    pairs = {"items": [n // 7 + 1 for n in range(28)], "features": [n % 7 + 1 for n in range(28)]}
    run = semdyn.simulate(
        data={"model": "four_items", "holdout": 0.2},
        network=keys | {"eps0": 0.1},
        train={"t_max": 2},
        record={"snapshots": 3, "extra": [{"predictions": pairs}]},
    )
    expected = np.linalg.svdvals(run.prediction[0].values.reshape(3, 4, 7))
    assert_allclose(run.strength[0], expected, atol=1e-12)


def test_reading_the_training_values_adds_nothing_to_what_is_stored():
    table = MODELS["four_items"](holdout=0.25).settle(Path()).table(0)
    assert not table.training_values[~table.observed].any()
    stored = {"values", "item_names", "feature_names", "observed", "test_values"}
    assert table.to_arrays().keys() == stored
