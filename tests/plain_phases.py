"""Runs with phases, and the same runs by plain autograd with torch.optim."""

import os
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from plain import FUNCTIONS
from scipy.integrate import solve_ivp

from semdyn.data import Table
from semdyn.engine.training.phase import Phase
from semdyn.engine.training.problem import continue_run, start_runs
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task
from semdyn.engine.training.train import train

BASE = {"algorithm": "gd", "learning_rate": 0.05, "epochs": 12, "hidden": 3, "eps0": 0.05}
BASE |= {"modes": 2, "snapshots": 3}
# More features than items, and the reverse. Both are long enough for the basis to compress.
SHAPES = {"wide": (4, 23), "tall": (23, 4)}


def run(phases, seed=0, compiled="1", device="cpu"):
    """The weights at the start and the end of each (task, keys), and its outcome."""
    state, found = None, []
    for task, keys in phases:
        phase = Phase(task, Settings.of(keys))
        problem = continue_run(state, phase) if state else start_runs([(phase, seed)])[0]
        with patch.dict(os.environ, SEMDYN_COMPILED=compiled):
            outcome = train([problem], device=device)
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


def epoch_items(table, seed, epoch):
    """The items of an epoch of `sgd`. Each earns its frequency, and is shown for each whole 1."""
    if table.frequencies is None:
        return np.arange(len(table.values))
    items = np.flatnonzero(table.frequencies)
    words = np.random.default_rng([5, seed]).bit_generator.random_raw(len(items)).view("<u4")
    earned = words[: len(items)] / 2**32 + np.outer([epoch, epoch + 1], table.frequencies[items])
    return np.repeat(items, np.diff(np.floor(earned), axis=0)[0].astype(int))


def downhill(table, keys, weights, intact, items):
    """Sets each gradient; a frozen layer has none."""
    epoch = len(table.values)
    if keys["algorithm"] == "sgd" and table.frequencies is not None:
        table, epoch = replace(table, frequencies=None), table.frequencies.sum()
    decay = keys.get("weight_decay", 0) * len(items) / epoch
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


def assert_equals_autograd(phases, seed=0, paths="10", device="cpu"):
    """What a lesion removes and what noise adds are read off semdyn; other tests check those."""
    ours = [run(phases, seed, compiled, device) for compiled in paths]
    weights = [torch.tensor(np.ascontiguousarray(w), requires_grad=True) for w in ours[0][0][0]]
    intact, optimizer = [torch.ones_like(w) for w in weights], None
    rng, shuffles = np.random.default_rng([2, seed]), 0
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
                    items, size = epoch_items(table, seed, shuffles), keys.get("batch_size", 1)
                    order, shuffles = items[np.argsort(rng.random(len(items)))], shuffles + 1
                for low in range(0, len(order), size):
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


def drawn_phases(seed):
    """Three phases, with settings from all keys."""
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
    return phases
