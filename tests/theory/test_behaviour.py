"""Illusions, induction and minimum norm on the paper's four items."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from semdyn import theory

# canary, salmon, oak, rose × grow, move, roots, fly, swim, leaves, petals
TABLE = np.array(
    [[1, 1, 0, 1, 0, 0, 0], [1, 1, 0, 0, 1, 0, 0], [1, 0, 1, 0, 0, 1, 0], [1, 0, 1, 0, 0, 0, 1]]
)
V, S, UT = np.linalg.svd(TABLE, full_matrices=False)
TIMES = np.arange(0, 15, 0.001)


def test_salmon_seems_to_fly_for_a_while():
    strengths = theory.deep_strength(TIMES[:, None], S, 1e-6)
    flying = theory.predictions(V, strengths, UT.T)[:, 1, 3]
    assert round(flying.max(), 5) == 0.47809
    assert round(TIMES[flying.argmax()], 2) == 5.13
    assert abs(flying[-1]) < 1e-6


def test_shallow_predictions_are_monotone():
    strengths = theory.shallow_strength(TIMES[::100, None], S, 0.0)
    error = np.abs(theory.predictions(V, strengths, UT.T) - TABLE)
    assert np.diff(error, axis=0).max() < 1e-14


def test_illusion_duration():
    s, cutoff = np.array([1.0, 0.95]), 1e-8
    assert round(float(theory.illusion_duration(1.0, 0.05, cutoff)), 4) == 0.9210
    finishing = np.diff(theory.time_between(2, s, cutoff, s - cutoff))[0]
    assert round(finishing, 4) == 0.9155
    times = theory.transition(2, s, cutoff)
    assert_allclose(np.diff(times.t_half), finishing / 2, rtol=1e-6)
    assert round(np.diff(times.t_tot)[0], 3) == 0.579


@pytest.mark.parametrize(
    ("time", "salmon", "oak"), [(3, 0.9992, 0.9678), (5.5, 0.9495, 0.2077), (20, 0.3728, 0.1433)]
)
def test_induction_from_canary_narrows(time, salmon, oak):
    spread = theory.induction(V, theory.deep_strength(time, S, 1e-6))
    assert spread[0, :3].round(4).tolist() == [1, salmon, oak]


def test_induction_is_the_least_norm_fit_to_the_taught_feature():
    hidden = UT.T * np.sqrt(S)
    weights = np.linalg.lstsq(hidden[[3]], [1.0])[0]
    assert_allclose(theory.induction(UT.T, S)[3], hidden @ weights, atol=1e-14)


def test_minimum_norm():
    assert round(float(theory.minimum_norm(S)), 4) == 12.7556
    three_layers = minimize(lambda w: w @ w + (5 / w.prod()) ** 2, [1.0, 2.0]).fun
    assert_allclose(theory.minimum_norm([5.0], depth=3), three_layers)


def test_similarities_of_a_trained_network():
    hidden = theory.hidden_similarity(V, S)
    assert_allclose(theory.behavioural_similarity(V, S), TABLE @ TABLE.T)
    assert_allclose(hidden @ hidden, TABLE @ TABLE.T)
