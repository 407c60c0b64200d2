"""What a model that only draws gets from the base class."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from semdyn.data import Model, Table, modes
from semdyn.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

VALUES = np.random.default_rng(0).normal(loc=3, size=(5, 7))
VALUES.flags.writeable = False


@dataclass(frozen=True, kw_only=True)
class Given(Model):
    noise: float = 0.0

    @property
    def shape(self):
        return self.attachment["values"].shape

    @property
    def sampled(self):
        return self.noise > 0

    def draw(self, rng):
        values = self.attachment["values"]
        if self.noise:
            values = rng.normal(values, self.noise)
        return Table(values, inputs=self.attachment.get("inputs"))


def model(values=VALUES, inputs=None, **keys):
    attachment = {"values": values} | ({} if inputs is None else {"inputs": inputs})
    return Given(attachment=attachment, **keys).settle(Path())


@pytest.mark.parametrize(
    ("keys", "expected", "rank"),
    [
        ({}, VALUES, 5),
        ({"center": "features"}, VALUES - VALUES.mean(axis=0), 4),
        ({"center": "items", "scale": "per_item"}, (VALUES.T - VALUES.mean(axis=1)).T / 5, 5),
        ({"center": "grand", "scale": "per_feature"}, (VALUES - VALUES.mean()) / 7**0.5, 5),
    ],
)
def test_centring_and_scaling(keys, expected, rank):
    given = model(**keys)
    assert_allclose(given.table(0).values, expected)
    v, s, _ = np.linalg.svd(expected)
    assert_allclose(given.spectrum_theory(), s[:rank])
    assert_allclose(np.abs(given.analyzers()), np.abs(v[:, :rank]))
    assert given.n_inputs is None


def test_centring_a_large_offset_leaves_no_spurious_mode():
    assert len(model(VALUES + 1e9, center="features").spectrum()) == 4


@pytest.mark.parametrize("center", ["features", "items", "grand"])
def test_a_constant_table_centres_to_no_modes(center):
    given = model(np.full((3, 7), 0.1), center=center, input_correlation=0.5)
    assert given.spectrum().shape == (0,)
    assert given.analyzers().shape == (3, 0)


def test_correlated_inputs_have_the_stated_covariance():
    given = model(input_correlation=0.3)
    inputs, gram = given.table(0).inputs, VALUES @ VALUES.T
    covariance = 0.7 * np.eye(5) + 0.3 * gram / np.diag(gram).mean()
    assert_allclose(inputs, inputs.T)
    assert_allclose(inputs.T @ inputs, covariance)
    gains, largest = given.input_spectrum()
    assert_allclose([*gains, largest], np.linalg.eigvalsh(covariance)[[4, 3, 2, 1, 0, 4]])
    assert given.n_inputs == 5


def test_a_table_with_its_own_inputs():
    inputs = np.random.default_rng(1).normal(size=(5, 3))
    given = model(inputs=inputs)
    _, s, vt = np.linalg.svd(VALUES.T @ inputs)
    assert given.n_inputs == 3
    assert given.analyzers().shape == (5, 3)
    assert_allclose(given.spectrum(), s)
    gains, largest = given.input_spectrum()
    assert_allclose(gains, np.diag(vt @ inputs.T @ inputs @ vt.T))
    assert_allclose(largest, np.linalg.eigvalsh(inputs.T @ inputs)[-1])
    with pytest.raises(InputError, match="own inputs"):
        model(inputs=inputs, input_correlation=0.1).table(0)


def test_a_sampled_spectrum_is_only_an_estimate():
    given = model(noise=1.0)
    assert_allclose(given.spectrum(), np.linalg.svd(given.table(0).values, compute_uv=False))
    assert np.isnan(given.spectrum_theory()).all()


def test_large_tables_get_only_their_leading_modes(monkeypatch):
    monkeypatch.setattr(modes, "FULL_SVD_LIMIT", 20)
    monkeypatch.setattr(modes, "LEADING_MODES", 6)
    values = np.random.default_rng(2).normal(size=(30, 40))
    given = model(values, center="features")
    v, s, _ = np.linalg.svd(values - values.mean(axis=0))
    assert_allclose(given.spectrum(), [*s[:6], *[s[5]] * 23])
    assert_allclose(given.spectrum_theory(), [*s[:6], *[np.nan] * 23])
    assert_allclose(np.abs(given.analyzers()), np.abs(v[:, :6]), atol=1e-9)
    assert len(model(values[:, :3] @ values[:3]).spectrum()) == 3
    assert len(model(0 * values).spectrum()) == 0
