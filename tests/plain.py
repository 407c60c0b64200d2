"""References that share no code with the engine: autograd and SciPy on the unrotated table."""

import os
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from semdyn.data.table import Table
from semdyn.engine.training.phase import Phase
from semdyn.engine.training.problem import start_runs
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task
from semdyn.engine.training.train import train

FOUR_ITEMS = np.array(
    [[1, 1, 0, 1, 0, 0, 0], [1, 1, 0, 0, 1, 0, 0], [1, 0, 1, 0, 0, 1, 0], [1, 0, 1, 0, 0, 0, 1]],
    dtype=float,
)
FUNCTIONS = {
    "linear": lambda x: x,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "relu": torch.relu,
}
LOSSES = {"squared": lambda predictions, targets: (targets - predictions) ** 2 / 2}
OPTIMIZERS = {"plain": lambda weights, train: torch.optim.SGD(weights, train.learning_rate)}


def seeds(quick, count):
    """Seeds of a property test, of which `make check` runs the first few."""
    return [pytest.param(n, marks=[pytest.mark.slow] * (n >= quick)) for n in range(count)]


def problem_of(values, *, seed=0, inputs=None, **keys):
    keys = {"hidden": 4, "modes": min(*values.shape, 4), "snapshots": 11} | keys
    return start_runs([(Phase(Task(Table(values, inputs=inputs)), Settings.of(keys)), seed)])[0]


def parameters(problem, state):
    return problem.state.basis.restore(state)


def drawn(problem):
    """A Gaussian start as the manual describes it, with zero biases."""
    network, (inputs, targets) = problem.settings.network, patterns(problem)
    widths = [inputs.shape[1], *[network.units] * (network.depth - 1), targets.shape[1]]
    rng = np.random.default_rng([1, problem.seed])
    layers = [network.std * rng.standard_normal((b, a)) for a, b in pairwise(widths)]
    if network.imbalance:
        layers = [layers[0] * network.tilt, layers[1] / network.tilt]
    return layers + [np.zeros((len(layer), 1)) for layer in layers if network.bias]


def strengths(problem, weights):
    """Each mode's strength, and the strength that it should reach."""
    inputs, targets = (part.numpy() for part in patterns(problem))
    u, s, vt = np.linalg.svd(targets.T @ inputs, full_matrices=False)
    u, vt, s = u[:, s > 1e-9], vt[s > 1e-9], s[s > 1e-9]
    outputs = predict(
        problem.settings.network, [torch.tensor(w) for w in weights], torch.tensor(inputs)
    )
    block, best = (
        u.T @ np.linalg.lstsq(inputs, y)[0].T @ vt.T for y in (outputs.numpy().T, targets)
    )
    found = np.diag(block).copy()
    for value in s:
        tied = np.isclose(s, value, rtol=1e-9)
        if tied.sum() > 1:
            found[tied] = np.linalg.svd(block[np.ix_(tied, tied)], compute_uv=False)
    return found, np.diag(best)


def predict(network, weights, inputs):
    activity = inputs.T
    for layer in range(network.depth):
        activity = weights[layer] @ activity
        if network.bias:
            activity = activity + weights[network.depth + layer]
        last = layer == network.depth - 1
        activity = FUNCTIONS[network.output_activation if last else network.activation](activity)
    return activity


def patterns(problem):
    table = problem.task.table
    inputs = np.eye(len(table.values)) if table.inputs is None else table.inputs
    return torch.tensor(inputs), torch.tensor(table.values)


def objective(problem, weights, items):
    (inputs, targets), train = patterns(problem), problem.settings.train
    predictions = predict(problem.settings.network, weights, inputs[items])
    decay = train.weight_decay * len(items) / len(inputs)
    loss = LOSSES[train.objective](predictions, targets[items].T).sum()
    return loss + decay * sum(w.square().sum() for w in weights) / 2


def gradient(problem, weights, items):
    weights = [torch.tensor(weight, requires_grad=True) for weight in weights]
    return [g.numpy() for g in torch.autograd.grad(objective(problem, weights, items), weights)]


def autograd_descent(problem, weights):
    """The weights after every epoch, from epoch 0."""
    train, count = problem.settings.train, len(problem.task.table.values)
    rng = np.random.default_rng([2, problem.seed])
    history = [weights]
    weights = [torch.tensor(weight, requires_grad=True) for weight in weights]
    optimizer = OPTIMIZERS[train.optimizer](weights, train)
    for _ in range(round(train.t_max / train.learning_rate)):
        order, size = np.arange(count), count
        if train.algorithm == "sgd":
            order, size = np.argsort(rng.random(count)), train.batch_size
        for low in range(0, count, size):
            optimizer.zero_grad()
            objective(problem, weights, order[low : low + size]).backward()
            optimizer.step()
        history.append([weight.detach().numpy().copy() for weight in weights])
    return history


def on_both_paths(problems, **options):
    """The outcomes of the compiled path and of torch."""
    for compiled in "10":
        with patch.dict(os.environ, SEMDYN_COMPILED=compiled):
            outcome = train(problems, **options)
        yield outcome


def scipy_flow(problem, weights):
    """The weights as a function of time."""
    items = np.arange(len(problem.task.table.values))
    edges = np.cumsum([weight.size for weight in weights])[:-1]

    def unpack(y):
        return [p.reshape(w.shape) for p, w in zip(np.split(y, edges), weights, strict=True)]

    solution = solve_ivp(
        lambda _, y: -np.concatenate([g.ravel() for g in gradient(problem, unpack(y), items)]),
        (0, problem.settings.train.t_max),
        np.concatenate([weight.ravel() for weight in weights]),
        method="DOP853",
        rtol=1e-12,
        atol=1e-15,
        dense_output=True,
    )
    return lambda time: unpack(solution.sol(time))
