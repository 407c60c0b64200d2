"""Each model's covariance against one built from its definition, node by node."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from semdyn.data import MODELS

INFINITE = {"n_features": "inf", "scale": "per_feature"}


def settled(name, **keys):
    return MODELS[name](**keys).settle(Path())


def covariance(name, **keys):
    root = settled(name, **keys, **INFINITE).table(0).values
    assert_allclose(root, root.T, atol=1e-14)
    return root @ root.T


def field(edges, items, sigma):
    """Invert over all nodes, then keep the items."""
    nodes = list(dict.fromkeys([*items, *(node for edge in edges for node in edge)]))
    incidence = np.array([[(n == a) - (n == b) for n in nodes] for a, b in edges])
    precision = incidence.T @ incidence + np.eye(len(nodes)) / sigma**2
    return np.linalg.inv(precision)[: len(items), : len(items)]


def tree_edges(branching):
    levels = range(1, len(branching) + 1)
    return [(path, path[:-1]) for level in levels for path in np.ndindex(*branching[:level])]


@pytest.mark.parametrize("sigma", [0.3, 5.0])
@pytest.mark.parametrize("branching", [(2, 2), (2, 3, 2), (3, 2, 4)])
def test_graph_tree_and_crosscut(branching, sigma):
    keys = {"branching": "x".join(map(str, branching)), "graph_sigma": sigma}
    leaves, edges = list(np.ndindex(*branching)), tree_edges(branching)
    assert_allclose(covariance("graph_tree", **keys), field(edges, leaves, sigma), atol=1e-12)
    edges += [(leaf, f"group {leaf[-1]}") for leaf in leaves]
    assert_allclose(covariance("crosscut", **keys), field(edges, leaves, sigma), atol=1e-12)


def test_the_last_level_of_crosscut_spans_the_branches():
    levels = settled("crosscut").level_analyzers()
    assert [level.shape[1] for level in levels] == [1, 1, 2, 3, 1]
    assert_allclose(levels[-1][:, 0], np.tile([1, -1], 4) / 8**0.5)


def test_clusters():
    expected = field([(item, f"hub {item // 5}") for item in range(15)], range(15), 3.0)
    found = covariance("clusters", n_items=15, n_clusters=3, graph_sigma=3.0)
    assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("items", [3, 8, 9])
def test_ring_and_chain(items):
    edges = [(item, (item + 1) % items) for item in range(items)]
    assert_allclose(covariance("ring", n_items=items), field(edges, range(items), 2), atol=1e-12)
    expected = field(edges[:-1], range(items), 2)
    assert_allclose(covariance("chain", n_items=items), expected, atol=1e-12)


@pytest.mark.parametrize("sides", [(4, 6), (2, 3, 2)])
def test_grid(sides):
    cells = list(np.ndindex(*sides))
    edges = [(a, b) for a in cells for b in cells if a < b and sum(abs(np.subtract(a, b))) == 1]
    found = covariance("grid", grid_shape="x".join(map(str, sides)))
    assert_allclose(found, field(edges, cells, 2), atol=1e-12)


def test_hierarchy_has_the_overlaps_it_is_given():
    found = covariance("hierarchy", branching="2x2x2", similarity={0: 0.3, 1: 0.1, 2: 0.6})
    assert_allclose(found[0], [1, 0.6, 0.1, 0.1, 0.3, 0.3, 0.3, 0.3])


def test_tree_features_are_signs_that_flip_at_the_stated_rate():
    values = settled("tree", branching="2x3", flip=0.2, n_features=100_000).table(0).values
    assert set(np.unique(values)) == {-1.0, 1.0}
    assert_allclose(values.mean(axis=1), 0, atol=0.01)
    expected = [1, 0.36, 0.36, 0.1296, 0.1296, 0.1296]
    assert_allclose(values @ values[0] / 100_000, expected, atol=0.01)


@pytest.mark.parametrize(
    ("name", "keys", "expected"),
    [
        ("tree", {}, [2.4408, 1.4996, 1.0098, 1.0098, 0.51, 0.51, 0.51, 0.51]),
        ("ring", {}, [4, 1.1965, 1.1965, 0.4444, 0.4444, 0.2729, 0.2729, 0.2353]),
        ("hierarchy", {"similarity": {0: 0.3, 1: 0.1, 2: 0.6}}, [3, 1.4, 1.4, 0.6, *[0.4] * 4]),
    ],
)
def test_published_spectra(name, keys, expected):
    assert (settled(name, **keys, **INFINITE).spectrum() ** 2).round(4).tolist() == expected
    assert_allclose(settled(name, **keys).spectrum() ** 2 / 1000, expected, atol=5e-5)


def test_four_items():
    model = settled("four_items")
    table = model.table(0)
    assert_allclose(model.spectrum() ** 2, [7, 3, 1, 1])
    assert table.item_names == ("canary", "salmon", "oak", "rose")
    assert table.feature_names == ("grow", "move", "roots", "fly", "swim", "leaves", "petals")
    assert table.values[1].tolist() == [1, 1, 0, 0, 1, 0, 0]


def test_ordering_is_a_staircase():
    assert np.array_equal(settled("ordering", n_items=5).table(0).values, np.tri(5))
    wide = settled("ordering", n_items=5, n_features=15).table(0).values
    assert np.array_equal(wide, np.tri(5).repeat(3, axis=1))
