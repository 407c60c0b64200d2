"""Planted categories: their keys, their draws, and the theory that predicts them."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from semdyn.data import Planted
from semdyn.errors import InputError
from semdyn.keys import given
from semdyn.theory import planted_overlaps

pytestmark = pytest.mark.filterwarnings("error")


def planted(**keys):
    return Planted(**{"n_items": 400, "n_features": 640} | keys).settle(Path())


def bits(model, seed):
    return model.table(seed).values > 0


def test_entries_are_standardised_bernoulli_variables():
    model = planted(p={1: 0.5, 2: 1.0}, q=0.2, category_items=100, category_features=200)
    raw = model.table(0).values * np.sqrt(640 * 0.2 * 0.8) + 0.2
    assert set(np.unique(raw.round(12))) == {0, 1}
    blocks = [raw[:100, :200], raw[100:200, 200:400], raw[:100, 200:], raw[100:, :200], raw[200:]]
    assert_allclose([block.mean() for block in blocks], [0.5, 1, 0.2, 0.2, 0.2], atol=0.01)
    items, features = model.indicators()
    assert_allclose(
        items @ raw @ features.T / np.sqrt(100 * 200), [[0.5, 0.2], [0.2, 1]], atol=0.01
    )


def test_a_seed_keeps_its_noise_as_coherence_grows():
    weak, strong = bits(planted(coherence=1), 3), bits(planted(coherence=4), 3)
    assert (strong >= weak).all()
    rows, columns = np.nonzero(strong != weak)
    assert (rows.max(), columns.max()) == (39, 50)


def test_derived_keys():
    derived = planted(n_features=None, aspect=0.625, coherence=2).derived()
    assert_allclose(derived.pop("p"), 0.1 + np.sqrt(2 * 0.09 * np.sqrt(400 * 640) / (40 * 51)))
    sizes = {"n_items": 400, "n_features": 640, "category_items": 40, "category_features": 51}
    assert derived == sizes | {"coherence": 2, "n_categories": 1}


@pytest.mark.parametrize("coherence", [0, 0.01, 0.25, 1, 1.001, 2, 3.14159, 36])
def test_coherence_and_p_are_two_spellings(coherence):
    model = planted(coherence=coherence)
    assert model.coherences().tolist() == [coherence]
    assert given(planted(p=model.derived()["p"])) == given(model)


@pytest.mark.parametrize("p", [0.1, 0.3, 0.77, 1.0])
def test_a_reported_coherence_settles_to_its_p(p):
    assert planted(coherence=planted(p=p).derived()["coherence"]).p == p


def test_equal_categories_settle_to_one_value():
    assert given(planted(coherence={1: 2, 2: 2})) == given(planted(coherence=2, n_categories=2))
    assert planted(coherence={2: 5, 1: 2}).coherences().tolist() == [2, 5]


@pytest.mark.parametrize("center", ["none", "features", "items", "grand"])
@pytest.mark.parametrize("shape", [(200, 320), (320, 200)])
def test_samples_have_the_expected_spikes_and_bulk(shape, center):
    model = planted(
        n_items=shape[0],
        n_features=shape[1],
        coherence={1: 6, 2: 16},
        q=0.4,
        category_items=70,
        category_features=80,
        center=center,
        input_correlation=0.2,
    )
    tables = [model.table(seed) for seed in range(3)]
    v, s, _ = np.linalg.svd([t.inputs @ t.values for t in tables], full_matrices=False)
    spectrum = model.spectrum()
    assert len(spectrum) == np.sum(s[0] > 1e-10)
    assert_allclose(s.mean(axis=0)[: len(spectrum)], spectrum, rtol=0.05, atol=0.02)
    assert_allclose(model.spectrum_theory()[:2], spectrum[:2])
    assert np.isnan(model.spectrum_theory()[2:]).all()
    overlaps = np.sum(v[..., :2] * model.analyzers(), axis=1) ** 2
    # Centring changes the categories' signal. What is left of it sets the overlaps.
    aspect, (items, features) = shape[0] / shape[1], model.indicators()
    mean = (items.T * np.sqrt([6, 16])) @ features
    if center != "none":
        mean -= mean.mean(axis={"features": 0, "items": 1, "grand": None}[center], keepdims=True)
    left = np.linalg.svd(mean, compute_uv=False)[:2] ** 2
    assert_allclose(overlaps.mean(axis=0), planted_overlaps(left, aspect)[0], atol=0.08)


def test_below_the_threshold_there_is_only_noise():
    model = planted(coherence=0.25)
    edge = 1 + np.sqrt(0.625)
    assert_allclose(model.spectrum_theory()[0], edge)
    assert (np.diff([edge, *model.spectrum()]) < 0).all()
    assert model.analyzers().shape == (400, 0)


def test_sample_overlaps_match_the_published_theory():
    model = planted(coherence=3)
    (items,), (features,) = model.indicators()
    overlaps = []
    for seed in range(8):
        values = model.table(seed).values
        v = np.linalg.eigh(values @ values.T)[1][:, -1]
        u = v @ values
        overlaps.append([(v @ items) ** 2, (u @ features) ** 2 / (u @ u)])
    assert_allclose(np.mean(overlaps, axis=0), [0.704, 0.625], atol=0.04)


@pytest.mark.parametrize("center", ["none", "features", "items", "grand"])
def test_categories_may_fill_the_table(center):
    keys = {"n_items": 4, "n_features": 6, "category_items": 2, "category_features": 3}
    model = planted(**keys, n_categories=2, p=1.0, center=center)
    analyzers = model.analyzers()
    assert_allclose(analyzers.T @ analyzers, np.eye(2 if center == "none" else 1), atol=1e-12)


@pytest.mark.parametrize(
    ("keys", "key", "words"),
    [
        ({"coherence": 40}, "coherence", "p = 1.04 with 40 × 51 .* coherence ≤ 36.2,"),
        ({}, "coherence", "exactly one"),
        ({"coherence": 2, "p": 0.3}, "coherence", "exactly one"),
        ({"coherence": {1: -1}}, "coherence", "0 or more"),
        ({"coherence": {0: 1, 1: 2}}, "coherence", "from 1 to 2"),
        ({"coherence": {1: 1, 2: 2}, "n_categories": 3}, "coherence", "from 1 to 3"),
        ({"p": 0.05}, "p", "between q"),
        ({"p": 0.5, "n_categories": 11}, "category_items", "≤ 36"),
        ({"p": 0.5, "n_categories": 10**15}, "n_categories", "fewer"),
        ({"p": 0.5, "category_features": 641}, "category_features", "≤ 640"),
        ({"p": 0.5, "n_items": None}, "n_items", "needs"),
        ({"p": 0.5, "n_features": "inf", "scale": "per_feature"}, "n_features", "no meaning"),
    ],
)
def test_impossible_keys_are_refused_with_a_mend(keys, key, words):
    with pytest.raises(InputError, match=words) as error:
        planted(**keys)
    assert error.value.key == key
