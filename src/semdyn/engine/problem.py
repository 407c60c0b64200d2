"""One run, rotated into the basis where it is trained, and the way back.

Rotation is an exact change of variables from any start.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from semdyn.arrays import Array
from semdyn.engine import start
from semdyn.engine.layout import Layout
from semdyn.engine.modes import Task
from semdyn.engine.settings import Settings
from semdyn.engine.side import Side, compress

# Starting weights that are drawn and rotated together. They should fit in the cache.
POSED = 2**16


def padded(array: Array, shape: tuple[int, ...]) -> Array:
    """`array` cut or filled with zeros to `shape`; itself, if it has that shape."""
    if array.shape == shape:
        return array
    result = np.zeros(shape)
    corner = tuple(slice(min(pair)) for pair in zip(array.shape, shape, strict=True))
    result[corner] = array[corner]
    return result


@dataclass(frozen=True, eq=False)
class Problem:
    """A task, settings and a seed, ready to train."""

    task: Task
    settings: Settings
    seed: int
    layout: Layout
    state: Array  # (layout.size,): the starting parameters, in the order of `layout.shapes`
    input_side: Side | None
    output_side: Side | None
    effective_start: Array  # the strength at which each of the task's modes starts in effect

    @staticmethod
    def pose(task: Task, settings: Settings, seed: int) -> "Problem":
        """Draw the starting weights and rotate them."""
        return pose_all([(task, settings, seed)])[0]

    def split(self, state: Array) -> list[Array]:
        """(…, size) parameters as matrices, in the order of `layout.shapes`."""
        parts, offset = [], 0
        for rows, columns in self.layout.shapes:
            part = state[..., offset : offset + rows * columns]
            parts.append(part.reshape(*state.shape[:-1], rows, columns))
            offset += rows * columns
        return parts

    def restore(self, state: Array) -> tuple[list[Array], list[Array]]:
        """(…, size) parameters as weight matrices and biases in the table's own basis."""
        parts = self.split(state)
        layers, biases = parts[: self.layout.depth], parts[self.layout.depth :]
        if self.input_side:
            layers[0] = self.input_side.restore(layers[0].mT).mT
        if self.output_side:
            layers[-1] = self.output_side.restore(layers[-1])
            biases[-1:] = [self.output_side.restore(bias) for bias in biases[-1:]]
        return layers, biases


def pose_all(runs: Sequence[tuple[Task, Settings, int]]) -> list[Problem]:
    """`Problem.pose` for many runs. Small ones that are alike share each NumPy call."""
    alike = defaultdict(list)
    for row, (task, settings, _) in enumerate(runs):
        alike[id(settings), task.form].append(row)
    posed: dict[int, Problem] = {}
    for rows in alike.values():
        task, settings, _ = runs[rows[0]]
        layout = Layout.of(task.form.shape, task.form.n_inputs, settings)
        drawn = layout.size + (layout.n_items + layout.n_features) * layout.widths[-2]
        for low in range(0, len(rows), count := max(1, POSED // drawn)):
            some = rows[low : low + count]
            tasks, seeds = [runs[row][0] for row in some], [runs[row][2] for row in some]
            posed.update(zip(some, _pose_alike(tasks, settings, seeds, layout), strict=True))
    return [posed[row] for row in range(len(runs))]


def _pose_alike(
    tasks: Sequence[Task], settings: Settings, seeds: Sequence[int], layout: Layout
) -> list[Problem]:
    draw = _gaussian if settings.network.init == "gaussian" else _decoupled
    layers, inputs, outputs = draw(tasks, settings, seeds, layout)
    layers = start.scaled(layers, settings.network)
    flat = np.concatenate([layer.reshape(len(tasks), -1) for layer in layers], axis=1)
    states = padded(flat, (len(tasks), layout.size))

    modes = tasks[0].modes
    if layout.rotate_input:
        layers[0] = layers[0][:, :, : modes.rank]
    else:
        layers[0] = layers[0] @ np.array([task.modes.v for task in tasks])
    if layout.rotate_output:
        layers[-1] = layers[-1][:, : modes.rank]
    else:
        layers[-1] = np.array([task.modes.u for task in tasks]).mT @ layers[-1]
    starts = start.effective_start(settings.network, (layers[0], layers[-1]), modes)
    return [
        Problem(task, settings, seed, layout, *parts)
        for task, seed, *parts in zip(tasks, seeds, states, inputs, outputs, starts, strict=True)
    ]


# Each layer at unit scale, (run, to, from), and each run's input and output side.
Rotated: TypeAlias = tuple[list[Array], Sequence[Side | None], Sequence[Side | None]]


def _input_side(task: Task, drawn: Array | None = None) -> Side:
    return Side(partial(getattr, task.modes, "v"), drawn)


def _output_side(task: Task, drawn: Array | None = None) -> Side:
    return Side(partial(getattr, task, "span"), drawn)


def _gaussian(
    tasks: Sequence[Task], settings: Settings, seeds: Sequence[int], layout: Layout
) -> Rotated:
    n_inputs = layout.n_inputs or layout.n_items
    layers = start.normal(settings.network, n_inputs, layout.n_features, seeds)
    inputs: Sequence[Side | None] = [None] * len(tasks)
    outputs = inputs
    if layout.rotate_output:
        drawn = layers[-1]
        outputs = sides = list(map(_output_side, tasks, drawn))
        inside = np.array(list(map(Task.project, tasks, drawn)))
        layers[-1] = compress(sides, drawn, inside, layout.widths[-1])
    if layout.rotate_input:
        drawn = layers[0].mT
        inputs = sides = list(map(_input_side, tasks, drawn))
        inside = np.array([task.modes.v for task in tasks]).mT @ drawn
        layers[0] = compress(sides, drawn, inside, layout.widths[0]).mT
    return layers, inputs, outputs


def _decoupled(
    tasks: Sequence[Task], settings: Settings, seeds: Sequence[int], layout: Layout
) -> Rotated:
    # Built in the modes' basis, so that modes are coupled by exactly zero and not by rounding.
    layers = start.aligned(settings.network, tasks[0].modes.rank, seeds)
    held = layers[0].shape[2]
    if not layout.rotate_output:
        layers[-1] = np.array([task.modes.u[:, :held] for task in tasks]) @ layers[-1]
    if not layout.rotate_input:
        layers[0] = layers[0] @ np.array([task.modes.v[:, :held] for task in tasks]).mT
    return (
        [padded(w, (len(tasks), *shape)) for w, shape in zip(layers, layout.shapes, strict=False)],
        [_input_side(task) if layout.rotate_input else None for task in tasks],
        [_output_side(task) if layout.rotate_output else None for task in tasks],
    )
