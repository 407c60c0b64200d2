"""Hidden and behavioural similarity, within a run and across seeds."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

TREE = {"model": "tree", "n_features": 30}


@pytest.fixture(scope="module")
def runs(train):
    data, network = {**TREE, "data_seed": 1}, {"init_std": [1e-5, 1], "hidden": 24}
    extra = ("similarity_structure", "weights")
    return train(*extra, data=data, network=network, train={"t_max": 15}, seeds=4, snapshots=2)


def test_only_small_starts_share_their_hidden_similarity(runs):
    small, large = runs.isel(init_std=0), runs.isel(init_std=1)
    for name in ("hidden_similarity_spread", "squared_relation_error", "hidden_similarity_error"):
        assert small[name].max() < 1e-5 and large[name].min() > 0.3
    assert small.hidden_similarity_agreement > 1 - 1e-9 and large.hidden_similarity_agreement < 0.5
    assert (runs.behavioural_similarity_agreement > 1 - 1e-9).all()


def test_comparisons_against_numpy(runs):
    large = runs.isel(init_std=1)
    hidden = large.hidden_similarity.values
    pairs = combinations(hidden[:, *np.triu_indices(8, 1)], 2)
    assert_allclose(
        large.hidden_similarity_agreement, np.mean([np.corrcoef(p)[0, 1] for p in pairs])
    )
    spread = np.linalg.norm(hidden.std(0, ddof=1)) / np.linalg.norm(hidden.mean(0))
    assert_allclose(large.hidden_similarity_spread, spread)
    v, s, _ = np.linalg.svd(large.table.values[0])
    errors = np.linalg.norm(hidden - (v * s) @ v.T, axis=(1, 2)) / np.linalg.norm(s)
    assert_allclose(large.hidden_similarity_error, errors, rtol=1e-6)


def test_seeds_with_their_own_tables_are_not_compared(train):
    data = {**TREE, "n_features": [30, "inf"], "scale": "per_feature", "levels": [2, 3]}
    runs = train("similarity_structure", data=data, seeds=2, snapshots=2)
    agreement = runs.hidden_similarity_agreement.transpose("n_features", "levels").values
    assert np.isnan(agreement[0]).all()
    assert_allclose(agreement[1], 1, atol=1e-4)


def test_one_seed_agrees_with_nothing_and_columns_keep_their_names(train):
    run = train("similarity_structure", train={"t_max": 30})
    assert np.isnan(run.hidden_similarity_agreement)
    shared = run.behavioural_similarity.sel(item_name="canary", other_item_name="salmon")
    assert_allclose(shared, 2, rtol=1e-6)


def test_a_large_matrix_keeps_some_columns(train):
    network = {"init_std": 0.5}
    whole, part = (
        train({"similarity_structure": options}, network=network, seeds=2, snapshots=2)
        for options in ({}, {"max_entries": 9})
    )
    assert part.other_item_name.values.tolist() == ["canary", "oak"]
    assert_allclose(part.hidden_similarity, whole.hidden_similarity[..., [0, 2]])
    assert_allclose(part.squared_relation_error, whole.squared_relation_error)
    patterns = part.hidden_similarity.values[:, np.arange(4)[:, None] != [0, 2]]
    assert_allclose(part.hidden_similarity_agreement, np.corrcoef(patterns)[0, 1])
