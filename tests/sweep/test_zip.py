"""Zipped keys list conditions, which run if they differ in any key."""

from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import semdyn
from semdyn.sweep.expansion import expand

VALUES = {"eps0": [1e-2, 1e-3, 1e-4], "hidden": [4, 5, 6], "depth": [2, 3, 4]}
FOUR = {"name": "zipped", "data": {"model": "four_items"}, "train": {"t_max": 1}}


@pytest.mark.parametrize("seed", range(20))
def test_the_order_of_the_keys_decides_nothing(seed):
    rng = np.random.default_rng(seed)
    network = {name: rng.choice(values, 3).tolist() for name, values in VALUES.items()}
    conditions = list(zip(*network.values(), strict=True))
    for order in permutations(network):
        document = FOUR | {"network": network, "zip": [order]}
        if len(set(conditions)) < 3:
            with pytest.raises(semdyn.InputError, match="comes twice"):
                expand(document, Path())
            continue
        sweep = expand(document, Path())
        found = [sweep.points[cell].settings.network for cell in sweep.cells]
        assert [(one.eps0, one.hidden, one.depth) for one in found] == conditions
        assert len(set(sweep.dimensions[0][sweep.dims[0]])) == 3


@pytest.mark.parametrize(
    ("oak", "dim"), [([0, 1, 0.2], "new_frequency_oak"), ([0, 1, 0], "condition")]
)
def test_the_conditions_can_be_selected_and_drawn(oak, dim):
    keys = ["new_frequency_salmon", "new_frequency_oak"]
    phases = {"new": {"frequency": {"salmon": [0, 1, 1], "oak": oak}}}
    runs = semdyn.simulate(FOUR | {"phases": phases, "zip": [keys]})
    assert runs.final_loss.dims == (dim, "phase", "seed")
    alone = semdyn.simulate(FOUR | {"phases": {"new": {"frequency": {"oak": oak[2]}}}})
    last = runs.final_loss.sel({dim: runs[dim].values[2]})
    assert_allclose(last, alone.final_loss, rtol=1e-5)
    drawn = semdyn.plot(runs, "loss", "time", by=dim)
    labels = [text.get_text() for text in drawn.figure.legends[0].texts]
    assert len({label for label in labels if "salmon" in label}) == 3


def test_each_group_gets_a_dimension_of_its_own():
    network = {"eps0": [1e-2, 1e-2, 1e-3], "hidden": [4, 5, 4]}
    train = {"t_max": [1, 1, 2], "weight_decay": [0, 0.1, 0]}
    zips = [list(network), list(train)]
    sweep = expand(FOUR | {"network": network, "train": train, "zip": zips}, Path())
    assert sweep.dims == ("condition", "condition_2")
