"""Every key of a phase against plain autograd with torch.optim, weight for weight."""

import os
from unittest.mock import patch

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from plain import FOUR_ITEMS, FUNCTIONS, seeds
from scipy.integrate import solve_ivp

from semdyn.data import Table
from semdyn.training.phase import Phase
from semdyn.training.problem import continue_run, start_runs
from semdyn.training.settings import Settings
from semdyn.training.task import Task
from semdyn.training.train import train

BASE = {"algorithm": "gd", "learning_rate": 0.05, "epochs": 12, "hidden": 3, "eps0": 0.05}
BASE |= {"modes": 2, "snapshots": 3}
# More features than items, and the reverse. Both are long enough for the basis to compress.
SHAPES = {"wide": (4, 23), "tall": (23, 4)}


def run(phases, seed=0, compiled="1"):
    """The weights at the start and the end of each (task, keys), and its outcome."""
    state, found = None, []
    for task, keys in phases:
        phase = Phase(task, Settings.of(keys))
        problem = continue_run(state, phase) if state else start_runs([(phase, seed)])[0]
        with patch.dict(os.environ, SEMDYN_COMPILED=compiled):
            outcome = train([problem])
        state = problem.end(outcome.final[0])
        found.append((problem.state.weights, state.weights, outcome))
    return found


def loss_of(table, keys, weights, items):
    depth = keys.get("depth", 2)
    inputs = np.eye(len(table.values)) if table.inputs is None else table.inputs
    activity = torch.tensor(inputs[items])
    for layer in range(depth):
        if layer == 1 and table.context is not None:
            activity = torch.cat([activity, torch.tensor(table.context[items])], dim=1)
        drive = activity @ weights[layer].T + (weights[depth + layer].T if keys.get("bias") else 0)
        name = keys.get("output_activation" if layer == depth - 1 else "activation", "linear")
        activity = FUNCTIONS[name](drive)
    targets = torch.tensor(table.values[items])
    losses = (targets - activity) ** 2 / 2
    if keys.get("objective") == "cross_entropy":
        bce = torch.nn.functional.binary_cross_entropy_with_logits
        losses = bce(drive, targets, reduction="none")
    if table.frequencies is not None:
        losses = losses * torch.tensor(table.frequencies[items, None])
    return (losses if table.observed is None else losses[table.observed[items]]).sum()


def downhill(table, keys, weights, intact, items):
    """Sets each gradient; a frozen layer has none."""
    decay = keys.get("weight_decay", 0) * len(items) / len(table.values)
    objective = (
        loss_of(table, keys, weights, items) + decay * sum(w.square().sum() for w in weights) / 2
    )
    for index, slope in enumerate(torch.autograd.grad(objective, weights)):
        frozen = index % keys.get("depth", 2) + 1 in keys.get("frozen", ())
        weights[index].grad = None if frozen else slope * intact[index]


def optimizer_for(keys, weights, before):
    rate, adam = keys["learning_rate"], keys.get("optimizer") == "adam"
    if adam:
        betas = keys.get("beta1", 0.9), keys.get("beta2", 0.999)
        optimizer = torch.optim.Adam(weights, rate, betas, keys.get("adam_eps", 1e-8))
    else:
        optimizer = torch.optim.SGD(weights, rate, momentum=keys.get("momentum", 0))
    if type(before) is type(optimizer) and (adam or before.defaults["momentum"]):
        optimizer.state = before.state
    return optimizer


def flow(table, keys, weights, intact):
    def put(y):
        torch.nn.utils.vector_to_parameters(torch.tensor(y), weights)

    def rate(_, y):
        put(y)
        downhill(table, keys, weights, intact, np.arange(len(table.values)))
        return -np.concatenate(
            [(0 * w if w.grad is None else w.grad).detach().ravel() for w in weights]
        )

    start = torch.nn.utils.parameters_to_vector(weights).detach().numpy()
    put(solve_ivp(rate, (0, keys["t_max"]), start, "DOP853", rtol=1e-12, atol=1e-14).y[:, -1])


