"""Nobody should have to tune by hand."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import semdyn
from semdyn.data import modes
from semdyn.sweep.expansion import expand

FOUR, TREE = {"model": "four_items"}, {"model": "tree", "n_features": 100}


@pytest.mark.parametrize(
    ("data", "network", "train"),
    [
        (FOUR, {"eps0": [1e-100, 1e-6, 1, 10]}, {}),
        (FOUR, {"eps0": [1e-6, 30], "depth": 1}, {}),
        (FOUR, {"hidden": [1, 2, 3, 4]}, {}),
        (FOUR, {"eps0": [1e-6, 3]}, {"algorithm": ["gd", "sgd"]}),
        (FOUR, {}, {"weight_decay": [0.5, 1.6]}),
        (FOUR, {"depth": 3, "init": "decoupled"}, {}),
        (TREE, {"init_std": [1e-3, 1]}, {}),
        (TREE | {"scale": "per_item", "center": "features"}, {"eps0": [1e-6, 0.1]}, {}),
        (TREE | {"n_features": 12}, {}, {}),
    ],
    ids=str,
)
@pytest.mark.slow
def test_auto_lets_linear_networks_converge(data, network, train):
    result = semdyn.simulate(
        data=data, network=network, train=train, record={"snapshots": 2}, seeds=4
    )
    assert result.converged.all()


@pytest.mark.slow
@pytest.mark.parametrize(("depth", "eps0"), [(3, 1e-4), (4, 1e-2)])
def test_auto_waits_for_deep_networks_without_a_spare_unit(depth, eps0):
    network, seeds = {"depth": depth, "hidden": 4, "eps0": eps0}, list(range(100, 124))
    result = semdyn.simulate(data=FOUR, network=network, record={"snapshots": 2}, seeds=seeds)
    assert result.converged.mean() >= 0.9


def test_waiting_for_unlucky_seeds_makes_no_run_too_long():
    network = {"depth": 5, "hidden": [4, 8], "eps0": 1e-10}
    narrow, wide = expand({"name": "deep", "data": FOUR, "network": network}, Path()).points
    assert narrow.settings.train.t_max == wide.settings.train.t_max


def test_auto_makes_room_for_every_planted_category():
    data = {"model": "planted", "n_items": 100, "aspect": 0.625, "coherence": 4, "n_categories": 3}
    result = semdyn.simulate(data=data, record={"modes": 1, "snapshots": 2})
    np.testing.assert_allclose(result.item_overlap, result.item_overlap_svd, atol=0.01)
    narrow = semdyn.simulate(data=data, network={"hidden": 2}, train={"t_max": 5})
    assert narrow.item_overlap_theory.isnull().all()


def test_twins_are_nan_where_modes_that_do_not_fit_crowd_the_others():
    data = {"model": "planted", "n_items": 100, "aspect": 0.625, "coherence": 0.5}
    crowded = semdyn.simulate(data=data, network={"hidden": 4}, train={"t_max": 20})
    assert crowded.t_half_theory.isnull().all()
    clear = semdyn.simulate(data=FOUR, network={"hidden": 2}, record={"modes": 2}, seeds=4)
    np.testing.assert_allclose(clear.t_half, clear.t_half_theory, rtol=0.02, equal_nan=False)


def test_more_modes_than_a_table_has_are_padded():
    result = semdyn.simulate(data={"model": ["four_items", "tree"]}, record={"modes": 6})
    assert result.t_half.notnull().sum(["seed", "mode"]).values.tolist() == [4, 6]


def test_a_table_with_a_data_seed_is_decomposed_once(tmp_path):
    (tmp_path / "t.csv").write_text("item,a,b,c\nx,1,2,3\ny,4,1,1\nz,2,5,7\n")
    data = {"model": "table", "path": "t.csv", "holdout": 0.2, "data_seed": 3}
    with patch.object(modes, "decompose", wraps=modes.decompose) as decompose:
        expand({"name": "held", "data": data}, tmp_path)
    assert decompose.call_count == 1
