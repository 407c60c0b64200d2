"""Tree, ring and planted closed forms against explicit matrices and published values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad

from semdyn import theory

pytestmark = pytest.mark.filterwarnings("error")


def ultrametric(branching, similarity):
    paths = np.array(list(np.ndindex(*branching)))
    return np.asarray(similarity)[np.cumprod(paths[:, None] == paths, axis=-1).sum(axis=-1)]


@pytest.mark.parametrize(
    ("branching", "values", "counts", "digits"),
    [
        ((2, 2, 2), [2.4408, 1.4996, 1.0098, 0.51], [1, 1, 2, 4], 4),
        ((2, 3, 2), [3.156, 1.745, 1.010, 0.510], [1, 1, 4, 6], 3),
    ],
)
def test_diffusion_eigenvalues(branching, values, counts, digits):
    found = theory.tree_eigenvalues(branching, theory.diffusion_similarity(3, 0.15))
    assert found.round(digits).tolist() == values
    assert theory.tree_multiplicities(branching).tolist() == counts


@pytest.mark.parametrize("seed", range(10))
def test_tree_eigenvalues_are_those_of_the_similarity_matrix(seed):
    rng = np.random.default_rng(seed)
    branching = rng.integers(2, 5, size=rng.integers(1, 4)).tolist()
    q = rng.uniform(size=len(branching) + 1)
    values = theory.tree_eigenvalues(branching, q)
    found = np.sort(np.repeat(values, theory.tree_multiplicities(branching)))
    assert_allclose(found, np.linalg.eigvalsh(ultrametric(branching, q)), atol=1e-12)
    assert (values[2:] > values[1:-1]).tolist() == (q[1:-1] < q[:-2]).tolist()


def test_the_basic_level():
    q = [0.3, 0.1, 0.6, 1.0]
    assert_allclose(theory.tree_eigenvalues((2, 2, 2), q)[1:3], [0.6, 1.4])
    similarity = ultrametric((2, 2, 2), q)
    assert_allclose(theory.category_eigenvalue(similarity, [0, 1], [2, 3]), 1.4)
    assert_allclose(theory.category_eigenvalue(similarity, range(4), range(4, 8)), 0.6)
    times = theory.level_times((2, 2, 2), q, 1e-6)
    assert times[2] < times[1]


def test_level_times_scale_as_the_root_of_nodes_over_step():
    times = theory.level_times((300, 300), [0.1, 0.4, 1.0], 1e-200)
    assert_allclose(times[1:] / times[0], np.sqrt([300 / 0.3, 300**2 / 0.6]) * 0.1**0.5, rtol=0.02)


def test_ring_eigenvalues():
    expected = [4, 1.1965, 1.1965, 0.4444, 0.4444, 0.2729, 0.2729, 0.2353]
    assert theory.ring_eigenvalues(8, 2.0).round(4).tolist() == expected


def test_planted_overlaps():
    items, features = theory.planted_overlaps([0, 0.25, 1, 2, 3, 5], 400 / 640)
    assert items.round(3).tolist() == [0, 0, 0, 0.538, 0.704, 0.829]
    assert features.round(3).tolist() == [0, 0, 0, 0.459, 0.625, 0.766]


@pytest.mark.parametrize("shape", [(300, 900), (900, 300)])
@pytest.mark.parametrize("coherence", [0.0, 0.3, 5.0])
def test_planted_forms_describe_a_spiked_gaussian_matrix(shape, coherence):
    aspect = shape[0] / shape[1]
    table = np.random.default_rng(1).normal(scale=shape[1] ** -0.5, size=shape)
    table[0, 0] += (coherence * aspect**0.5) ** 0.5
    v, s, ut = np.linalg.svd(table, full_matrices=False)
    assert_allclose(s[0], theory.planted_singular_value(coherence, aspect), rtol=0.03)
    overlaps = theory.planted_overlaps(coherence, aspect)
    assert_allclose([v[0, 0] ** 2, ut[0, 0] ** 2], overlaps, atol=0.04)


def test_coherence_and_probability():
    # 0.4² / 0.09 × (10 × 18) / √(100 × 400)
    assert_allclose(theory.planted_coherence(0.5, 0.1, (10, 18), (100, 400)), 1.6)
    assert_allclose(theory.planted_probability(1.6, 0.1, (10, 18), (100, 400)), 0.5)


@pytest.mark.parametrize("aspect", [1e-4, 0.625, 0.999, 1.0, 4.0])
def test_marchenko_pastur_quantiles_invert_the_density(aspect):
    low, high = abs(1 - aspect**0.5), 1 + aspect**0.5

    def density(s):
        return np.sqrt((high**2 - s**2) * (s**2 - low**2)) / (np.pi * min(aspect, 1) * s)

    shares = [1e-5, 0.01, 0.3, 0.5, 0.9, 0.9999]
    quantiles = theory.marchenko_pastur_quantiles(shares, aspect)
    found = [quad(density, s, high, epsabs=1e-11, epsrel=1e-11)[0] for s in quantiles]
    assert_allclose(found, shares, atol=1e-9)
    assert_allclose(theory.marchenko_pastur_quantiles([0, 1], aspect), [high, low], atol=1e-14)
