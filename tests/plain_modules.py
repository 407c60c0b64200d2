"""Runs of the modules in zoo.py, and the same runs by a plain torch loop."""

import random
from dataclasses import replace

import numpy as np
import torch
import zoo
from numpy.testing import assert_allclose
from plain_phases import epoch_items, optimizer_for
from scipy.integrate import solve_ivp
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from semdyn.data import Table
from semdyn.engine.networks.probe import probe
from semdyn.engine.training.phase import Phase
from semdyn.engine.training.problem import continue_run, start_runs
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task
from semdyn.usercode import BoundFunction, InstalledFunction

GD = {"algorithm": "gd", "learning_rate": 0.03, "epochs": 6, "modes": 2, "snapshots": 3}
SGD = GD | {"algorithm": "sgd", "batch_size": 4, "epochs": 4}
FLOW = GD | {"algorithm": "flow", "epochs": None, "t_max": 0.05, "rtol": 1e-13}
PATHS = ("compiled", "torch", "loop")
ITEMS, FEATURES = 6, 5


def task_with(*options, seed=0):
    rng = np.random.default_rng(seed)
    parts = {
        "inputs": rng.normal(size=(ITEMS, 3)),
        "context": rng.random((ITEMS, 2)),
        "frequencies": np.array([1, 0, 2, 1, 1, 3.0]),
        "observed": rng.random((ITEMS, FEATURES)) < 0.8,
    }
    return Task(Table(rng.random((ITEMS, FEATURES)), **{name: parts[name] for name in options}))


def phase_of(task, keys, blocks="", start=None, **arguments):
    """A phase of `zoo.Stack`, on the path that the probe finds."""
    return phase_for("zoo:Stack", task, keys, start, blocks=blocks, **arguments)


def phase_for(module, task, keys, start=None, **arguments):
    code = BoundFunction.of(InstalledFunction(module), arguments)
    settings = Settings.of({"module": module, **keys}, {"module": code})
    facts = probe(code, task, settings.train, start).to_json()
    return Phase(task, replace(settings, facts={"module": facts}), start)


def on_path(phase, path):
    """The phase on its own path, or on a slower one."""
    facts = phase.settings.facts["module"] | {"path": path}
    return replace(phase, settings=replace(phase.settings, facts={"module": facts}))


def paths_of(phase):
    return PATHS[PATHS.index(phase.settings.module.path) :]


def begun(phase, *seeds):
    return start_runs([(phase, seed) for seed in seeds])


def continued(problem, outcome, phase):
    return continue_run(problem.end(outcome.final[0]), phase)


def named(problem, state):
    return problem.layout.network.named(problem.state.basis.restore(state))


def seed_all(seed):
    torch.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)


class Plain:
    """One run in plain torch. The default dtype must be float64."""

    def __init__(self, table, seed, blocks="", **arguments):
        n_inputs = ITEMS if table.inputs is None else table.inputs.shape[1]
        n_context = 0 if table.context is None else table.context.shape[1]
        seed_all(seed)
        self.module = zoo.Stack(n_inputs, FEATURES, n_context, blocks, **arguments)
        self.table, self.seed, self.optimizer, self.masks = table, seed, None, {}
        self.order, self.steps, self.shuffles = np.random.default_rng([2, seed]), 0, 0
        if "lazy" in blocks:
            self.outputs({}, np.arange(ITEMS))

    def outputs(self, keys, items):
        table = self.table
        given = np.eye(ITEMS) if table.inputs is None else table.inputs, table.context
        outputs = self.module(*(torch.tensor(part[items]) for part in given if part is not None))
        return outputs.sigmoid() if keys.get("output_activation") == "sigmoid" else outputs

    def loss(self, keys, items, weighted=True):
        table, outputs = self.table, self.outputs(keys, items)
        targets = torch.tensor(table.values[items])
        losses = (outputs - targets) ** 2 / 2
        if keys.get("objective") == "cross_entropy":
            losses = torch.nn.functional.binary_cross_entropy(outputs, targets, reduction="none")
        if table.frequencies is not None and weighted:
            losses = losses * torch.tensor(table.frequencies[items, None])
        return (losses if table.observed is None else losses[table.observed[items]]).sum()

    def recorded(self, keys):
        """The loss and the predictions of a snapshot."""
        self.module.eval()
        items = np.arange(ITEMS)
        return self.loss(keys, items).item(), self.outputs(keys, items).detach().numpy()

    def _backward(self, keys, items, share=1):
        """Sets the gradients. As in `torch.optim`, a parameter without one does not decay."""
        self.module.train().zero_grad()
        seed_all(int(np.random.SeedSequence([7, self.seed, self.steps, 1]).generate_state(1)[0]))
        self.loss(keys, items, weighted=keys["algorithm"] != "sgd").backward()
        for name, parameter in self.module.named_parameters():
            if name.startswith(keys.get("frozen", ())):
                parameter.grad = None
            if parameter.grad is not None:
                parameter.grad += share * keys.get("weight_decay", 0) * parameter.detach()
                parameter.grad *= self.masks.get(name, 1)

    def _flow(self, keys, items):
        weights = list(self.module.parameters())

        def rate(_, y):
            vector_to_parameters(torch.tensor(y), weights)
            self._backward(keys, items)
            slopes = [0 * w.detach() if w.grad is None else w.grad for w in weights]
            return -np.concatenate([slope.ravel() for slope in slopes])

        start = parameters_to_vector(weights).detach().numpy()
        solution = solve_ivp(rate, (0, keys["t_max"]), start, "DOP853", rtol=1e-13, atol=1e-14)
        vector_to_parameters(torch.tensor(solution.y[:, -1]), weights)

    def train(self, keys):
        frequencies = np.ones(ITEMS) if self.table.frequencies is None else self.table.frequencies
        if keys["algorithm"] == "flow":
            self.optimizer = self._flow(keys, np.flatnonzero(frequencies))
            return self
        self.optimizer = optimizer_for(keys, list(self.module.parameters()), self.optimizer)
        for _ in range(keys["epochs"]):
            steps = [(np.flatnonzero(frequencies), 1)]
            if keys["algorithm"] == "sgd":
                items = epoch_items(self.table, self.seed, self.shuffles)
                items, size = items[np.argsort(self.order.random(len(items)))], keys["batch_size"]
                parts = np.split(items, range(size, len(items), size))
                steps = [(part, len(part) / frequencies.sum()) for part in parts]
                self.shuffles += 1
            for items, share in steps:
                self._backward(keys, items, share)
                self.optimizer.step()
                self.steps += 1
        return self

    def assert_equals(self, found, atol=1e-10):
        """Compares every parameter, and every buffer that semdyn's state holds."""
        tensors = dict(self.module.named_parameters())
        tensors |= {name: t for name, t in self.module.named_buffers() if name in found}
        for name, tensor in tensors.items():
            wanted = torch.view_as_real(tensor) if tensor.is_complex() else tensor
            assert_allclose(found[name], wanted.detach(), rtol=0, atol=atol, err_msg=name)
