"""What results say of a lesion."""

import pytest

from semdyn.errors import InputError

NETWORK = {"hidden": 8, "activation": "sigmoid", "init_std": 0.1}
GD = {"algorithm": "gd", "learning_rate": 0.05, "epochs": 5}


@pytest.mark.parametrize("key", ["lesion_units", "lesion_weights"])
def test_a_lesion_that_removes_nothing_is_refused(train, key):
    with pytest.raises(InputError, match=f"{key}: 0.01 of (8 units|32 weights) removes none"):
        train(network=NETWORK, train=GD, phases={"damage": {key: [0, 0.01]}})


def test_removed_units_are_counted_and_have_no_activity(train):
    phases = {
        "learn": {},
        "damage": {"lesion_units": [0, 0.3, 0.5]},
        "more": {"lesion_units": 0.3, "lesion_weights": 0.1},
    }
    runs = train("representations", network=NETWORK, train=GD, phases=phases, snapshots=2)
    assert runs.units_removed.values.tolist() == [[0, 0, 2], [0, 2, 2], [0, 4, 4]]
    assert runs.weights_removed.values.tolist() == [0, 0, 3]
    silent = (runs.representation == 0).all(["snapshot", "item"]).sum("unit")
    assert (silent == runs.units_removed).all()
