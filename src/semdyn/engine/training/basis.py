"""The basis of training: the table's singular vectors, and then what the start has beyond them.

Rotating the first and the last layer is an exact change of variables from any start. Weights
outside the table's span still count in the loss and the predictions, but only their own span
matters, so they compress to as many lines as their matrix is wide.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from semdyn.arrays import Array, padded
from semdyn.engine.dynamics.layout import Layout
from semdyn.engine.dynamics.ops import NUMPY
from semdyn.engine.training.task import Task

# Random columns count as dependent on a table if chance brings them so close to it this rarely.
COINCIDENCE = 1e-9


@dataclass(frozen=True, eq=False)
class Basis:
    """One run's basis. Training needs none of its vectors, so they are made on demand."""

    layout: Layout
    task: Task
    # The first layer's transpose and the last layer as they were drawn, if they leave the span.
    drawn: tuple[Array | None, Array | None] = (None, None)
    # Or else the vectors themselves.
    vectors: tuple[Array, Array] | None = None

    @cached_property
    def inputs(self) -> Array:
        """The vectors of a rotated input side, (input, width). Those that are not used are zero."""
        if self.vectors:
            return self.vectors[0]
        return _vectors(self.task.modes.v, self.drawn[0], self.layout.widths[0])

    @cached_property
    def outputs(self) -> Array:
        """The same for the output side, (feature, width)."""
        if self.vectors:
            return self.vectors[1]
        return _vectors(self.task.span, self.drawn[1], self.layout.widths[-1])

    def matrices(self, state: Array) -> list[Array]:
        """The weight matrices and then the biases of (…, size) states, in this basis."""
        return NUMPY.unpack(state[..., None, :], self.layout.shapes)

    def restore(self, state: Array) -> list[Array]:
        """The same in the table's own basis."""
        return [self.turned_back(*part) for part in enumerate(self.matrices(state))]

    def turned_back(self, index: int, matrix: Array) -> Array:
        """The matrix at an index of `Layout.shapes`, or a slot of it, in the table's own basis."""
        layout = self.layout
        if layout.rotate_input and index == 0:
            matrix = matrix @ self.inputs.T
        if layout.rotate_output and index % layout.depth == layout.depth - 1:
            matrix = self.outputs @ matrix
        return matrix


def rotate_any(
    layout: Layout, task: Task, groups: Sequence[Sequence[Array]]
) -> tuple[list[list[Array]], Basis]:
    """One run's weights in a basis that holds them, however low their rank; and that basis.

    `groups` has each weight matrix and bias in the table's own basis, followed by its slots.
    """
    parts, inputs, outputs = [list(group) for group in groups], np.empty(0), np.empty(0)
    if layout.rotate_output:
        last = parts[layout.depth - 1 :: layout.depth]
        outputs = _holding(task.span, [part for group in last for part in group], layout.widths[-1])
        for group in last:
            group[:] = [outputs.T @ part for part in group]
    if layout.rotate_input:
        inputs = _holding(task.modes.v, [part.T for part in parts[0]], layout.widths[0])
        parts[0] = [part @ inputs for part in parts[0]]
    return parts, Basis(layout, task, vectors=(inputs, outputs))


def _holding(span: Array, matrices: Sequence[Array], width: int) -> Array:
    """Vectors that begin with a span, and hold the columns of some matrices too.

    Of weights with a low rank, QR would make vectors that turn on rounding, and a stored state
    would mean something else on another machine. What these vectors restore does not.
    """
    units, columns = len(span), np.hstack(matrices)
    if width == units:
        return _completed(span)
    u, _, vt = np.linalg.svd(columns - span @ (span.T @ columns), full_matrices=False)
    beyond = u @ vt
    return padded(np.hstack([span, beyond - span @ (span.T @ beyond)]), (units, width))


def _completed(span: Array) -> Array:
    """A square orthogonal matrix that begins with a span, and is the same on every machine.

    Fixed random columns fill it up. A table may be made of those very numbers, and then the next
    seed's serve.
    """
    units = len(span)
    for seed in count():
        drawn = np.random.default_rng(seed).standard_normal((units, units))
        if _compress(drawn[None], span.T @ drawn[None], lambda: span, units)[1].all():
            break
    return _vectors(span, drawn, units)


def rotate_random(
    layout: Layout, tasks: Sequence[Task], drawn: Sequence[Array]
) -> tuple[list[Array], list[Basis]]:
    """Standard normal layers, (run, to, from), in their runs' bases; and those bases."""
    layers, last, independent = list(drawn), drawn[-1], np.ones(len(tasks), dtype=bool)
    if layout.rotate_output:
        shared = tasks.count(tasks[0]) == len(tasks)
        inside = tasks[0].project(last) if shared else np.array([*map(Task.project, tasks, last)])
        layers[-1], independent = _compress(
            last, inside, lambda: [task.span for task in tasks], layout.widths[-1]
        )
    first = layers[0].mT
    if layout.rotate_input:
        spans = np.array([task.modes.v for task in tasks])
        turned, apart = _compress(first, spans.mT @ first, lambda: spans, layout.widths[0])
        layers[0], independent = turned.mT, independent & apart
    bases = [Basis(layout, task, (a, b)) for task, a, b in zip(tasks, first, last, strict=True)]
    for run in np.flatnonzero(~independent).tolist():  # its table is made of the same numbers
        groups, bases[run] = rotate_any(layout, tasks[run], [[layer[run]] for layer in drawn])
        for layer, (matrix,) in zip(layers, groups, strict=True):
            layer[run] = matrix
    return layers, bases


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
) -> tuple[Array, Array]:
    """Standard normal (run, unit, k) weights along `_vectors`, given their part `inside` the spans.

    That holds only if each column adds a direction to the span and the columns before it. So the
    second result says for each run whether they do.
    """
    (runs, units, columns), rank = drawn.shape, inside.shape[1]
    spare = min(units - rank, columns)
    result = np.zeros((runs, width, columns))
    result[:, :rank] = inside
    if not spare:
        return result, np.ones(runs, dtype=bool)
    r = None
    if units - rank >= 4 * columns + 16:
        # So tall a random matrix is well conditioned: Cholesky gives QR's R at less cost.
        with suppress(np.linalg.LinAlgError):
            r = np.linalg.cholesky(drawn.mT @ drawn - inside.mT @ inside).mT
    if r is None:
        r = np.asarray(np.linalg.qr(drawn - np.asarray(spans()) @ inside, mode="r"))[:, :spare]
        r = r * _signs(r)[:, :, None]
    result[:, rank : rank + spare] = r
    # A pivot is the length of a normal vector in the d dimensions left, and is below x about as
    # often as x to the power d.
    least = COINCIDENCE ** (1 / (units - rank - np.arange(spare)))
    return result, (np.diagonal(r, axis1=1, axis2=2) > least).all(axis=1)
