"""The basis of training: the table's singular vectors, and then what the start has beyond them.

Rotating the first and the last layer is an exact change of variables from any start. Weights
outside the table's span still count in the loss and the predictions, but only their own span
matters, so they compress to as many lines as their matrix is wide.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semdyn.arrays import Array, padded
from semdyn.dynamics.layout import Layout
from semdyn.dynamics.ops import NUMPY
from semdyn.training.task import Task


@dataclass(frozen=True, eq=False)
class Basis:
    """One run's basis. Training needs none of its vectors, so they are made on demand."""

    layout: Layout
    task: Task
    # The first layer's transpose and the last layer as they were drawn, if they leave the span.
    drawn: tuple[Array | None, Array | None] = (None, None)

    @cached_property
    def inputs(self) -> Array:
        """The vectors of a rotated input side, (input, width). Those that are not used are zero."""
        return _vectors(self.task.modes.v, self.drawn[0], self.layout.widths[0])

    @cached_property
    def outputs(self) -> Array:
        """The same for the output side, (feature, width)."""
        return _vectors(self.task.span, self.drawn[1], self.layout.widths[-1])

    def matrices(self, state: Array) -> list[Array]:
        """The weight matrices and then the biases of (…, size) states, in this basis."""
        return NUMPY.unpack(state[..., None, :], self.layout.shapes)

    def restore(self, state: Array) -> list[Array]:
        """The same in the table's own basis."""
        weights, depth = self.matrices(state), self.layout.depth
        if self.layout.rotate_input:
            weights[0] = weights[0] @ self.inputs.T
        if self.layout.rotate_output:
            weights[depth - 1 :: depth] = [self.outputs @ w for w in weights[depth - 1 :: depth]]
        return weights


def rotate_random(
    layout: Layout, tasks: Sequence[Task], drawn: Sequence[Array]
) -> tuple[list[Array], list[Basis]]:
    """Random layers, (run, to, from), in their runs' bases; and those bases."""
    layers, last = list(drawn), drawn[-1]
    if layout.rotate_output:
        inside = np.array(list(map(Task.project, tasks, last)))
        layers[-1] = _compress(last, inside, lambda: [t.span for t in tasks], layout.widths[-1])
    first = layers[0].mT
    if layout.rotate_input:
        spans = np.array([task.modes.v for task in tasks])
        layers[0] = _compress(first, spans.mT @ first, lambda: spans, layout.widths[0]).mT
    return layers, [
        Basis(layout, task, (a, b)) for task, a, b in zip(tasks, first, last, strict=True)
    ]


def orthonormal(matrix: Array) -> Array:
    """Q of the QR decomposition whose R has no negative diagonal entry, which makes it unique."""
    q, r = np.linalg.qr(matrix)
    return np.asarray(q * _signs(r)[..., None, :])


def _signs(r: Array) -> Array:
    return np.where(np.diagonal(r, axis1=-2, axis2=-1) < 0, -1.0, 1.0)


def _vectors(span: Array, drawn: Array | None, width: int) -> Array:
    if drawn is not None:
        drawn = drawn[:, : len(span) - span.shape[1]]
        beyond = orthonormal(drawn - span @ (span.T @ drawn))
        span = np.hstack([span, beyond - span @ (span.T @ beyond)])
    return padded(span, (len(span), width))


def _compress(
    drawn: Array, inside: Array, spans: Callable[[], Sequence[Array] | Array], width: int
) -> Array:
    """Random (run, unit, k) weights along `_vectors`, given their part `inside` the spans."""
    (count, units, columns), rank = drawn.shape, inside.shape[1]
    spare = min(units - rank, columns)
    result = np.zeros((count, width, columns))
    result[:, :rank] = inside
    if units - rank >= 4 * columns + 16:
        # So tall a random matrix is well conditioned: Cholesky gives QR's R at less cost.
        gram = drawn.mT @ drawn - inside.mT @ inside
        result[:, rank : rank + spare] = np.linalg.cholesky(gram).mT
    elif spare:
        r = np.asarray(np.linalg.qr(drawn - np.asarray(spans()) @ inside, mode="r"))[:, :spare]
        result[:, rank : rank + spare] = r * _signs(r)[:, :, None]
    return result
