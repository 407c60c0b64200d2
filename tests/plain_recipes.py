"""Runs with a whole training recipe, and the same runs by a plain torch loop."""

import inspect
import math
import os
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import own_recipes
import torch
from numpy.testing import assert_allclose
from plain import FUNCTIONS
from scipy.integrate import solve_ivp

from semdyn.data import Table
from semdyn.engine.networks.probe import probe
from semdyn.engine.training.own_probes import with_facts
from semdyn.engine.training.phase import Phase
from semdyn.engine.training.problem import continue_run, start_runs
from semdyn.engine.training.settings import Settings
from semdyn.engine.training.task import Task
from semdyn.engine.training.train import begin, outcome_of
from semdyn.usercode import BoundFunction, InstalledFunction

BASE = {"algorithm": "gd", "learning_rate": 0.05, "epochs": 7, "modes": 2, "snapshots": 8}
DENSE = {"hidden": 3, "eps0": 0.2}
FLOW = {"algorithm": "flow", "epochs": None, "t_max": 0.5, "rtol": 1e-12}
_FACTS = {}


def own(key):
    """Split a value such as ("muon", {"momentum": 0.5}) into a name and arguments."""
    name, arguments = (key, {}) if isinstance(key, str) else key
    return name, getattr(own_recipes, name, None), arguments


def settings_of(task, keys):
    keys, code = BASE | ({} if "module" in keys else DENSE) | keys, {}
    for key in keys.keys() & {"module", "objective", "optimizer", "schedule"}:
        keys[key], function, arguments = own(keys[key])
        if function:
            code[key] = BoundFunction.of(InstalledFunction(f"own_recipes:{keys[key]}"), arguments)
    settings = Settings.of(keys, code)
    if "module" in code:
        module = probe(code["module"], task, settings.train).to_json()
        settings = replace(settings, facts={"module": module})
    return with_facts(settings, task.shape, _FACTS)


def problems_of(task, keys, seeds):
    phase = Phase(task, settings_of(task, keys))
    return start_runs([(phase, seed) for seed in seeds])


def trained(problems, compiled="1", device="cpu"):
    """The outcome, and the path that gave it."""
    with patch.dict(os.environ, SEMDYN_COMPILED=compiled):
        trainer = begin(problems, device)
    while not trainer.finished:
        trainer.advance()
    return outcome_of(problems, trainer), trainer.path


def task_of(shape, seed, *options, block_epochs=2):
    rng, items = np.random.default_rng([12, seed]), np.arange(shape[0])
    parts = {
        "frequencies": np.resize([1, 0.5, 2, 0.3], shape[0]),
        "observed": rng.random(shape) < 0.7,
        "inputs": rng.normal(size=(shape[0], 3)) / 2,
        "blocks": np.array([items < 2, items % 2 == 1, items >= 2]),
        "test_items": items == 1,
    }
    parts, values = {name: parts[name] for name in options}, rng.random(shape)
    if "blocks" in parts:
        parts = {"frequencies": np.ones(shape[0]), "block_epochs": block_epochs} | parts
    if "test_items" in parts:
        parts["frequencies"] = parts.get("frequencies", 1.0) * ~parts["test_items"]
        parts["test_values"] = np.where(parts["test_items"][:, None], values, np.nan)
    return Task(Table(values, **parts))


def factor_at(keys, epoch):
    name, function, arguments = own(keys.get("schedule", "constant"))
    progress = epoch / keys["epochs"]
    known = {"constant": 1, "linear": 1 - progress, "cosine": math.cos(progress * math.pi / 2) ** 2}
    factor = function(progress, **arguments) if function else known[name]
    return factor * (epoch + 1) / keys["warmup"] if epoch < keys.get("warmup", 0) else factor