def assert_equals_autograd(phases, seed=0):
    """What a lesion removes and what noise adds are read off semdyn; other tests check those."""
    ours = [run(phases, seed, compiled) for compiled in "10"]
    weights = [torch.tensor(np.ascontiguousarray(w), requires_grad=True) for w in ours[0][0][0]]
    intact, optimizer = [torch.ones_like(w) for w in weights], None
    rng = np.random.default_rng([2, seed])
    for (task, keys), *results in zip(phases, *ours, strict=True):
        table, begun, depth = task.table, results[0][0], keys.get("depth", 2)
        count, layer = len(table.values), keys.get("lesion_layer", 1) - 1
        with torch.no_grad():
            if keys.get("weight_noise"):
                weights[layer].copy_(torch.tensor(begun[layer]))
            if keys.get("lesion_units") or keys.get("lesion_weights"):
                for index in range(layer, min(layer + 2, depth)):
                    intact[index] *= torch.tensor(begun[index] != 0)
                if keys.get("bias") and keys.get("lesion_units"):
                    intact[depth + layer] *= intact[layer + 1][:, : len(begun[layer])].amax(0)[
                        :, None
                    ]
            for weight, left in zip(weights, intact, strict=True):
                weight *= left
                for slot in optimizer.state[weight].values() if optimizer else ():
                    if slot is not None and slot.ndim:
                        slot *= left
        if keys["algorithm"] == "flow":
            optimizer = flow(table, keys, weights, intact)
        else:
            optimizer = optimizer_for(keys, weights, optimizer)
            for _ in range(keys["epochs"]):
                order, size = np.arange(count), count
                if keys["algorithm"] == "sgd":
                    order, size = np.argsort(rng.random(count)), keys.get("batch_size", 1)
                for low in range(0, count, size):
                    downhill(table, keys, weights, intact, order[low : low + size])
                    optimizer.step()
        loss = loss_of(table, keys, weights, np.arange(count)).item()
        for _, ended, outcome in results:
            for found, expected in zip(ended, weights, strict=True):
                assert_allclose(found, expected.detach(), rtol=0, atol=1e-10)
            assert outcome.loss[0, -1] == pytest.approx(loss, rel=1e-9, abs=1e-10)
    assert np.abs(ours[0][-1][1][-1] - ours[0][0][0][-1]).max() > 1e-3, "it must learn something"


def task_of(shape, rng, *options):
    values = rng.random(shape) / 2
    parts = {
        "frequencies": rng.choice([0, 0.3, 1, 2], shape[0]) + np.eye(shape[0])[0],
        "observed": rng.random(shape) < 0.7,
        "inputs": rng.normal(size=(shape[0], shape[0])) / (2 * shape[0]) ** 0.5,
        "context": rng.random((shape[0], 2)) / 2,
    }
    return Task(Table(values, **{name: parts[name] for name in options}))


FLOW = {"algorithm": "flow", "epochs": None, "t_max": 0.6, "rtol": 1e-12}
SIGMOID = {"output_activation": "sigmoid"}
# The network's keys; then the table's options and the keys of a second phase. Unless its keys say
# otherwise a network is linear, where the SVD basis would be silently wrong.
ALONE = {
    "another table": ({}, [], {}),
    "frequencies": ({}, ["frequencies"], {}),
    "mask": ({}, ["observed"], {}),
    "momentum": ({"momentum": 0.8}, [], {}),
    "adam": ({"optimizer": "adam"}, [], {}),
    "adam's keys": ({"optimizer": "adam"}, [], {"beta1": 0.0, "beta2": 0.9, "adam_eps": 1e-3}),
    "then adam": ({}, [], {"optimizer": "adam"}),
    "then momentum": ({}, [], {"momentum": 0.8}),
    "cross-entropy": (SIGMOID, [], {"objective": "cross_entropy"}),
    "frozen": ({"bias": True}, [], {"frozen": (1,)}),
    "lesion_units": ({}, [], {"lesion_units": 0.4}),
    "lesion_weights": ({}, [], {"lesion_weights": 0.4, "lesion_layer": 2}),
    "weight_noise": ({}, [], {"weight_noise": 0.1}),
    "widths": ({"depth": 3, "hidden": {1: 2, 2: 5}, "eps0": 0.3}, [], {}),
    "balanced": ({"init": "balanced", "imbalance": -0.5}, [], {}),
    "shallow": ({"depth": 1, "momentum": 0.5}, [], {}),
}


