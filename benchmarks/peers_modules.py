"""The modules of small_modules.py, trained by `jax.jit(vmap(scan(grad)))` and by torch's `vmap`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import small_modules
import torch
from common import Timer, timer
from peers_jax import fastest
from workloads import Workload

from semdyn.arrays import Array
from semdyn.engine.training.batching import batch_of

Weights: TypeAlias = Mapping[str, Any]
Layer: TypeAlias = Callable[[str, Any], Any]  # applies the linear layer of a name


def _three_layers(layer: Layer, weights: Weights, x: Any) -> Any:
    return layer("last", jax.nn.sigmoid(layer("second", jax.nn.sigmoid(layer("first", x)))))


def _autoencoder(layer: Layer, weights: Weights, x: Any) -> Any:
    return layer("code", x) @ weights["code.weight"]


def _classifier(layer: Layer, weights: Weights, x: Any) -> Any:
    return jax.nn.softmax(layer("last", jnp.tanh(layer("first", x))))


def _pathways(layer: Layer, weights: Weights, x: Any) -> Any:
    gate = jax.nn.sigmoid(layer("gate", x))
    left, right = gate * layer("left_in", x), (1 - gate) * layer("right_in", x)
    return layer("left", left) + layer("right", right)


def _settling(layer: Layer, weights: Weights, x: Any) -> Any:
    drive = layer("first", x)
    state = jnp.tanh(drive)
    for _ in range(7):
        state = jnp.tanh(drive + layer("loop", state))
    return layer("last", state)


def _tokens(layer: Layer, weights: Weights, x: Any) -> Any:
    tokens = layer("first", x).reshape(len(x), 4, -1)
    return layer("last", (jax.nn.softmax(tokens @ tokens.mT) @ tokens).reshape(len(x), -1))


IN_JAX = {
    "ThreeLayers": _three_layers,
    "Autoencoder": _autoencoder,
    "Classifier": _classifier,
    "Pathways": _pathways,
    "Settling": _settling,
    "Tokens": _tokens,
}


@dataclass(frozen=True)
class ModuleRuns:
    """What a peer gets for nothing: modules at their start, the table, and orders of items."""

    workload: Workload
    modules: list[torch.nn.Module]
    inputs: Array
    targets: Array
    order: Array  # (run, step); without steps for `gd`

    @classmethod
    def of(cls, workload: Workload, count: int) -> Self:
        problems = workload.problems(count)
        table, batch = problems[0].task.table, batch_of(problems, keep_states=False)
        assert table.inputs is not None
        kind = getattr(small_modules, workload.network["module"].partition(":")[2])
        sizes = table.inputs.shape[1], table.values.shape[1]
        torch.set_default_dtype(torch.float64)
        modules = []
        for seed in range(count):
            torch.manual_seed(seed)
            modules.append(kind(*sizes[: 1 if kind is small_modules.Autoencoder else 2]))
        order = np.empty((count, 0), int)
        if workload.train["algorithm"] == "sgd":
            epochs = workload.train["epochs"]
            order = np.array([batch.orders(row, 0, epochs).ravel() for row in range(count)])
        return cls(workload, modules, table.inputs, table.values, order)

    @property
    def squashed(self) -> bool:
        return self.workload.network.get("output_activation") == "sigmoid"

    @property
    def weights(self) -> dict[str, Any]:
        """The parameters by name, each with a leading axis of runs."""
        return {n: w.detach() for n, w in torch.func.stack_module_state(self.modules)[0].items()}


def with_jax(runs: ModuleRuns, batches: Sequence[int], device: Any = None) -> tuple[Timer, float]:
    """Return the timer of the fastest batch size, and the first run's final loss."""
    forward, keys = IN_JAX[type(runs.modules[0]).__name__], runs.workload.train

    def loss(weights: Weights, inputs: Any, targets: Any) -> Any:
        def layer(name: str, x: Any) -> Any:
            drive = x @ weights[f"{name}.weight"].T
            return drive + weights[f"{name}.bias"] if f"{name}.bias" in weights else drive

        outputs = forward(layer, weights, inputs)
        return jnp.sum((targets - (jax.nn.sigmoid(outputs) if runs.squashed else outputs)) ** 2) / 2

    def train(weights: Weights, order: Any) -> Any:
        table = jnp.asarray(runs.inputs), jnp.asarray(runs.targets)

        def step(weights: Weights, item: Any) -> tuple[Weights, None]:
            shown = table if item is None else [part[item][None] for part in table]
            gradients = jax.grad(loss)(weights, *shown)
            return {n: w - keys["learning_rate"] * gradients[n] for n, w in weights.items()}, None

        items = order if order.size else None
        return loss(jax.lax.scan(step, weights, items, order.size or keys["epochs"])[0], *table)

    start = {name: weights.numpy() for name, weights in runs.weights.items()}
    again, _, losses = fastest({"only": (train, (start, runs.order))}, batches, device)
    return again, float(losses[0])


def with_vmap(runs: ModuleRuns, epochs: int) -> tuple[Timer, Callable[[], float]]:
    """Return a timer of a bare `vmap(grad)` loop, and a function that gives its first final loss.

    The loop trains for `epochs`, and its time is scaled to the workload's.
    """
    keys, start, order = runs.workload.train, runs.weights, torch.tensor(runs.order)
    inputs, targets, online = torch.tensor(runs.inputs), torch.tensor(runs.targets), runs.order.size

    def loss(weights: Weights, inputs: Any, targets: Any) -> Any:
        outputs = torch.func.functional_call(runs.modules[0], dict(weights), inputs)
        return ((targets - (outputs.sigmoid() if runs.squashed else outputs)) ** 2).sum() / 2

    axis = 0 if online else None
    gradients_of = torch.func.vmap(torch.func.grad(loss), (0, axis, axis))

    def train() -> float:
        weights = {name: part.clone() for name, part in start.items()}
        for step in range(epochs * len(inputs) if online else epochs):
            shown = order[:, step, None] if online else slice(None)
            for name, gradient in gradients_of(weights, inputs[shown], targets[shown]).items():
                weights[name].sub_(gradient, alpha=keys["learning_rate"])
        return float(loss({name: part[0] for name, part in weights.items()}, inputs, targets))

    seconds = timer(train, len(runs.modules))
    return lambda: seconds() * keys["epochs"] / epochs, train
