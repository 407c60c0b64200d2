"""Known results on tables and modules that a user writes, found by training."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import semdyn

OWN = """
import numpy as np
import torch
from torch import nn
from semdyn.data import Table

def distributions():
    return Table(np.array([[0.7, 0.2, 0.1], [0.5, 0.4, 0.1], [0.1, 0.2, 0.7], [0.2, 0.1, 0.7]]))

def lags():
    return Table(np.array([[0.25], [0.5], [1]]))

class Rnn(nn.Module):
    def __init__(self, b0=0.1):
        super().__init__()
        self.a, self.b, self.c = (nn.Parameter(torch.tensor(x)) for x in (0.1, b0, 0.1))

    def forward(self, x):
        h = 0
        for step in x.split(1, dim=1):
            h = self.b * h + self.a * step
        return self.c * h

def parity(delta=0.5):
    corners = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1.0]])
    y = corners.prod(axis=1, keepdims=True)
    return Table(y, inputs=np.hstack([corners, delta * y]))

def power_law(n=60):
    k = np.arange(1, n + 1.0)
    return Table(1 / k[:, None], inputs=np.diag(1 / k))
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    return f"{tmp_path}/own.py"


def test_softmax_ends_at_the_entropy_of_its_targets(own):
    run = semdyn.simulate(
        data={"model": f"{own}:distributions"},
        network={"output_activation": "softmax"},
        train={"objective": "cross_entropy", "t_max": 100},
        seeds=1,
    )
    assert run.final_loss.item() == pytest.approx(3.348804, abs=1e-6)
    assert run.loss_theory.isnull().all()


@pytest.mark.parametrize(
    ("b", "train", "wanted"),
    [
        (0.8, {"t_max": [2], "frozen": ["b"]}, [[0.663892, 0.8]]),
        (0.1, {"t_max": [3, 40]}, [[0.926585, 0.456787], [1, 0.5]]),
    ],
)
def test_a_linear_rnn_learns_the_decay_of_its_lags(own, b, train, wanted):
    run = semdyn.simulate(
        data={"model": f"{own}:lags"},
        network={"module": f"{own}:Rnn", "b0": b},
        train=train,
        record={"extra": ["parameters"], "snapshots": 2},
        seeds=1,
    ).isel(seed=0, snapshot=-1)
    found = np.stack([run["c"] * run["a"], run["b"]], axis=-1)
    assert_allclose(found.reshape(-1, 2), wanted, atol=1e-6)


def test_relu_units_grow_at_the_rate_of_the_faster_gating(own):
    """Below Δ = √(2/3) that is one pathway for each item, and above it one for each class."""
    runs = semdyn.simulate(
        data={"model": f"{own}:parity", "delta": [0.5, 1.2]},
        network={"activation": "relu", "hidden": 200, "init_std": 1e-12},
        train={"algorithm": "gd", "learning_rate": 0.0025, "epochs": 3200},
        record={"extra": ["weights"], "snapshots": 5},
        seeds=1,
    ).isel(seed=0)
    size = np.log(abs(runs.w2.values).max(axis=(-2, -1)))
    rate = (size[:, -1] - size[:, -2]) / 2 / 4  # over a time of 2, and for the mean of four items
    assert_allclose(rate, [math.sqrt(2 + 0.5**2) / 4, 1.2 / 2], rtol=0.01)


def test_a_power_law_in_the_data_gives_one_in_time(own):
    run = semdyn.simulate(
        data={"model": f"{own}:power_law"},
        network={"depth": 1, "init_std": 1e-10},
        train={"t_max": 100},
        record={"snapshots": 2, "modes": 1},
        seeds=1,
    )
    # The modes beyond the 60th have barely begun, so their part of the loss is a short series.
    rest = 1 / 60.5 - 200 / (3 * 60.5**3) + 200**2 / (10 * 60.5**5)
    assert run.final_loss.item() + rest / 2 == pytest.approx(0.0313329, abs=1e-6)
