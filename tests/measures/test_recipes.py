"""The measures under softmax, own objectives, schedules, blocks and test items."""

import numpy as np
import pytest
import torch
from driving import write
from numpy.testing import assert_allclose

from semdyn.summary.seed_means import reduced

OBJECTIVES = """
def divergence(outputs, targets):
    return targets * (targets / outputs).log()


def lowered(outputs, targets):
    return (outputs - targets) ** 2 / 2 - 1
"""
COUNTS = np.array([[7, 2, 1], [5, 4, 1], [1, 2, 7], [4, 2, 14.0]])
SOFTMAX = {"hidden": 3, "output_activation": "softmax", "init_std": 0.3}
GD = {"algorithm": "gd", "learning_rate": 0.02}


@pytest.mark.parametrize("objective", ["cross_entropy", "squared", "divergence"])
def test_sharpness_of_softmax_outputs_without_the_test_items(objective, train, table, tmp_path):
    named = objective
    if objective == "divergence":
        named = f"{write(tmp_path, OBJECTIVES, 'mine.py')}:divergence"
    data = table(COUNTS / 10) | {"test_items": ["2"]}
    keys = GD | {"objective": named, "epochs": 5}
    run = train("sharpness", "parameters", data=data, network=SOFTMAX, train=keys, snapshots=2)
    targets = torch.tensor(COUNTS / 10)[[0, 2, 3]]

    def loss(flat):
        outputs = (flat[12:].view(3, 3) @ flat[:12].view(3, 4)).T.softmax(1)[[0, 2, 3]]
        if objective == "squared":
            return ((outputs - targets) ** 2).sum() / 2
        return -(targets * outputs.log()).sum()  # the divergence differs by a constant

    flat = torch.tensor(np.append(run.w1[-1], run.w2[-1]))
    expected = torch.linalg.eigvalsh(torch.autograd.functional.hessian(loss, flat))[-1]
    assert_allclose(run.sharpness[-1], expected, rtol=1e-9)
    outputs = torch.tensor(run.w2.values[-1] @ run.w1.values[-1, :, 1]).softmax(0).numpy()
    assert_allclose(run.final_test_loss, np.sum((outputs - COUNTS[1] / 10) ** 2) / 2)


def test_softmax_has_converged_at_the_entropy_of_each_items_counts(train, table):
    keys = GD | {"objective": "cross_entropy", "epochs": [3, 500]}
    runs = train(data=table(COUNTS), network=SOFTMAX, train=keys, snapshots=2)
    entropy = -np.sum(COUNTS * np.log(COUNTS / COUNTS.sum(axis=1, keepdims=True)))
    assert runs.converged.values.tolist() == [False, True]
    assert_allclose(runs.final_loss[1], entropy, rtol=1e-5)
    assert runs.loss_theory.isnull().all()


def test_an_own_objective_is_never_shown_to_converge_and_may_be_negative(train, tmp_path):
    keys = GD | {"objective": f"{write(tmp_path, OBJECTIVES, 'mine.py')}:lowered", "epochs": 30}
    runs = train(train=keys, network={"init_std": 0.3}, seeds=3, snapshots=2)
    assert not runs.converged.any()
    means = reduced(runs)
    assert means.final_loss_low < means.final_loss < 0


def test_the_twins_follow_a_built_in_schedule_along_time_and_not_along_epochs(train):
    keys = {"algorithm": "gd", "learning_rate": 0.002, "epochs": 8000, "warmup": 500}
    network = {"init": "decoupled", "eps0": 1e-3}
    run = train("errors", network=network, train=keys | {"schedule": "cosine"}, snapshots=21)
    assert run.epoch.values.tolist() == list(range(0, 8001, 400))
    assert run.time[-1] < 8
    assert_allclose(run.t_half_theory, run.t_half, rtol=0.01, equal_nan=False)
    assert_allclose(run.item_error_theory, run.item_error, atol=0.02, equal_nan=False)


@pytest.mark.parametrize(
    ("data", "keys"), [({"blocks": ["1-2", "3-4"]}, {}), ({}, {"rate_factor": {1: 0.5}})]
)
def test_blocks_and_rates_by_layer_have_no_twin(data, keys, train):
    keys = {"algorithm": "gd", "learning_rate": 0.002, "epochs": 10} | keys
    data = {"model": "four_items"} | data
    run = train("errors", data=data, network={"init": "decoupled"}, train=keys, snapshots=2)
    assert run.strength_theory.isnull().all()
    assert run.item_error_theory.isnull().all()
    assert_allclose(run.item_error.sum("item"), run.loss)  # which is that of the whole table