class PlainRun:
    """One run. Only a dense network's first weights, and what a lesion removes, are semdyn's."""

    def __init__(self, problem, keys):
        self.seed, self.keys, self.module = problem.seed, keys, None
        if "module" in keys:
            torch.manual_seed(self.seed)
            shape = problem.task.shape
            self.module = own(keys["module"])[1](shape.n_inputs or shape.n_items, shape.n_features)
            self.named = dict(self.module.named_parameters())
        else:
            depth, self.named = keys.get("depth", 2), {}
            for index, matrix in enumerate(problem.state.weights):
                name = f"w{index + 1}" if index < depth else f"b{index - depth + 1}"
                array = np.array(matrix if index < depth else matrix[:, 0], order="C")
                self.named[name] = torch.tensor(array, requires_grad=True)
        self.intact = dict.fromkeys(self.named, 1)
        self.rng, self.credit = np.random.default_rng([2, self.seed]), None
        self.optimizer, self.states = None, {}

    def drive(self, inputs):
        if self.module:
            return self.module(inputs)
        for layer in range(1, self.keys.get("depth", 2) + 1):
            drive = inputs @ self.named[f"w{layer}"].T + self.named.get(f"b{layer}", 0)
            inputs = FUNCTIONS[self.keys.get("activation", "linear")](drive)
        return drive

    def loss(self, table, keys, items, weighted=True):
        inputs = np.eye(len(table.values)) if table.inputs is None else table.inputs
        drive, targets = self.drive(torch.tensor(inputs[items])), torch.tensor(table.values[items])
        output = keys.get("output_activation", "linear")
        outputs = drive.softmax(1) if output == "softmax" else FUNCTIONS[output](drive)
        if table.observed is not None:
            targets = targets * torch.tensor(table.observed[items])
        name, function, arguments = own(keys.get("objective", "squared"))
        if function:
            losses = function(outputs, targets, **arguments).reshape(len(items), -1)
        elif name == "squared":
            losses = (outputs - targets) ** 2 / 2
        else:
            losses = -targets * drive.log_softmax(1)
        if weighted and table.frequencies is not None:
            losses = losses * torch.tensor(table.frequencies[items, None])
        return (losses if table.observed is None else losses[table.observed[items]]).sum()

    def gradients(self, loss, decay):
        """By name, for the parameters that the loss depends on."""
        found = torch.autograd.grad(loss, list(self.named.values()), allow_unused=True)
        pairs = zip(self.named.items(), found, strict=True)
        return {
            name: (gradient + decay * weights.detach()) * self.intact[name]
            for (name, weights), gradient in pairs
            if gradient is not None
        }

    def factor(self, keys, name):
        """A dense network's w1 and b1 are in layer 1."""
        given = keys.get("rate_factor", {})
        return math.prod(given.get(part, 1) for part in {name, name[1:], name.split(".")[0]})

    def step(self, keys, rate, gradients):
        kind, function, arguments = own(keys.get("optimizer", "plain"))
        if self.optimizer != (kind, bool(keys.get("momentum"))):
            self.optimizer, self.states = (kind, bool(keys.get("momentum"))), {}
        for name, gradient in gradients.items():
            weights, own_rate = self.named[name], rate * self.factor(keys, name)
            if function:
                slots, step = self.states.get(name, ([0 * gradient, 0 * gradient], 0))
                given = {"gradient": gradient, "weights": weights.detach().clone()}
                given |= {"slots": slots, "step": step + 1}
                wanted = inspect.signature(function).parameters
                direction = function(**{n: given[n] for n in given if n in wanted}, **arguments)
                if "slots" in wanted:
                    direction, slots = direction
                self.states[name] = list(slots), step + 1
                weights.data -= own_rate * direction * self.intact[name]
                continue
            if name not in self.states:
                self.states[name] = torch.optim.SGD([weights], momentum=keys.get("momentum", 0))
            weights.grad, self.states[name].param_groups[0]["lr"] = gradient, own_rate
            self.states[name].step()

    def descend(self, table, keys):
        """Train through a phase. Returns the time and the loss at each epoch."""
        count, decay = len(table.values), keys.get("weight_decay", 0)
        frequencies = np.ones(count) if table.frequencies is None else table.frequencies
        present = np.flatnonzero(frequencies)
        if self.credit is None:
            words = np.random.default_rng([5, self.seed]).bit_generator.random_raw(count)
            self.credit = np.zeros(count)
            self.credit[present] = words.view("<u4")[: len(present)] / 2**32
        times, losses = [0], [self.loss(table, keys, present).item()]
        for epoch in range(keys["epochs"]):
            rate, shown = keys["learning_rate"] * factor_at(keys, epoch), frequencies
            if table.blocks is not None:
                shown = shown * table.blocks[epoch // table.block_epochs % len(table.blocks)]
            if keys["algorithm"] == "gd":
                loss = self.loss(table, keys, np.flatnonzero(shown))
                self.step(keys, rate, self.gradients(loss, decay))
            else:
                due, self.credit = np.divmod(self.credit + shown, 1)
                order, size = (
                    np.repeat(np.arange(count), due.astype(int)),
                    keys.get("batch_size", 1),
                )
                order = order[np.argsort(self.rng.random(len(order)))]
                for low in range(0, len(order), size):
                    items = order[low : low + size]
                    loss = self.loss(table, keys, items, weighted=False)
                    self.step(keys, rate, self.gradients(loss, decay * len(items) / shown.sum()))
            times.append(times[-1] + rate)
            losses.append(self.loss(table, keys, present).item())
        return times, losses

    def flow(self, table, keys):
        weights, items = list(self.named.values()), np.arange(len(table.values))

        def velocity(_, y):
            torch.nn.utils.vector_to_parameters(torch.tensor(y), weights)
            found = self.gradients(self.loss(table, keys, items), keys.get("weight_decay", 0))
            parts = [self.factor(keys, n) * found.get(n, 0 * w.data) for n, w in self.named.items()]
            return -np.concatenate([part.ravel() for part in parts])

        start = torch.nn.utils.parameters_to_vector(weights).detach().numpy()
        ends = solve_ivp(velocity, (0, keys["t_max"]), start, "DOP853", rtol=1e-12, atol=1e-14).y
        velocity(0, ends[:, -1])
        return [0, keys["t_max"]], [self.loss(table, keys, items).item()]

    def take_lesion(self, problem):
        for (name, weights), matrix in zip(self.named.items(), problem.state.weights, strict=False):
            self.intact[name] = torch.tensor(matrix != 0).reshape(weights.shape)
            weights.data *= self.intact[name]
            slots, step = self.states[name]
            self.states[name] = [slot * self.intact[name] for slot in slots], step


def assert_equals_plain_loop(task, phases, paths, seeds=(0, 1), device="cpu"):
    """Train some seeds as one batch through the keys of `phases`, once on each of `paths`.

    `torch` is enforced, and `vmap` is that path where it must be chosen.
    """
    expected = None
    for path in paths:
        problems, results = problems_of(task, phases[0], seeds), []
        for keys in phases:
            if results:
                phase, finals = Phase(task, settings_of(task, keys)), results[-1][1].final
                pairs = zip(problems, finals, strict=True)
                problems = [continue_run(problem.end(final), phase) for problem, final in pairs]
            outcome, taken = trained(problems, "0" if path == "torch" else "1", device)
            assert taken == ("torch" if path == "vmap" else path)
            results.append((problems, outcome))
        expected = expected or _plain_results(task, phases, results)
        for (problems, outcome), runs in zip(results, expected, strict=True):
            assert not outcome.diverged.any()
            for row, (times, losses, weights) in enumerate(runs):
                ours = problems[row].state.basis.restore(outcome.final[row])
                for found, wanted in zip(ours, weights, strict=False):
                    assert_allclose(found.ravel(), wanted.ravel(), rtol=0, atol=1e-10)
                assert np.abs(ours[0] - problems[row].state.weights[0]).max() > 1e-4
                every = slice(None) if len(losses) > 1 else -1
                assert_allclose(outcome.time[row, every], times[every], rtol=1e-13)
                assert_allclose(outcome.loss[row, every], losses[every], rtol=1e-9, atol=1e-10)


def _plain_results(task, phases, results):
    """By phase and run: the times, the losses, and the final weights."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        runs, expected = [PlainRun(problem, phases[0]) for problem in results[0][0]], []
        for keys, (problems, _) in zip(phases, results, strict=True):
            expected.append([])
            for run, problem in zip(runs, problems, strict=True):
                if keys.get("lesion_weights"):
                    run.take_lesion(problem)
                train = run.flow if keys.get("algorithm") == "flow" else run.descend
                course = train(task.table, BASE | keys)
                weights = [each.detach().numpy().copy() for each in run.named.values()]
                expected[-1].append((*course, weights))
        return expected
    finally:
        torch.set_default_dtype(before)
