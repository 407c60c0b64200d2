from functools import cache

import pytest

import semdyn
from semdyn.studies.sweeps import CLAIM_SWEEPS, ShippedSweep

# The shipped sweeps with fewer seeds and points, and larger steps.
SMALLER = {
    "stages": {"network": {"eps0": [1e-4, 1e-64]}, "record": {"snapshots": 60}, "seeds": 2},
    "four_items": {"train": {"learning_rate": 0.005}, "record": {"snapshots": 81}, "seeds": 3},
    "tree": {"train": {"learning_rate": 0.002}, "record": {"snapshots": 100}, "seeds": 6},
    "levels": {"train": {"learning_rate": 0.002}, "record": {"snapshots": 100}, "seeds": 6},
    "typicality": {"seeds": 3},
    "threshold": {
        "data": {"n_items": [100, 200, 400], "coherence": [0.25, 0.5, 1, 1.5, 2, 5]},
        "train": {"t_max": 60},
        "record": {"snapshots": 2},
        "seeds": 6,
    },
    "basic_level": {"data": {"similarity": {0: 0.3, 1: [0.2, 0.4], 2: 0.6}}, "seeds": 2},
    "forms": {"record": {"snapshots": 2}, "seeds": 1},
    "starts": {"network": {"eps0": [1e-8, 1]}, "train": {"t_max": 300}, "seeds": 4},
}


@pytest.fixture(scope="session")
def small():
    """From a claim to a small run of each of its sweeps."""

    @cache
    def run(name):
        return semdyn.simulate(ShippedSweep(CLAIM_SWEEPS, name).file, **SMALLER[name])

    return lambda claim: {name: run(name) for name in claim.sweeps}
