"""The largest curvature, against the Hessian that autograd gives."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import semdyn

GD = {"algorithm": "gd", "learning_rate": 0.05, "epochs": 60}
CASES = {
    "linear": ({}, {}, {}),
    "shallow, rare items": ({"zipf": 1}, {"depth": 1}, {}),
    "held out, decayed": ({"holdout": 0.3}, {"activation": "tanh"}, {"weight_decay": 0.1}),
    "frozen": ({"autoassociate": True}, {"bias": True}, {"frozen": [2]}),
    "cross-entropy": (
        {},
        {"activation": "sigmoid", "output_activation": "sigmoid", "bias": True},
        {"objective": "cross_entropy"},
    ),
    "relu": ({}, {"activation": "relu", "bias": True, "depth": 3, "hidden": 2}, {}),
}


def curvature(run, snapshot, network, train):
    at, depth = run.isel(snapshot=snapshot), network.get("depth", 2)
    layers = [at.w_input if "inputs" in at else at.w1, *at.get("w_inner", []), at.w2][-depth:]
    biases = [*at.b_hidden, at.b_output] if network.get("bias") else []
    parts = [torch.tensor(part.values) for part in (*layers, *biases)]
    free = np.concatenate([
        (part.numpy() != 0).ravel() if n < depth else np.ones(len(part), bool)
        for n, part in enumerate(parts)
    ])  # fmt: skip
    index = np.repeat(np.arange(len(parts)), [part.numel() for part in parts])
    free &= ~np.isin(index % depth + 1, train.get("frozen", []))
    targets = torch.tensor(run.table.values)
    counts = run.get("item_frequency", 1) * run.get("observed", 1) + 0 * run.table
    names = [network.get("activation")] * (depth - 1) + [network.get("output_activation")]

    def objective(flat):
        own = [flat[index == n].reshape(part.shape) for n, part in enumerate(parts)]
        x = targets if "inputs" in at else torch.eye(len(targets), dtype=torch.float64)
        for n, name in enumerate(names):
            x = x @ own[n].T + (own[depth + n] if biases else 0)
            x = getattr(torch, name)(x) if name else x
        loss = (x - targets) ** 2 / 2
        if "objective" in train:
            loss = -targets * x.log() - (1 - targets) * (1 - x).log()
        penalty = train.get("weight_decay", 0) / 2 * (flat**2).sum()
        return (loss * torch.tensor(counts.transpose("item", "feature").values)).sum() + penalty

    hessian = torch.autograd.functional.hessian(objective, torch.cat([p.ravel() for p in parts]))
    return np.linalg.eigvalsh(hessian.numpy()[free][:, free])[-1]


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_sharpness_is_the_top_of_the_hessian(name):
    data, network, train = CASES[name]
    runs = semdyn.simulate(
        data={"model": "four_items", **data},
        network={"init_std": 0.4, **network},
        train=GD | train,
        record={"extra": ["sharpness", "weights"], "snapshots": 3},
        phases={"whole": {}, "cut": {"lesion_weights": 0.3}},
        device="cpu",
    ).isel(seed=0)
    for run in (runs.sel(phase="whole"), runs.sel(phase="cut")):
        exact = [curvature(run, snapshot, network, train) for snapshot in range(3)]
        assert_allclose(run.sharpness, exact, rtol=1e-9)


def test_a_balanced_linear_network_ends_at_twice_the_top_singular_value(train):
    run = train("sharpness", network={"init": "decoupled"}, train={"t_max": 30}, snapshots=5)
    assert_allclose(run.sharpness[[0, -1]], [7**0.5, 2 * 7**0.5], rtol=1e-5)
