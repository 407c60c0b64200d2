"""Where a measure or its twin cannot be known, it is NaN and not a wrong number."""

import numpy as np
import pytest

import semdyn

PLANTED = {"model": "planted", "n_items": 40, "n_features": 64, "coherence": 4}


@pytest.mark.parametrize(
    ("network", "train"), [({"activation": "tanh"}, {}), ({}, {"weight_decay": 5})], ids=str
)
def test_overlaps_have_no_twin_where_the_network_does_not_learn_the_tables_modes(network, train):
    result = semdyn.simulate(data=PLANTED, network=network, train={"t_max": 5} | train)
    assert result.item_overlap_theory.isnull().all()


def test_correlated_inputs_find_the_same_category():
    data = PLANTED | {"input_correlation": [0, 0.5]}
    overlap = semdyn.simulate(data=data, record={"modes": 1}).item_overlap
    np.testing.assert_allclose(overlap[1], overlap[0], atol=1e-3, equal_nan=False)


def test_a_swept_option_whose_name_is_taken_gets_its_measures_too():
    extra = [{"induction": {"item": ["canary", "oak"]}}]
    result = semdyn.simulate(data={"model": "four_items"}, record={"extra": extra})
    spread = result.new_feature_projection.isel(snapshot=-1, seed=0)
    assert spread.sel(induction_item="oak", item_name="oak") == pytest.approx(1)
    assert spread.sel(induction_item="canary", item_name="oak") < 0.5