@pytest.mark.parametrize("shape", ["wide", pytest.param("tall", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ALONE)
def test_each_key_alone(name, shape):
    rng, (shared, options, second) = np.random.default_rng(0), ALONE[name]
    first, then = task_of(SHAPES[shape], rng), task_of(SHAPES[shape], rng, *options)
    assert_equals_autograd([(first, BASE | shared), (then, BASE | shared | second)])


@pytest.mark.parametrize("seed", seeds(2, 24))
def test_drawn_combinations(seed):
    rng = np.random.default_rng([11, seed])

    def one_of(*values):
        return values[rng.integers(len(values))]

    shape, depth, bias = one_of(*SHAPES.values()), one_of(1, 2, 2, 3), one_of(False, False, True)
    network = {"depth": depth, "bias": bias, "eps0": 0.1}
    network |= {"hidden": {n: one_of(2, 3, 4) for n in range(1, depth)}} if depth > 1 else {}
    network |= one_of({}, {}, {"activation": "tanh"}, {"activation": "sigmoid"} | SIGMOID, SIGMOID)
    always = ["context"] * (depth == 3 and one_of(0, 1)) + ["inputs"] * one_of(0, 0, 1)
    network |= {"init": "balanced"} if depth > 1 and not always and one_of(0, 0, 1) else {}
    phases, optimizer = [], {}
    for number in range(3):
        options = one_of([], [], ["frequencies"], ["observed"], ["frequencies", "observed"])
        task = phases[-1][0] if phases and one_of(0, 1) else task_of(shape, rng, *always, *options)
        optimizer = one_of(optimizer, optimizer, {}, {"momentum": 0.6}, {"optimizer": "adam"})
        keys = one_of(optimizer, {"algorithm": "sgd", "batch_size": one_of(1, 3)} | optimizer, FLOW)
        keys = keys | {"weight_decay": one_of(0, 0, 0.1), "learning_rate": one_of(0.01, 0.02)}
        keys |= one_of({}, {"objective": "cross_entropy"}) if "output_activation" in network else {}
        keys |= one_of({}, {}, {"frozen": (1,)}) if depth > 1 else {}
        damage = [{}, {}, {"weight_noise": 0.1}, {"lesion_weights": 0.2}, {"lesion_units": 0.3}]
        keys |= one_of(*damage[: 5 if depth > 1 else 4]) if number else {}
        phases.append((task, BASE | {"epochs": 6} | network | keys))
    assert_equals_autograd(phases, seed)


@pytest.mark.parametrize(
    "keys",
    [
        {"eps0": 1e-60},
        {"algorithm": "sgd", "momentum": 0.5},
        {"algorithm": "sgd", "optimizer": "adam"},
    ],
    ids=str,
)
def test_two_like_phases_are_one_long_one_bit_for_bit(keys, path):
    task, compiled = Task(Table(FOUR_ITEMS)), str(int(path == "compiled"))
    halves = run([(task, BASE | keys | {"epochs": n}) for n in (7, 0, 33)], compiled=compiled)
    (whole,) = run([(task, BASE | keys | {"epochs": 40})], compiled=compiled)
    assert_array_equal(halves[-1][2].final, whole[2].final)


def test_a_flow_in_two_phases_keeps_the_digits_of_modes_that_are_still_tiny():
    keys = BASE | FLOW | {"init": "decoupled", "eps0": 1e-60, "hidden": 4, "modes": 4, "rtol": 1e-9}
    task = Task(Table(FOUR_ITEMS))
    *_, (_, _, outcome) = run([(task, keys | {"t_max": t}) for t in (35.0, 45.0)])
    s = np.sqrt([7, 3, 1, 1])
    assert_allclose(outcome.crossing[0, 1:, 1] + 35, (np.log(s / 1e-60) / (2 * s))[1:], rtol=1e-8)


def damaged(seed, **keys):
    task, base = Task(Table(FOUR_ITEMS)), BASE | {"hidden": 20, "bias": True, "epochs": 3}
    (_, before, _), (begun, ended, _) = run([(task, base), (task, base | keys)], seed)
    return before, begun, ended


@pytest.mark.parametrize("seed", range(3))
def test_a_larger_lesion_removes_what_a_smaller_one_did_and_it_stays_removed(seed):
    gone = []
    for share in (0.25, 0.5, 1):
        before, begun, ended = damaged(seed, lesion_weights=share, lesion_layer=2)
        gone.append(begun[1] == 0)
        assert gone[-1].mean() == share
        assert_array_equal(ended[1] == 0, gone[-1])
        assert_allclose(begun[1][~gone[-1]], before[1][~gone[-1]], atol=1e-14)
    assert (gone[0] <= gone[1]).all()
    _, _, (first, second, bias, _) = damaged(seed, lesion_units=0.25)
    units = (first == 0).all(axis=1)
    assert units.sum() == 5
    assert_array_equal([(second == 0).all(axis=0), bias[:, 0] == 0], [units, units])


def test_noise_has_its_size_and_touches_one_layer():
    before, begun, _ = damaged(0, weight_noise=0.3, lesion_layer=2)
    assert_allclose(begun[0], before[0], atol=1e-14)
    assert np.std(begun[1] - before[1]) == pytest.approx(0.3, rel=0.2)  # of 140 numbers


def test_a_run_that_diverged_stays_so_in_later_phases(path):
    task, other = Task(Table(FOUR_ITEMS)), Task(Table(FOUR_ITEMS / 2))
    (problem,) = start_runs([(Phase(task, Settings.of(BASE)), 0)])
    lost = problem.end(np.full(problem.layout.state_size, np.nan))
    for keys in ({}, {"epochs": 0, "lesion_units": 0.5}, FLOW | {"t_max": 0.0}):
        outcome = train([continue_run(lost, Phase(other, Settings.of(BASE | keys)))])
        assert outcome.diverged[0]
        assert np.isnan(outcome.loss).all()


@pytest.mark.parametrize(
    ("shape", "hidden", "imbalance"),
    [((4, 9), 3, 0.0), ((4, 9), 12, 0.0), ((4, 9), 4, 2.0), ((4, 9), 7, -0.5), ((30, 3), 6, 1e-3)],
)
def test_a_balanced_start_is_exactly_so_and_as_strong_as_asked(shape, hidden, imbalance):
    task = task_of(shape, np.random.default_rng(0))
    keys = BASE | {"init": "balanced", "hidden": hidden, "imbalance": imbalance, "eps0": 1e-3}
    problems = start_runs([(Phase(task, Settings.of(keys)), seed) for seed in range(200)])
    first, second = (
        np.array([p.state.weights[0] for p in problems]),
        np.array([p.state.weights[1] for p in problems]),
    )
    balance = first @ first.mT - second.mT @ second
    assert np.abs(balance - imbalance * np.eye(hidden)).max() < 1e-14
    if not imbalance:
        reading = (first @ task.modes.v[:, 0] + task.modes.u[:, 0] @ second) / 2
        assert np.mean(np.sum(reading**2, axis=1)) == pytest.approx(1e-3, rel=0.15)
