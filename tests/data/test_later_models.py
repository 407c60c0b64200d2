"""The tables of the later architectures: kernels, regression, sequences, routes and spokes."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import semdyn
from semdyn import theory
from semdyn.data import MODELS
from semdyn.errors import InputError
from semdyn.keys import given

pytestmark = pytest.mark.filterwarnings("error")


def settled(name, **keys):
    return MODELS[name](**keys).settle(Path())


@pytest.mark.parametrize("center", ["none", "features"])
@pytest.mark.parametrize(("n_items", "rho"), [(2, 0.3), (7, 0.9), (8, 0.5), (41, 0.01), (30, 0.99)])
@pytest.mark.parametrize("topology", ["ring", "chain"])
def test_a_kernels_modes_are_those_of_its_table(topology, n_items, rho, center):
    model = settled("kernel", topology=topology, n_items=n_items, rho=rho, center=center)
    values, spectrum, analyzers = model.table(0).values, model.spectrum(), model.analyzers()
    assert_allclose(spectrum, np.linalg.svdvals(values)[: len(spectrum)], rtol=1e-10)
    assert_allclose(analyzers.T @ analyzers, np.eye(len(spectrum)), atol=1e-12)
    assert_allclose(values @ values.T @ analyzers, analyzers * spectrum**2, atol=1e-10)


def test_the_checked_spectra_of_kernels():
    ring = [2.8125, 1.467830, 1.467830, 0.5625, 0.5625]
    assert_allclose(settled("kernel").spectrum()[:5], ring, atol=5e-7)
    chain = [2.571639, 1.769220, 1.147534]
    assert_allclose(settled("kernel", topology="chain").spectrum()[:3], chain, atol=5e-7)


def test_a_long_centred_chain_has_the_top_eigenvalue_of_the_continuum():
    keys = {"topology": "chain", "n_items": 400, "rho": np.exp(-2 / 400 / 0.5)}
    values = settled("kernel", center="features", **keys).table(0).values
    top = np.linalg.eigvalsh(values - values.mean(axis=1, keepdims=True))[-1]
    assert_allclose(top, 86.5896, atol=5e-5)
    assert_allclose(top, 400 * 0.5 / (1 + (0.5 * 2.288930) ** 2), atol=0.003)


def test_training_on_sampled_examples_follows_the_formula_of_double_descent():
    data = {"model": "regression", "n_dimensions": 60, "n_examples": [30, 120], "noise": 0.2**0.5}
    runs = semdyn.simulate(
        data=data | {"n_test_examples": 100},
        network={"depth": 1},
        train={"t_max": 2},
        record={"snapshots": 2},
        seeds=64,
    )
    errors = 2 * runs.test_loss.isel(snapshot=-1) / 100
    gaps = np.abs(errors.mean("seed") - [0.829514, 0.355502])
    assert (gaps < 3 * errors.std("seed") / 8).all()
    assert_allclose(runs.test_loss, runs.test_loss_theory, rtol=1e-6)


@pytest.mark.parametrize("name", ["regression", "in_context"])
def test_more_examples_keep_the_earlier_ones_and_the_test_items(name):
    few, many = (settled(name, n_examples=n, n_test_examples=3).table(1) for n in (4, 9))
    assert_allclose(few.values, many.values[[0, 1, 2, 3, 9, 10, 11]], rtol=1e-13)
    assert_array_equal(few.frequencies, [1, 1, 1, 1, 0, 0, 0])
    assert settled(name, n_test_examples=0).table(0).test_values is None


def test_attention_on_sampled_sequences_has_the_population_loss():
    model = settled("in_context", variance={1: 1, 2: 0.5}, n_examples=100_000)
    table, matrix = model.table(0), np.array([[0.5, 0.2], [-0.3, 1]])
    pairs = table.inputs.reshape(len(table.inputs), -1, table.context.shape[1] + 1)
    beta = np.mean(pairs[:, :, :-1] * pairs[:, :, -1:], axis=1)
    losses = (table.values[:, 0] - np.sum(beta @ matrix * table.context, axis=1)) ** 2 / 2
    error = losses.std() / len(losses) ** 0.5
    assert abs(losses.mean() - 0.2878125) < 3 * error < 0.01
    assert_allclose(theory.attention_loss(matrix, model.variances, model.n_pairs), 0.2878125)


def test_each_encoder_trains_with_its_own_decoder_and_the_next():
    table = settled("routing", n_domains=3, signal={1: 2, 2: 1}).table(0)
    trained = {name for name, items in table.group_members().items() if table.frequencies[items[0]]}
    assert trained == {"1 to 1", "1 to 2", "2 to 2", "2 to 3", "3 to 3", "3 to 1"}
    item = table.item_names.index("2 to 1: 2")
    assert_array_equal(table.context[item], [0, 1, 0, 1, 0, 0])
    assert_array_equal([table.inputs[item], table.test_values[item]], [[0, 1], [0, 1]])
    assert_array_equal(table.values, table.inputs * [2, 1])
    assert settled("routing", n_routes=4).table(0).test_values is None


@pytest.mark.parametrize(("branching", "width"), [("2x2", 6), ("4x4", 20), ("2x3x2", 20)])
def test_every_cue_picks_out_one_concept_and_lies_in_one_spoke(branching, width):
    model = settled("spokes", branching=branching)
    for seed in range(10):
        table = model.table(seed)
        assert table.values.shape == table.inputs.shape == model.shape
        assert len(np.unique(table.inputs, axis=0)) == len(table.inputs)
        assert (table.inputs <= table.values).all()
        cued = table.inputs.reshape(3, -1, 3, width).any(axis=3)
        assert (cued == np.eye(3)[:, None]).all()
    item = table.item_names.index("c2.1" + ".1" * (branching == "2x3x2") + " by vision")
    names = [table.feature_names[unit] for unit in np.flatnonzero(table.values[item, :width])]
    assert names == [f"name {level[item]}" for level in table.groups]
    assert names[:2] == ["name c2", "name c2.1"]


@pytest.mark.parametrize(
    ("name", "keys", "key", "words"),
    [
        ("kernel", {"n_items": 10**5}, "n_items", "over the limit"),
        ("regression", {"n_examples": 10**8}, "n_examples", "the limit is"),
        ("in_context", {"variance": {1: 1, 3: 2}}, "variance", "without gaps"),
        ("in_context", {"variance": {1: 1}, "n_dimensions": 3}, "n_dimensions", "not 3"),
        ("routing", {"n_routes": 5}, "n_routes", "only 4 decoders"),
        ("spokes", {"branching": 4}, "branching", "two levels"),
        ("spokes", {"flip": 0}, "flip", "look alike"),
        ("corpus", {}, "path", "needs a text"),
    ],
)
def test_impossible_keys_are_refused(name, keys, key, words):
    with pytest.raises(InputError, match=words) as error:
        settled(name, **keys)
    assert error.value.key == key


# A change here breaks stored results: raise the model's version instead of editing the number.
@pytest.mark.parametrize(
    ("name", "keys", "fingerprint"),
    [
        ("kernel", {}, -0.6770407610323),
        ("regression", {}, -30.19184277555),
        ("in_context", {"variance": {1: 1, 2: 0.5}}, -11.29862669322),
        ("routing", {"signal": {1: 2, 2: 1}}, -4.576263756644),
        ("spokes", {}, -15.90592111626),
    ],
)
def test_a_job_rebuilds_the_draw_that_was_released(name, keys, fingerprint):
    model = MODELS[name](**json.loads(json.dumps(given(settled(name, **keys)))))
    values = model.table(7).values.ravel()
    assert_allclose(values @ np.sin(np.arange(len(values)) ** 2), fingerprint, rtol=1e-10)
