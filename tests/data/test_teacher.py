"""The noisy teacher."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from semdyn.data import MODELS
from semdyn.errors import InputError
from semdyn.keys import given

pytestmark = pytest.mark.filterwarnings("error")


def teacher(**keys):
    return MODELS["teacher"](**keys).settle(Path())


def test_the_clean_table_and_the_noise():
    table = teacher(n_items=200, n_features=300, signal={1: 2, 2: 5}, noise=0.5).table(0)
    assert_allclose(np.linalg.svd(table.test_values, compute_uv=False)[:3], [5, 2, 0], atol=1e-12)
    assert_allclose(np.var(table.values - table.test_values), 0.5**2 / 200, rtol=0.03)


def test_the_test_error_falls_and_then_rises_as_theory_says():
    model, errors = teacher(n_items=100, n_features=50, signal=3), []
    assert_allclose(model.spectrum_theory()[:2], [np.sqrt(10 * 9.5) / 3, np.nan])
    for seed in range(100):
        table = model.table(seed)
        u, s, vt = np.linalg.svd(table.values, full_matrices=False)
        maps = [(u * (s / (1 + (s / 1e-5 - 1) * np.exp(-2 * s * t)))) @ vt for t in (2.5, 15)]
        errors.append([np.sum((learned - table.test_values) ** 2) / 9 for learned in maps])
    assert_allclose(np.mean(errors, axis=0), [0.177, 5.53], rtol=0.05)


@pytest.mark.parametrize("rho", [0, 0.5])
@pytest.mark.parametrize("shape", [(400, 200), (200, 400)])
def test_the_expected_spectrum_is_that_of_a_large_table(shape, rho):
    keys = {"signal": {1: 0.5, 2: 8, 3: 5}, "noise": 2, "input_correlation": rho}
    model = teacher(n_items=shape[0], n_features=shape[1], **keys)
    found = [np.linalg.svd(model.table(seed).correlation, compute_uv=False) for seed in range(4)]
    assert_allclose(model.spectrum()[:150], np.mean(found, axis=0)[:150], rtol=0.04)


def test_without_noise_the_spectrum_is_the_signal():
    assert_allclose(teacher(signal={1: 2, 2: 3}, noise=0).spectrum_theory(), [3, 2])


@pytest.mark.parametrize("holdout", [0, 0.5])
def test_the_clean_table_is_centred_on_the_training_entries_and_scaled(holdout):
    drawn = teacher(n_items=6).table(2)
    table = teacher(n_items=6, center="features", scale="per_item", holdout=holdout).table(2)
    seen = table.observed if holdout else True
    clean = (drawn.test_values - drawn.values.mean(axis=0, where=seen)) / 6
    assert_allclose(table.test_values, np.where(seen, np.nan, clean) if holdout else clean)


def test_a_seed_keeps_its_noise_and_its_leading_mode():
    one, two = teacher(signal=3).table(1), teacher(signal={1: 3, 2: 0}).table(1)
    assert_allclose(one.values, two.values, atol=1e-14)
    assert_array_equal(one.values.shape, (100, 50))
    assert given(teacher(signal={1: 3})) == given(teacher(aspect=2))


@pytest.mark.parametrize(
    ("keys", "key"),
    [
        ({"signal": {1: 3, 3: 2}}, "signal"),
        ({"signal": {1: 3, 2: 2}, "n_features": 1}, "signal"),
        ({"signal": 0, "noise": 0}, "signal"),
        ({"n_features": "inf"}, "n_features"),
    ],
)
def test_refusals(keys, key):
    with pytest.raises(InputError, match=f"^{key}: "):
        teacher(**keys)
