"""References that share no code with the engine: autograd and SciPy on the unrotated table."""

import numpy as np
import torch
from scipy.integrate import solve_ivp

from semdyn.data.table import Table
from semdyn.engine.modes import Task
from semdyn.engine.problem import Problem
from semdyn.engine.settings import Settings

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


def pose(values, *, seed=0, inputs=None, **keys):
    keys = {"hidden": 4, "modes": min(*values.shape, 4), "snapshots": 11} | keys
    return Problem.pose(Task(Table(values, inputs=inputs)), Settings.of(keys), seed)


def parameters(problem, state):
    layers, biases = problem.restore(state)
    return layers + biases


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


def gradient(problem, weights, items):
    inputs, targets = patterns(problem)
    weights = [torch.tensor(weight, requires_grad=True) for weight in weights]
    error = targets[items].T - predict(problem.settings.network, weights, inputs[items])
    decay = problem.settings.train.weight_decay * len(items) / len(inputs)
    objective = (error.square().sum() + decay * sum(w.square().sum() for w in weights)) / 2
    return [part.numpy() for part in torch.autograd.grad(objective, weights)]


def autograd_descent(problem, weights):
    """The weights after every epoch, from epoch 0."""
    train, count = problem.settings.train, len(problem.task.table.values)
    rng = np.random.default_rng([2, problem.seed])
    history = [weights]
    for _ in range(round(train.t_max / train.learning_rate)):
        order, size = np.arange(count), count
        if train.algorithm == "sgd":
            order, size = np.argsort(rng.random(count)), train.batch_size
        for low in range(0, count, size):
            slopes = gradient(problem, weights, order[low : low + size])
            weights = [w - train.learning_rate * g for w, g in zip(weights, slopes, strict=True)]
        history.append(weights)
    return history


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
