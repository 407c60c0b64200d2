import pytest

import semdyn


@pytest.fixture(scope="session")
def starts():
    """A small copy of the `transitions` sweep, with its axis out of order."""
    network = {"depth": [1, 2], "init": ["decoupled", "gaussian"], "eps0": [1e-4, 1e-16, 1e-8]}
    return semdyn.simulate(
        data={"model": "four_items"}, network=network, record={"snapshots": 40}, seeds=3
    )


@pytest.fixture(scope="session")
def planted():
    """A small copy of the `coherence` sweep. C = 1 is not on its grid."""
    return semdyn.simulate(
        data={"model": "planted", "n_items": [36, 18], "aspect": 0.5, "coherence": [3, 0.4, 1.7]},
        network={"hidden": 2},
        train={"t_max": 10, "rtol": 1e-6},
        record={"modes": 2, "snapshots": 10},
        seeds=3,
    )


@pytest.fixture(scope="session")
def single():
    """No axis, one seed, and snapshots on a logarithmic grid."""
    record = {"spacing": "log", "snapshots": 30}
    return semdyn.simulate(data={"model": "four_items"}, record=record, seeds=1)
