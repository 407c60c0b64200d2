"""Descent on input patterns in JAX: any depth, sigmoid units, Adam, and phases of frequencies."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from common import Timer
from peers_jax import fastest

from semdyn.engine.training.batching import batch_of
from semdyn.engine.training.problem import Problem


def _trainer(phases: Sequence[Problem], turned: bool) -> Callable[..., Any]:
    """A function from a start to the final loss. Layers are (to, from), or `turned`."""
    layout, keys = phases[0].layout, phases[0].settings.train
    depth, squashed = layout.dense.depth, layout.dense.activations[0] == "sigmoid"

    def respond(weights: list[Any], inputs: Any) -> list[Any]:
        activities = [inputs]
        for layer in range(depth):
            drive = activities[-1] @ (weights[layer] if turned else weights[layer].T)
            drive = drive + weights[depth + layer] if layout.dense.bias else drive
            activities.append(jax.nn.sigmoid(drive) if squashed else drive)
        return activities

    def downhill(weights: list[Any], inputs: Any, targets: Any, frequencies: Any) -> list[Any]:
        activities = respond(weights, inputs)
        delta, matrices, biases = frequencies * (targets - activities[-1]), [], []
        for layer in reversed(range(depth)):
            below, above = activities[layer : layer + 2]
            if squashed and (layer < depth - 1 or keys.objective == "squared"):
                delta = delta * above * (1 - above)
            matrices.append(below.T @ delta if turned else delta.T @ below)
            biases.append(delta.sum(0))
            delta = delta @ (weights[layer].T if turned else weights[layer])
        return matrices[::-1] + biases[::-1] * layout.dense.bias

    def update(state: Any, directions: list[Any]) -> Any:
        weights, mean, square, steps = state
        if keys.optimizer == "adam":
            steps, b1, b2 = steps + 1, keys.beta1, keys.beta2
            mean = [b1 * m + (1 - b1) * d for m, d in zip(mean, directions, strict=True)]
            square = [b2 * s + (1 - b2) * d * d for s, d in zip(square, directions, strict=True)]
            first, second = 1 / (1 - b1**steps), 1 / (1 - b2**steps)
            directions = [
                first * m / (jnp.sqrt(second * s) + keys.adam_eps)
                for m, s in zip(mean, square, strict=True)
            ]
        moved = [w + keys.learning_rate * d for w, d in zip(weights, directions, strict=True)]
        return moved, mean, square, steps

    def train(weights: list[Any], tables: list[list[Any]], order: Any) -> Any:
        slots = [0 * part for part in weights] * (keys.optimizer == "adam")
        state = weights, slots, slots, 0.0
        for phase, table in zip(phases, tables, strict=True):

            def step(state: Any, item: Any, table: list[Any] = table) -> tuple[Any, None]:
                shown = table if item is None else [part[item][None] for part in table]
                return update(state, downhill(state[0], *shown)), None

            items = order if order.size else None
            state = jax.lax.scan(step, state, items, order.size or int(phase.settings.end))[0]
        inputs, targets, frequencies = tables[-1]
        outputs = respond(state[0], inputs)[-1]
        if keys.objective == "squared":
            return jnp.sum(frequencies * (targets - outputs) ** 2) / 2
        return -jnp.sum(frequencies * jnp.log(jnp.where(targets > 0, outputs, 1 - outputs)))

    return train


def descend(
    phases: Sequence[Sequence[Problem]], batches: Sequence[int], device: Any = None
) -> tuple[Timer, float]:
    """The timer, and the first run's final loss. `phases` has some runs of each phase."""
    runs, layout = phases[0], phases[0][0].layout
    start = [np.array(part) for part in zip(*(run.state.weights for run in runs), strict=True)]
    layers, biases = (
        start[: layout.dense.depth],
        [bias[..., 0] for bias in start[layout.dense.depth :]],
    )
    parts = [
        [(p.task.table.inputs, p.task.table.values, p.task.frequencies) for p in phase]
        for phase in phases
    ]
    tables = [[np.array(part) for part in zip(*phase, strict=True)] for phase in parts]
    order = np.empty((len(runs), 0), int)
    if layout.algorithm == "sgd":
        batch, epochs = batch_of(runs, keep_states=False), int(runs[0].settings.end)
        order = np.array([batch.orders(row, 0, epochs).ravel() for row in range(len(runs))])
    ways = {
        turned: (
            _trainer([phase[0] for phase in phases], turned),
            ([w.mT.copy() if turned else w for w in layers] + biases, tables, order),
        )
        for turned in (False, True)
    }
    again, _, losses = fastest(ways, batches, device)
    return again, float(losses[0])
