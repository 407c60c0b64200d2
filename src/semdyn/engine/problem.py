"""One run, rotated into the basis where it is trained, and the way back.

Rotation is an exact change of variables from any start. Weights outside the table's span still
count in the loss and the predictions, but only their own span matters, so QR compresses them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from semdyn.arrays import Array
from semdyn.engine import start
from semdyn.engine.layout import Layout
from semdyn.engine.modes import Task
from semdyn.engine.settings import Settings


@dataclass(frozen=True, eq=False)
class Side:
    """The basis of the input or the output layer: the table's span, then the start's remainder."""

    span: Array  # (unit, …), orthonormal
    remainder: Array  # (unit, …): the starting weights, less their part in the span
    width: int  # lines kept in training; those beyond both parts are zero

    @classmethod
    def around(cls, span: Array, weights: Array, width: int) -> tuple[Self, Array]:
        """The side for `weights`, (unit, …), and those weights in its basis."""
        inside = span.T @ weights
        remainder = weights - span @ inside
        spare = min(len(span) - span.shape[1], weights.shape[1])
        side = cls(span, remainder[:, :spare], width)
        if len(span) - span.shape[1] >= 4 * weights.shape[1] + 16:
            # So tall a random matrix is well conditioned: Cholesky gives QR's R at less cost.
            size = np.abs(remainder[0]).max() or np.abs(remainder).max()
            unit = remainder / size
            outside = np.linalg.cholesky(unit.T @ unit).T * size
        else:
            outside = side.complement.T @ remainder
        return side, padded(np.vstack([inside, outside]), (width, weights.shape[1]))

    @cached_property
    def complement(self) -> Array:
        """An orthonormal basis of the remainder."""
        q = start.orthonormal(self.remainder)[0]
        return np.asarray(q - self.span @ (self.span.T @ q))

    def restore(self, weights: Array) -> Array:
        """(…, width, k) weights in the table's own basis, (…, unit, k)."""
        inside, outside = self.span.shape[1], self.remainder.shape[1]
        return np.asarray(
            self.span @ weights[..., :inside, :]
            + self.complement @ weights[..., inside : inside + outside, :]
        )


def padded(array: Array, shape: tuple[int, ...]) -> Array:
    """`array` cut or filled with zeros to `shape`."""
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

    @classmethod
    def pose(cls, task: Task, settings: Settings, seed: int) -> Self:
        """Draw the starting weights and rotate them."""
        inputs = task.table.inputs
        n_items, n_features = task.table.values.shape
        layout = Layout.of(
            (n_items, n_features), None if inputs is None else inputs.shape[1], settings
        )
        draw = _gaussian if settings.network.init == "gaussian" else _decoupled
        layers, input_side, output_side = draw(task, settings, seed, layout)
        state = padded(np.concatenate([layer.ravel() for layer in layers]), (layout.size,))
        return cls(task, settings, seed, layout, state, input_side, output_side)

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

    @cached_property
    def effective_start(self) -> Array:
        """The strength at which each of the task's modes starts in effect."""
        modes = self.task.modes
        layers = self.split(self.state)[: self.layout.depth]
        layers[0] = layers[0][:, : modes.rank] if self.input_side else layers[0] @ modes.v
        layers[-1] = layers[-1][: modes.rank] if self.output_side else modes.u.T @ layers[-1]
        return start.effective_start(self.settings.network, (layers[0], layers[-1]), modes)


Rotated = tuple[list[Array], Side | None, Side | None]


def _gaussian(task: Task, settings: Settings, seed: int, layout: Layout) -> Rotated:
    n_inputs = layout.n_inputs or layout.n_items
    layers = start.gaussian(settings.network, n_inputs, layout.n_features, seed)
    input_side = output_side = None
    if layout.rotate_output:
        output_side, layers[-1] = Side.around(task.span, layers[-1], layout.widths[-1])
    if layout.rotate_input:
        input_side, first = Side.around(task.modes.v, layers[0].T, layout.widths[0])
        layers[0] = first.T
    return layers, input_side, output_side


def _decoupled(task: Task, settings: Settings, seed: int, layout: Layout) -> Rotated:
    # Built in the modes' basis, so that modes are coupled by exactly zero and not by rounding.
    modes = task.modes
    layers = start.decoupled(settings.network, modes.rank, seed)
    held = layers[0].shape[1]
    input_side = output_side = None
    if layout.rotate_output:
        output_side = Side(task.span, task.span[:, :0], layout.widths[-1])
    else:
        layers[-1] = modes.u[:, :held] @ layers[-1]
    if layout.rotate_input:
        input_side = Side(modes.v, modes.v[:, :0], layout.widths[0])
    else:
        layers[0] = layers[0] @ modes.v[:, :held].T
    layers = [padded(layer, shape) for layer, shape in zip(layers, layout.shapes, strict=False)]
    return layers, input_side, output_side
