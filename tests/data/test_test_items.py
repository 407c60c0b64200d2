"""Test items leave training whole, and blocks name the items that are shown in turn."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plain import seeds

import semdyn
from semdyn.data import MODELS
from semdyn.errors import InputError
from semdyn.sweep.expansion import expand

KINDS = "item,domain,kind\ncanary,animals,birds\nsalmon,animals,fish\noak,plants,trees\n"
KINDS += "rose,plants,flowers\n"
TRAINED = ("loss", "strength", "singular_value", "t_half", "time", "converged", "hidden", "t_max")


def model_of(values, folder, **keys):
    np.save(folder / "table.npy", values)
    return MODELS["table"](path="table.npy", **keys).settle(folder)


@pytest.fixture
def four_items(tmp_path):
    (tmp_path / "kinds.csv").write_text(KINDS)
    return lambda **keys: MODELS["four_items"](groups_from="kinds.csv", **keys).settle(tmp_path)


def drawn(rng):
    """A table, perhaps with blanks, and keys that compute something from all its rows."""

    def one_of(*values):
        return values[rng.integers(len(values))]

    values = rng.normal(size=(7, 5)) + 1
    keys = {"center": one_of("none", "features", "items", "grand")}
    keys |= one_of({}, {"autoassociate": True}, {"input_correlation": 0.5})
    keys |= one_of({}, {"scale": "per_item"}, {"scale": "per_feature"})
    if rng.random() < 0.4:
        values[[0, 3, 6], [2, 4, 2]] = np.nan
        keys["missing"] = one_of("mean", "mask")
    return values, keys


@pytest.mark.parametrize("seed", range(30))
def test_the_other_items_get_the_table_that_they_would_have_alone(seed, tmp_path):
    values, keys = drawn(np.random.default_rng(seed))
    split = model_of(values, tmp_path, test_items=("6-7",), **keys).table(0)
    alone = model_of(values[:5], tmp_path, **keys).table(0)
    assert_allclose(split.training_values[:5], alone.training_values, atol=1e-14)
    assert_array_equal(split.frequencies, [1, 1, 1, 1, 1, 0, 0])
    assert not split.training_values[5:].any() and np.isnan(split.test_values[:5]).all()
    assert_array_equal(split.test_values[5:], np.where(np.isnan(values), np.nan, split.values)[5:])
    if alone.inputs is not None:
        assert_allclose(split.inputs[:5, :5], alone.inputs, atol=1e-13)
        assert not split.inputs[:5, 5:].any() and split.inputs[5:, :5].all(axis=0).any()


@pytest.mark.parametrize("seed", seeds(3, 10))
def test_changing_the_test_items_changes_no_bit_of_training(seed, tmp_path):
    rng = np.random.default_rng([7, seed])
    values, data = drawn(rng)
    data |= {"test_items": 0.3} | ({"holdout": 0.1} if seed % 3 == 2 else {})
    chosen = model_of(values, tmp_path, **data).table(4).test_items
    data |= {"model": "table", "path": str(tmp_path / "table.npy"), "data_seed": 4}
    sections = {
        "network": [{}, {"init": "decoupled"}, {"init": "balanced"}][rng.integers(3)],
        "train": {"algorithm": "sgd", "epochs": 30} if seed % 2 else {},
        "record": {"snapshots": 3},
    }
    first = semdyn.simulate(data=data, **sections)
    np.save(tmp_path / "table.npy", np.where(chosen[:, None], 5 - 30 * values, values))
    second = semdyn.simulate(data=data, **sections)
    for name in TRAINED:
        assert_array_equal(first[name], second[name], err_msg=name)
    assert (first.test_loss != second.test_loss).all()


def test_correlated_inputs_of_test_items_overlap_as_their_features_do(tmp_path):
    values = np.random.default_rng(0).normal(size=(6, 4))
    inputs = (
        model_of(values, tmp_path, input_correlation=0.7, test_items=("2", "5")).table(0).inputs
    )
    similarity = values @ values.T / np.mean(np.sum(values[[0, 2, 3, 5]] ** 2, axis=1))
    assert_allclose(inputs @ inputs.T, 0.3 * np.eye(6) + 0.7 * similarity, atol=1e-13)


@pytest.mark.parametrize("spelling", ["observed=seen", "test_items=~seen[:, 0]"])
def test_an_own_table_generalises_as_least_squares_does_and_keeps_its_modes(spelling, tmp_path):
    rng = np.random.default_rng(1)
    inputs, values = rng.normal(size=(9, 3)), rng.normal(size=(9, 2))
    (tmp_path / "own.py").write_text(
        "import numpy as np\nfrom semdyn.data import Table\n"
        "def table():\n"
        "    seen = np.tile(np.arange(9)[:, None] < 6, 2)\n"
        f"    return Table(np.array({values.tolist()}), inputs={inputs.tolist()}, {spelling})\n"
    )
    run = semdyn.simulate(data={"model": f"{tmp_path}/own.py:table"}, train={"t_max": 100})
    run = run.squeeze("seed")
    errors = inputs @ np.linalg.lstsq(inputs[:6], values[:6])[0] - values
    assert_allclose(run.final_loss, np.sum(errors[:6] ** 2) / 2, rtol=1e-6)
    assert_allclose(run.test_loss[-1], np.sum(errors[6:] ** 2) / 2, rtol=1e-6)
    assert_allclose(run.singular_value, np.linalg.svdvals(values[:6].T @ inputs[:6]))
    assert run.converged and run.t_half.notnull().all()


def test_the_training_items_learn_on_time_and_an_unseen_one_hot_item_stays_unknown():
    data = {"model": "four_items", "test_items": "rose"}
    run = semdyn.simulate(data=data, network={"init": "decoupled", "eps0": 1e-6}).squeeze("seed")
    s = np.sqrt(np.linalg.eigvalsh([[3, 2, 1], [2, 3, 1], [1, 1, 3]]))[::-1]
    assert_allclose(run.t_half, np.log(s / 1e-6 - 1) / (2 * s), rtol=1e-5)
    assert_allclose(run.t_half_theory, run.t_half, rtol=1e-5)
    assert_allclose(run.test_loss, 3 / 2)


def test_a_share_varies_by_seed_and_a_larger_one_tests_a_superset():
    fewer, more = (MODELS["ordering"](n_items=20, test_items=x).settle(Path()) for x in (0.2, 0.5))
    chosen = [fewer.table(seed).test_items for seed in range(2)]
    assert chosen[0].sum() == 4 and (chosen[0] != chosen[1]).any()
    assert (more.table(1).test_items >= chosen[1]).all()
    assert np.isnan(fewer.spectrum_theory()).all()


def test_a_teacher_is_tested_without_noise_and_only_on_the_test_items():
    whole, split = (
        MODELS["teacher"](n_items=6, test_items=labels).settle(Path()).table(0)
        for labels in ((), ("2",))
    )
    assert_array_equal(split.test_values[1], whole.test_values[1])
    assert np.isnan(np.delete(split.test_values, 1, axis=0)).all()


@pytest.mark.parametrize(
    ("given", "count"),
    [(["0", "0.25", 0.5], 3), ({"linspace": [0.25, 0.5, 2]}, 2), ([1, "oak"], 1), ("0.5", 1)],
)
def test_a_list_of_shares_is_an_axis_and_a_list_of_items_is_not(given, count):
    document = {"name": "x", "data": {"model": "four_items", "test_items": given}}
    points = expand(document, Path()).points
    assert len(points) == count
    assert points[-1].build_model().table(0).test_items.sum() == 2


def test_blocks_may_overlap_and_an_item_in_none_is_not_shown(four_items):
    table = four_items(blocks=("birds", "animals", "4"), block_epochs=5).table(0)
    assert_array_equal(table.blocks, [[1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 0, 1]])
    assert_array_equal(table.frequencies, [1, 1, 0, 1])
    assert four_items(blocks=(), block_epochs=5) == four_items()


@pytest.mark.parametrize(
    ("keys", "key", "words"),
    [
        ({"test_items": ("plant",)}, "test_items", "Did you mean plants"),
        ({"test_items": ("5",)}, "test_items", "from 1 to 4"),
        ({"test_items": ("plants", "1-2")}, "test_items", "no item is left"),
        ({"test_items": 0.1}, "test_items", "0.1 of 4 items is 0"),
        ({"test_items": 0.9}, "test_items", "0.9 of 4 items is 4"),
        ({"test_items": ("plants",), "holdout": 0.9}, "holdout", "of 14 entries"),
        ({"blocks": ("birds", "fishes")}, "blocks", "Did you mean fish"),
        ({"blocks": ("birds", "trees"), "test_items": ("oak",)}, "blocks", "'trees' has only test"),
        ({"block_epochs": 5}, "block_epochs", "needs blocks"),
    ],
)
def test_impossible_keys_are_refused(keys, key, words, four_items):
    with pytest.raises(InputError, match=words) as error:
        four_items(**keys)
    assert error.value.key == key


def test_a_missing_input_gets_no_mean_that_counts_the_test_items(tmp_path):
    (tmp_path / "t.csv").write_text("n,i,j,p\na,1,,1\nb,0,1,3\nc,1,1,2\n")
    keys = {"path": "t.csv", "input_columns": ("i", "j"), "missing": "mean", "test_items": ("c",)}
    with pytest.raises(InputError, match="a mean would count the test items"):
        MODELS["table"](**keys).settle(tmp_path)
