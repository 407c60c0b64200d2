import numpy as np
import pytest

import semdyn


@pytest.fixture(scope="session")
def train():
    """Simulates a sweep, on `four_items` unless told otherwise. One seed leaves no dimension."""

    def simulate(*extra, data=None, network=None, train=None, seeds=1, phases=None, **record):
        result = semdyn.simulate(
            data=data or {"model": "four_items"},
            network=network or {},
            train=train or {},
            record={"extra": list(extra), **record},
            phases=phases or {},
            seeds=seeds,
            device="cpu",
        )
        assert (result.status == 0).all()
        return result.isel(seed=0) if seeds == 1 else result

    return simulate


@pytest.fixture
def table(tmp_path):
    """Turns an (item, feature) array into the `data` section that reads it."""

    def write(values):
        np.save(tmp_path / "table.npy", np.asarray(values, dtype=float))
        return {"model": "table", "path": str(tmp_path / "table.npy")}

    return write


@pytest.fixture(scope="session")
def forward():
    """A run's hidden activities and predictions, (snapshot, …, item), from `extra: [weights]`."""
    functions = {
        "linear": lambda x: x,
        "tanh": np.tanh,
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "relu": lambda x: x * (x > 0),
    }

    def run_through(run, activation="linear", output_activation="linear", bias=False, **_):
        layers = [run.w1.values, *(run.w_inner.values.swapaxes(0, 1) if "w_inner" in run else [])]
        hidden = []
        for index, layer in enumerate(layers):
            units = np.isfinite(layer[0, :, 0]).sum()  # a narrower layer is padded with NaN
            drive = layer[:, :units]
            if hidden:
                drive = drive[..., : hidden[-1].shape[1]] @ hidden[-1]
            if index == 1 and "context" in run:
                drive = drive + run.w_context.values[:, :units] @ run.context.values.T
            if bias:
                drive = drive + run.b_hidden.values[:, index, :units, None]
            hidden.append(functions[activation](drive))
        drive = run.w2.values[..., : hidden[-1].shape[1]] @ hidden[-1]
        if bias:
            drive = drive + run.b_output.values[..., None]
        return hidden, functions[output_activation](drive)

    return run_through
